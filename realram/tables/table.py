"""A table of numbers, read in the light of the shape that a program declares for it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from circuits.support.errors import InputError
from circuits.support.rationals import to_rational
from realram.tables.cells import (
    TRUTH_VALUES,
    Row,
    counts_from,
    is_number,
    is_word,
    split_names,
    split_rows,
)
from realram.tables.layout import find_layout

Shape = Sequence[int | str | None]
Grid = list[list[fmpq]]

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SPACED_NUMBER = re.compile(r"(?<![\d./])(\d+ \d+/\d+|(?<!,)\d{1,3}[ \xa0\u202f]\d{3}\b)")
_SPACED_LABEL = re.compile(r'[^\W\d][^",]* \d+,\d+')
_WHOLE = re.compile(r"[-+]?\d+")


class _Numbering(NamedTuple):
    """A first row or column that counts up, and so may be a header or an index."""

    description: str
    rest: Grid
    droppable: bool  # if only `rest` fits, it is taken
    suspicious: bool  # if both readings fit, neither is


class Table:
    """CSV, TSV or spaced text, without its titles, header and row labels."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        rows, self._separator = split_rows(text, name)
        self.headings, self._body, self._columns = find_layout(rows, name)
        self._check_spaces()
        self.cells = [row.cells[self._columns] for row in self._body]
        self.grid = self._numbers()

    def fitted(self, shape: Shape) -> Any:
        """A number, or lists of them, of that shape.

        A dimension is a size, or unknown: None, or a name. Equal names must have equal sizes.
        """
        self._check_decimal_commas(shape)
        plain = _shaped(self.grid, shape)
        others = [each for each in self._numberings() if _shaped(each.rest, shape) is not None]
        if plain is not None:
            for other in others:
                if other.suspicious:
                    raise InputError(
                        f"{self.name} is ambiguous: {other.description} or data; "
                        "remove it, or if it is data, write its first number with a decimal point"
                    )
            return plain
        if len(others) == 1 and others[0].droppable:
            return _shaped(others[0].rest, shape)
        needed = ", ".join("any" if size is None else str(size) for size in shape)
        hints = [f"; {other.description}: if so, remove it" for other in others]
        if len(shape) > 2:
            hints.append("; give an array of more than two dimensions as .json or .npy")
        raise InputError(
            f"{self.name} holds a table of {len(self.grid)} × {len(self.grid[0])} numbers, "
            f"but {f'the shape [{needed}]' if shape else 'one number'} is needed{''.join(hints)}"
        )

    def names_in(self, heading: Row) -> list[str]:
        """Its cells above the data. It may lack a corner, or hold `X[0,1]` without quotes."""
        width = len(self._body[0].cells)
        cells = heading.cells if len(heading.cells) <= width else split_names(heading.text)
        return ([""] * width + cells)[-width:][self._columns]

    def _numberings(self) -> Iterator[_Numbering]:
        """pandas counts from 0, and writes every cell of a float column with a point."""
        top, *lower = self.cells
        if not lower:
            return
        floats = any(not any(map(_WHOLE.fullmatch, cells)) for cells in zip(*lower, strict=True))
        index = [row[0] for row in self.cells]
        if counts_from(0, top) or counts_from(1, top):
            likely = top[0] == "0" and not self._has_header
            yield _Numbering(
                f"line {self._body[0].line}, which counts from {top[0]}, may be a header",
                self.grid[1:],
                droppable=likely and len(top) > 1,
                suspicious=likely and (len(top) > 2 or floats),
            )
        if len(top) > 1 and (counts_from(0, index) or counts_from(1, index)):
            likely = index[0] == "0" or any(len(row.cells) >= len(top) - 1 for row in self.headings)
            yield _Numbering(
                f"the first column, which counts from {index[0]}, may be row labels",
                [row[1:] for row in self.grid],
                droppable=likely,
                suspicious=likely and len(index) > 2,
            )

    @property
    def _has_header(self) -> bool:
        width = len(self._body[0].cells)
        return width > 1 and any(len(row.cells) == width for row in self.headings)

    def _check_spaces(self) -> None:
        """Beside another separator, a space may stand inside a number or a label."""
        if self._separator != " ":
            return
        if _SPACED_LABEL.fullmatch((last := self._body[-1]).text):
            raise InputError(
                f"{self.name}:{last.line}: the comma in {last.text!r} may end a "
                "label or mark decimals; put the labels in quotes, or write decimal points"
            )
        for row in self._body:
            if re.search("[\t,\xa0\u202f]", row.text) and (
                number := _SPACED_NUMBER.search(row.text)
            ):
                raise InputError(
                    f"{self.name}:{row.line}: {number[0]!r} may be one number or two; "
                    "write numbers without spaces, and use one separator"
                )

    def _check_decimal_commas(self, shape: Shape) -> None:
        """Where one column is needed, lines such as `0,5` have two readings."""
        one_column = (len(shape) == 1 and len(self.cells) > 1) or (len(shape) > 1 and shape[1] == 1)
        if (
            one_column
            and self._separator == ","
            and not self._has_header
            and all(re.fullmatch(r"[-+]?\d+,\d+", row.text) for row in self._body)
        ):
            raise InputError(
                f"{self.name}:{self._body[0].line}: {self._body[0].text!r} may be two numbers, or "
                "one with a decimal comma; write decimal points, or end each line with ';'"
            )

    def _numbers(self) -> Grid:
        distinct = dict.fromkeys(cell for row in self.cells for cell in row)
        commas = [cell for cell in distinct if re.search(r",\d", cell)]
        if commas and self._separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
            cause = f"the comma in {commas[0]!r} may mark decimals or thousands"
            raise self._error(commas[0], f"{cause}; write a decimal point, or leave it out")
        if commas and any("." in cell for cell in distinct):
            cause = f"{commas[0]!r} has a comma, in a file with points"
            raise self._error(commas[0], f"{cause}; use one decimal mark, and none for thousands")
        numbers = {}
        for cell in distinct:
            try:
                text = cell.replace(",", ".") if is_number(cell) else cell
                numbers[cell] = to_rational(TRUTH_VALUES.get(cell.lower(), text))
            except InputError as error:
                cause = str(error) if cell else "the cell is empty"
                if cell in self.cells[0] and is_word(cell) and not self.headings:
                    cause += "; if this line is a header, begin it with '#'"
                raise self._error(cell, cause) from None
        return [[numbers[cell] for cell in row] for row in self.cells]

    def _error(self, cell: str, cause: str) -> InputError:
        index = next(index for index, row in enumerate(self.cells) if cell in row)
        column = self._columns.start + self.cells[index].index(cell) + 1
        return InputError(f"{self.name}:{self._body[index].line}: column {column}: {cause}")


def _shaped(grid: Grid, shape: Shape) -> Any:
    """`grid` in that shape, or None. A row and a column both serve as a vector."""
    sizes = [len(grid), len(grid[0])]
    value: Any = grid
    if len(shape) < 2 and 1 in sizes:
        sizes.remove(1)
        value = [number for row in grid for number in row]
    if not shape and sizes == [1]:
        return value[0]
    if len(sizes) != len(shape):
        return None
    named: dict[str, int] = {}
    for size, wanted in zip(sizes, shape, strict=True):
        if isinstance(wanted, str):
            wanted = named.setdefault(wanted, size)
        if wanted not in (None, size):
            return None
    return value
