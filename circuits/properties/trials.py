"""The random lines on which properties are tested."""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import NamedTuple, TypeVar

from circuits.evaluation.modular import primes
from circuits.evaluation.reconstruct import Pole
from circuits.ir.graph import Graph
from circuits.support.kernels import Array
from circuits.support.settings import random_source

# A polynomial of degree and length below 2^32 vanishes at a random point, modulo a random 50-bit
# prime, with probability below 2^-16 (Schwartz, 1980; Zippel, 1979).
TRIALS = 4
_ATTEMPTS = 4 * TRIALS  # as unlikely to be needed as an error, unless a divisor is always zero
_POINT_CELLS = 1 << 20  # coordinates that are held at once: 8 MB

Result = TypeVar("Result")


class Line(NamedTuple):
    """The points `base + t · direction`, modulo `prime`."""

    prime: float
    base: Array
    direction: Array


def random_lines(input_count: int, draw: int) -> Iterator[Line]:
    """Enough independent lines that all of them mislead with probability below 2^-64.

    `draw` is a digest of what is tested.
    """
    return islice(_lines(input_count, input_count, draw), TRIALS)


def trials(graph: Graph, test: Callable[[Line], Result]) -> Iterator[Result]:
    """The results of `test` on that many lines. The graph's parameters are constant on each.

    A trial that meets a zero divisor shows nothing. It raises `Pole`, and is drawn again.
    """
    done = 0
    for line in islice(_lines(graph.input_count, graph.variable_count, graph.digest), _ATTEMPTS):
        try:
            result = test(line)
        except Pole:
            continue
        yield result
        if (done := done + 1) == TRIALS:
            return
    raise Pole("the graph divides by zero at every point")


def _lines(input_count: int, moving: int, draw: int) -> Iterator[Line]:
    source = random_source("properties", draw)
    for drawn in count(1):
        prime = primes(drawn, draw)[-1]
        base, direction = source.integers(int(prime), size=(2, input_count)).astype(float)
        direction[moving:] = 0
        yield Line(prime, base, direction)


def lanes_at_once(input_count: int) -> int:
    """How many points to evaluate in one call: whole blocks of 64, and at most 16 of them."""
    return 64 * max(1, min(16, _POINT_CELLS // (64 * (input_count + 1))))
