"""A small graph's outputs written out in full, so that identities need no randomness."""

from dataclasses import dataclass
from time import monotonic

from flint import fmpq_mpoly, fmpq_mpoly_ctx

from circuits.evaluation.fold import fold
from circuits.ir.graph import Graph

_PRODUCT_TERMS = 4_000_000
_BITS = 1 << 16
_QUOTIENT_DEGREE = 1000


class Unproved(Exception):
    """Why a proof cannot be finished."""


@dataclass(frozen=True)
class Quotient:
    """A rational function in lowest terms. Arithmetic on it stops at the `deadline`."""

    numerator: fmpq_mpoly
    denominator: fmpq_mpoly
    deadline: float

    def __add__(self, other: "Quotient") -> "Quotient":
        if self.denominator == other.denominator:
            return self._reduced(self.numerator + other.numerator, self.denominator)
        above = _times(self.numerator, other.denominator) + _times(
            other.numerator, self.denominator
        )
        return self._reduced(above, _times(self.denominator, other.denominator))

    def __sub__(self, other: "Quotient") -> "Quotient":
        return self + Quotient(-other.numerator, other.denominator, self.deadline)

    def __mul__(self, other: "Quotient") -> "Quotient":
        below = _times(self.denominator, other.denominator)
        return self._reduced(_times(self.numerator, other.numerator), below)

    def __truediv__(self, other: "Quotient") -> "Quotient":
        return self * Quotient(other.denominator, other.numerator, self.deadline)

    def _reduced(self, above: fmpq_mpoly, below: fmpq_mpoly) -> "Quotient":
        if monotonic() > self.deadline:
            raise Unproved("the time ran out")
        if not below.is_constant():
            if max(above.total_degree(), below.total_degree()) > _QUOTIENT_DEGREE:
                raise Unproved("a degree is too high")
            common = above.gcd(below)
            above, below = above / common, below / common
        leading = below.leading_coefficient()
        return Quotient(above / leading, below / leading, self.deadline)


def _times(a: fmpq_mpoly, b: fmpq_mpoly) -> fmpq_mpoly:
    bits = sum(factor.leading_coefficient().height_bits() for factor in (a, b))
    if len(a) * len(b) > _PRODUCT_TERMS or bits > _BITS:
        raise Unproved("a polynomial is too large to write out")
    return a * b


def expand(graph: Graph, deadline: float) -> list[Quotient]:
    """Raises `Unproved` if that is too much work."""
    ring = fmpq_mpoly_ctx.get(("x", graph.variable_count))
    one = ring.constant(1)
    variables = [Quotient(x, one, deadline) for x in ring.gens()]
    constants = [Quotient(ring.constant(c), one, deadline) for c in graph.constants]
    values = fold(graph, variables, constants)
    return [values[output] for output in graph.outputs.tolist()]
