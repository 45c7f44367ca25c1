"""Putting declared values into memory before a run, and reading them from it afterwards."""

from collections.abc import Mapping
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from circuits.support.settings import settings
from realram.errors import Fault, Place, SourceError
from realram.executable import Declaration, Routine
from realram.machine.faults import memory_needed
from realram.machine.instructions import Cell, Image
from realram.machine.interpreter import Outcome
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


def image(routine: Routine, values: Mapping[Declaration, Data]) -> Image:
    """Data with no entries only takes room, and in a real input that room is for a point."""
    code, first = routine.code, routine.code.places[routine.code.sites[0]]
    values = {each: data for each, data in values.items() if each.name in routine.locations}
    tops = [code.word_cells, code.real_cells]
    for span in _spans(routine, values, first):
        tops[span.start.real] = max(tops[span.start.real], span.end)
        _check_room(span.end, 64, span.place)
    blocks: tuple[list[tuple[int, Any]], ...] = ([], [])
    inputs = [np.empty(0, np.int64)]
    for each, data in values.items():
        if each.role == "output":
            continue
        cell, indirect = routine.locations[each.name]
        address, count = tops[each.real] if indirect else cell.address, prod(data.shape)
        if indirect:
            tops[each.real] += count
            _check_room(tops[each.real], code.word_size, each.place)
            blocks[False].append((cell.address, [address]))
        if each.is_variable and routine is not each.default:
            inputs.append(np.arange(address, address + count))
        else:
            blocks[each.real].append((address, data.entries))
    for real, cell in routine.free.items():
        _check_room(tops[real], code.word_size, first)
        blocks[False].append((cell.address, [tops[real]]))
    words = [(address, np.array(entries, np.uint64)) for address, entries in blocks[False]]
    return Image(words, blocks[True], np.concatenate(inputs))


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
    declaration: Declaration, words: Mapping[str, int], outcome: Outcome | None = None
) -> tuple[int, ...]:
    """A size that a cell holds is 0 until there is an outcome."""

    def size_of(size: int | str | Cell) -> int:
        if isinstance(size, Cell):
            return _word(outcome, size) if outcome else 0
        return words[size] if isinstance(size, str) else size

    return tuple(map(size_of, declaration.shape))


def read(
    routine: Routine, outcome: Outcome, declaration: Declaration, words: Mapping[str, int]
) -> Data:
    shape = shape_of(declaration, words, outcome)
    cell, indirect = routine.locations[declaration.name]
    address, count = _word(outcome, cell) if indirect else cell.address, prod(shape)
    cells = prod(size or 1 for size in shape)  # empty rows take room too, once they are lists
    _check_room(address + cells, 64, declaration.place)
    if declaration.real:
        return Data(shape, outcome.reals(address, count))
    return Data(shape, outcome.words(address, count).tolist())


def _word(outcome: Outcome, cell: Cell) -> int:
    return outcome.words(cell.address, 1).item()


def _check_room(end: int, address_bits: int, place: Place) -> None:
    if end > settings().max_memory or end >> address_bits:
        cause, limit = memory_needed(end, address_bits)
        raise Fault(cause, place, limit=limit)
