"""How hot loops are compiled.

Python sees Ctrl-C only between kernel calls, so a kernel whose work can be long takes a range or
a budget and is called in slices.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


_PACKAGES = ("circuits.", "realram.", "extractor.")


@cache
def _digest(module_name: str) -> int:
    """A checksum of a module, the numbers that it imports, and our modules that it draws on."""
    module = sys.modules[module_name]
    parts = [Path(str(module.__file__)).read_bytes()]
    for value in list(vars(module).values()):
        home = str(getattr(value, "__module__", ""))
        if home.startswith(_PACKAGES) and home != module_name:
            parts.append(_digest(home).to_bytes(4))
        elif isinstance(value, int | float):
            parts.append(repr(value).encode())
    return crc32(b"".join(parts))


def _compiled(function: Function, **options: bool) -> Function:
    # Numba's cache watches a kernel's own file only, so after an upgrade it would keep the old code
    # of what the kernel calls. It files kernels by name.
    function.__qualname__ += f"_{_digest(function.__module__):08x}"
    dispatcher = njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function, cached on disk."""
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array, and so pays for no reference counts."""
    return _compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A small lean kernel that is compiled into its callers."""
    return _compiled(function, _nrt=False, forceinline=True)
