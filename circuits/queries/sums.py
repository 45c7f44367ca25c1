"""MAR and HMAR under any evidence, as values and coefficients of the network polynomial."""

from contextlib import suppress

import numpy as np
from flint import fmpq, fmpq_poly

from circuits.evaluation.exact import Pole, exact_values
from circuits.evaluation.univariate import expanded, truncated_product
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import VAR
from circuits.queries.clearing import cleared
from circuits.queries.curve import Curve
from circuits.queries.literals import Kind, Literals, Tally
from circuits.support.errors import ComputationError
from circuits.support.kernels import Array
from circuits.support.rationals import product

_CLEARING_BITS = 30_000  # points times bits: below this, evaluating costs less than rewriting
_ONE = fmpq(1)


@cached_per_graph
def _used_variables(graph: Graph) -> Array:
    used = np.zeros(graph.variable_count, np.bool_)
    used[graph.left[graph.op == VAR]] = True
    return used


def mass(graph: Graph, literals: Literals) -> fmpq:
    """p̄(α, ᾱ) = Π(α + ᾱ) · p(α / (α + ᾱ)): the sum of f under the evidence (Appendix B).

    Hard evidence is the case of Lemma 3.6: MAR(m) = 2^free · p(m, with ½ for each *).
    """
    used = _used_variables(graph)
    outside = literals.factor * _totals(literals.tally(~used))
    return outside and outside * _mass(graph, literals.tally(used), literals.which)


def masses(graph: Graph, tally: Tally, which: Array, scale: fmpq = _ONE) -> list[fmpq]:
    """p̄ for each output, times `scale`. No kind is counted."""
    if totals := _totals(tally):
        with suppress(Pole):
            return exact_values(graph, [kind.point for kind, _ in tally], scale * totals, which)
    return Curve(graph, tally, which, 1, scale).coefficients(np.zeros((1, 1), np.int64))


def weight_polynomial(graph: Graph, literals: Literals, order: int) -> fmpq_poly:
    """Σ_k HMAR(k) t^k, right below t^order (Proposition 4.5).

    It is p̄ with (x, x̄) = (α·t, ᾱ) for each counted variable.
    """
    used, which = _used_variables(graph), literals.which
    order = min(order - literals.shift, _points(literals.tally()))
    outside = truncated_product([(k.total, n) for k, n in literals.tally(~used)], max(order, 1))
    if order <= 0 or not literals.factor or not outside:
        return fmpq_poly()
    tally = literals.tally(used)
    order, inside = min(order, _points(tally)), None
    total = _typical_value(graph, tally, which)
    bits = total.p.bit_length()
    if _points(tally) * (bits + 200) > _CLEARING_BITS:
        inside = _by_clearing(graph, tally, which, order, total)
    if inside is None:
        curve = Curve(graph, tally, which, order, fmpq(total.q))
        inside = fmpq_poly(curve.coefficients(np.arange(order)[None], bits)) / total.q
    return (inside * (outside * literals.factor)).left_shift(literals.shift)


def coefficient(polynomial: fmpq_poly, k: int) -> fmpq:
    return polynomial[k] if 0 <= k <= polynomial.degree() else fmpq(0)


def nonzero(total: fmpq) -> fmpq:
    """The mass of evidence to condition on."""
    if total == 0:
        raise ComputationError("cannot condition on the evidence: its mass is zero")
    return total


def _typical_value(graph: Graph, tally: Tally, which: Array) -> fmpq:
    """A value whose length and denominator are like those of the coefficients.

    It is that at t = 1, unless it is suspiciously short, as the mass of a distribution is.
    """
    for t in (1, 2):
        at_t = [(Kind(kind.one * t**kind.counted, kind.zero, False), n) for kind, n in tally]
        value = _mass(graph, at_t, which)
        if 8 * value.height_bits() >= _points(tally):
            break
    return value


def _points(tally: Tally) -> int:
    return 1 + sum(count for kind, count in tally if kind.counted)


def _totals(tally: Tally) -> fmpq:
    return product(fmpq(kind.one + kind.zero) ** count for kind, count in tally)


def _mass(graph: Graph, tally: Tally, which: Array) -> fmpq:
    vanishes = any(count and kind.vanishes for kind, count in tally)
    found = _by_clearing(graph, tally, which, 1, _ONE) if vanishes else None
    return masses(graph, tally, which)[0] if found is None else found[0]


def _by_clearing(
    graph: Graph, tally: Tally, which: Array, order: int, total: fmpq
) -> fmpq_poly | None:
    found = None if graph.divides else cleared(graph, tally, which, order)
    if found is None:
        return None
    size = total / _totals([(kind, count) for kind, count in tally if not kind.varies])
    core = expanded(found.core, max(order - found.shift, 1), size.q, size.p.bit_length())
    rest = [(kind.total, count) for kind, count in found.rest]
    return truncated_product(core + rest, order).left_shift(found.shift)
