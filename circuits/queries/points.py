"""VMAR: p at one rational point, or at a table of them side by side in lanes."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from flint import fmpq

from circuits.domains.residues import PRIME_BITS, multiply_lanes
from circuits.evaluation.euclid import GAP
from circuits.evaluation.exact import Pole, exact_values
from circuits.evaluation.modular import rational_residues, residues
from circuits.evaluation.reconstruct import CONFIRMING, Reconstruction
from circuits.ir.graph import Graph
from circuits.queries.evidence import Weights
from circuits.queries.literals import Literals
from circuits.queries.sums import mass
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.rationals import product
from circuits.support.vectors import whole_vectors

Point = Sequence[fmpq]

_BATCH_CELLS, _BATCH_WORK = 1 << 22, 1 << 30


def point_value(graph: Graph, point: Point) -> fmpq:
    try:
        return exact_values(graph, point)[0]
    except Pole:
        weights = Weights([(x, 1 - x) for x in point], np.arange(len(point)))
        return mass(graph, Literals.of(weights))


def table_values(graph: Graph, points: Sequence[Point]) -> list[fmpq]:
    """Each batch guesses its lengths from its first point. Longer values wait for the next."""
    values: dict[int, fmpq] = {}
    waiting = deque(range(len(points)))
    with progress("Evaluating points", len(points)) as advance:
        while waiting:
            done, first = len(values), waiting.popleft()
            values[first] = point_value(graph, points[first])
            cleared = values[first] * _denominators(points[first])
            count = whole_vectors(
                (cleared.height_bits() * 9 // 8 + 2 * GAP) // PRIME_BITS + CONFIRMING + 1
            )
            room = min(_BATCH_CELLS // (graph.variable_count + 64), _BATCH_WORK // len(graph))
            size = min(len(waiting), room // count, 8 * done + 16)
            if batch := [waiting.popleft() for _ in range(size)]:
                found = _short_values(graph, [points[i] for i in batch], int(cleared.q), count)
                values |= {i: v for i, v in zip(batch, found, strict=True) if v is not None}
                waiting.extendleft(i for i in batch if i not in values)
            advance(len(values) - done)
    return [values[index] for index in range(len(points))]


def _denominators(point: Point) -> fmpq:
    """Times this, a multilinear polynomial has the denominator of its coefficients alone."""
    return product(fmpq(x.q) for x in point)


def _short_values(
    graph: Graph, points: Sequence[Point], unit: int, count: int
) -> list[fmpq | None]:
    """The values that `count` primes settle; None for the others.

    `unit` is a guess at the denominator of the coefficients.
    """
    scales = [unit * _denominators(point) for point in points]
    columns = [x for column in (*zip(*points, strict=True), scales) for x in column]
    poles = np.zeros(len(points), np.bool_)

    def evaluate(primes: Array) -> Array:
        lanes = np.tile(primes, len(points))
        table = rational_residues(columns, primes).reshape(-1, len(lanes))
        found, defined = residues(graph, lanes, table[:-1])
        multiply_lanes(found, table[-1].copy(), lanes)
        poles[:] = ~defined.reshape(len(points), count).all(axis=1)
        return np.where(poles[:, None], 0, found.reshape(len(points), count))

    found = Reconstruction()
    found.extend(evaluate, count, give_up=False)
    return [
        point_value(graph, point) if pole else value and value / scale
        for point, pole, value, scale in zip(points, poles, found.values, scales, strict=True)
    ]
