"""Rational functions of several variables, written out in full on FLINT's polynomials."""

from typing import NamedTuple

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.support.cost import Budget, Work
from circuits.support.errors import LimitError
from circuits.support.settings import limit_error, settings

_CELLS_PER_POLYNOMIAL = 200  # measured: what an empty one takes, with its Python objects
_CELL_WORK: Work = 0.02  # measured on products, for each memory cell that they could fill
_GCD_DEGREE = 1000  # FLINT's gcd builds dense images, and cannot be interrupted


class RationalFunction(NamedTuple):
    """A quotient in lowest terms, whose denominator has leading coefficient 1."""

    numerator: fmpq_mpoly
    denominator: fmpq_mpoly


class RationalFunctions:
    """The field ℚ(x₀, x₁, …), with `operations` for a fold.

    One operation can take any time and memory, so each is counted before it begins. It raises
    LimitError when all of them together would pass the limit on memory, or the budget.
    """

    def __init__(self, variable_count: int, budget: Budget | None = None) -> None:
        self._ring = fmpq_mpoly_ctx.get(("x", variable_count), "lex")
        self._one, self._budget, self._cells = self._ring.constant(1), budget, 0
        self._variable_count = variable_count
        self.operations = {ADD: self.add, SUB: self.subtract, MUL: self.multiply, DIV: self.divide}

    def variable(self, index: int) -> RationalFunction:
        self.spend(_CELLS_PER_POLYNOMIAL + self._variable_count)
        return RationalFunction(self._ring.gen(index), self._one)

    def constant(self, value: fmpq) -> RationalFunction:
        self.spend(_CELLS_PER_POLYNOMIAL + self._variable_count)
        return RationalFunction(self._ring.constant(value), self._one)

    def add(self, a: RationalFunction, b: RationalFunction) -> RationalFunction:
        if a.denominator == b.denominator:
            return self._reduced(self._sum(a.numerator, b.numerator), a.denominator)
        crossed = (
            self._product(a.numerator, b.denominator),
            self._product(b.numerator, a.denominator),
        )
        return self._reduced(self._sum(*crossed), self._product(a.denominator, b.denominator))

    def subtract(self, a: RationalFunction, b: RationalFunction) -> RationalFunction:
        return self.add(a, RationalFunction(-b.numerator, b.denominator))

    def multiply(self, a: RationalFunction, b: RationalFunction) -> RationalFunction:
        return self._reduced(*map(self._product, a, b))

    def divide(self, a: RationalFunction, b: RationalFunction) -> RationalFunction:
        if b.numerator.is_zero():
            raise ZeroDivisionError
        return self.multiply(a, RationalFunction(b.denominator, b.numerator))

    def spend(self, cells: int) -> None:
        self._cells += cells
        cause = "the polynomial is too large to multiply out"
        if self._cells > settings().max_memory:
            raise limit_error("max_memory", cause)
        if self._budget is not None:
            self._budget.spend(cells * _CELL_WORK)
            if self._budget.left < 0:
                raise LimitError(cause)

    def _spend_on_terms(self, terms: int, a: fmpq_mpoly, b: fmpq_mpoly) -> None:
        """A term holds a byte for each variable, and a coefficient like those of a and b."""
        bits = a.leading_coefficient().height_bits() + b.leading_coefficient().height_bits()
        self.spend(_CELLS_PER_POLYNOMIAL + terms * (1 + self._variable_count // 8 + bits // 32))

    def _sum(self, a: fmpq_mpoly, b: fmpq_mpoly) -> fmpq_mpoly:
        self._spend_on_terms(len(a) + len(b), a, b)
        return a + b

    def _product(self, a: fmpq_mpoly, b: fmpq_mpoly) -> fmpq_mpoly:
        if a is self._one or b is self._one:
            return b if a is self._one else a
        self._spend_on_terms(len(a) * len(b), a, b)
        return a * b

    def _reduced(self, above: fmpq_mpoly, below: fmpq_mpoly) -> RationalFunction:
        if below is self._one:
            return RationalFunction(above, below)
        if not below.is_constant():
            degree = int(max(above.total_degree(), below.total_degree()))
            if degree > _GCD_DEGREE:
                raise LimitError("a quotient's degree is too high to multiply out")
            # The gcd evaluates every term at about `degree` points for each variable.
            points = degree * max(self._variable_count, degree)
            self._spend_on_terms((len(above) + len(below)) * points, above, below)
            common = above.gcd(below)
            above, below = above / common, below / common
        leading = below.leading_coefficient()
        below = self._one if below.is_constant() else below / leading
        return RationalFunction(above / leading, below)
