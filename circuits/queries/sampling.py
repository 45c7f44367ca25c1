"""Exact sampling: down the circuit where its shape allows, and else one variable at a time."""

from math import ceil, floor, log2

import numpy as np
from flint import fmpq, fmpq_poly

from circuits.ir.graph import Graph
from circuits.queries.conditioning import negative_function, sample_in_turn
from circuits.queries.literals import Literals
from circuits.queries.mixtures import Mixture
from circuits.queries.sums import coefficient, mass, nonzero, weight_polynomial
from circuits.support.errors import LimitError
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.settings import past_limit, settings

_BATCH_CELLS = 1 << 25
_LEAST_ACCEPTANCE = fmpq(1, 2000)


def sample(
    graph: Graph, literals: Literals, k: int | None, count: int, source: np.random.Generator
) -> Array:
    """(count, variables) bits, with k ones among the counted variables unless k is None."""
    if count * (graph.variable_count + 64) > 64 * settings().max_memory:
        raise LimitError(past_limit("max_memory", "the samples need too many memory cells"))
    if k is None:
        weights, ones = fmpq_poly([mass(graph, literals)]), 0
    else:
        weights = weight_polynomial(graph, literals, graph.variable_count + 1)
        weights, ones = weights.right_shift(literals.shift), k - literals.shift
    total = nonzero(coefficient(weights, ones))
    if min(weights.coeffs()) < 0:
        if total < 0:
            raise negative_function()
    elif (bits := _by_rejection(graph, literals, weights, ones, count, source)) is not None:
        return bits
    return sample_in_turn(graph, literals, ones, total / literals.factor, count, source)


def _by_rejection(
    graph: Graph,
    literals: Literals,
    weights: fmpq_poly,
    ones: int,
    count: int,
    source: np.random.Generator,
) -> Array | None:
    """Draw from f · tilt^weight, which is a multiple of f at each weight, and keep one weight."""
    tilt = _tilt(weights, ones)
    acceptance = weights[ones] * tilt**ones / weights(tilt)
    pairs = [(kind.one * tilt ** int(kind.counted), kind.zero) for kind in literals.kinds]
    if acceptance < _LEAST_ACCEPTANCE or any(one < 0 for one, _ in pairs):
        return None
    mixture = Mixture.of(graph, [one / (one + zero) for one, zero in pairs], literals.which)
    if mixture is None:
        return None
    counted = np.array([kind.counted for kind in literals.kinds], np.bool_)[literals.which]
    bits, done = np.empty((count, len(counted)), np.bool_), 0
    with progress("Sampling", count) as advance:
        while done < count:
            wanted = (count - done if acceptance == 1 else 1.1 * (count - done) + 3) / float(
                acceptance
            )
            drawn = mixture.sample(
                min(ceil(wanted), _BATCH_CELLS // (len(counted) + 8) + 1), source
            )
            kept = drawn[drawn[:, counted].sum(axis=1) == ones][: count - done]
            bits[done : done + len(kept)] = kept
            done += len(kept)
            advance(len(kept))
    return bits


def _tilt(weights: fmpq_poly, ones: int) -> fmpq:
    """A short t that about minimises the convex Σ_j weights[j] · t^(j − ones)."""
    terms = [(j - ones, log2(int(w))) for j, w in enumerate(weights.numer().coeffs()) if w]
    slopes, heights = np.array(terms).T

    def cost(exponent: float) -> float:
        return np.logaddexp2.reduce(heights + slopes * exponent) + abs(exponent) / 64

    high = float(np.ptp(heights)) + 1
    low = -high
    while high - low > 2**-10:
        first, second = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, second) if cost(first) < cost(second) else (first, high)
    whole = floor(low)
    return fmpq(round(256 * 2 ** (low - whole)), 256) * fmpq(2) ** whole
