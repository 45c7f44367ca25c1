"""Expansion points: no divisor vanishes, most coordinates are zero, and the constants are short."""

from collections.abc import Sequence
from math import log2

import numpy as np
from flint import fmpq

from circuits.evaluation.modular import node_residues, primes, rational_residues
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, DIV, MUL, SUB, VAR, is_leaf
from circuits.support.kernels import Array, lean_kernel
from circuits.support.rationals import Point
from circuits.support.settings import random_source

_SMALL = [fmpq(k, 2) for k in (0, 2, 1, -2, 4, -4, -1, 6, -6, 8, -8, 10, -10)]
_SHORT_BITS = 1 << 12
_SEARCH_WORK = 1 << 25
_TRIAL_WORK = 2000


def residues_at(graph: Graph, point: Sequence[fmpq]) -> Array:
    """Every node's value modulo the first prime; NaN above a divisor that vanishes."""
    prime = primes(1)
    return node_residues(graph, prime[0], rational_residues(point, prime)[:, 0])


def is_pole(graph: Graph, point: Sequence[fmpq]) -> bool:
    return bool(np.isnan(residues_at(graph, point)[graph.output]))


def expansion_points(graph: Graph) -> list[Point]:
    """A few good points, of those tried."""
    search = _Search(graph)
    count = graph.variable_count
    origin, *diagonals = ((value,) * count for value in _SMALL)
    if search.cost(origin) == 0:
        # Each node that is zero at the point spares its users a row of products.
        fitting = [origin, *(point for point in diagonals[:3] if search.cost(point) == 0)]
        sparsest = min(fitting, key=lambda point: np.count_nonzero(residues_at(graph, point)))
        return list(dict.fromkeys([origin, sparsest]))
    diagonal = min([origin, *diagonals], key=search.cost)
    start = diagonal if search.cost(diagonal) < np.inf else search.random_point()
    start = search.shorten(start)
    forwards = range(count)
    return list(
        dict.fromkeys(search.sparsify(start, order) for order in (forwards, forwards[::-1]))
    )


class _Search:
    """Greedy changes to a point, each within a budget of evaluations."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.trials = max(32, _SEARCH_WORK // (len(graph) + _TRIAL_WORK))
        self.constants = _signed_logarithms(graph.constants)

    def cost(self, point: Point) -> float:
        """Infinite at a pole; otherwise the predicted bits of the constants that are long."""
        graph = self.graph
        residues = residues_at(graph, point)
        if np.isnan(residues[graph.output]):
            return np.inf
        values = np.empty((len(graph), 2))
        for kind, leaves in ((CONST, self.constants), (VAR, _signed_logarithms(point))):
            values[graph.op == kind] = leaves[graph.left[graph.op == kind]]
        return _long_bits(*graph.arrays, residues, values)

    def random_point(self) -> Point:
        source, spread = random_source("expansion point"), 2
        while True:
            point = tuple(
                map(fmpq, source.integers(spread, size=self.graph.variable_count).tolist())
            )
            if self.cost(point) < np.inf:
                return point
            spread += spread // 2

    def shorten(self, point: Point) -> Point:
        """Move one coordinate at a time, to where powers such as (x + 2)^(2^30) are short."""
        for index in range(min(len(point), self.trials // len(_SMALL))):
            if self.cost(point) == 0:
                break
            point = min(
                [point, *(_moved(point, [index], value) for value in _SMALL)], key=self.cost
            )
        return point

    def sparsify(self, point: Point, order: range) -> Point:
        """Set to 0 as many coordinates as can be, by halving, and to 1 those that cannot."""
        cost, pending = self.cost(point), [order]
        for _ in range(self.trials):
            if not pending:
                break
            block = pending.pop()
            for value in _SMALL[: 2 if len(block) == 1 else 1]:
                moved = _moved(point, block, value)
                if moved == point or self.cost(moved) <= cost:
                    point = moved
                    break
            else:
                half = len(block) // 2
                pending += [block[half:], block[:half]] if half else []
        return point


def _moved(point: Point, indices: Sequence[int], value: fmpq) -> Point:
    return tuple(value if index in indices else old for index, old in enumerate(point))


def _signed_logarithms(numbers: Sequence[fmpq]) -> Array:
    """Rows of the sign and log2 of the magnitude."""
    rows = [(1 if q > 0 else -1, log2(abs(int(q.p)) or 1) - log2(int(q.q))) for q in numbers]
    return np.array(rows).reshape(-1, 2)


@lean_kernel
def _long_bits(op: Array, left: Array, right: Array, residues: Array, values: Array) -> float:
    """Magnitudes stand for lengths: formal bounds on lengths double at each elimination step."""
    total = 0.0
    for node in range(len(op)):
        if is_leaf(op[node]):
            continue
        a, b = left[node], right[node]
        sign, size = values[a, 0], values[a, 1]
        other_sign, other_size = -values[b, 0] if op[node] == SUB else values[b, 0], values[b, 1]
        if residues[node] <= 1:
            sign, size = 1, 0
        elif op[node] in (MUL, DIV):
            sign, size = sign * other_sign, size + (other_size if op[node] == MUL else -other_size)
        elif residues[a] == 0:
            sign, size = other_sign, other_size
        elif residues[b] != 0:
            larger = max(size, other_size)
            scaled = sign * 2 ** (size - larger) + other_sign * 2 ** (other_size - larger)
            sign, size = 1 if scaled > 0 else -1, larger + np.log2(max(abs(scaled), 2.0**-53))
        values[node, 0], values[node, 1] = sign, max(-1e100, min(size, 1e100))
        if abs(size) > _SHORT_BITS:
            total += abs(size)
    return total
