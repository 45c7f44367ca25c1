"""p or ln p on a batch of points, and its gradients, with the accuracy of `evaluate`.

A point's gradient in the parameters, and its gradient in the variables, are each right to 1e-9 of
their Euclidean norms. The gradient is a graph like any other (`ir.reverse`), so it is evaluated by
the same strategies as the value, and exactly at the points that none of them settles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log, log1p
from typing import NamedTuple

import numpy as np
from flint import fmpq
from numpy.typing import ArrayLike

from circuits.domains.balls import BALLS, TINY, TOLERANCE
from circuits.domains.domain import BallDomain
from circuits.evaluation.floats import (
    DOMAINS,
    Collect,
    Enclosures,
    attempts,
    certified,
    evaluate_blocks,
)
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.reverse import gradient
from circuits.ir.variables import VariableTable
from circuits.queries.parameters import bound
from circuits.queries.points import distinct_points, exact_rows, output_values, read_points
from circuits.support.errors import ComputationError, InputError
from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.rationals import nearest_float, to_rational
from circuits.support.vectors import WIDTH, broadcast, fma, if_less, load, number_access, store

_EXPONENT_RANGE = 4000  # scaling by more than this turns every float into zero or infinity
_LEAST_FLOAT = 5e-324

_get, _ = number_access(2)


class Gradients(NamedTuple):
    """The gradients of Σ weights[row] · value[row]. One that was not asked for is empty."""

    parameters: Array  # flat, in the order of the table
    points: Array  # (rows, variables)


@dataclass(frozen=True)
class Differentiable:
    """p, or ln p, as a function of a batch of points and of a flat array of parameters.

    All `graphs` compute p, with the parameters of `table` as inputs.

    >>> from circuits.ir.builder import Builder
    >>> from circuits.ir.operations import MUL
    >>> from circuits.ir.variables import Parameter
    >>> builder = Builder(1, 1)
    >>> x, a = builder.inputs
    >>> graph = builder.finish(builder.gate(MUL, x, builder.power(a, 2)))
    >>> table = VariableTable(("x",), parameters=(Parameter("a", (), (fmpq(3),)),))
    >>> p = Differentiable((graph,), table)
    >>> p.values([[1.0], [2.0]], [3.0])
    array([ 9., 18.])
    >>> p.gradients([[1.0], [2.0]], [3.0], weights=[1.0, 1.0]).parameters
    array([18.])
    """

    graphs: Sequence[Graph]
    table: VariableTable
    log: bool = False

    def defaults(self) -> dict[str, Array]:
        """Each parameter's values, as float64 in its shape."""
        return {
            name: np.array([*map(nearest_float, values)], np.float64).reshape(shape)
            for name, shape, values in self.table.parameters
        }

    def check_shapes(self, points: Sequence[int], parameters: Sequence[Sequence[int]]) -> None:
        """Refuse arrays of the wrong shapes. The points may have any leading dimensions."""
        if tuple(points[-1:]) != (count := len(self.table.names),):
            wanted = f"the shape (m, {count}), with a row for each point"
            raise InputError(f"points must have {wanted}, not {tuple(points)}")
        for (name, shape, _), given in zip(self.table.parameters, parameters, strict=True):
            if tuple(given) != shape:
                raise InputError(f"{name} has the shape {shape}, not {tuple(given)}")

    def values(self, points: ArrayLike, parameters: ArrayLike) -> Array:
        """The value at each row. A logarithm is -inf where p is 0, and NaN where p is negative."""
        numbers, (count, parts) = self._read(parameters), read_points(points, self.table.names)
        values = np.empty(count)
        finish = Enclosures.logarithms if self.log else Enclosures.floats
        for rows, part in parts:
            found, unsettled = certified(self.graphs, part, numbers, finish)
            if len(unsettled):
                exact = exact_rows([each for _, each in self._bound(numbers)], part[unsettled])
                found[unsettled] = [*map(_logarithm if self.log else nearest_float, exact)]
            values[rows] = found
        return values

    def gradients(
        self,
        points: ArrayLike,
        parameters: ArrayLike,
        weights: ArrayLike,
        in_parameters: bool = True,
        in_points: bool = False,
    ) -> Gradients:
        """The vector-Jacobian product. A row whose weight is 0 adds nothing, even at ln 0."""
        numbers, (count, parts) = self._read(parameters), read_points(points, self.table.names)
        n, free = len(self.table.names), len(numbers) if in_parameters else 0
        inputs = (*range(n, n + free), *range(n if in_points else 0))
        total, by_point = np.zeros(free), np.zeros((count, len(inputs) - free))
        for rows, part in parts:
            sums = _Sums(np.asarray(weights, np.float64)[rows], free, len(inputs) - free, self.log)
            for strategy, graph in attempts(self.graphs):
                if strategy in DOMAINS and len(sums.unsettled):
                    sums.add_certified(DOMAINS[strategy], _gradient(graph, inputs), part, numbers)
            if len(sums.unsettled):
                graph, _ = min(self._bound(numbers), key=lambda g: (g[1].divides, len(g[1])))
                sums.add_exact(bound(_gradient(graph, inputs), self._table_at(numbers)), part)
            total += sums.parameters
            by_point[rows] = sums.points
        return Gradients(total, by_point)

    def _read(self, parameters: ArrayLike) -> Array:
        numbers = np.array(parameters, np.float64)
        if not np.isfinite(numbers).all():
            names = [name for each in self.table.parameters for name in each.element_names]
            index = int(np.isfinite(numbers).argmin())
            raise InputError(f"the parameter {names[index]} is {numbers[index]}: it must be finite")
        return numbers

    def _table_at(self, numbers: Array) -> VariableTable:
        values = map(to_rational, numbers.tolist())
        parameters = [
            each._replace(values=tuple(next(values) for _ in each.values))
            for each in self.table.parameters
        ]
        return replace(self.table, parameters=tuple(parameters))

    def _bound(self, numbers: Array) -> list[tuple[Graph, Graph]]:
        """The graphs that these parameters do not put on a pole, each with its bound form."""
        table, found, errors = self._table_at(numbers), [], []
        for graph in self.graphs:
            try:
                found.append((graph, bound(graph, table)))
            except ComputationError as error:
                errors.append(error)
        if not found:
            raise errors[0]
        return found


