import math
import random
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpz
from hypothesis import given, settings
from hypothesis import strategies as st

from circuits.evaluation import modular
from circuits.evaluation.exact import Pole, exact_values, short_values
from circuits.evaluation.reconstruct import rational_reconstruction
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.ir.schedule import schedule
from circuits.support.cost import using
from circuits.support.errors import LimitError
from circuits.support.rationals import to_fraction, to_rational
from circuits.support.settings import configured
from tests.circuits.graphs import plain_nodes, random_graph, random_rational


def by_residues(graph, point):
    return short_values(graph, point, 1 << 20)


def by_loop(graph, point):
    with using(exact="loop"):
        return exact_values(graph, point)


def residue(value, prime):
    return value.numerator * pow(value.denominator, -1, int(prime)) % int(prime)


def squared(builder, node, times):
    for _ in range(times):
        node = builder.gate(MUL, node, node)
    return node


@pytest.mark.parametrize("evaluate", [exact_values, by_residues, by_loop])
@given(seed=st.integers(), bits=st.sampled_from([1, 4, 31, 32, 64, 300]))
def test_values_and_poles_agree_with_fractions(evaluate, seed, bits):
    graph = random_graph(seed, bits=bits)
    source = random.Random(seed + 1)
    point = [random_rational(source, bits) for _ in range(3)]
    try:
        nodes = plain_nodes(graph, point)
    except ZeroDivisionError:
        with pytest.raises(Pole):
            evaluate(graph, [to_rational(x) for x in point])
    else:
        values = evaluate(graph, [to_rational(x) for x in point])
        assert [to_fraction(value) for value in values] == [nodes[v] for v in graph.outputs]


@given(seed=st.integers(), lanes=st.sampled_from([1, 7, 8, 9, 100]))
def test_each_lane_has_its_own_prime_and_point(seed, lanes):
    graph = random_graph(seed, gates=12)
    primes = modular.primes(lanes, draw=1)
    points = modular.random_residues(3, primes, np.random.default_rng(abs(seed)))
    values, defined = modular.residues(graph, primes, points)
    point = [int(x) for x in points[:, -1]]
    every = modular.node_residues(graph, primes[-1], points[:, -1])
    try:
        nodes = [residue(value, primes[-1]) for value in plain_nodes(graph, point)]
    except ZeroDivisionError:
        assert not defined.any() and np.isnan(every).any()
    else:
        assert defined.all() and every.tolist() == nodes
        assert values[:, -1].tolist() == [nodes[v] for v in graph.outputs]


def test_primes_are_distinct_and_follow_the_seed():
    primes = modular.primes(500, 0)
    assert len(set(primes)) == 500
    assert all(fmpz(int(p)).is_prime() and int(p).bit_length() == 50 for p in primes)
    assert modular.primes(7, 0).tolist() == primes[:7].tolist()
    with configured(seed=1):
        assert not set(modular.primes(500, 0)) & set(primes)


@pytest.mark.parametrize("sizes", [(0, 1), (9, 9), (900, 1), (1, 900), (700, 800), (30000, 20000)])
def test_a_fraction_is_found_just_when_the_modulus_is_long_enough(sizes):
    source = random.Random(1)
    for sign in (1, -1) * 5:
        value = Fraction(sign * source.getrandbits(sizes[0]), source.getrandbits(sizes[1]) + 1)
        modulus = 1000003 ** ((sum(sizes) + 60) // 19)
        assert to_fraction(rational_reconstruction(residue(value, modulus), modulus)) == value
    assert rational_reconstruction(source.randrange(modulus), modulus) is None


def test_primes_that_divide_a_divisor_or_a_denominator_are_dropped():
    primes = [int(p) for p in modular.primes(3, 0)]
    builder = Builder(1)
    quotient = builder.gate(DIV, builder.constant(fmpq(5, primes[0])), builder.variable(0))
    point = [fmpq(primes[1], primes[2])]
    assert by_residues(builder.finish(quotient), point) == [fmpq(5, primes[0]) / point[0]]


def test_a_short_answer_with_astronomical_intermediates():
    builder = Builder(2)
    x, y = builder.variables
    apart = builder.gate(MUL, squared(builder, x, 200), squared(builder, y, 200))
    nothing = builder.gate(SUB, apart, squared(builder, builder.gate(MUL, x, y), 200))
    graph = builder.finish([builder.gate(ADD, nothing, x), apart])
    point = [fmpq(3**1000, 7), fmpq(5)]
    assert exact_values(graph.select(graph.output), point) == point[:1]
    assert short_values(graph, point, 2000) == [point[0], None]


def test_a_long_answer_is_given_and_one_past_the_limit_is_refused():
    builder = Builder(0)
    three = builder.constant(3)
    assert exact_values(builder.finish(squared(builder, three, 20)), []) == [fmpz(3) ** 2**20]
    with pytest.raises(LimitError, match="bits"), configured(max_bits=1 << 20):
        exact_values(builder.finish(squared(builder, three, 200)), [])


def test_a_harmonic_sum():
    builder = Builder(0)
    terms = builder.gates(DIV, ONE, [builder.constant(k) for k in range(1, 2001)])
    graph = builder.finish(builder.fold(ADD, terms))
    assert exact_values(graph, []) == by_residues(graph, []) == [fmpq.harmonic(2000)]


def test_a_chain_reuses_its_slots_and_threads_agree():
    builder = Builder(1)
    node = ONE
    for k in range(3000):
        node = builder.gate(ADD, builder.gate(MUL, node, 2), builder.constant(k + 2))
    graph = builder.finish(node)
    assert schedule(graph).slots <= 5 and len(schedule(graph).code) <= 6002
    primes = np.resize(modular.primes(9, 0), 3001)
    with configured(threads=3):
        values, _ = modular.residues(graph, primes, np.ones((1, 3001)))
    assert (values == 1 + sum(range(2, 3002))).all()


def test_values_that_double_at_each_step_are_refused_before_the_limit():
    builder = Builder(0)
    root, two = ONE, builder.constant(2)
    for _ in range(100):  # Newton's method for the square root of 2
        root = builder.gate(DIV, builder.gate(ADD, root, builder.gate(DIV, two, root)), two)
    with pytest.raises(LimitError, match="max_bits") as caught:
        exact_values(builder.finish(root), [])
    assert caught.value.limit == "max_bits"


def test_an_input_made_of_the_shared_primes_fools_nothing():
    multiple = fmpq(math.prod(map(int, modular.primes(200, 0))))
    builder = Builder(1)
    x = builder.variable(0)
    graph = builder.finish([builder.gate(ADD, x, ONE), builder.gate(DIV, ONE, x)])
    with using(exact="residues"):
        assert exact_values(graph, [multiple]) == [multiple + 1, 1 / multiple]
        assert exact_values(graph.select(graph.output), [multiple]) == [multiple + 1]


@settings(max_examples=300)
@given(st.integers(), st.integers(0, 1500), st.integers(1, 1500), st.integers(60, 200))
def test_fractions_of_every_shape_are_found(seed, above, below, spare):
    source = random.Random(seed)
    numerator = source.choice([1, -1]) * source.getrandbits(above)
    value = Fraction(numerator, source.choice([1 << below, source.getrandbits(below) + 1]))
    modulus = 1000003 ** ((above + below + spare) // 19)
    assert to_fraction(rational_reconstruction(residue(value, modulus), modulus)) == value
