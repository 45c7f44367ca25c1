"""Whether the error bound of 2^-64 holds outright, or assumes degrees and lengths below 2^32.

A short program can square thirty times, and reach a degree at which 50-bit primes promise nothing.
Formal bounds often exclude that. Where they do not, the tests are repeated modulo one long prime.
"""

from collections.abc import Iterator, Sequence
from math import ceil, log2
from typing import Any

from flint import fmpz_mod_ctx

from circuits.domains.residues import random_prime
from circuits.evaluation.fold import fold
from circuits.ir.analyses import formal_degrees
from circuits.ir.graph import Graph
from circuits.ir.operations import is_leaf
from circuits.support.cost import SECOND
from circuits.support.settings import random_source
from extractor.verification.multilinearity import is_syntactic

_ASSUMED_BITS = 32
_MARGIN_BITS = 80  # 64 for the error bound, and 16 for the number of tests and the gaps of primes
# The long prime only tidies the verdict's wording, so it gets little work. A node takes about one
# unit, and finding a prime of more than 600 bits would take as long as all of them.
_LONG_PRIME_WORK, _LONG_PRIME_BITS = SECOND / 10, 600


def needs_proviso(graphs: Sequence[Graph]) -> bool:
    """Whether it rests on that assumption that these graphs are equal and multilinear."""
    graphs = sorted(graphs, key=len)
    if len(graphs) == 1 and is_syntactic(graphs[0]):
        return False
    work = 2 * graphs[0].variable_count * len(graphs[0]) + sum(map(len, graphs))
    bits = 0.0
    for graph in graphs:
        bits = max(bits, 3 + _formal_bits(graph))  # a test combines up to three values
        if bits > (_LONG_PRIME_BITS if work <= _LONG_PRIME_WORK else _ASSUMED_BITS):
            return True
    return bits > _ASSUMED_BITS and not all(_long_prime_tests(graphs, ceil(bits) + _MARGIN_BITS))


def _formal_bits(graph: Graph) -> float:
    """The logarithm of a bound on the degree and length of the output's numerator and denominator.

    With constants counted as variables, formal degree D gives at most D·(gates + 2B) bits, where
    the constants have B bits in all.
    """
    degree = formal_degrees(graph, leaves=is_leaf(graph.op)).max()
    length = sum(constant.height_bits() for constant in graph.constants)
    return log2(max(1, degree)) + log2(1 + graph.gates + 2 * length)


def _long_prime_tests(graphs: Sequence[Graph], bits: int) -> Iterator[bool]:
    """Whether the graphs agree at a random point, and each second difference vanishes there."""
    source = random_source("long prime", *(graph.digest for graph in graphs))
    field = fmpz_mod_ctx(random_prime(source, bits))
    size = bits // 8 + 16  # spare bytes make the remainders uniform
    step, *point = (
        field(int.from_bytes(source.bytes(size))) for _ in range(graphs[0].input_count + 1)
    )
    constants = {graph: [field(c.p) / field(c.q) for c in graph.constants] for graph in graphs}

    def value(graph: Graph, point: list[Any]) -> Any:
        return fold(graph, point, constants[graph])[graph.output]

    middle = value(graphs[0], point)
    yield from (value(graph, point) == middle for graph in graphs[1:])
    for i, t in enumerate(point[: graphs[0].variable_count]):
        low, high = (
            value(graphs[0], [*point[:i], u, *point[i + 1 :]]) for u in (t - step, t + step)
        )
        yield low + high == middle + middle