@cached_per_graph
def _gradients(graph: Graph) -> dict[tuple[int, ...], Graph]:
    return {}


def _gradient(graph: Graph, inputs: tuple[int, ...]) -> Graph:
    known = _gradients(graph)
    if inputs not in known:
        known[inputs] = gradient(graph, inputs)
    return known[inputs]


def _logarithm(value: fmpq) -> float:
    if value <= 0:
        return np.nan if value else -np.inf
    if abs(value - 1) < 1 / fmpq(2):
        return log1p(nearest_float(value - 1))
    shift = value.p.bit_length() - value.q.bit_length()
    return log(nearest_float(value / fmpq(2) ** shift)) + shift * log(2)


class _Sums:
    """The weighted gradients of the rows that are settled so far.

    The graphs that it is given have as outputs p, then its derivatives in the parameters, then
    those in the variables.
    """

    def __init__(self, weights: Array, parameters: int, variables: int, log: bool) -> None:
        self._weights, self._log = weights, log
        self.unsettled = np.flatnonzero(weights)
        self.parameters, self.points = np.zeros(parameters), np.zeros((len(weights), variables))

    def add_certified(self, kind: BallDomain, graph: Graph, points: Array, numbers: Array) -> None:
        rows, is_all = self.unsettled, len(self.unsettled) == len(points)
        weights = np.append(self._weights[rows], np.zeros(WIDTH))
        settled = np.zeros(len(rows), np.bool_)
        by_point = self.points if is_all else np.zeros((len(rows), self.points.shape[1]))
        totals: dict[int, Array] = {}

        def collector(batch: slice) -> Collect:
            total = totals[batch.start] = np.zeros((len(self.parameters), WIDTH))
            scratch = np.empty((2, WIDTH))

            def collect(slots: Array, outputs: Array, block: slice) -> None:
                if kind is not BALLS:
                    slots, outputs = self._as_balls(kind, slots[outputs])
                span = block.start, block.stop, self._log
                _accumulate(slots, outputs, *span, weights, total, by_point, settled, scratch)

            return collect

        evaluate_blocks(kind, graph, points if is_all else points[rows], numbers, collector)
        with np.errstate(invalid="ignore", over="ignore"):
            for start in sorted(totals):  # in a fixed order, whichever thread finished first
                self.parameters += totals[start].sum(axis=1)
        if not is_all:
            self.points[rows] = by_point
        self.unsettled = rows[~settled]

    def _as_balls(self, kind: BallDomain, rows: Array) -> tuple[Array, Array]:
        """For a logarithm only the ratios to p matter, and they fit a float where p does not."""
        mantissa, radius, exponent = kind.enclosure(rows.swapaxes(0, 1))
        shift = exponent - exponent[0] if self._log else exponent
        shift = shift.clip(-_EXPONENT_RANGE, _EXPONENT_RANGE).astype(np.int32)
        with np.errstate(over="ignore", under="ignore"):
            balls = np.ldexp(np.stack((mantissa, radius), axis=1), shift[:, None])
        return np.ascontiguousarray(balls), np.arange(len(balls), dtype=np.int32)

    def add_exact(self, graph: Graph, points: Array) -> None:
        distinct, which = distinct_points(points[self.unsettled])
        slopes = np.empty((len(distinct), len(graph.outputs) - 1))
        with np.errstate(all="ignore"):
            for row, point in zip(slopes, distinct, strict=True):
                value, *derivatives = output_values(graph, point)
                divisor = value if self._log and value else 1
                row[:] = [nearest_float(each / divisor) for each in derivatives]
                if self._log and not value:
                    row /= 0.0
            weighted = slopes[which] * self._weights[self.unsettled, None]
            self.parameters += weighted[:, : len(self.parameters)].sum(axis=0)
        self.points[self.unsettled] = weighted[:, len(self.parameters) :]
        self.unsettled = self.unsettled[:0]


