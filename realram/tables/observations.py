"""A data set of bits with gaps: one observation of the variables in each row."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from os.path import expanduser

from circuits.support.errors import InputError
from circuits.support.files import read_text
from circuits.support.wording import counted, shown
from realram.tables.rows import Row, counts_from, is_number, named_columns, number_in, split_rows

Observation = list[int | None] | dict[str, str]

_GAPS = frozenset(["", "?", "*", "na", "n/a", "#n/a", "<na>", "nan"])
_NO_BIT = 2


def read_observations(
    source: str, variables: Sequence[str], with_states: Collection[str] = ()
) -> list[Observation]:
    """The rows of `@FILE`, or of the text itself, with None for each value that is missing.

    A row is a cell for each variable, or one word such as `01?1`, which is how samples are
    printed. A header that names the variables gives their order, and other columns are ignored.
    Under a header that names variables `with_states`, as a network has, a row is a dict of states.

    >>> read_observations("b,a\\n1,0\\nNA,1", ["a", "b"])
    [[0, 1], [1, None]]
    """
    name = expanduser(source[1:]) if source.startswith("@") else "the data"
    rows, _ = split_rows(read_text(name) if source.startswith("@") else source, name)
    for index, row in enumerate(rows if with_states else ()):
        if set(row.filled) <= set(with_states) and _NO_BIT in map(_bit, row.filled):
            body = _of_one_width([row, *(x for x in rows[index + 1 :] if not x.is_comment)], name)
            return [_states(row, below) for below in body[1:]]
    start = next((i for i, row in enumerate(rows) if _is_data(row, variables)), len(rows))
    while start and not rows[start - 1].filled and rows[start - 1].width == len(variables) > 1:
        if any(len(row.filled) < len(variables) for row in rows[: start - 1] if row.filled):
            break  # an empty row below a title, and not a row that lacks every value
        start -= 1
    header = next((row for row in reversed(rows[:start]) if row.filled), None)
    body = [_spelt_out(row, len(variables)) for row in rows[start:] if not row.is_comment]
    if not _of_one_width(body, name):
        raise InputError(f"{name} holds no rows of 0, 1 and ? for missing values")
    columns = _columns(header, body, variables, name)
    return [_observation(row, columns, name) for row in body]


@lru_cache(maxsize=64)  # a file spells its bits and gaps in a few ways
def _bit(cell: str) -> int | None:
    if cell.lower() in _GAPS:
        return None
    return int(value) if is_number(cell) and (value := number_in(cell)) in (0, 1) else _NO_BIT


def _is_data(row: Row, variables: Sequence[str]) -> bool:
    """Whether it holds a bit or a gap, and is no title, and no header of names that are numbers."""
    names = row.filled
    is_header = sorted(names) == sorted(variables) or (len(names) > 2 and counts_from(0, names))
    if row.is_comment or is_header or not row.filled:
        return False
    is_title = len(row.filled) < len(variables) and any(map(str.isalpha, row.cells[0]))
    values = [_bit(cell) != _NO_BIT or not cell.strip("01?*") for cell in row.filled]
    return all(values) or (any(values) and not is_title)


def _spelt_out(row: Row, count: int) -> Row:
    is_word = row.width == 1 and len(row.cells[0]) == count
    return row._replace(cells=list(row.cells[0]), width=count) if is_word else row


def _of_one_width(rows: list[Row], name: str) -> list[Row]:
    for row in rows:
        if row.width != rows[0].width:
            raise InputError(
                f"{name}:{row.line}: the rows differ in length: this one has "
                f"{counted(row.width, 'cell')} and line {rows[0].line} has {rows[0].width}"
            )
    return rows


def _columns(header: Row | None, body: list[Row], variables: Sequence[str], name: str) -> list[int]:
    # Columns at the end that are empty throughout come from a separator that ends each line.
    width = max(len(row.cells) for row in [*body, header or body[0]])
    width = min(max(width, len(variables)), body[0].width)
    names = header.names(width, body[0].width) if header else []
    if header and (named := named_columns(names, variables, f"{name}:{header.line}")):
        return named
    has_index = len(names) == len(variables) + 1 and not names[0] and all(names[1:])
    if width - has_index != len(variables):
        raise InputError(
            f"{name}:{body[0].line}: a row needs {counted(len(variables), 'value')}, one for each "
            f"variable, not {width:,}; a header can say which columns they are"
        )
    return list(range(has_index, width))


def _observation(row: Row, columns: list[int], name: str) -> Observation:
    cells = row.cells + [""] * (row.width - len(row.cells))
    bits = [_bit(cells[column]) for column in columns]
    if _NO_BIT in bits:
        column = columns[bits.index(_NO_BIT)]
        raise InputError(
            f"{name}:{row.line}: column {column + 1}: {shown(cells[column])} is not 0 or 1, "
            "nor ?, NA or empty for a missing value"
        )
    return bits


def _states(header: Row, row: Row) -> Observation:
    return {key: cell for key, cell in zip(header.cells, row.cells, strict=False) if key and cell}
