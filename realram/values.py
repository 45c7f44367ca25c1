"""Users' values as exact numbers with a shape, and back."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from circuits.support.errors import InputError
from circuits.support.rationals import to_rational, to_text
from circuits.support.wording import counted
from realram.executable import Declaration

_SCALARS = (numbers.Number, fmpq, str, np.generic)
_MOST_DIMENSIONS = 64  # NumPy's own limit; it stops a list that holds itself


class Data(NamedTuple):
    shape: tuple[int, ...]
    entries: Sequence[Any]  # row-major: fmpq for reals, int for words


def to_data(value: object, declaration: Declaration, word_size: int) -> Data:
    """Read a number, nested sequences, or an array of NumPy, SymPy, pandas or FLINT."""
    shape: list[int] = []
    level = [value]
    while level and (first := _rows(level[0])) is not None:
        rows = [first, *map(_rows, level[1:])]
        for index, row in enumerate(rows):
            if row is None or len(row) != len(first):
                found = "a single value" if row is None else f"a row of {len(row)}"
                cause = f"is {found}, but the first is a row of {len(first)}"
                raise InputError(f"{_entry_name(declaration, shape, index)} {cause}")
        if len(shape) == _MOST_DIMENSIONS:
            raise InputError(f"the lists given for {declaration.name} are nested too deeply")
        shape.append(len(first))
        level = [entry for row in rows for entry in row or ()]
    entries: list[Any] = []
    try:
        for entry in level:
            entries.append(_exact(entry) if declaration.real else _word(entry, word_size))
    except InputError as error:
        raise InputError(f"{_entry_name(declaration, shape, len(entries))}: {error}") from None
    return Data(tuple(shape), entries)


def _rows(value: Any) -> Sequence[Any] | None:
    if isinstance(value, _SCALARS):
        return None
    if hasattr(value, "dtype") or (hasattr(value, "__array__") and not hasattr(value, "tolist")):
        value = np.asanyarray(value)
    rows = value.tolist() if hasattr(value, "tolist") else value
    return rows if isinstance(rows, list | tuple | range) else None


def _exact(entry: object) -> fmpq:
    if type(entry) is Fraction:
        return fmpq(*entry.as_integer_ratio())
    if type(entry) is float and isfinite(entry):
        return fmpq(*Decimal(repr(entry)).as_integer_ratio())
    return to_rational(entry[()] if isinstance(entry, np.ndarray) else entry)


def _word(entry: object, word_size: int) -> int:
    if type(entry) is int and not entry >> word_size:
        return entry
    value = _exact(entry)
    if value.q != 1 or value.p >> word_size:
        largest = f"2^{word_size} - 1"
        raise InputError(f"{to_text(value)[:40]} is not a word: an integer from 0 to {largest}")
    return int(value.p)


def _entry_name(declaration: Declaration, shape: Sequence[int], index: int) -> str:
    position = [int(each) for each in np.unravel_index(index, shape)] if shape else ""
    return f"{declaration.name}{position}"


def describe(shape: Sequence[int]) -> str:
    if len(shape) > 1:
        return f"the shape {list(shape)}"
    return counted(shape[0], "value") if shape else "a single value"