@lean_kernel
def _accumulate(
    balls: Array,
    outputs: Array,
    start: int,
    stop: int,
    log: bool,
    weights: Array,
    total: Array,
    by_point: Array,
    settled: Array,
    scratch: Array,
) -> None:
    """Add the rows from `start` to `stop` whose gradients are accurate, and mark them `settled`.

    The kernel keeps one sum in each lane. It runs while the block is still in the cache.
    """
    width, middle = balls.shape[2], 1 + len(total)
    for lane in range(0, stop - start, WIDTH):
        allowed, divisor = broadcast(TOLERANCE), broadcast(1.0)
        if log:  # dividing by p adds its relative error
            divisor, radius = _get(balls, outputs[0] * 2 * width + lane, width)
            allowed = TOLERANCE - if_less(radius, _LEAST_FLOAT, 0.0, radius / abs(divisor))
        is_good = _is_accurate(balls, outputs[1:middle], lane, allowed)
        is_good = is_good * _is_accurate(balls, outputs[middle:], lane, allowed)
        store(scratch, 0, is_good)
        for offset in range(max(stop - start - lane, 0), WIDTH):
            scratch[0, offset] = 0  # a spare lane
        is_good, weight = load(scratch, 0), load(weights, start + lane)
        for index in range(len(total)):
            term = load(balls, outputs[1 + index] * 2 * width + lane) / divisor * weight
            term = if_less(0.0, is_good, term, 0.0)
            store(total, index * WIDTH, load(total, index * WIDTH) + term)
        store(scratch, WIDTH, divisor)
        for offset in range(WIDTH):
            if scratch[0, offset]:
                row = start + lane + offset
                settled[row] = True
                for index in range(by_point.shape[1]):
                    slope = balls[outputs[middle + index], 0, lane + offset]
                    by_point[row, index] = slope / scratch[1, offset] * weights[row]


@inlined
def _is_accurate(balls: Array, outputs: Array, lane: int, allowed: float) -> float:
    """1 where the norm of the radii is within `allowed` times that of the midpoints, and else 0."""
    width, largest = balls.shape[2], broadcast(TINY)
    for slot in outputs:
        midpoint, radius = _get(balls, slot * 2 * width + lane, width)
        largest = if_less(largest, abs(midpoint) + radius, abs(midpoint) + radius, largest)
    # Scaled to at most 1, the squares cannot overflow, and those that underflow do not matter.
    scale, size, error = 1.0 / largest, broadcast(0.0), broadcast(0.0)
    for slot in outputs:
        midpoint, radius = _get(balls, slot * 2 * width + lane, width)
        size = fma(midpoint * scale, midpoint * scale, size)
        error = fma(radius * scale, radius * scale, error)
    return if_less(0.0, allowed, if_less(error, fma(allowed * allowed, size, TINY), 1.0, 0.0), 0.0)
