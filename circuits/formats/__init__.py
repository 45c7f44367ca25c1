"""Reading and writing circuits, in the format that a file's extension names."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from circuits.formats.request import Request
from circuits.ir.variables import DescribedGraph
from circuits.support.errors import InputError, LimitError
from circuits.support.files import PathLike, written

# A format's module is imported when it is first used.
_READERS = {
    ".circuit": "binary:read",
    ".json": "open_form:read",
    ".nnf": "logic.nnf:read",
    ".sdd": "logic.sdd:read_sdd",
    ".psdd": "logic.sdd:read_psdd",
    ".bif": "graphical.bif:read",
    ".uai": "graphical.uai:read",
}
_WRITERS = {
    ".circuit": "binary:write",
    ".json": "open_form:write",
    ".ram": "straight_line:write",
    ".dot": "picture:write_dot",
    ".svg": "picture:write_svg",
}
READABLE, WRITABLE = tuple(_READERS), tuple(_WRITERS)
NETWORKS = (".bif", ".uai")
TABLE_ORDERS = ("standard", "pgmpy", "pyagrum")


def read(request: Request) -> DescribedGraph:
    try:
        described: DescribedGraph = _handler(_READERS, request.path, "read")(request)
    except LimitError as error:
        raise request.error(str(error)) from None
    count = len(described.table.names)
    if request.variables not in (None, count):
        raise request.error(f"it has {count} variables, but --vars is {request.variables}")
    return described


def write(described: DescribedGraph, path: PathLike) -> None:
    writer = _handler(_WRITERS, path, "write")
    with written(path) as file:
        file.writelines(writer(described))


def writable() -> tuple[str, ...]:
    return WRITABLE


def load(path: PathLike, **options: Any) -> Any:
    return import_module("circuits").load(path, **options)


def _handler(handlers: Mapping[str, str], path: PathLike, verb: str) -> Any:
    handler = handlers.get(Path(path).suffix.lower())
    if handler is None:
        raise InputError(f"cannot {verb} {path}: its name must end in {', '.join(handlers)}")
    module, function = handler.split(":")
    return getattr(import_module(f"{__name__}.{module}"), function)
