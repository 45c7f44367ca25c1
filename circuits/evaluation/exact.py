"""Exact values of a graph, by a race between residues and a loop on FLINT's rationals.

The work of residues follows the length of the answer, and that of the loop follows the lengths of
the intermediate values. Neither is known beforehand, so the two take turns, and whichever looks
cheaper gets most of the time.
"""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from circuits.domains.residues import PRIME_BITS, multiply_lanes
from circuits.evaluation.blocks import chunks
from circuits.evaluation.loop import Loop
from circuits.evaluation.modular import Rationals, residues
from circuits.evaluation.reconstruct import CONFIRMING, Pole, Reconstruction, too_many_bits
from circuits.ir.graph import Graph
from circuits.ir.schedule import schedule
from circuits.support.kernels import Array
from circuits.support.settings import settings
from circuits.support.vectors import WIDTH, whole_vectors

__all__ = ["Pole", "exact_values", "short_values"]

# Rough costs, in seconds.
_ROUND = 1e-4
_LANE, _LANE_STEP, _LANE_INVERSION, _LANE_OUTPUT = 1e-5, 2e-10, 1e-8, 1e-7

_FAVOUR = 8
_CANCELLATION = 256  # how far below the limit an answer must be, if a value before it is past it
_ONE = fmpq(1)


def exact_values(
    graph: Graph, point: Sequence[fmpq], scale: fmpq = _ONE, which: Array | None = None
) -> list[fmpq]:
    """Every output at `point`, times `scale`: a scale that clears denominators saves work.

    With `which`, variable i is `point[which[i]]`. Raises `Pole` if a divisor is zero, and
    `LimitError` if a value is too long.
    """
    loop, lanes = Loop(graph, point, which), _Lanes(graph, point, scale, which)
    values = None
    while values is None:
        if loop.overflows and lanes.bits > settings().max_bits // _CANCELLATION:
            raise too_many_bits()
        remaining = loop.remaining_seconds()
        due = lanes.seconds(lanes.bits + lanes.next_count * PRIME_BITS)
        if remaining < lanes.seconds(4 * loop.longest):  # two parts, and still growing
            share = _FAVOUR * due
        else:
            share = due / 2 if loop.least_seconds < 2 * due else 0
        if remaining < due or (loop.seconds < share and not loop.overflows):
            values = loop.advance(due / _FAVOUR)
            if values and scale != 1:
                values = [value * scale for value in values]
        elif lanes.advance():
            values = lanes.values
    if values and max(value.height_bits() for value in values) > settings().max_bits:
        raise too_many_bits()
    return values


def short_values(graph: Graph, point: Sequence[fmpq], bits: int) -> list[fmpq | None]:
    """Every output at `point`, or None for one whose two parts need more than about `bits`."""
    lanes = _Lanes(graph, point)
    while not lanes.advance(give_up=False) and lanes.bits < bits + (CONFIRMING + 1) * PRIME_BITS:
        pass
    return lanes.values


class _Lanes(Reconstruction):
    def __init__(
        self, graph: Graph, point: Sequence[fmpq], scale: fmpq = _ONE, which: Array | None = None
    ) -> None:
        super().__init__()
        self._graph, self._point, self._scale, self._which = graph, point, scale, which
        self._numbers: Rationals | None = None
        code, _, outputs, inversions = schedule(graph)
        self._lane_seconds = _LANE + _LANE_STEP * len(code) + _LANE_OUTPUT * len(outputs)
        self._lane_seconds += _LANE_INVERSION * inversions

    @property
    def bits(self) -> int:
        return self.drawn * PRIME_BITS

    @property
    def next_count(self) -> int:
        """Whole vectors: two, since the second is nearly free; then about half as many again."""
        return whole_vectors(self.drawn // 2) + 2 * WIDTH

    def seconds(self, bits: int) -> float:
        """The cost of an answer this long."""
        return _ROUND + self._lane_seconds * bits / PRIME_BITS

    def advance(self, give_up: bool = True) -> bool:
        return self.extend(self._scaled_residues, self.next_count, give_up)

    def _scaled_residues(self, primes: Array) -> Array:
        if self._numbers is None:
            self._numbers = Rationals.of([*self._point, self._scale])
        values = np.empty((len(self._graph.outputs), len(primes)))
        for chunk in chunks(len(primes), len(self._numbers.ends), len(self._graph)):
            numbers = self._numbers.residues(primes[chunk])
            found, _ = residues(self._graph, primes[chunk], numbers, self._which)
            if self._scale != 1:
                multiply_lanes(found, numbers[-1].copy(), primes[chunk])
            values[:, chunk] = found
        return values
