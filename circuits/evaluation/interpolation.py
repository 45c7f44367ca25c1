"""Lagrange interpolation modulo primes, one polynomial in each lane."""

import numpy as np

from circuits.domains.residues import canonical, invert_lanes, multiply, multiply_add
from circuits.evaluation.blocks import in_blocks, padded
from circuits.support.kernels import Array, kernel
from circuits.support.vectors import WIDTH, broadcast, load, store


def low_coefficients(values: Array, start: int, primes: Array, count: int) -> Array:
    """The first `count` coefficients of the polynomials with `values[j]` at start + j."""
    result = np.empty((count, len(primes)))

    def run(block: slice) -> None:
        found = _interpolate(padded(values[:, block]), float(start), padded(primes[block]), count)
        result[:, block] = found[:, : block.stop - block.start]

    in_blocks(run, len(primes), len(values) + 2 * count, len(values) * count)
    return result


@kernel
def _interpolate(values: Array, start: float, primes: Array, count: int) -> Array:
    """Σ_j values[j] · (−1)^(d−j) / (j! (d−j)!) · Π_{i≠j} (t − start − i), modulo t^count."""
    degree, width = len(values) - 1, len(primes)
    result, inverses = np.empty((count, width)), np.empty(width)
    falling = np.empty((degree + 1) * WIDTH)  # d! / j!
    # Row k + 1 holds the coefficient of t^k, in the sum so far and in the product so far.
    total, nodes = np.empty((count + 1) * WIDTH), np.empty((count + 1) * WIDTH)
    for lane in range(0, width, WIDTH):
        prime, zero = load(primes, lane), broadcast(0)
        reciprocal = broadcast(1) / prime
        factorial = broadcast(1)
        for j in range(degree, -1, -1):
            store(falling, j * WIDTH, factorial)
            factorial = multiply(factorial, broadcast(max(j, 1)), prime, reciprocal)
        store(total, 0, multiply(factorial, factorial, prime, reciprocal))
        invert_lanes(total, primes[lane : lane + WIDTH], inverses, np.empty((3, WIDTH)))
        for cell in range(0, len(total), WIDTH):
            store(total, cell, zero)
            store(nodes, cell, zero)
        store(nodes, WIDTH, load(inverses, 0))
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
            for offset in range(WIDTH):
                modulus, value = primes[lane + offset], total[(k + 1) * WIDTH + offset]
                result[k, lane + offset] = canonical(value, modulus, 1 / modulus)
    return result
