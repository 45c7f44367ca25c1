"""The multilinear extension and the corner values, against a plain run at every corner."""

import os
import random
from itertools import product
from math import comb

import pytest
from flint import fmpq
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st

import realram
from circuits.evaluation.exact import exact_values
from circuits.ir.analyses import holds_variable
from circuits.ir.operations import DIV
from circuits.ir.variables import default_values
from circuits.support.cost import SECOND, using
from circuits.support.errors import ComputationError, InputError, LimitError
from circuits.support.settings import configured
from realram.errors import Fault
from tests.realram.language.random_programs import cases, text_of

CASES = int(os.environ.get("REALRAM_CASES", "100"))

NO_NEIGHBOURS = """
param word n
param real w = 1
input real x[n]
real product = 1
for i in 0..n {
  if x[i] == 1 {
    if i > 0 and x[i - 1] == 1 { return 0 }
    product *= w
  }
}
return product"""
# It keeps its whole table of forward probabilities, most of which lies ahead of any state.
FORWARD_TABLE = """
param word n
param real stay = 0.8
param real emit[2] = [0.1, 0.7]
input real x[n]
real alpha[2, n + 1]
alpha[0, 0] = 1
for t in 0..n {
  for s in 0..2 {
    real seen = alpha[s, t] * (x[t] * emit[s] + (1 - x[t]) * (1 - emit[s]))
    alpha[s, t + 1] += stay * seen
    alpha[1 - s, t + 1] += seen * (1 - stay)
  }
}
return alpha[0, n] + alpha[1, n]"""
PATTERN = """
param word n
input real x[n]
word unused
word mask
for i in 0..n { if x[i] == 1 { mask |= 1 << i; unused += i } }
return mask == 5"""


def plain_values(program, parameters=()):
    values = []
    for corner in product((0, 1), repeat=len(program.variables)):
        try:
            values.append(program.value([*corner, *parameters]))
        except (Fault, InputError) as error:
            assume(not error.limit)
            values.append(None)
    return values


