"""The tape against Fraction arithmetic."""

import operator
import random
from fractions import Fraction
from math import isfinite, prod

import numpy as np
import pytest
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

from circuits.evaluation.exact import Pole, exact_values
from circuits.ir.builder import ONE, ZERO
from circuits.ir.operations import ADD, DIV, MUL, OPERATIONS, SUB
from circuits.support.errors import LimitError
from circuits.support.rationals import to_fraction, to_rational
from circuits.support.settings import configured
from realram.machine.reals import balls, signs
from realram.machine.reals.tape import Tape
from realram.trace import Relation

EDGES = [
    -7000,
    -1100,
    -1074,
    -1022,
    -900,
    -537,
    -96,
    -53,
    -48,
    0,
    47,
    48,
    53,
    512,
    1023,
    1024,
    7000,
]


def awkward_number(source):
    short = Fraction(source.randint(-9, 9), source.choice([1, 1, 2, 3, 10]))
    scale = Fraction(2) ** source.choice(EDGES)
    long = Fraction(source.getrandbits(200), source.getrandbits(200) + 1)
    return source.choice([short, short, short * scale, short + scale, long, scale])


def random_tape(seed, tracing=False):
    """A tape, and the value of each node. Operations are often undone, which makes ties."""
    source = random.Random(seed)
    point = [awkward_number(source) for _ in range(4)]
    tape, values = Tape([*map(to_rational, point)], tracing), [Fraction(0), Fraction(1), *point]

    def gate(op, a, b):
        node, value = tape.gate(op, a, b), OPERATIONS[op](values[a], values[b])
        if node == len(values):
            values.append(value)
        assert values[node] == value
        return node

    while len(values) < 40:
        op, (a, b) = source.choice([*OPERATIONS]), source.choices(range(len(values)), k=2)
        if values[b] and to_rational(values[a]).height_bits() < 20_000:
            node = gate(op, a, b)
            if source.random() < 0.3:
                gate(SUB, gate({ADD: SUB, SUB: ADD, MUL: DIV, DIV: MUL}[op], node, b), a)
    return tape, values


def sign(tape, node):
    return 0 if tape.test(node, Relation.ZERO) else 2 * tape.test(node, Relation.POSITIVE) - 1


def power_of_three(tape, squarings):
    node = tape.constant(fmpq(3))
    for _ in range(squarings):
        node = tape.gate(MUL, node, node)
    return node


def assert_intervals_hold(tape, values):
    for (mid, radius), value in zip(tape.nodes.store.interval.tolist(), values, strict=False):
        if isfinite(radius):
            assert abs(Fraction(mid) - value) <= radius


@settings(max_examples=100)
@given(st.integers())
def test_signs_and_values_are_exact(seed):
    tape, values = random_tape(seed)
    assert_intervals_hold(tape, values)
    assert [sign(tape, node) for node in range(len(values))] == [np.sign(v) for v in values]
    assert_intervals_hold(tape, values)
    assert [*map(to_fraction, tape.values(np.arange(len(values))))] == values


@pytest.mark.parametrize("length", balls.LENGTHS)
@given(st.integers())
def test_balls_hold_their_values(length, seed):
    tape, values = random_tape(seed)
    signs.supply_balls(tape.nodes, length)
    balls.extend_balls(tape.nodes.store, len(values))
    base = Fraction(2**48)
    for (exponent, radius, *digits), value in zip(tape.nodes.store.balls, values, strict=False):
        assert max(map(abs, digits)) < 0.51 * base
        if isfinite(radius) and abs(exponent) < 10**6:
            centre = sum(int(digit) / base**place for place, digit in enumerate(digits))
            assert abs(value / base ** int(exponent) - centre) <= Fraction(radius)
        elif isfinite(radius):
            assert (value, exponent < 0) == (0, True)
    assert_intervals_hold(tape, values)


@pytest.mark.parametrize("bits", [60, 200, 500, 800, 3000, 70_000])
def test_a_difference_at_any_depth_is_found(bits):
    tape = Tape([fmpq(1, 3), fmpq(1, 7**bits // 7 ** (bits * 2 // 3))])
    third, tiny = tape.variables
    ratio = tape.gate(DIV, third, tape.gate(ADD, third, tiny))
    assert sign(tape, tape.gate(SUB, ratio, ONE)) == -1


@pytest.mark.parametrize("count", [1, 4])
def test_denominators_that_hold_the_primes(count):
    tape = Tape([fmpq(1, 10), fmpq(1, 10**400)])
    tenth, tiny = tape.variables
    assert (
        sign(tape, tape.gate(SUB, tape.gate(SUB, tape.gate(ADD, tenth, tenth), tenth), tenth)) == 0
    )
    x = tape.constant(fmpq(1, prod(map(int, tape.nodes.store.primes[0, :count]))))
    zero = tape.gate(SUB, tape.gate(SUB, tape.gate(ADD, x, x), x), x)
    assert sign(tape, zero) == 0
    assert sign(tape, tape.gate(SUB, tape.gate(SUB, x, tiny), x)) == -1


def test_a_huge_value_that_cancels_is_never_computed():
    tape = Tape([fmpq(-2, 7)])
    huge = power_of_three(tape, 200)
    back = tape.gate(SUB, tape.gate(ADD, tape.variables[0], huge), huge)
    assert (sign(tape, huge), sign(tape, back)) == (1, -1)
    assert tape.value(tape.gate(DIV, ONE, back)) == fmpq(-7, 2)


def test_a_sign_past_the_limit_on_bits_is_refused():
    with configured(max_bits=1 << 16):
        tape = Tape([])
        huge = power_of_three(tape, 200)
        tiny = tape.gate(SUB, tape.gate(ADD, ONE, tape.gate(DIV, ONE, huge)), ONE)
        assert not tape.test(tiny, Relation.ZERO)
        with pytest.raises(LimitError, match="max_bits"):
            tape.test(tiny, Relation.POSITIVE)


def test_a_divisor_that_floats_take_for_nonzero():
    tape = Tape([fmpq(1, 10), fmpq(2, 10), fmpq(3, 10)])
    a, b, c = tape.variables
    with pytest.raises(Pole):
        tape.gate(DIV, ZERO, tape.gate(SUB, tape.gate(ADD, a, b), c))


@given(st.integers())
def test_a_trace_replays_to_its_result_and_conditions(seed):
    tape, values = random_tape(seed, tracing=True)
    for node in range(len(values)):
        sign(tape, node)
    trace = tape.trace(len(values) - 1, tuple("abcd"), [], 0, 0)
    result, *tested = exact_values(trace.graph, trace.point)
    assert to_fraction(result) == values[-1]
    holds = [operator.eq, operator.ne, operator.gt, operator.le, operator.ne]
    assert all(holds[r](value, 0) for r, value in zip(trace.relations, tested, strict=True))
    assert len(set(zip(trace.tested, trace.relations, strict=True))) == len(tested)
