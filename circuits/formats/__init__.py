"""Reading and writing circuits, in the format that a file's extension names."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from circuits.circuit import Circuit
from circuits.formats.request import Request
from circuits.queries.evidence import read_integer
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


def load(
    path: PathLike, *, variables: int | None = None, assume_deterministic: bool = False
) -> Circuit:
    """Read a circuit, or compile a model into one.

    `variables` is their number, for files that do not state it. `assume_deterministic` skips the
    check that the branches of each OR exclude one another.
    """
    if variables is not None:
        variables = read_integer(variables, "the number of variables")
    request = Request(Path(path), variables, assume_deterministic)
    try:
        circuit: Circuit = _handler(_READERS, path, "read")(request)
    except LimitError as error:
        raise request.error(str(error)) from None
    if variables not in (None, len(circuit.variables)):
        raise request.error(f"it has {len(circuit.variables)} variables, but --vars is {variables}")
    return circuit


def save(circuit: Circuit, path: PathLike) -> None:
    write = _handler(_WRITERS, path, "write")
    with written(path) as file:
        file.writelines(write(circuit))


def _handler(handlers: Mapping[str, str], path: PathLike, verb: str) -> Any:
    handler = handlers.get(Path(path).suffix.lower())
    if handler is None:
        raise InputError(f"cannot {verb} {path}: its name must end in {', '.join(handlers)}")
    module, function = handler.split(":")
    return getattr(import_module(f"{__name__}.{module}"), function)
