import sys
from fractions import Fraction

import pytest

import realram
from circuits.support.settings import configured


def run(text, word_size=64, **values):
    return realram.parse(text, word_size=word_size).run(values)


def fault(text, word_size=64, **values):
    with pytest.raises(realram.Fault) as caught:
        run(text, word_size, **values)
    return caught.value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("i - j", -3),
        ("abs(i - j)", 3),
        ("min(i - j, 0, 1)", -3),
        ("(i - j) // 1", 2**64 - 3),
        ("i - j < 0", 0),
        ("real(i) - j < 0", 1),
        ("i - j < 0.0", 1),
        ("1 / 2", Fraction(1, 2)),
        ("j * 3 // i * 0.5", Fraction(7, 2)),
        ("-i ** 2", -4),
        ("i ** 3 ** 2", 512),
        ("i ** 100", 2**100),
        ("0 ** 0", 1),
        ("0.1 + 0.2 == 0.3", 1),
        ("1e-200", Fraction(1, 10**200)),
        (".5 + 2. + 1E+3", Fraction(2005, 2)),
        ("0xFF + 0b11 + 1_000", 1258),
        ("1 << 64", 0),
        ("not i == j and 7", 1),
        ("1 or 1 / 0 > 0", 1),
    ],
)
def test_an_expression_where_a_real_is_needed(expression, expected):
    assert run(f"word i = 2; word j = 5; return {expression}").result == expected


@pytest.mark.parametrize("word_size", [1, 2, 8, 64])
@pytest.mark.parametrize("value", [2, 255, 256, 2**64, 2**128, 3**500])
def test_a_literal_of_any_length_at_any_word_size(value, word_size):
    assert run(f"return {value} - 0.25", word_size).result == value - Fraction(1, 4)


def test_a_power_pays_for_its_squarings_only():
    steps = [run(f"input real x; return x ** {2**k}", x=1).steps for k in (10, 20)]
    assert steps[1] - steps[0] == 10


def test_layout_is_free():
    text = (
        "\ufeffword λ = 1 # one\r\nreal मान[2] = [1,\r\n 2,]\r\n;;if λ == 0\r\n{\r\n}\r\n# no\r\n"
        "else { मान[\r\n0] = 5 } return मान[0]"
    )
    assert run(text).result == 5


def test_words_that_are_keywords_in_one_place_are_names_elsewhere():
    text = """
    fn reverse(word input) -> word { return input + 1 }
    word output = 1; word default = 3
    output += reverse(1)
    for param in reverse 0..default { output *= 2 + param }
    return output"""
    assert run(text).result == 3 * 4 * 3 * 2


def test_operands_are_read_from_left_to_right():
    text = """
    word g = 1
    output word a[4]
    fn next() -> word { g += 1; return g }
    a[g] = next()
    a[0] = g + 10 * next() + 100 * g
    g += next()
    return g"""
    done = run(text)
    assert (done.outputs["a"], done.result) == ([332, 2, 0, 0], 7)


def test_a_row_index_that_a_call_changes_is_read_in_each_round():
    text = "word row; output word a[3, 1]; fn next() { row += 1 }\n"
    assert run(text + "for i in 0..3 { a[row, 0] = i; next() }").outputs == {"a": [[0], [1], [2]]}


def test_loop_bounds_are_computed_once_and_the_body_does_not_steer():
    assert (
        run("word n = 3; word s; for i in 0..n { n += 1; i += 5; s += i }; return s").result == 18
    )


def test_an_array_keeps_its_size_when_the_size_variable_changes():
    assert (
        "out of bounds" in fault("word n = 2; real a[n]; n = 9; for i in 0..n { a[i] = 1 }").cause
    )


def test_mutual_recursion_and_arguments_that_swap():
    text = """
    fn even(word k, word a, word b) -> word { if k == 0 { return a }; return odd(k - 1, b, a) + a }
    fn odd(word k, word a, word b) -> word {
        if k > 3 { return odd(k - 1, b, a) }
        return even(k, a, b)
    }
    return even(5, 1, 10)"""
    assert run(text).result == 1 + 1 + 10 + 1 + 10


def test_a_parameter_that_is_only_passed_on_survives_a_recursive_call():
    text = """
    word leaves
    fn split(word low, word high) {
        if high - low == 1 { leaves += 1; return }
        word middle = (low + high) // 2
        split(low, middle); split(middle, high)
    }
    split(0, 11); return leaves"""
    assert run(text).result == 11


def test_a_result_type_that_is_left_out_comes_from_the_returns():
    assert run("fn f(real t) { if t > 0 { return 1 }; return t }; return f(-2) + f(2)").result == -1


@pytest.mark.parametrize("leave", ["", "continue", "while 1 { real b[50]; break }", "f()"])
def test_local_arrays_are_zero_again_and_their_memory_comes_back(leave):
    text = f"""
    fn f() {{ real c[50]; for i in 0..2 {{ word d[50]; c[7] = 1; return }} }}
    real sum
    for i in 0..1000 {{ real a[50]; sum += a[7]; a[7] = 1; {leave} }}
    real late[60]
    return sum + late[7] + late[57]"""
    with configured(max_memory=400):
        assert run(text).result == 0


def test_printing_costs_no_steps(capsys):
    text = "fn f(real t) -> real {{ return t * 77 }}; real a[2]; a[1] = 0.5; {}; return a[1]"
    plain, printing = (run(text.format(s)) for s in ("", 'print("a \\"b\\"", 12, f(a[1]) / 3)'))
    assert printing.steps == plain.steps
    assert capsys.readouterr().err == 'a "b" 12 77/6\n'


