"""Conditions along an axis-parallel line: rational functions of one variable, and their roots."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from flint import fmpq, fmpq_poly

from circuits.evaluation.exact import exact_values
from circuits.ir.graph import Graph
from circuits.ir.operations import VAR
from circuits.support.cost import Budget
from circuits.support.errors import ComputationError
from circuits.support.rationals import Point
from circuits.support.settings import random_source, settings
from extractor.concolic.runs import CLOSE_BITS, moved, random_point, tightened

_DEGREE = 32
_FREE_SAMPLES = 4
_BITS, _FACTORED_BITS, _ISOLATED_BITS = 1 << 16, 1 << 15, 1 << 12


class Root(NamedTuple):
    value: fmpq
    rational: bool  # otherwise the value is right to CLOSE_BITS


class Ratio(NamedTuple):
    """A rational function of one variable."""

    numerator: fmpq_poly
    denominator: fmpq_poly

    @property
    def degree(self) -> int:
        return int(max(part.degree() for part in self))

    @property
    def bits(self) -> int:
        return int(max(part.numer().height_bits() + part.denom().bit_length() for part in self))

    def at(self, t: fmpq) -> fmpq | None:
        """None at a pole."""
        below = self.denominator(t)
        return self.numerator(t) / below if below else None

    def is_polynomial(self, degree: int) -> bool:
        return bool(self.numerator.degree() == degree and self.denominator.degree() == 0)

    def turning_points(self) -> list[Root]:
        above, below = self
        return real_roots(above.derivative() * below - above * below.derivative())


def real_roots(polynomial: fmpq_poly) -> list[Root]:
    """Those that are quick to find: FLINT cannot be interrupted, so long polynomials are left."""
    if polynomial.degree() == 1:
        return [Root(-polynomial[0] / polynomial[1], True)]
    roots = []
    if 0 < _size(polynomial) <= _FACTORED_BITS:
        for factor, _ in polynomial.factor()[1]:
            if factor.degree() == 1:
                roots += real_roots(factor)
            elif _size(factor) <= _ISOLATED_BITS:
                real = (z.real.mid().fmpq() for z, _ in factor.complex_roots() if z.imag == 0)
                roots += [Root(_refined(factor, rough), False) for rough in real]
    return roots


def _size(polynomial: fmpq_poly) -> int:
    return int(polynomial.degree() * polynomial.numer().height_bits())


def _refined(polynomial: fmpq_poly, root: fmpq) -> fmpq:
    """Newton's method, from a root that is isolated and right to about 50 bits."""
    slope = polynomial.derivative()
    scale = 1 << CLOSE_BITS + root.height_bits()
    for _ in range(6):
        root = fmpq(((root - polynomial(root) / slope(root)) * scale).floor(), scale)
    return root


class _Thiele:
    """Thiele's continued fraction through samples. It is `found` once it predicts one."""

    def __init__(self) -> None:
        self.terms: list[tuple[fmpq, fmpq]] = []
        self.found = False

    def add(self, t: fmpq, value: fmpq) -> None:
        for position, (earlier, term) in enumerate(self.terms, 1):
            if value == term:
                self.found = position == len(self.terms)
                return
            value = (t - earlier) / (value - term)
        self.terms.append((t, value))

    def ratio(self) -> Ratio:
        above, below = fmpq_poly([1]), fmpq_poly()
        for t, term in reversed(self.terms):
            above, below = term * above + fmpq_poly([-t, 1]) * below, above
        return Ratio(above / below.leading_coefficient(), below / below.leading_coefficient())


def restrict(
    graph: Graph, point: Point, variable: int, budget: Budget, degree: int = _DEGREE
) -> list[Ratio | None]:
    """Each output as a function of one variable, or None where it is not found up to `degree`.

    It is found from exact values, so high degrees inside the graph do no harm. Raises
    ComputationError at a pole, and where the values are too long.
    """
    fits = [_Thiele() for _ in graph.outputs]
    floor = budget.left * 15 / 16
    for count, t in enumerate(_samples(settings().seed)[: 2 * degree + 2]):
        if all(fit.found for fit in fits) or (count >= _FREE_SAMPLES and budget.left < floor):
            break
        budget.spend(40 + len(point) / 8 + min(len(graph) / 2, 300 + len(graph) / 50))
        with tightened(max_bits=_BITS):
            values = exact_values(graph, moved(point, variable, t))
        for fit, value in zip(fits, values, strict=True):
            if not fit.found:
                fit.add(t, value)
                budget.spend(count * (2 + fit.terms[-1][1].height_bits() / 200))
        bits = [value.height_bits() for value in values]
        lane = len(graph) + 20 * len(graph.constants)
        budget.spend(max(bits) * lane / 50_000 + min(sum(bits), 50 * len(graph)) / 2)
    return [fit.ratio() if fit.found else None for fit in fits]


def zero_in_cube(graph: Graph, budget: Budget) -> Point | None:
    """A zero of the output in [0, 1]ⁿ, sought by going downhill in one variable after another."""
    point = random_point(graph.variable_count, random_source("cube zero"), bits=4)
    with suppress(ComputationError):
        for variable in graph.left[graph.op == VAR].tolist():
            if budget.left <= 0:
                break
            [line] = restrict(graph, point, variable, budget, degree=4)
            if line is None:
                continue
            stops = [fmpq(0), fmpq(1), *(r.value for r in real_roots(line.numerator) if r.rational)]
            heights = [(abs(y), t) for t in stops if 0 <= t <= 1 and (y := line.at(t)) is not None]
            height, t = min(heights, default=(1, point[variable]))
            point = moved(point, variable, t)
            if height == 0:
                return point
    return None


@lru_cache(maxsize=4)
def _samples(seed: int) -> Point:
    """Equally spaced samples would make the continued fraction break down."""
    return random_point(2 * _DEGREE + 2, random_source("line"), bits=8)
