"""A compiled program: its code, and where its values go in and come out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from realram.errors import Place
from realram.language.sources import Places, Sources
from realram.machine.instructions import (
    OPERANDS,
    REAL_TESTS,
    Cell,
    Code,
    Message,
    Name,
    NamedCell,
    Op,
    cells_of,
)


class Location(NamedTuple):
    """A value starts at the address of `cell`, or if `indirect` at the one that the cell holds."""

    cell: Cell
    indirect: bool

    def text(self, real: bool) -> str:
        return f"{'R' if real else 'W'}[{self.cell}]" if self.indirect else str(self.cell)


@dataclass(frozen=True, eq=False)
class Routine:
    """Code, where its declared values lie, and the cells that get the first free addresses."""

    code: Code
    locations: Mapping[str, Location]
    free: Mapping[bool, Cell]  # for R (True) and for W (False)


@dataclass(frozen=True, eq=False)
class Declaration:
    """A `param`, an `input`, an `output`, or a `const`: a size that is computed from the others.

    A size in `shape` is a number, the name of an earlier word, or for an output the cell that holds
    it at the end. `formula` is the text of the default, if that needs declared values only.
    """

    role: str
    real: bool
    name: str
    shape: tuple[int | str | Cell, ...]
    place: Place = field(repr=False)
    default: Routine | None = field(default=None, repr=False)
    formula: str | None = None

    @property
    def is_given(self) -> bool:
        """Whether it can be given from outside."""
        return self.role in ("param", "input")

    @property
    def is_variable(self) -> bool:
        """Whether it holds variables of the extracted circuit."""
        return self.real and self.role == "input"

    def __str__(self) -> str:
        sizes = f"[{', '.join(map(str, self.shape))}]" if self.shape else ""
        return f"{self.role} {'real' if self.real else 'word'} {self.name}{sizes}"


class Executable(NamedTuple):
    declarations: tuple[Declaration, ...]
    main: Routine


class Label:
    """Stands among the rows, before the one that it names."""

    __slots__ = ("address",)
    address: int


Row = tuple  # (op, position in the source, *operands): cells, labels, constants and messages


def assemble(
    items: Sequence[Row | Label], sources: Sources, word_size: int, required: Collection[int] = ()
) -> Code:
    """The code of these rows. `required` are the positions of the tests within a `require`."""
    rows: list[Row] = []
    for item in items:
        if isinstance(item, Label):
            item.address = len(rows)
        else:
            rows.append(item)
    messages: dict[Message, int] = {}
    table: list[int] = []
    names: dict[tuple[int, int], Name] = {}
    for number, (op, _, *operands) in enumerate(rows):
        table.append(op)
        for index, (kind, operand) in enumerate(zip(OPERANDS[op], operands, strict=True)):
            if isinstance(operand, NamedCell):
                names[number, index] = operand.name
            if kind == "m":
                table.append(messages.setdefault(operand, len(messages)))
            else:
                table.append(operand if kind == "k" else operand.address)
        table += [0] * (3 - len(operands))
    array = np.array(table, np.uint64).view(np.int64).reshape(-1, 4)
    positions, sites = np.unique([row[1] for row in rows], return_inverse=True)
    shown = [cell for message in messages for cell in cells_of(message)]
    word_cells, real_cells = (_extent(array, shown, real) for real in (False, True))
    places, guards = Places(sources, positions.tolist()), _guards(rows, sites.tolist(), required)
    return Code(
        array, sites, places, tuple(messages), word_size, word_cells, real_cells, names, guards
    )


def _guards(rows: Sequence[Row], sites: Sequence[int], required: Collection[int]) -> frozenset[int]:
    """The sites whose tests of reals all lie in a `require`, or have a failure as one outcome."""

    def fails(number: int) -> bool:
        row = rows[number]
        return (rows[row[2].address] if row[0] is Op.JUMP else row)[0] is Op.FAIL

    guards: dict[int, bool] = {}
    for number, (row, site) in enumerate(zip(rows, sites, strict=True)):
        if row[0] in REAL_TESTS:
            is_guard = row[1] in required or fails(number + 1) or fails(row[3].address)
            guards[site] = is_guard and guards.get(site, True)
    return frozenset(site for site, is_guard in guards.items() if is_guard)


_KINDS = np.array([list(OPERANDS[op].ljust(3)) for op in Op])


def _extent(rows: np.ndarray, shown: Iterable[Cell], real: bool) -> int:
    named = rows[:, 1:][_KINDS[rows[:, 0]] == ("r" if real else "w")]
    return 1 + max([int(named.max(initial=-1)), *(c.address for c in shown if c.real == real)])
