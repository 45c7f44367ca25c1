"""A cell as bytes that a worker can run without the user's files."""

import io
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from pickle import PicklingError
from typing import Any

import cloudpickle

from circuits.support.errors import InputError
from extractor.functions.places import is_users
from extractor.sweep.cells import Cell

_CACHED_FUNCTION = type(cache(len))
_lock = threading.Lock()  # cloudpickle's registry is global


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A cached function would travel by name alone."""
        if isinstance(value, _CACHED_FUNCTION):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def packed(cell: Cell) -> bytes:
    """A program holds its imports. A Python function takes along the user's code that it names."""
    with _lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in ({} if cell.subject.is_program else sys.modules.copy()).items()
            if name not in registered and _is_users(name, module)
        ]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            content = io.BytesIO()
            _Pickler(content).dump(cell)
            return content.getvalue()
        except (PicklingError, TypeError) as error:
            raise InputError(f"cannot send {cell.subject.name} to a worker: {error}") from None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _is_users(name: str, module: object) -> bool:
    fields = getattr(module, "__dict__", {})
    file = fields.get("__file__")
    return fields.get("__name__") == name and isinstance(file, str) and is_users(file)
