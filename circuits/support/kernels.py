"""How hot loops are compiled by Numba, and kept on disk.

Python sees Ctrl-C only between kernel calls, so a kernel whose work can be long takes a range or
a budget and is called in slices.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, wraps
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps
from numba.extending import _Intrinsic, overload
from numpy.typing import NDArray

from circuits.support.errors import InputError
from circuits.support.files import written

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_CHECKSUM_BYTES = sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile a function at its first call, and keep the result on disk."""
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array, and so pays for no reference counts."""
    return _compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A small lean kernel that is compiled into its callers."""
    return _for_kernels(function, _nrt=False, forceinline=True)


def subroutine(function: Function) -> Function:
    """A lean kernel that other kernels call. The compiler decides whether to inline it."""
    return _for_kernels(function, _nrt=False)


def specialised(name: str) -> Callable[[Function], Function]:
    """For a kernel that a function makes in several versions: compiled code is linked by name."""

    def rename(function: Function) -> Function:
        function.__name__ += f"_{name}"
        function.__qualname__ += f"_{name}"
        return function

    return rename


def _for_kernels(function: Function, **options: bool) -> Function:
    """The entry from Python, which is slow to compile, is made only if Python calls."""
    dispatcher = cache(lambda: _compiled(function, **options))

    @wraps(function)
    def entry(*arguments: Any) -> Any:
        return dispatcher()(*arguments)

    overload(entry, jit_options=_OPTIONS | options, strict=False)(lambda *arguments: function)
    return cast(Function, entry)


def _compiled(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher._cache = _DiskCache(function, options)
    return cast(Function, dispatcher)


class _DiskCache(NullCache):
    """One file for each compiled signature. A missing or damaged file costs a compilation.

    Numba's own cache fails on a damaged file, and keeps stale code when a function that the kernel
    calls has changed. Here a file is named after all the code in it, and starts with a checksum.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        self._function, self._options = function, options

    @cached_property
    def _numba(self) -> Any:
        """Numba's choice of folder, and its way to store compiled code; None without a folder."""
        with suppress(RuntimeError, OSError):
            return CompileResultCacheImpl(self._function)
        return None

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = [numba.__version__, sys.version, codegen.magic_tuple(), signature]
        arguments = getattr(signature, "args", signature)  # Numba passes either form
        key += [getattr(each, "instance_class", None) for each in arguments]  # of named tuples
        key += [_OPTIONS, self._options, *_ingredients(self._function, set())]
        name = f"{self._function.__name__}.{sha256(repr(key).encode()).hexdigest()[:32]}.nbc"
        return Path(self._numba.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if self._numba is not None:
            with suppress(OSError):
                content = self._path(signature, context.codegen()).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == sha256(payload).digest():
                    return self._numba.rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._numba is not None and self._numba.check_cachable(result):
            payload = dumps(self._numba.reduce(result))
            with suppress(InputError), written(self._path(signature, result.codegen)) as file:
                file.write(sha256(payload).digest() + payload)


def _ingredients(value: Any, seen: set[int]) -> Iterator[object]:
    """The bytecode and the constants that Numba compiles when a kernel refers to `value`."""
    if isinstance(value, int | float | str | bytes | np.generic | numba.types.Type):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple | list | frozenset):
        for part in sorted(value, key=repr) if isinstance(value, frozenset) else value:
            yield from _ingredients(part, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _ingredients(value.co_consts, seen)
    elif not _is_ours(value) or id(value) in seen:
        yield getattr(value, "__name__", None)
    else:
        seen.add(id(value))
        yield value.__module__  # which loading the code will import
        if isinstance(value, _Intrinsic):  # it may rely on any registration in its module
            members = vars(sys.modules[value.__module__]).items()
            yield from _ingredients([each for name, each in members if name[:2] != "__"], seen)
        if isinstance(value, type):
            yield list(value) if issubclass(value, Enum) else getattr(value, "_fields", None)
        elif isinstance(function := getattr(value, "__wrapped__", value), FunctionType):
            yield from _ingredients([function.__code__, *_referents(function)], seen)


def _is_ours(value: object) -> bool:
    home = getattr(value, "__module__", None)
    return isinstance(home, str) and home.partition(".")[0] not in _LIBRARIES


def _referents(function: FunctionType) -> list[object]:
    """The globals that a function names, its closure, its defaults and its arguments' classes."""
    names = _names(function.__code__)
    found = [function.__globals__.get(name) for name in names]
    modules = [each for each in found if isinstance(each, ModuleType)]
    for module in modules:
        if module.__name__.partition(".")[0] not in _LIBRARIES:
            found += [vars(module).get(name) for name in names]
    found += [cell.cell_contents for cell in function.__closure__ or ()]
    return [*found, function.__defaults__, *function.__annotations__.values()]


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
