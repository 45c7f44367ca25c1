"""One suite for every domain: its value of any graph agrees with the value on Fractions.

That makes evaluation a homomorphism, so the laws of a field follow. They are also tried directly.
"""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from circuits.evaluation import modular
from circuits.evaluation.expansion import expand, terms
from circuits.evaluation.floats import enclosures
from circuits.evaluation.fold import fold_outputs
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.support.cost import Budget
from circuits.support.errors import LimitError
from circuits.support.rationals import to_rational
from circuits.support.settings import configured
from tests.circuits.graphs import plain_nodes, random_graph, random_rational

# Each domain gives, for each output, a test of whether it can stand for a given Fraction.


def residues(graph, point):
    primes = modular.primes(3, graph.digest)
    values, _ = modular.residues(graph, primes, modular.rational_residues(point, primes))
    return [
        lambda exact, row=row: all(
            (exact.numerator - exact.denominator * int(value)) % int(prime) == 0
            for value, prime in zip(row, primes, strict=True)
        )
        for row in values
    ]


def balls(graph, point, precise=False):
    def test(mantissa, radius, exponent):
        if math.isnan(radius):
            return lambda exact: True  # it claims nothing
        scale = Fraction(2) ** int(exponent)
        return lambda exact: abs(exact / scale - Fraction(mantissa)) <= Fraction(radius)

    found = enclosures(graph, np.array([point], object), precise)
    return [*map(test, *(part[:, 0] for part in found))]


def double_doubles(graph, point):
    return balls(graph, point, precise=True)


def rationals(graph, point):
    values = fold_outputs(graph, point, graph.constants)
    return [lambda exact, value=value: value == to_rational(exact) for value in values]


def rational_functions(graph, point):
    values = [above(*point) / below(*point) for above, below in expand(graph)]
    return [lambda exact, value=value: value == to_rational(exact) for value in values]


every_domain = pytest.mark.parametrize(
    "domain", [residues, balls, double_doubles, rationals, rational_functions]
)


@every_domain
@given(seed=st.integers(), bits=st.sampled_from([1, 4, 53, 54, 1200]))
def test_values_agree_with_fractions(domain, seed, bits):
    graph, source = random_graph(seed, gates=12, bits=bits), random.Random(seed + 1)
    graph.check()
    point = [random_rational(source, bits) for _ in range(3)]
    try:
        nodes = plain_nodes(graph, point)
    except ZeroDivisionError:
        return
    for holds, node in zip(domain(graph, [*map(to_rational, point)]), graph.outputs, strict=True):
        assert holds(nodes[node])


@every_domain
@given(
    st.lists(st.fractions(-1000, 1000, max_denominator=1000).filter(bool), min_size=3, max_size=3)
)
def test_the_laws_of_a_field(domain, point):
    builder = Builder(3)
    gate, (x, y, z) = builder.gate, builder.variables
    laws = [
        (gate(ADD, gate(ADD, x, y), z), gate(ADD, x, gate(ADD, y, z))),
        (gate(MUL, gate(MUL, x, y), z), gate(MUL, x, gate(MUL, y, z))),
        (gate(MUL, x, gate(SUB, y, z)), gate(SUB, gate(MUL, x, y), gate(MUL, x, z))),
        (gate(MUL, x, gate(DIV, ONE, x)), ONE),
    ]
    graph = builder.finish([gate(SUB, *law) for law in laws])
    for holds in domain(graph, [*map(to_rational, point)]):
        assert holds(Fraction(0)) and not holds(Fraction(1, 1000))


def test_terms_name_the_inputs_that_occur():
    builder = Builder(1000, 1)
    x, a = builder.variable(700), builder.parameters[0]
    graph = builder.finish(builder.power(builder.gate(SUB, x, builder.gate(DIV, a, a)), 2))
    assert terms(graph) == [((), fmpq(1)), (((700, 1),), fmpq(-2)), (((700, 2),), fmpq(1))]


def test_an_expansion_stops_at_its_budget_and_at_the_limit_on_memory():
    builder = Builder(40)
    graph = builder.finish(builder.fold(MUL, builder.gates(ADD, builder.variables, ONE)))
    with pytest.raises(LimitError, match="too large") as caught:
        expand(graph, Budget(1000))
    assert caught.value.limit is None
    with configured(max_memory=10**5), pytest.raises(LimitError, match="max_memory"):
        expand(graph)
