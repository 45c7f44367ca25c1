"""Polynomials modulo primes, from their values at consecutive integers."""

from itertools import accumulate

import numpy as np
from flint import nmod_poly

from circuits.domains.residues import (
    MODULI_ROWS,
    canonical,
    invert_lanes,
    modulus_at,
    multiply,
    multiply_add,
    set_moduli,
)
from circuits.evaluation.lanes import in_blocks, padded
from circuits.support.kernels import Array, lean_kernel
from circuits.support.vectors import WIDTH, broadcast, load, store


def low_coefficients(values: Array, start: int, primes: Array, count: int) -> Array:
    """The first `count` coefficients of the polynomials with `values[j]` at start + j.

    Each lane has its own polynomial and prime. This is Lagrange's formula, for degree d:
    Σ_j values[j] · (−1)^(d−j) / (j! (d−j)!) · Π_{i≠j} (t − start − i), modulo t^count.

    >>> low_coefficients(np.array([[1.0], [2.0], [5.0]]), 0, np.array([101.0]), 3).ravel()
    array([1., 0., 1.])
    """
    result = np.empty((count, len(primes)))

    def run(block: slice) -> None:
        given = padded(values[:, block])
        found, width = np.empty((count, given.shape[1])), given.shape[1]
        moduli = set_moduli(np.empty((MODULI_ROWS, width)), primes[block])
        scratch = np.empty((3, (max(len(values), count) + 1) * WIDTH))
        _interpolate(given, float(start), moduli, np.empty((1, width)), scratch, found)
        result[:, block] = found[:, : block.stop - block.start]

    in_blocks(run, len(primes), len(values) + 2 * count, len(values) * count)
    return result


@lean_kernel
def _interpolate(
    values: Array, start: float, moduli: Array, scale: Array, scratch: Array, result: Array
) -> None:
    degree, (count, width) = len(values) - 1, result.shape
    for lane in range(0, width, WIDTH):
        prime, reciprocal = modulus_at(moduli, lane)
        factorial = broadcast(1)
        for j in range(2, degree + 1):
            factorial = multiply(factorial, broadcast(j), prime, reciprocal)
        store(scale, lane, multiply(factorial, factorial, prime, reciprocal))
    invert_lanes(scale, scale, moduli)
    # Vector j of `falling` is d! / j!. Vector k + 1 of the others is the coefficient of t^k, in the
    # sum so far and in the product of (t − start − i) so far.
    falling, total, nodes = scratch[0], scratch[1], scratch[2]
    for lane in range(0, width, WIDTH):
        prime, reciprocal = modulus_at(moduli, lane)
        factorial = broadcast(1)
        for j in range(degree, -1, -1):
            store(falling, j * WIDTH, factorial)
            factorial = multiply(factorial, broadcast(j), prime, reciprocal)
        for cell in range(0, (count + 1) * WIDTH, WIDTH):
            store(total, cell, 0.0)
            store(nodes, cell, 0.0)
        store(nodes, WIDTH, load(scale, lane))
        for j in range(degree + 1):
            ends = load(falling, j * WIDTH), load(falling, (degree - j) * WIDTH)
            weight = multiply(ends[0], ends[1], prime, reciprocal)
            weight = multiply(weight, load(values, j * width + lane), prime, reciprocal)
            weight, root = -weight if (degree - j) % 2 else weight, broadcast(-start - j)
            for cell in range(min(j + 2, count) * WIDTH, 0, -WIDTH):
                node, term = load(nodes, cell), load(total, cell - WIDTH)
                term = multiply_add(load(total, cell), root, term, prime, reciprocal)
                store(total, cell, multiply_add(node, weight, term, prime, reciprocal))
                lower = load(nodes, cell - WIDTH)
                store(nodes, cell, multiply_add(node, root, lower, prime, reciprocal))
        for k in range(count):
            coefficient = canonical(load(total, (k + 1) * WIDTH), prime, reciprocal)
            store(result, k * width + lane, coefficient)


def least_degree(values: list[int], prime: int) -> int:
    """The least degree of a polynomial f with `values[i]` at i, modulo the prime.

    It is the greatest k whose forward difference Δ^k f(0) is not zero. One product gives them all,
    since Σ Δ^k f(0) z^k / k! = e^(−z) Σ f(i) z^i / i!.

    >>> least_degree([1, 2, 5, 10, 17], 101)
    2
    """
    count = len(values)
    scales = list(accumulate(range(count - 1, 0, -1), lambda a, b: a * b % prime, initial=1))[::-1]
    series = nmod_poly([value * scale for value, scale in zip(values, scales, strict=True)], prime)
    exponential = nmod_poly([(-1) ** k * scale for k, scale in enumerate(scales)], prime)
    return max(0, series.mul_low(exponential, count).degree())
