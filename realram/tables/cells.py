"""Text cut into rows of cells, and what each cell holds: a number, a word, or a spoilt number."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from circuits.support.errors import InputError

TRUTH_VALUES = {"true": "1", "false": "0"}

_SEPARATORS = ";\t| ,"  # a comma comes last, as it may be a decimal one
_SAMPLED_LINES = 20
_NUMBER = re.compile(r"[-+−]?(\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?(/\d+)?|true|false", re.I)
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|<?n/?a>?|null|none|#n/a|#[a-z/0]+[!?]|\W*", re.I)
_MISTYPED = re.compile(r"[^\w\[]*\d.*|.?\d*[.,]\d+")
_LETTER = re.compile(r"[^\W\deE]")
_PROSE = re.compile(r"[^\W\d]{3}")


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]  # without the empty ones at the end
    width: int  # with them
    comment: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_word(cell: str) -> bool:
    """Whether `cell` can be a label: NaN, `O.5` and `1..2` cannot."""
    if is_number(cell) or _MISSING.fullmatch(cell):
        return False
    return bool(_PROSE.search(cell)) or not _MISTYPED.fullmatch(cell)


def are_words(cells: Sequence[str]) -> bool:
    return any(map(is_word, cells)) and not any(map(is_number, cells))


def counts_from(first: int, cells: Sequence[str]) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, first))


def split_names(text: str) -> list[str]:
    """The names in `a,X[0,1]`: a comma inside brackets does not split."""
    return [name.strip() for name in re.findall(r"(?:\[[^\[\]]*\]|[^,])+", text) if name.strip()]


def split_rows(text: str, name: str) -> tuple[list[Row], str]:
    """The rows that hold anything, and their separator."""
    lines = text.split("\n")
    sample = [line for line in lines if line.strip() and not _is_comment(line)][-_SAMPLED_LINES:]

    rows = []
    try:
        separator = _separator(sample)
        for number, line in enumerate(lines, 1):
            comment = _is_comment(line)
            cells = _split(line.lstrip("# ") if comment else line, separator)
            width = len(cells)
            while cells and not cells[-1]:
                cells.pop()
            if line == '""':  # how pandas writes NaN in a table of one column
                cells = [""]
            if cells:
                rows.append(Row(number, line.strip(), cells, width, comment))
    except csv.Error as error:
        raise InputError(f"{name} is not a table: {error}") from None
    return rows, separator


def _separator(lines: list[str]) -> str:
    """The one that the last line shows plainly, or else the one that shows the most numbers."""
    data = [line for line in lines if not _LETTER.search(line)] or lines  # no title, if possible

    def merit(separator: str) -> tuple[bool, int, int, int]:
        cells = [cell for line in data for cell in _split(line, separator) if cell]
        return (
            _is_plain(separator, lines),
            sum(map(is_number, cells)),
            -sum(not is_word(cell) for cell in cells),
            sum(separator in line for line in lines),
        )

    return max(_SEPARATORS, key=merit)


def _is_plain(separator: str, lines: list[str]) -> bool:
    """Whether it cuts the last line into a label, which may hold spaces, and numbers."""
    cells = [cell for line in lines[-1:] for cell in _split(line, separator) if cell]
    if separator == " " or len(cells) < 2:
        return False
    if separator == "," and re.fullmatch(r"[^,]*\d,\d+", lines[-1].strip()):
        return False  # it may be a decimal comma
    spaced = (line.split()[-2:] for line in lines if separator not in line)
    return (
        all(map(is_number, cells[1:]))
        and bool(is_number(cells[0]) or _LETTER.search(cells[0]))
        and not any(sum(map(is_number, ending)) == 2 for ending in spaced)
    )


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not re.match(r"#N/A|#[A-Z/0]+[!?]", line)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]
