"""Putting declared values into memory before a run, and reading them from it afterwards."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from circuits.support.kernels import Array
from circuits.support.settings import settings
from realram.errors import Fault, Place, SourceError
from realram.executable import Declaration, Routine
from realram.machine.instructions import Cell, Image
from realram.machine.interpreter import Execution, memory_needed
from realram.values import Data


class _Span(NamedTuple):
    """Cells at an address that the header names."""

    start: Cell
    length: int
    name: str
    place: Place

    @property
    def end(self) -> int:
        return self.start.address + self.length


def image(
    routine: Routine, values: Mapping[Declaration, Data], supplied: Sequence[Declaration] = ()
) -> Image:
    """The memory at the start of a routine.

    Data with no entries only takes room. Each run fills the `supplied` reals itself, in this order.
    """
    code, first = routine.code, routine.code.places[routine.code.sites[0]]
    values = {each: data for each, data in values.items() if each.name in routine.locations}
    tops = [code.word_cells, code.real_cells]
    for span in _spans(routine, values, first):
        tops[span.start.real] = max(tops[span.start.real], span.end)
        _check_room(span.end, 64, span.place)
    blocks: tuple[list[tuple[int, Any]], ...] = ([], [])
    addresses = dict.fromkeys(supplied, np.empty(0, np.int64))
    for each, data in values.items():
        if each.role == "output":
            continue
        cell, indirect = routine.locations[each.name]
        address, count = tops[each.real] if indirect else cell.address, prod(data.shape)
        if indirect:
            tops[each.real] += count
            _check_room(tops[each.real], code.word_size, each.place)
            blocks[False].append((cell.address, [address]))
        if each in addresses:
            addresses[each] = np.arange(address, address + count)
        else:
            blocks[each.real].append((address, data.entries))
    for real, cell in routine.free.items():
        _check_room(tops[real], code.word_size, first)
        blocks[False].append((cell.address, [tops[real]]))
    words = [(address, np.array(entries, np.uint64)) for address, entries in blocks[False]]
    return Image(words, blocks[True], np.concatenate([np.empty(0, np.int64), *addresses.values()]))


def _spans(routine: Routine, values: Mapping[Declaration, Data], first: Place) -> list[_Span]:
    """An output may lie over anything, but two values cannot be loaded into one cell."""
    loaded = [
        _Span(cell, 1, f"free {'reals' if real else 'words'}", first)
        for real, cell in routine.free.items()
    ]
    outputs: list[_Span] = []
    for each, data in values.items():
        cell, indirect = routine.locations[each.name]
        span = _Span(cell, 1 if indirect else prod(data.shape), each.name, each.place)
        (outputs if each.role == "output" else loaded).append(span)
        outputs += [span._replace(start=s, length=1) for s in each.shape if isinstance(s, Cell)]
    for low, high in pairwise(sorted(span for span in loaded if span.length)):
        if low.start.real == high.start.real and high.start.address < low.end:
            raise SourceError(f"'{low.name}' and '{high.name}' overlap in memory", high.place)
    return loaded + outputs


def shape_of(
    declaration: Declaration, words: Mapping[str, int], run: Execution | None = None
) -> tuple[int, ...]:
    """The declared shape. A size that a cell holds is 0 until there is a finished run."""

    def size_of(size: int | str | Cell) -> int:
        if isinstance(size, Cell):
            return _word(run, size) if run else 0
        return words[size] if isinstance(size, str) else size

    return tuple(map(size_of, declaration.shape))


def cells(
    routine: Routine, run: Execution, declaration: Declaration, words: Mapping[str, int]
) -> tuple[tuple[int, ...], Array]:
    """The shape of a declared value after a run, and its words or the nodes of its reals."""
    shape = shape_of(declaration, words, run)
    cell, indirect = routine.locations[declaration.name]
    address = _word(run, cell) if indirect else cell.address
    room = prod(size or 1 for size in shape)  # empty rows take room too, once they are lists
    _check_room(address + room, 64, declaration.place)
    return shape, run.cells(declaration.real, address, prod(shape))


def read(
    routine: Routine, run: Execution, declaration: Declaration, words: Mapping[str, int]
) -> Data:
    """The exact value of a declaration after a run."""
    shape, found = cells(routine, run, declaration, words)
    with run.faulting():
        return Data(shape, run.tape.values(found) if declaration.real else found.tolist())


def _word(run: Execution, cell: Cell) -> int:
    return run.cells(False, cell.address, 1).item()


def _check_room(end: int, address_bits: int, place: Place) -> None:
    if end > settings().max_memory or end >> address_bits:
        cause, limit = memory_needed(end, address_bits)
        raise Fault(cause, place, limit=limit)
