"""Expanding a circuit in one variable: on FLINT's polynomials, or by interpolation if cheaper.

Polynomials win when most nodes have low degree, or when only the lowest coefficients are wanted.
"""

from collections import Counter
from heapq import heappop, heappush

import numpy as np
from flint import fmpq, fmpq_poly

from circuits.domains.residues import PRIME_BITS, multiply_lanes
from circuits.evaluation.interpolation import low_coefficients
from circuits.evaluation.lanes import chunks
from circuits.evaluation.modular import rational_residues, residues
from circuits.evaluation.reconstruct import reconstructed
from circuits.ir.graph import Graph
from circuits.ir.operations import MUL
from circuits.ir.schedule import (
    ADD_PRODUCT,
    INVERT,
    LOAD_VARIABLE,
    ONE_SLOT,
    ZERO_SLOT,
    schedule,
)
from circuits.support.kernels import Array, kernel
from circuits.support.progress import progress

# Rough costs, in seconds.
_STEP, _COEFFICIENT, _WORD = 7e-7, 2e-8, 4e-9
_LANE, _LANE_STEP, _LANE_COEFFICIENT = 1e-7, 1.3e-10, 1.5e-10

_SLICE = 1 << 10

Powers = list[tuple[fmpq_poly, int]]  # a product of bases, each to its exponent


def expanded(graph: Graph, order: int, denominator: int, bits: int) -> Powers:
    """Factors of the output, right below t^order.

    Times `denominator`, its coefficients are thought to have about `bits` bits.
    """
    factors = _factors(graph)
    parts = graph.select(list(factors))
    code, slots, outputs, _ = schedule(parts)
    heights = np.array([value.height_bits() - 1 for value in parts.constants], np.float64)
    seconds, degrees = _estimate(code, slots, heights, order)
    degree = int(degrees[outputs] @ list(factors.values()))
    lanes = (degree + 1) * (bits / PRIME_BITS + 6)
    if lanes * (_LANE + _LANE_STEP * len(code) + _LANE_COEFFICIENT * min(order, degree)) < seconds:
        return [(_by_points(graph, min(order, degree + 1), degree, denominator, bits), 1)]
    return list(zip(_by_polynomials(parts, order), factors.values(), strict=True))


def truncated_product(powers: Powers, order: int) -> fmpq_poly:
    """The product modulo t^order, of the two shortest factors first."""
    factors = [fmpq_poly([1]), *(_power(base, exponent, order) for base, exponent in powers)]
    heap = sorted((len(factor), index, factor) for index, factor in enumerate(factors))
    while len(heap) > 1:
        (_, index, a), (_, _, b) = heappop(heap), heappop(heap)
        heappush(heap, (len(a) + len(b), index, (a * b).truncate(order)))
    return heap[0][2]


def _factors(graph: Graph) -> Counter[int]:
    """The output as a product of powers of nodes that are not products."""
    counts, pending = Counter([graph.output]), [-graph.output]
    while pending:
        node = -heappop(pending)
        if graph.op[node] == MUL:
            count = counts.pop(node)
            for operand in (int(graph.left[node]), int(graph.right[node])):
                if operand not in counts:
                    heappush(pending, -operand)
                counts[operand] += count
    return counts


def _power(base: fmpq_poly, exponent: int, order: int) -> fmpq_poly:
    if base.degree() * exponent < order:
        return base**exponent
    half = _power(base, exponent // 2, order)
    return (half * half * base ** (exponent % 2)).truncate(order)


def _by_polynomials(graph: Graph, order: int) -> list[fmpq_poly]:
    code, count, outputs, _ = schedule(graph)
    slots = [fmpq_poly()] + [fmpq_poly([1])] * (count - 1)
    with progress("Multiplying polynomials", len(code)) as advance:
        for start in range(0, len(code), _SLICE):
            for op, target, a, b, c in (rows := code[start : start + _SLICE].tolist()):
                if op < INVERT:
                    value = slots[a] if b == ONE_SLOT else slots[a] * slots[b]
                    if c != ZERO_SLOT:
                        value = slots[c] + value if op == ADD_PRODUCT else slots[c] - value
                else:
                    value = fmpq_poly([0, 1] if op == LOAD_VARIABLE else [graph.constants[a]])
                slots[target] = value if len(value) <= order else value.truncate(order)
            advance(len(rows))
    return [slots[slot] for slot in outputs.tolist()]


def _by_points(graph: Graph, order: int, degree: int, denominator: int, bits: int) -> fmpq_poly:
    def evaluate(primes: Array) -> Array:
        values = np.empty((degree + 1) * len(primes))
        for chunk in chunks(len(values), 1, len(graph)):
            t, prime = np.divmod(np.arange(chunk.start, chunk.stop), len(primes))
            values[chunk] = residues(graph, primes[prime], t[None])[0]
        found = low_coefficients(values.reshape(degree + 1, -1), 0, primes, order)
        multiply_lanes(found, rational_residues([fmpq(denominator)], primes)[0].copy(), primes)
        return found

    return fmpq_poly(reconstructed(evaluate, bits)) / denominator


@kernel
def _estimate(code: Array, slots: int, heights: Array, order: int) -> tuple[float, Array]:
    """The seconds that `by_polynomials` takes, and the degree in each slot at the end."""
    degrees, bits = np.zeros(slots), np.zeros(slots)
    seconds = _STEP * len(code)
    for row in range(len(code)):
        op, target, a, b, c = code[row, 0], code[row, 1], code[row, 2], code[row, 3], code[row, 4]
        if op < INVERT:
            degree = max(degrees[a] + degrees[b], degrees[c])
            height = max(bits[a] + bits[b], bits[c]) + (c != ZERO_SLOT) / 2
            passes = 1 + min(degrees[a], degrees[b], 16.0)
            seconds += min(degree + 1, order) * (_COEFFICIENT + passes * _WORD * height / 64)
            degrees[target], bits[target] = degree, height
        else:
            degrees[target] = op == LOAD_VARIABLE
            bits[target] = 0 if op == LOAD_VARIABLE else heights[a]
    return seconds, degrees