def test_nor_does_keeping_a_value_for_a_print(capsys):
    text = "fn f(word k) {{ if k {{ f(k - 1) }}; {} }}; f(2)"
    assert run(text.format("print(k)")).steps == run(text.format("")).steps
    assert capsys.readouterr().err == "0\n1\n2\n"


def test_a_fault_lists_its_calls():
    text = 'fn f(word k) {\n require k < 2, "too far"\n f(k + 1)\n}\nf(0)'
    found = fault(text)
    assert (found.cause, found.place.line) == ("too far", 2)
    assert [call.line for call in found.calls] == [3, 3, 5]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("real a[2, 3]; a[0, 3] = 1", "dimension 2 of a"),
        ("fn f(real v[3]) {}; real a[3, 2]; f(a[0])", "size 2 but f declares 3"),
        ("word n = 3; real a[n] = [1, 2]", "2 items, but a needs 3"),
        ("fn f() -> real {}; return f()", "without returning"),
        ("real unused = 1 / 0", "zero"),
        ("real a[4294967296, 4294967296]", "memory"),
        ("input real x[1000000000000]", "memory"),
        ("param word k default { k = random(0) }", "random"),
    ],
)
def test_faults(text, says):
    assert says in fault(text).cause


@pytest.mark.parametrize(
    "text",
    [
        "word a[200]; word b[200]",
        "word a[16, 16]",
        "param real a[20, 20] default {}",
        "fn f(word k) -> word { if k == 0 { return 0 }; return f(k - 1) + k }; return f(200)",
    ],
)
def test_short_words_refuse_addresses_that_they_cannot_hold(text):
    assert "word_size" in fault(text, word_size=8).cause


def test_calls_work_in_a_program_with_more_rows_than_a_word_can_count():
    text = "word s; fn f() { s += 1 }\n" + "s += 2; s ^= 0; s |= 0; f()\n" * 80 + "return s"
    assert run(text, word_size=8).result == 240


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("word a = 1; return " + " + ".join(["a"] * 5000), 5000),
        ("word a = 1; return " + " and ".join(["a"] * 5000), 1),
        (" else ".join(f"if 1999 == {i} {{ return {i} }}" for i in range(2000)), 1999),
        (f"word a[5000] = {list(range(5000))}; return a[4321]", 4321),
        (
            "word a = 1; return "
            + "(0 or a and not 0 == 0 | 0 ^ a & a << 0 + 0 * -" * 199
            + "a"
            + ")" * 199,
            1,
        ),
        ("word a;" + "for i in 0..1 { if 1 {" * 100 + "a += 1" + "}}" * 100 + "return a", 1),
    ],
    ids=["sum", "and", "else if", "literal", "parentheses", "blocks"],
)
def test_long_and_deep_programs(text, expected):
    assert run(text).result == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fn f(word k) { if k == 0 { return 1 }; return k * f(k - 1) }; return f(5) % 7", 1),
        ("fn f(word k) { if k > 0 { return f(k - 1) - 1 }; return 0.5 }; return f(2)", -1.5),
        ("fn f() { return g() - 1 }; fn g() { return h() }; fn h() { return 0.0 }; return f()", -1),
        ("return f(3) % 2; fn f(word k) { return k }", 1),
        (
            "fn even(word k) { return k == 0 or odd(k - 1) }\n"
            "fn odd(word k) { return k > 0 and even(k - 1) }\nreturn even(10)",
            1,
        ),
    ],
)
def test_a_result_type_is_inferred_through_recursion_and_later_functions(text, expected):
    assert run(text).result == expected


def test_deep_source_leaves_the_recursion_limit_as_it_was():
    limit = sys.getrecursionlimit()
    with configured(max_nesting=5000):
        assert run("return " + "-(" * 2000 + "1" + ")" * 2000).result == 1
    assert sys.getrecursionlimit() == limit


def test_new_keywords_are_still_names():
    text = """
    word len = 2; word step = 3; output word seen[3]; word k
    for i in reverse step..step + 3 * len step len { seen[k] = i; k += 1 }
    fn length(word n, word a[n]) -> word { return len(a) }
    return length(3, seen) if len else step
    """
    run = realram.parse(text).run()
    assert (run.result, run.outputs) == (3, {"seen": [7, 5, 3]})


def test_a_step_neither_wraps_nor_is_zero():
    program = realram.parse(
        "param word s; word k\nfor i in 250..255 step s { k += 1 }\nreturn k", word_size=8
    )
    assert [program.run(s=s).result for s in (1, 4, 200)] == [5, 2, 1]
    with pytest.raises(realram.Fault, match="step of a loop cannot be 0"):
        program.run(s=0)


def test_arrays_and_rows_are_copied_and_printed():
    text = """
    param word A[2, 2] = [[1, 2], [3, 4]]
    param real C[2, 2] = A
    real B[len(A), len(A[0])] = C
    B[0] = B[1]; B[1, 1] /= 8
    print("B", B, A[0])
    real short[1] = A[0]
    """
    program = realram.parse(text)
    for each in program, realram.parse(program.listing(), "copy.rasm"):
        lines = []
        with pytest.raises(realram.Fault, match="has size 2 but short needs 1"):
            each.run(on_print=lines.append)
        assert lines == ["B [[3, 4], [3, 1/2]] [1, 2]"]


def test_a_result_type_spreads_along_a_chain_of_later_functions():
    chain = "".join(f"fn f{i}() {{ return f{i + 1}() + 1 }}\n" for i in range(2000))
    assert realram.parse(f"{chain}fn f2000() {{ return 0.5 }}\nreturn f0()").run().result == 2000.5
