"""A data set of bits with gaps: one observation of the variables in each row."""

from collections.abc import Collection, Sequence
from os.path import expanduser

from circuits.support.errors import InputError
from circuits.support.files import read_text
from circuits.support.wording import counted, shown
from realram.tables.rows import Row, counts_from, named_columns, split_rows

_BITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "0,0": 0, "1,0": 1, "false": 0, "true": 1}
_CELLS = _BITS | dict.fromkeys(["", "?", "*", "na", "n/a", "#n/a", "<na>", "nan"])
Observation = list[int | None] | dict[str, str]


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
        if set(row.filled) - _BITS.keys() and set(row.filled) <= set(with_states):
            body = [below for below in rows[index + 1 :] if not below.is_comment]
            return [_states(row, below, name) for below in body]
    start = next((i for i, row in enumerate(rows) if _is_data(row, variables)), len(rows))
    headings = [row for row in rows[:start] if row.filled]
    body = [_spelt_out(row, len(variables)) for row in rows[start:] if not row.is_comment]
    if not body:
        raise InputError(f"{name} holds no rows of 0, 1 and ? for missing values")
    columns = _columns(headings, body[0], variables, name)
    for row in body:
        if not max(columns, default=0) < row.width == body[0].width:
            raise InputError(
                f"{name}:{row.line}: the rows differ in length: this one has "
                f"{counted(row.width, 'cell')} and line {body[0].line} has {body[0].width}"
            )
    return [_observation(row, columns, name) for row in body]


def _states(header: Row, row: Row, name: str) -> Observation:
    if row.width != header.width:
        raise InputError(
            f"{name}:{row.line}: this row has {counted(row.width, 'cell')}, "
            f"and the header has {header.width}"
        )
    return {key: cell for key, cell in zip(header.cells, row.cells, strict=False) if key and cell}


def _is_data(row: Row, variables: Sequence[str]) -> bool:
    """Whether it holds a bit or a gap, and is no header of names that happen to be numbers."""
    names = [cell for cell in row.cells[not row.cells[0] :] if cell]
    is_header = sorted(names) == sorted(variables) or (len(names) > 2 and counts_from(0, names))
    if row.is_comment or is_header or (not row.filled and row.width != len(variables)):
        return False
    is_title = len(row.filled) < len(variables) and any(cell.isalpha() for cell in row.cells[0])
    values = [cell.lower() in _CELLS or not cell.strip("01?*") for cell in row.filled]
    return all(values) or (any(values) and not is_title)


def _spelt_out(row: Row, count: int) -> Row:
    is_word = row.width == 1 and len(row.cells[0]) == count
    return row._replace(cells=list(row.cells[0]), width=count) if is_word else row


def _columns(headings: list[Row], first: Row, variables: Sequence[str], name: str) -> list[int]:
    header = headings[-1].names(first.width) if headings else []
    if headings and (named := named_columns(header, variables, f"{name}:{headings[-1].line}")):
        return named
    has_index = len(header) == len(variables) + 1 and not header[0] and all(header[1:])
    if first.width - has_index != len(variables):
        raise InputError(
            f"{name}:{first.line}: a row needs {counted(len(variables), 'value')}, one for each "
            f"variable, not {first.width:,}; a header can say which columns they are"
        )
    return list(range(has_index, first.width))


def _observation(row: Row, columns: list[int], name: str) -> Observation:
    cells = row.cells + [""] * (row.width - len(row.cells))
    try:
        return [_CELLS[cells[column].lower()] for column in columns]
    except KeyError:
        column = next(column for column in columns if cells[column].lower() not in _CELLS)
        raise InputError(
            f"{name}:{row.line}: column {column + 1}: {shown(cells[column])} is not 0 or 1, "
            "nor ?, NA or empty for a missing value"
        ) from None
