"""Which rows and columns of a table are titles, headers and labels, judged by the file alone."""

from typing import NamedTuple

from circuits.support.errors import InputError
from realram.tables.cells import Row, are_words, counts_from, is_word


class Layout(NamedTuple):
    headings: list[Row]  # titles and headers
    body: list[Row]  # all of one length
    columns: slice  # those that hold data


def find_layout(rows: list[Row], name: str) -> Layout:
    table = [row for row in rows if not row.comment]
    last = next((row for row in reversed(table) if not all(map(is_word, row.filled))), None)
    if last is None:
        raise InputError(f"{name} holds no numbers")
    start = 0
    while _is_heading(table[start], table[start - 1] if start else None, last):
        start += 1
    margin = min(_indent(row) for row in table[start:])
    numbered = _is_numeric_header(table[start], table[start + 1 :], margin)
    body = table[start + numbered :]
    headings = [row for row in rows if row.line < body[0].line]
    header = headings[-1] if headings else None
    _check_lengths(header, body, name)
    indexed = numbered and not _is_quoted(table[start])
    columns = _data_columns(header, body, margin, indexed)
    if columns.start > margin:
        _check_labels(header, body, columns, name)
    return Layout(headings, body, columns)


def _indent(row: Row) -> int:
    return next((index for index, cell in enumerate(row.cells) if cell), 0)


def _is_heading(row: Row, above: Row | None, last: Row) -> bool:
    """A row as long as the data is a heading only if it holds no number, not even a spoilt one."""
    words = sum(map(is_word, row.filled))
    labelled = bool(last.filled) and is_word(last.filled[0])
    if row is last or not words:
        return False
    if words == len(row.filled):
        under_header = above is not None and len(above.cells) == len(last.cells) == row.width
        return not (labelled and under_header and words == 1)  # a label whose values are missing
    is_title = words > 1 or (is_word(row.filled[0]) and not labelled)
    return is_title and len(row.filled) != len(last.filled)


def _is_numeric_header(top: Row, rest: list[Row], margin: int) -> bool:
    """Whether whole numbers in `top` name columns, as its quotes or its corner show."""
    if not rest or any(len(row.cells) <= margin for row in rest):
        return False
    if _is_quoted(top) and not rest[0].text.endswith('"'):
        return all(cell.isdigit() for cell in top.filled)
    count = len(rest[0].cells) - margin - 1
    names, corner = top.cells[-count:], top.cells[margin:-count]
    index = [row.cells[margin] for row in rest]
    distinct = len(set(names)) == count and all(cell.isdigit() for cell in names)
    if not distinct or len(corner) > 1 or max(count, len(rest)) < 2:
        return False
    counted = counts_from(0, index) or counts_from(1, index)
    if corner == [""]:
        return counted or are_words(index) or index == names or counts_from(0, names)
    if corner:
        return counts_from(0, names) and counted and is_word(corner[0])
    return counts_from(0, names) and (counted or are_words(index))


def _is_quoted(row: Row) -> bool:
    return row.text.startswith('"') and row.text.endswith('"')


def _check_lengths(header: Row | None, body: list[Row], name: str) -> None:
    first = body[0]
    for row in body:
        if len(row.cells) != len(first.cells):
            raise InputError(
                f"{name}:{row.line}: the rows differ in length: this one has {len(row.cells)} "
                f"and line {first.line} has {len(first.cells)}"
            )
    span = len(first.cells) - min(map(_indent, body))
    if header and header.width == first.width and len(header.filled) > span:
        raise InputError(f"{name}:{header.line}: a column that this header names is empty")


def _data_columns(header: Row | None, body: list[Row], margin: int, indexed: bool) -> slice:
    """Labels are words, or stand under an empty corner, or are alone in being quoted, as in R."""
    width = len(body[0].cells)
    under_corner = header and _indent(header) == margin + 1 == width - len(header.filled)
    quoted = all(
        row.text.startswith('"') and not _is_quoted(row) and row.cells[0].isdigit() for row in body
    )
    start, stop = min(margin + bool(indexed or under_corner or quoted), width - 1), width
    while start < stop - 1 and are_words([row.cells[start] for row in body]):
        start += 1
    while header and start < stop - 1 and are_words([row.cells[stop - 1] for row in body]):
        stop -= 1
    return slice(start, stop)


def _check_labels(header: Row | None, body: list[Row], columns: slice, name: str) -> None:
    labels = [row.cells[columns.start - 1] for row in body]
    if len(labels) > 1 and labels[-1].casefold() in ("total", "totals", "sum"):
        raise InputError(
            f"{name}:{body[-1].line}: the row {labels[-1]!r} may be a total or data; "
            "remove it, or rename it"
        )
    names = header.cells[columns] if header else []
    if names != labels and sorted(names) == sorted(labels):
        raise InputError(f"{name}: the rows and the columns have the same labels in another order")
