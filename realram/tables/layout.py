"""Which rows and columns of a table are titles, headers and labels, judged by the file alone."""

import re
from typing import NamedTuple

from circuits.support.errors import InputError
from realram.tables.rows import Row, counts_from, is_number, is_word


class TableParts(NamedTuple):
    headings: list[Row]  # titles, headers and comments above the data
    body: list[Row]  # all of one length
    columns: slice  # those that hold data


def find_parts(rows: list[Row], name: str) -> TableParts:
    """The last row shows the form of the data, and the rows above are compared with it."""
    table = [row for row in rows if not row.is_comment]
    last = next((row for row in reversed(table) if not all(map(is_word, row.cells))), None)
    if last is None:
        raise InputError(f"{name} holds no numbers")
    if is_number(last.cells[0]):  # without labels, `#1,2` is a row that is commented out
        table = [row for row in table if not re.match(r"#\d", row.text)]
    start = next(i for i, row in enumerate(table) if row is last or not _is_heading(row, last))
    is_indexed = _names_index_and_columns(table[start], table[start + 1 :])
    body = table[start + (is_indexed or _is_quoted_header(table[start], last)) :]
    for row in body:
        if len(row.cells) != len(body[0].cells):
            raise InputError(
                f"{name}:{row.line}: the rows differ in length: this one has {len(row.cells)} "
                f"and line {body[0].line} has {len(body[0].cells)}"
            )
    headings = [row for row in rows if row.line < body[0].line]
    if headings and len(last.cells) < len(headings[-1].filled) == last.width:
        raise InputError(f"{name}:{headings[-1].line}: a column that this header names is empty")
    return TableParts(headings, body, _data_columns(headings, body, is_indexed))


def _is_heading(row: Row, last: Row) -> bool:
    """A row of words is a title or a header. So is a row of another length that has text."""
    words = sum(map(is_word, row.filled))
    has_text = words > (not is_number(last.cells[0]))  # more than a label
    return words == len(row.filled) > 0 or (has_text and len(row.cells) != len(last.cells))


def _is_quoted_header(top: Row, last: Row) -> bool:
    """R quotes names that are numbers, and does not quote data."""
    return bool(re.fullmatch(r'("\d*"\W?)+', top.text)) and not last.text.endswith('"')


def _names_index_and_columns(top: Row, rest: list[Row]) -> bool:
    """Whether `top` has whole numbers for names, beside a corner above row labels, as in pandas."""
    count = len(rest[0].cells) - 1 if rest else 0
    names, corner = top.cells[-count:], top.cells[:-count]
    if not count or len(set(names)) < count or not all(map(str.isdecimal, names)):
        return False
    index = [row.cells[0] for row in rest]
    is_index = _are_labels(index) or counts_from(0, index) or counts_from(1, index)
    if corner == [""] and all(index) and count * len(rest) > 1:
        return is_index or counts_from(0, names) or sorted(index) == sorted(names)
    is_named = len(corner) == 1 and is_word(corner[0]) and not _are_labels(index)
    return (is_named or not corner) and is_index and counts_from(0, names)


def _data_columns(headings: list[Row], body: list[Row], is_indexed: bool) -> slice:
    """Labels are words, or stand under an empty corner, or are alone in being quoted, as in R."""
    columns = [list(cells) for cells in zip(*(row.cells for row in body), strict=True)]
    start, stop = next((i for i, cells in enumerate(columns) if any(cells)), 0), len(columns)
    header = headings[-1].cells if headings else []
    under_corner = len(header) == stop and not header[start] and all(header[start + 1 :])
    quoted = all(re.fullmatch(r'"\d+"[^"]+', row.text) for row in body)
    start = min(start + (is_indexed or under_corner or quoted), stop - 1)
    while start < stop - 1 and _are_labels(columns[start]):
        start += 1
    while headings and start < stop - 1 and _are_labels(columns[stop - 1]):
        stop -= 1
    return slice(start, stop)


def _are_labels(cells: list[str]) -> bool:
    return any(map(is_word, cells)) and not any(map(is_number, cells))
