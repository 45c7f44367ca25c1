"""The random lines on which identities are tested."""

from collections.abc import Iterator
from typing import NamedTuple

from circuits.evaluation.modular import primes
from circuits.support.kernels import Array
from circuits.support.settings import random_source

# A polynomial of degree and length below 2^32 vanishes at a random point, modulo a random 50-bit
# prime, with probability below 2^-16.
TRIALS = 4


class Line(NamedTuple):
    """The points `base + t · direction`, modulo `prime`."""

    prime: float
    base: Array
    direction: Array


def random_lines(input_count: int, draw: int = 0, parameter_count: int = 0) -> Iterator[Line]:
    """Enough independent lines that all of them mislead with probability below 2^-64.

    `draw` is a digest of what is tested. The parameters are random, but constant on each line.
    """
    source = random_source("properties", draw)
    for prime in primes(TRIALS, draw):
        base, direction = source.integers(int(prime), size=(2, input_count)).astype(float)
        direction[input_count - parameter_count :] = 0
        yield Line(prime, base, direction)


def lanes_at_once(variable_count: int) -> int:
    """How many points to hold in memory and evaluate in one call."""
    return max(64, min(1024, (1 << 20) // (variable_count + 1) & -64))
