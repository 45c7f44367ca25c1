"""Answers in floating point: each within a relative 1e-9, with no limit on the exponent.

Every value comes with a bound on its error. The strategies of the job `decimals` are tried in turn
until the bounds are small enough:

    monotone  plain floats, where nothing cancels (`monotone`)
    balls     floats with error radii, and with twice the digits where those are needed
    exact     the exact answer, rounded
"""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, product
from math import inf, log

import numpy as np
from flint import arb, ctx, fmpq

from circuits.domains.balls import TINY, TOLERANCE
from circuits.evaluation.floats import Enclosures, enclosures, scaled
from circuits.ir.analyses import formal_degrees
from circuits.ir.graph import Graph
from circuits.ir.reverse import gradient
from circuits.queries.derivatives import (
    marginals,
    on_diagonal,
    restrictions,
    shapley_values,
    slope_masses,
)
from circuits.queries.evidence import FREE
from circuits.queries.literals import Literals
from circuits.queries.monotone import Mixture, monotone_form
from circuits.queries.points import exact_rows, output_values
from circuits.queries.results import DECIMAL_BITS, to_decimal
from circuits.queries.sums import mass, used_variables
from circuits.support.cost import ranked
from circuits.support.errors import ComputationError
from circuits.support.kernels import Array

_COORDINATES = np.array([0, 1, 0.5])  # for IS_ZERO, IS_ONE and FREE
_ROUNDING = 2.0**-50  # covers the few float operations between two values and a logarithm
_NODE_BITS = 256  # a node is then far within the radius of 2^-100 that a double-double gives it
_BATCH_CELLS = 1 << 22  # coordinates of the rows that are evaluated at once: 32 MB
# Measured work for each node. Exact arithmetic takes at least a vector of lanes, and often many.
_NODE_WORK = {"monotone": 0.005, "balls": 0.03, "exact": 0.05}


def decimal_values(graphs: Sequence[Graph], points: Sequence[Sequence[fmpq]]) -> list[Decimal]:
    """p at each point. `graphs` all compute p."""
    table = np.array(points, object).reshape(len(points), graphs[0].variable_count)
    values: dict[int, arb | fmpq] = {}
    waiting = list(range(len(points)))
    for graph, strategy in _attempts(graphs):
        if strategy == "balls" and waiting:
            balls = zip(waiting, _balls(enclosures(graph, table[waiting])), strict=True)
            values |= {index: ball for index, ball in balls if _is_accurate(ball)}
            waiting = [index for index in waiting if index not in values]
    values |= zip(waiting, exact_rows(graphs, table[waiting]), strict=True)
    return [to_decimal(values[index]) for index in range(len(points))]


def decimal_mass(graphs: Sequence[Graph], literals: Literals) -> Decimal:
    """MAR."""
    with ctx.workprec(DECIMAL_BITS):
        for graph, strategy in _attempts(graphs) if _has_point(literals) else ():
            if strategy != "monotone":
                value = _outputs(graph, literals)[0]
            elif mixture := _mixture(graph, literals):
                value = mixture.value
            else:
                continue
            if _is_accurate(total := value * _outer_factor(literals)):
                return to_decimal(total)
    return to_decimal(mass(graphs[0], literals))


def decimal_marginals(graphs: Sequence[Graph], literals: Literals) -> tuple[Decimal, list[Decimal]]:
    """The mass of the evidence, and P(xᵢ = 1 | evidence) for each i."""
    pairs = [literals.pairs[index] for index in literals.which.tolist()]
    with ctx.workprec(DECIMAL_BITS):
        for graph, strategy in _attempts(graphs) if _has_point(literals) else ():
            if strategy != "monotone":
                value = _outputs(graph, literals)[0]
                if value.contains(0) or not _is_accurate(value):
                    continue
                values = [part / value for part in _outputs(restrictions(graph), literals)]
            elif (mixture := _mixture(graph, literals)) and (value := mixture.value) > 0:
                values = mixture.marginals()
            else:
                continue
            values = [arb(p.one) if p.fixed else v for p, v in zip(pairs, values, strict=True)]
            if _is_accurate(total := value * _outer_factor(literals)) and all(
                map(_is_accurate, values)
            ):
                # A certain event must not come out as 1.000000000001, which looks negative.
                return to_decimal(total), [to_decimal(arb(1) if 1 in v else v) for v in values]
    exact_total, exact = marginals(graphs[0], literals, None)
    return to_decimal(exact_total), [*map(to_decimal, exact)]


