"""Identities between rational functions, tested modulo random primes.

A difference that is found is certain; only agreement can be an accident.
"""

import operator
from collections.abc import Iterator, Sequence
from math import ceil, log2
from typing import Any

import numpy as np
from flint import fmpz_mod_ctx

from circuits.domains.residues import random_prime
from circuits.evaluation.fold import fold
from circuits.evaluation.modular import primes, residues
from circuits.ir.builder import Builder
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import ADD, CONST, MUL, VAR, is_gate
from circuits.properties import formal_degrees, is_syntactically_multilinear, nonaffine_variable
from circuits.properties.identity import identical
from circuits.support.kernels import Array
from circuits.support.rationals import Point
from circuits.support.settings import random_source, settings
from extractor.concolic.runs import LANES, random_point
from extractor.divisions.cancelling import cancel_divisions

_PROVISO_BITS = 32
_LONG_PRIME_MARGIN = 80
_LONG_PRIME_BITS = 600
_LONG_PRIME_NODES = 100_000  # visited in Python
_QUICK_WORK = 10_000_000
_QUICK_VARIABLES = 4
_CANCELLING_VARIABLES = 8000  # from here on, cancelling is cheaper than the general test
_LONG_VARIABLES, _THIN_GATES = 48, 128  # gates for each variable
_MOST_USES = 256
_POLE_WORK = 4_000_000_000

_is_syntactic = cached_per_graph(is_syntactically_multilinear)


def nonaffine(graphs: Sequence[Graph]) -> int | None:
    """A variable in which these equal graphs are not affine. Syntax is tried first."""
    smallest, variables = min(graphs, key=len), graphs[0].variable_count
    is_quick = variables * len(smallest) <= _QUICK_WORK
    if any(map(_is_syntactic, [smallest] if is_quick else graphs)):
        return None
    if variables >= _CANCELLING_VARIABLES and all(graph.divides for graph in graphs):
        plain = _cancelled(smallest)
        if plain is not None and _is_syntactic(plain):
            return None
    return nonaffine_variable(smallest)


def without_poles(graph: Graph) -> Graph:
    """The graph with its divisions cancelled, if they all do and that is worth the time.

    It is for long, thin graphs, such as rescaled recurrences: they may have a pole at every step.
    """
    variables = graph.variable_count
    is_thin = variables >= _LONG_VARIABLES and len(graph) <= variables * _THIN_GATES
    plain = _cancelled(graph) if is_thin or variables >= _CANCELLING_VARIABLES else None
    return graph if plain is None or len(plain) > 2 * len(graph) else plain


@cached_per_graph
def _cancelled(graph: Graph) -> Graph | None:
    gates, degree = is_gate(graph.op), graph.variable_count
    uses = np.bincount(np.append(graph.left[gates], graph.right[gates]), minlength=len(graph))
    # A long product is taken apart again at each use, which makes the work quadratic.
    if not graph.divides or uses[gates].max() > _MOST_USES:
        return None
    found = cancel_divisions(graph, degree, degree, settings().max_gates, find_quotients=False)
    return (
        found.graph if found and not found.graph.divides and identical(graph, found.graph) else None
    )


def quickly_nonaffine(graph: Graph) -> int | None:
    """`nonaffine`, but a large graph is tested in a few variables only."""
    variables = graph.variable_count
    if variables <= _QUICK_VARIABLES or variables * len(graph) <= _QUICK_WORK:
        return nonaffine([graph])
    source = random_source("quick multilinearity")
    chosen = [0, variables - 1, *(1 + source.choice(variables - 2, _QUICK_VARIABLES - 2, False))]
    builder = Builder(len(chosen))
    stand_ins = np.array([builder.constant(t) for t in random_point(variables, source, 40)])
    stand_ins[chosen] = builder.variables
    found = nonaffine_variable(builder.finish(builder.include(graph, stand_ins)[graph.output]))
    return None if found is None else int(chosen[found])


def through_pole(graph: Graph, point: Point, base: Point) -> Array | None:
    """At a pole, `probe`'s residues of the multilinear polynomial; None if that is too much work.

    The graph is defined at `base`. On the line through both points, the degree d is at most the
    number of coordinates that differ, and p(0) = Σ (−1)^(j+1)·C(d + 1, j)·p(j·h), j = 1 … d + 1.
    """
    samples = 1 + sum(map(operator.ne, point, base))
    if samples * len(graph) > _POLE_WORK:
        return None
    builder = Builder(1)
    starts = [builder.constant(a) for a in point]
    slopes = [builder.constant(b - a) for a, b in zip(point, base, strict=True)]
    line = builder.gates(ADD, starts, builder.gates(MUL, slopes, builder.variable(0)))
    along = builder.finish(builder.include(graph, line)[graph.output])
    prime = int(primes(1)[0])
    step = int(random_source("pole").integers(1, prime))
    nodes = np.array([[j * step % prime for j in range(1, samples + 1)]], np.float64)
    values, defined = residues(along, np.full(samples, float(prime)), nodes)
    if not defined.all():
        return None
    total, weight = 0, -1
    for j, value in enumerate(values[0].tolist(), 1):
        weight = -weight * (samples - j + 1) * pow(j, -1, prime) % prime
        total += weight * int(value)
    return np.array([total % prime] + [np.nan] * (LANES - 1))


def _formal_bits(graph: Graph) -> float:
    """The logarithm of a bound on the degree and length of the output's numerator and denominator.

    With constants counted as variables, formal degree D gives at most D·(gates + 2B) bits, where
    the constants have B bits in all.
    """
    op = np.where(graph.op == CONST, VAR, graph.op).astype(np.uint8)
    degree = formal_degrees(Graph(op, graph.left, graph.right, (), 0, graph.outputs)).max()
    length = sum(constant.height_bits() for constant in graph.constants)
    return log2(max(1, degree)) + log2(1 + graph.gates + 2 * length)


def holds_without_proviso(graphs: Sequence[Graph]) -> bool:
    """Whether the graphs' being equal and multilinear rests on no assumption about true sizes.

    So it is where formal bounds meet the proviso, or where the tests are cheap to repeat modulo a
    prime that is 80 bits longer than those bounds' logarithm.
    """
    graphs = sorted(graphs, key=len)
    if len(graphs) == 1 and _is_syntactic(graphs[0]):
        return True
    work = 2 * graphs[0].variable_count * len(graphs[0]) + sum(map(len, graphs))
    bits = 0.0
    for graph in graphs:
        bits = max(bits, 3 + _formal_bits(graph))  # for a difference of up to three values
        if bits > (_LONG_PRIME_BITS if work <= _LONG_PRIME_NODES else _PROVISO_BITS):
            return False
    return bits <= _PROVISO_BITS or all(_long_prime_tests(graphs, ceil(bits) + _LONG_PRIME_MARGIN))


def _long_prime_tests(graphs: Sequence[Graph], bits: int) -> Iterator[bool]:
    source = random_source("long prime")
    field = fmpz_mod_ctx(random_prime(source, bits))
    size = bits // 8 + 16
    step, *point = (
        field(int.from_bytes(source.bytes(size))) for _ in range(graphs[0].variable_count + 1)
    )

    def value(graph: Graph, point: list[Any]) -> Any:
        constants = [field(c.p) / field(c.q) for c in graph.constants]
        return fold(graph, point, constants)[graph.output]

    middle = value(graphs[0], point)
    yield from (value(graph, point) == middle for graph in graphs[1:])
    for i, t in enumerate(point):
        low, high = (
            value(graphs[0], [*point[:i], u, *point[i + 1 :]]) for u in (t - step, t + step)
        )
        yield low + high == middle + middle
