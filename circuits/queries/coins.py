"""Biased coins with no rounding."""

import numpy as np
from flint import fmpq

from circuits.support.kernels import Array

_BASE = 1 << 62


def flips(chance: fmpq, count: int, source: np.random.Generator) -> Array:
    """Whether each of `count` uniform reals is below `chance`. A tie draws more digits."""
    if chance == 0 or chance == 1:
        return np.full(count, chance == 1)
    digit, remainder = divmod(chance.p * _BASE, chance.q)
    drawn = source.integers(_BASE, size=count)
    result, ties = drawn < int(digit), drawn == int(digit)
    if ties.any():
        result[ties] = flips(fmpq(remainder, chance.q), int(ties.sum()), source)
    return result