def decimal_slopes(graphs: Iterator[Graph], point: Sequence[fmpq]) -> list[Decimal]:
    """Every output at `point`. `graphs` all compute p and the same derivatives of it."""
    first = next(graphs)
    found = _accurate_outputs(chain([first], graphs), np.array([point], object))
    return [*map(to_decimal, found or output_values(first, point))]


def decimal_slope_masses(
    graphs: Iterator[Graph], literals: Literals, k: int | None
) -> list[Decimal]:
    """MAR, or HMAR(k), of every output of those graphs."""
    first = next(graphs)
    if k is None and _has_point(literals):
        with ctx.workprec(DECIMAL_BITS):
            factor = _outer_factor(literals)
            if found := _accurate_outputs(chain([first], graphs), _point(literals)):
                return [to_decimal(factor * value) for value in found]
    return [*map(to_decimal, slope_masses(first, literals, k))]


def _accurate_outputs(graphs: Iterable[Graph], point: Array) -> list[arb] | None:
    """The outputs at one point, from the first graph that gives them all accurately."""
    for graph in graphs if _tries_floats() else ():
        if all(map(_is_accurate, values := _balls(enclosures(graph, point)))):
            return values
    return None


def decimal_shapley_values(graphs: Sequence[Graph]) -> list[Decimal]:
    """∫₀¹ ∂ᵢp(s, …, s) ds for each variable, as in `shapley_values`.

    The integrand has a degree below n, so Gauss–Legendre quadrature on n/2 nodes is exact. That
    takes quadratic time, where the exact values take cubic time.
    """
    n = graphs[0].variable_count
    degree = min(int(used_variables(graphs[0]).sum()), formal_degrees(graphs[0]).max())
    count = 2 * (int(degree) // 4 + 1)  # even, since the middle node ½ is often a pole
    with ctx.workprec(_NODE_BITS):
        roots = [arb.legendre_p_root(count, j, weight=True) for j in range(count)]
        nodes = np.array([((1 + root) / 2).mid().fmpq() for root, _ in roots], object)
    weights = np.array([float(weight) / 2 for _, weight in roots])
    for graph in sorted(graphs, key=len) if _tries_floats() else ():
        slopes = on_diagonal(gradient(graph, range(n)))
        batches = np.array_split(np.arange(count), min(count * n // _BATCH_CELLS + 1, count))
        with ctx.workprec(DECIMAL_BITS):
            parts = [_weighted_sums(slopes, nodes[batch], weights[batch]) for batch in batches]
            values = [*map(sum, zip(*parts, strict=True))][1:]
        if all(map(_is_accurate, values)):
            return [*map(to_decimal, values)]
    return [*map(to_decimal, shapley_values(graphs[0]))]


def _weighted_sums(graph: Graph, nodes: Array, weights: Array) -> list[arb]:
    """Σ_j weights[j] · q(nodes[j]) for each output q of a graph in one variable."""
    mantissa, radius, exponent = enclosures(graph, nodes[:, None], precise=True)
    is_zero = (mantissa == 0) & (radius == 0)  # an exact zero has no scale
    top = np.where(is_zero, exponent.min(), exponent).max(axis=1, keepdims=True)
    # Beside the errors of the values come the roundings of the sum, and what scaling loses.
    radius = scaled(radius + abs(mantissa) * _ROUNDING * len(nodes), exponent - top) + TINY
    sums = scaled(mantissa, exponent - top) @ weights
    return _balls(Enclosures(sums, np.where(is_zero, 0, radius) @ weights, top))


def log_likelihoods(graphs: Sequence[Graph], rows: Array) -> Array:
    """ln(MAR(row) / MAR()) for each row of marks, to a relative 1e-9.

    By Lemma 3.6 the quotient is p(row, with ½ for each missing value) / p(½, …, ½) / 2^observed.
    """
    count = graphs[0].variable_count
    observed = (rows != FREE).sum(axis=1)
    values = np.full(len(rows), np.nan)
    # A probability near 1 needs more digits than its logarithm has, and so a second round.
    for precise, (graph, strategy) in product((False, True), _attempts(graphs)):
        if strategy == "balls" and len(waiting := np.flatnonzero(np.isnan(values))):
            for batch in np.array_split(waiting, len(waiting) * count // _BATCH_CELLS + 1):
                values[batch] = _logarithms(graph, rows[batch], observed[batch], precise)
    if len(waiting := np.flatnonzero(np.isnan(values))):
        values[waiting] = _exact_logarithms(graphs, rows[waiting], waiting)
    return values


def _logarithms(graph: Graph, rows: Array, observed: Array, precise: bool) -> Array:
    """NaN where the error may be too large."""
    points = _COORDINATES[np.vstack((np.full(rows.shape[1], FREE), rows))]
    mantissa, radius, exponent = (row[0] for row in enclosures(graph, points, precise))
    with np.errstate(all="ignore"):
        relative = radius / (abs(mantissa) - radius)
        relative[relative < 0] = np.nan
        mantissa, carry = np.frexp(mantissa)
        powers = (exponent + carry)[1:] - (exponent + carry)[0] - observed
        values = np.log(mantissa[1:] / mantissa[0]) + powers * log(2)
        error = relative[1:] + relative[0] + _ROUNDING * (1 + abs(powers))
        values[~(error <= TOLERANCE * abs(values))] = np.nan
    if relative[0] < 1:
        values[(mantissa[1:] == 0) & (radius[1:] == 0)], values[observed == 0] = -inf, 0
    return values


def _exact_logarithms(graphs: Sequence[Graph], rows: Array, numbers: Array) -> list[float]:
    if (total := mass(graphs[0], Literals.free(rows.shape[1]))) == 0:
        raise ComputationError("the sum of f is zero, so the rows have no probabilities")
    values, missing = exact_rows(graphs, _COORDINATES[rows]), (rows == FREE).sum(axis=1).tolist()
    ratios = [value * 2**free / total for value, free in zip(values, missing, strict=True)]
    if negative := [number for number, ratio in zip(numbers, ratios, strict=True) if ratio < 0]:
        raise ComputationError(
            f"row {min(negative) + 1} of the data has a negative probability, and so no logarithm: "
            "f is negative somewhere"
        )
    with ctx.workprec(DECIMAL_BITS):  # near 1, the quotient itself would round its digits away
        logs = [arb(r - 1).log1p() if 2 * r > 1 else arb(r).log() if r else -inf for r in ratios]
    return [*map(float, logs)]


def _attempts(graphs: Sequence[Graph]) -> Iterator[tuple[Graph, str]]:
    """The graphs and strategies to try before exact arithmetic, the cheapest first."""
    for strategy in ranked("decimals", _NODE_WORK):
        if strategy == "exact":
            return
        yield from ((graph, strategy) for graph in sorted(graphs, key=len))


def _tries_floats() -> bool:
    return ranked("decimals", _NODE_WORK)[0] != "exact"


def _has_point(literals: Literals) -> bool:
    """Whether the mass is a multiple of p at one point, and not plainly zero."""
    return bool(literals.factor) and not any(pair.vanishes for pair in literals.pairs)


def _outer_factor(literals: Literals) -> arb:
    result = arb(literals.factor)
    for pair, count in literals.tally():
        result *= arb(pair.one + pair.zero) ** count
    return result


def _mixture(graph: Graph, literals: Literals) -> Mixture | None:
    if any(pair.one < 0 for pair in literals.pairs) or (form := monotone_form(graph)) is None:
        return None
    mixture = Mixture(form, literals.points, literals.which)
    return mixture if mixture.error < inf else None


def _outputs(graph: Graph, literals: Literals) -> list[arb]:
    """The outputs at the point that the literals stand for."""
    return _balls(enclosures(graph, _point(literals)))


def _point(literals: Literals) -> Array:
    return np.array(literals.points, object)[literals.which][None]


def _balls(found: Enclosures) -> list[arb]:
    with ctx.workprec(DECIMAL_BITS):
        return [
            arb(mantissa, radius) * arb((1, int(exponent))) if radius < inf else arb.nan()
            for mantissa, radius, exponent in zip(*(part.flat for part in found), strict=True)
        ]


def _is_accurate(ball: arb) -> bool:
    return bool(ball.is_finite() and ball.rad() <= TOLERANCE * abs(ball.mid()))