def interpolated(values, point):
    for x in point[::-1]:
        values = [(1 - x) * a + x * b for a, b in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def total(extension, parameters=()):
    count = extension.graph.variable_count
    return exact_values(extension.graph, [*[fmpq(1, 2)] * count, *parameters])[0] * 2**count


def assert_extends(program, other_parameters=None):
    values = plain_values(program, default_values(program.parameters))
    assert program.corner_values(100 * SECOND) == values
    for strategy in "states", "corners", "passes":
        with using(extension=strategy):
            assert_interpolates(program, values, other_parameters)


def assert_interpolates(program, values, other_parameters):
    """Equality at a random point off the cube shows both the values and multilinearity."""
    defaults = default_values(program.parameters)
    if None in values:
        with pytest.raises(Fault) as fault:
            program.extension()
        assert values[int("".join(map(str, fault.value.corner)) or "0", 2)] is None
        return
    graph = program.extension().graph
    graph.check()
    assert not holds_variable(graph)[graph.right[graph.op == DIV]].any()
    source = random.Random(0)
    point = [fmpq(source.getrandbits(40), 1009) for _ in program.variables]
    assert exact_values(graph, [*point, *defaults]) == [interpolated(values, point)]
    if other_parameters and None not in (values := plain_values(program, other_parameters)):
        assert exact_values(graph, [*point, *other_parameters]) == [interpolated(values, point)]


def definition(seed):
    """A loop over the bits with a little state of every kind, so that states often merge."""
    pick = random.Random(seed).choice

    def word():
        return pick(["i", "k", "m", "V[k % 3]", "V[i % 3]", "1", "2", "(k + i)", "(m ^ 1)"])

    def bit():
        return f"x[{pick(['i', 'i', 'i', '(i + 6) % 7', '(i + k) % 7', '6 - i'])}]"

    def real(depth=1):
        if depth and pick([0, 1]):
            return f"({real(depth - 1)} {pick('+-*')} {real(depth - 1)})"
        cells = ["a", "b", "A[i]", "A[k % 3]", "A[i + 1]", "w", "derived", "1 / 3", "0"]
        return pick([*cells, bit(), f"real({word()} % 3)", "c", "c"])

    def condition():
        tests = [f"{bit()} == 1", f"{bit()} == 0", f"{bit()} > 1 / 2", f"{word()} % 2", "c > 1"]
        return pick([*tests, f"{word()} < {word()}", f"c == {bit()}"])

    def statement(depth):
        if depth and pick([0, 1]):
            first, second = (statement(depth - 1) for _ in range(2))
            return pick(
                [f"if {condition()} {{ {first}; {second} }}"] * 2
                + [f"if {condition()} {{ {first} }} else {{ {second} }}"]
            )
        target = pick(["a", "b", "A[i + 1]", "A[k % 3]"])
        ordinary = [
            f"{pick(['k', 'm', 'V[m % 3]', 'V[i % 3]'])} = ({word()} + {word()}) % 3",
            f"{target} {pick(['=', '+=', '-=', '*='])} {real()}",
            f"{target} {pick(['=', '+=', '*='])} {real()}",
            f"c = {pick(['c + 1 / 3', '1 - c', f'c + {bit()}', '0'])}",
        ]
        rare = [f"a /= {pick(['w', 'c + 9', 'c', '1 + b * b'])}", f"b = twice(a, {word()} % 3)"]
        ends = [f"return {real()}", "continue", f"{bit()} = c"] * (depth < 2)
        return pick(ordinary * 3 + rare + ends)

    first = pick(["", "", f"for i in 0..7 {{ {statement(2)} }}"])
    body = "\n".join(statement(2) for _ in range(pick([1, 2, 3, 4])))
    return f"""
        param real w = 3 / 2
        param real derived = 1 / (1 + w * w)
        input real x[7]
        fn twice(real v, word d) -> real {{ if d == 0 {{ return v }}; return v + twice(v, d - 1) }}
        word k; word m; word V[3]; real a = 1; real b; real c; real A[8]
        {first}
        for i in 0..7 {{
        {body}
        }}
        word i = 3
        return {real(2)} + a + {pick(["b", "A[7]", "k", "0"])}"""


@settings(max_examples=2 * CASES)
@given(st.integers(0, 2**32), st.booleans())
def test_generated_definitions(seed, is_free):
    note(text := definition(seed))
    program = realram.parse(text)
    with configured(max_bits=20_000):
        assert_extends(program.with_free(["w"] * is_free), [fmpq(-5, 7)] * is_free)


@settings(max_examples=CASES)
@given(cases())
def test_generated_programs_of_the_whole_language(case):
    note(repr(case))
    assume(case.word_size > 8)
    program = realram.parse(text_of(case.statements), word_size=case.word_size)
    with configured(max_steps=2_000_000, max_bits=20_000):
        try:
            assert_extends(program.bind(wn=3, wa=case.values["wa"]))
        except LimitError:
            assume(False)


def test_independent_sets_of_a_path_are_counted_by_fibonacci():
    extension = realram.parse(NO_NEIGHBOURS).bind(n=1000).extension()
    a, b = 1, 2
    for _ in range(1000):
        a, b = b, a + b
    assert (total(extension), extension.states) == (a, 1999)


def test_a_table_of_probabilities_needs_one_state_for_each_bit():
    program = realram.parse(FORWARD_TABLE).bind(n=500).with_free(["stay", "emit"])
    extension = program.extension()
    assert total(extension, [fmpq(1, 3), fmpq(1, 5), fmpq(2, 7)]) == 1
    assert extension.states == 500
    assert extension.graph.gates < 30 * 500


def test_reals_merge_by_value_and_not_by_how_they_were_computed():
    text = "input real x[60]\nreal sum\nfor i in 0..60 { sum += x[i] / 3 }\nreturn sum == 10"
    extension = realram.parse(text).extension()
    assert (total(extension), extension.states) == (comb(60, 30), comb(61, 2))


def test_values_that_agree_only_at_the_defaults_do_not_merge():
    text = """param real w[2] = [1, 1]\ninput real x[3]
        return (1 + x[2]) / (1 + x[0] * w[0] + x[1] * w[1]) * x[2]"""
    late = text.replace("return (1 + x[2]) /", "real s =").replace("* x[2]", "\nreturn x[2] / s")
    for each in text, late:
        assert_extends(realram.parse(each).with_free(["w"]), [fmpq(2), fmpq(5)])


def test_a_listing_has_the_extension_of_its_program():
    listed = realram.parse(realram.parse(NO_NEIGHBOURS).listing(), "listed.rasm")
    assert_extends(listed.bind(n=6).with_free(["w"]), [fmpq(3)])


def test_signs_that_need_long_precision_are_not_remembered_across_branches():
    text = """input real x[4]\nreal tiny = 1 / 3\nfor i in 0..11 { tiny *= tiny }\nword count
        for i in 0..4 { if 1 / 7 + tiny * (2 * x[i] - 1) > 1 / 7 { count += i + 1 } }
        return count"""
    assert_extends(realram.parse(text))


def test_a_fault_has_its_corner_and_its_calls():
    text = "fn f(real d) -> real { return 1 / d }\ninput real x[3]\nreturn f(x[0] - 1 + x[2] * 2)"
    with pytest.raises(Fault, match=r"(?s)division by zero.*corner 100.*called from") as fault:
        realram.parse(text).extension()
    assert fault.value.corner == (1, 0, 0)


@pytest.mark.parametrize("limit", ["max_memory", "max_steps"])
def test_a_refusal_names_what_kept_the_states_apart(limit):
    with configured(**{limit: 10**6}), pytest.raises(LimitError, match="apart by 'mask'") as error:
        realram.parse(PATTERN).bind(n=60).extension()
    assert error.value.limit == limit
    assert "unused" not in str(error.value)
    assert "leave out" not in str(error.value)


def test_a_refusal_of_an_algorithm_on_reals_suggests_the_other_domain():
    program = realram.parse(
        "input real x[60]\nreal pivot = 2\nreal product = 1\n"
        "for i in 0..60 { pivot = 3 + x[i] - 1 / pivot; product *= pivot }\nreturn product"
    )
    message = "(?s)apart by 'pivot'.*leave out domain='cube'"
    with configured(max_memory=10**6), pytest.raises(LimitError, match=message):
        program.extension()


def test_long_runs_that_never_merge_are_enumerated():
    text = """input real x[10]\nword mask\nfor i in 0..10 { mask = 2 * mask + (x[i] == 1) }
        word divisors\nfor d in 1..4000 { if mask % d == 0 { divisors += 1 } }\nreturn divisors"""
    with configured(max_steps=10**8):
        extension = realram.parse(text).extension()
    assert total(extension) == 3999 + sum(1023 // d for d in range(1, 1024))


MIXTURE = """
param real tilt = 1
input real x[200]
for i in 0..200 { require x[i] == 0 or x[i] == 1 }
real sum
for c in 1..4 {
  real p = 1 / 2
  for i in 1..200 { p *= tilt / (c + 1) if x[i] == x[i - 1] else 1 - tilt / (c + 1) }
  sum += c * p
}
return sum"""


def test_a_mixture_that_reads_its_bits_in_passes():
    extension = realram.parse(MIXTURE).with_free(["tilt"]).extension()
    assert total(extension, [fmpq(2, 7)]) == 1 + 2 + 3
    assert exact_values(extension.graph, [fmpq(1)] * 201) == [
        sum(fmpq(c, 2 * (c + 1) ** 199) for c in (1, 2, 3))
    ]


def test_forgetting_is_not_trusted_where_the_passes_multiply():
    text = MIXTURE.replace("sum += c * p", "sum = (1 + sum) * p").replace("200", "30")
    with configured(max_memory=10**6), pytest.raises(LimitError, match="too many states"):
        realram.parse(text).extension()


def test_a_sum_times_a_product_fixes_the_sum():
    text = "input real x[50]; real s; real p = 1; for i in 0..50 { s += x[i]; p *= 1 + x[i] * i }"
    for result in "s * p", "p * s":
        assert realram.parse(f"{text}; return {result}").extension().states == comb(51, 2)


def test_a_budget_ends_the_work():
    program = realram.parse(PATTERN).bind(n=18)
    with pytest.raises(LimitError, match="more work"):
        program.extension(SECOND / 100)
    assert program.corner_values(SECOND / 100) is None


def test_an_endless_definition_is_refused():
    program = realram.parse("input real x\nword i\nwhile x == 1 { i += 1 }\nreturn 0")
    with configured(max_memory=10**5), pytest.raises(LimitError, match="too long"):
        program.extension()
    assert program.corner_values(SECOND / 100) is None


@pytest.mark.parametrize(
    "middle", ["real v = abs(w)", "param real v = abs(w)", "param word v = w > 1"]
)
def test_only_a_requirement_may_compare_a_free_param(middle):
    text = "param real w = 2\nrequire abs(w - 2) < 1 or w == 7\n{}\ninput real x\nreturn v * x"
    assert_extends(realram.parse(text.format("param real v = w")).with_free(["w"]), [fmpq(7)])
    with pytest.raises(ComputationError, match=r":3:.*free param"):
        realram.parse(text.format(middle)).with_free(["w"]).extension()


def test_sixteen_variables_with_real_arithmetic_fit_two_seconds():
    text = """input real x[16]\nreal p = 1
        for i in 0..16 { if p > 0 { p *= 1 + x[i] * (i + 1) / 10 } }\nreturn p"""
    values = realram.parse(text).corner_values(2 * SECOND)
    assert (len(values), values[0], values[3]) == (2**16, 1, fmpq(25 * 26, 100))
