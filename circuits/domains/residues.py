"""Arithmetic modulo 50-bit primes, in float64 with fused multiply-add.

A residue is an integer held in a float. Operands may be as large as the prime in magnitude, and
so are results, so only `reduce(r) == 0` tests for zero. `reciprocal` is 1 / prime as a float.
`reduce`, `multiply` and `multiply_add` also take vectors.
"""

import numpy as np
from flint import fmpz

from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.vectors import fma, rint

PRIME_BITS = 50


def random_prime(source: np.random.Generator, bits: int = PRIME_BITS) -> int:
    """A uniformly random prime of `bits` bits."""
    while True:
        odd = int.from_bytes(source.bytes(bits // 8 + 1)) % (1 << bits) | 1 << (bits - 1) | 1
        if fmpz(odd).is_probable_prime():
            return odd


@inlined
def reduce(a: float, prime: float, reciprocal: float) -> float:
    """The residue of an integer below 2^53 that is nearest to zero."""
    return fma(-rint(a * reciprocal), prime, a)


@inlined
def multiply(a: float, b: float, prime: float, reciprocal: float) -> float:
    high = a * b
    return reduce(high, prime, reciprocal) + fma(a, b, -high)


@inlined
def multiply_add(a: float, b: float, c: float, prime: float, reciprocal: float) -> float:
    high = a * b
    return fma(-rint((high + c) * reciprocal), prime, high) + (fma(a, b, -high) + c)


@inlined
def canonical(a: float, prime: float, reciprocal: float) -> float:
    """The residue in [0, prime)."""
    a = reduce(a, prime, reciprocal)
    return a + prime if a < 0 else a + 0.0


@lean_kernel
def invert(a: float, prime: float) -> float:
    """1 / a by Euclid's algorithm, or 0 if the prime divides a."""
    remainder, following = np.int64(prime), np.int64(a) % np.int64(prime)
    factor, next_factor = np.int64(0), np.int64(1)
    while following:
        quotient = remainder // following
        remainder, following = following, remainder - quotient * following
        factor, next_factor = next_factor, factor - quotient * next_factor
    return float(factor)


@lean_kernel
def invert_lanes(values: Array, primes: Array, inverses: Array, scratch: Array) -> None:
    """Euclid's algorithm in all lanes at once; NaN where the prime divides the value.

    `scratch` has three rows of lanes.
    """
    remainder, following, next_factor = scratch[0], scratch[1], scratch[2]
    for lane in range(len(primes)):
        remainder[lane], following[lane] = primes[lane], values[lane]
        inverses[lane], next_factor[lane] = 0.0, 1.0
    unfinished = True
    while unfinished:
        unfinished = False
        for lane in range(len(primes)):
            a, b, s, t = remainder[lane], following[lane], inverses[lane], next_factor[lane]
            quotient, active = rint(a / b), abs(b) > 0
            remainder[lane] = b if active else a
            following[lane] = fma(-quotient, b, a) if active else b
            inverses[lane] = t if active else s
            next_factor[lane] = fma(-quotient, t, s)
            unfinished |= active
    for lane in range(len(primes)):
        inverses[lane] *= remainder[lane] if abs(remainder[lane]) == 1 else np.nan


@lean_kernel
def multiply_lanes(table: Array, factors: Array, primes: Array) -> None:
    """Multiply each row of `table` by `factors`, lane by lane, into [0, prime)."""
    for row in table:
        for lane, prime in enumerate(primes):
            product = multiply(row[lane], factors[lane], prime, 1 / prime)
            row[lane] = canonical(product, prime, 1 / prime)
