"""Matching data with declared shapes, and inferring the sizes that were not given."""

from collections.abc import Mapping, Sequence
from math import prod

from circuits.support.errors import InputError
from realram.executable import Declaration
from realram.tables import Table
from realram.values import Data, describe, to_data

Given = Mapping[str, Data | Table]


def with_inferred(
    declarations: Sequence[Declaration], given: Given, word_size: int
) -> tuple[Given, dict[str, int]]:
    """`given` with each word that stands alone as a size that the data shows, and all the words."""
    words = {d.name: d for d in declarations if d.is_given and not (d.real or d.shape)}
    known = {
        name: fitted(words[name], given[name], {}, word_size).entries[0]
        for name in words.keys() & given.keys()
    }
    found = dict(given)
    origins = {name: f"{name} = {size} was given" for name, size in known.items()}
    pending = [d for d in declarations if d.name in given and words.keys() & set(d.shape)]
    # Data that shows its whole shape goes first: it tells how to read tables and flat lists.
    pending.sort(key=lambda d: not _shows_shape(d, given[d.name]))
    while pending:
        waiting = []
        for each in pending:
            data = found[each.name] = _read(each, found[each.name], known, word_size)
            for name, size in _sizes_shown(each, data.shape, known):
                if isinstance(name, str) and name in words and name not in known:
                    known[name], origins[name] = size, f"{each.name} gives {name} = {size}"
                    found[name] = to_data(size, words[name], word_size)
            if all(size in known for size in each.shape if isinstance(size, str)):
                fitted(each, data, known, word_size, origins)
            else:
                waiting.append(each)
        pending = waiting if len(waiting) < len(pending) else []
    return found, known


def _shows_shape(declaration: Declaration, value: Data | Table) -> bool:
    return isinstance(value, Data) and len(value.shape) == len(declaration.shape)


def _sizes_shown(
    declaration: Declaration, shape: tuple[int, ...], known: Mapping[str, int]
) -> list[tuple[int | str, int]]:
    wanted = _wanted(declaration, known)
    if len(shape) == len(wanted) or 0 in shape:
        return list(zip(wanted, shape + (0,) * len(wanted), strict=False))
    unknown = [size for size in wanted if isinstance(size, str)]
    rest = prod(size for size in wanted if isinstance(size, int))
    if len(set(unknown)) == 1 and rest:
        return [(unknown[0], round((prod(shape) / rest) ** (1 / len(unknown))))]
    return []


def fitted(
    declaration: Declaration,
    value: Data | Table,
    known: Mapping[str, int],
    word_size: int,
    origins: Mapping[str, str] | None = None,
) -> Data:
    """The value in its declared shape, whose names are all `known`."""
    wanted = tuple(int(size) for size in _wanted(declaration, known))
    shape, entries = _read(declaration, value, known, word_size)
    # A flat list fills any shape, and a row or a column serves as a vector.
    is_flat = len(shape) <= 1 or (len(wanted) <= 1 and prod(shape) == max(shape))
    if shape == wanted or (is_flat and len(entries) == prod(wanted)):
        return Data(wanted, entries)
    names = dict.fromkeys(size for size in declaration.shape if isinstance(size, str))
    reasons = ", ".join((origins or {}).get(name, f"{name} = {known[name]}") for name in names)
    raise InputError(
        f"{declaration} needs {describe(wanted)}, but was given {describe(shape)}"
        + (f" ({reasons})" if reasons else "")
    )


def _wanted(declaration: Declaration, known: Mapping[str, int]) -> list[int | str]:
    return [
        size if isinstance(size, int) else known.get(str(size), str(size))
        for size in declaration.shape
    ]


def _read(
    declaration: Declaration, value: Data | Table, known: Mapping[str, int], word_size: int
) -> Data:
    if isinstance(value, Data):
        return value
    return to_data(value.fitted(_wanted(declaration, known)), declaration, word_size)
