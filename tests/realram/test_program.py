from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import sympy

import realram
from circuits.support.errors import InputError, LimitError
from circuits.support.settings import configured
from realram.tables import Table

ECHO = realram.parse(
    """
    param word n = 3
    param real A[n, n] default { for i in 0..n { A[i, i] = 1 + random(1000000) } }
    input real x[n]
    output real copy[n, n]
    real sum
    for i in 0..n { for j in 0..n { copy[i, j] = A[i, j]; sum += A[i, j] * x[j] } }
    return sum"""
)
TENTHS = [[Fraction(1, 10), Fraction(2)], [Fraction(3), Fraction(-1, 2)]]
FLOATS = [[0.1, 2], [3, -0.5]]


@pytest.mark.parametrize(
    "matrix",
    [
        TENTHS,
        FLOATS,
        np.array(FLOATS),
        np.asfortranarray(FLOATS),
        sympy.Matrix(TENTHS),
        sympy.Array(TENTHS),
        (("1/10", Decimal(2)), (np.array(3), "-0.5")),
        "[[0.1, 2], [3, -1/2]]",
        [0.1, 2, 3, -0.5],
        Table("a,b\n0.1,2\n3,-1/2\n", "t.csv"),
    ],
)
def test_a_matrix_in_any_form_gives_its_size_and_values(matrix):
    assert ECHO.bind(A=matrix).variables == ("x[0]", "x[1]")
    assert ECHO.run(A=matrix, x=sympy.Matrix([1, 1])).outputs == {"copy": TENTHS}


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({}, "no value was given for x"),
        ({"X": [1]}, "did you mean 'x'"),
        ({"n": 2, "x": [1, 2, 3]}, r"needs 2 values, but was given 3 values \(n = 2 was given\)"),
        ({"A": FLOATS, "x": [1]}, "A gives n = 2"),
        ({"A": [[1, 2, 3], [4, 5, 6]]}, r"the shape \[2, 3\]"),
        ({"A": [1, 2, 3]}, "3 values"),
        ({"A": [[1, 2], [3]]}, r"A\[1\] is a row of 1"),
        ({"A": [[1, 2], [3, float("nan")]]}, r"A\[1, 1\]: 'nan'"),
        ({"x": [1, None]}, r"x\[1\]"),
        ({"x": np.ma.masked_array([1, 2], [0, 1])}, r"x\[1\]"),
        ({"x": [sympy.sqrt(2)]}, "not a rational"),
        ({"x": {1, 2}}, "not a rational"),
        ({"n": -1}, "not a word"),
        ({"n": 1.5}, "not a word"),
        ({"n": 2**64}, "not a word"),
        ({"n": [1, 2]}, "a single value"),
    ],
)
def test_bad_values(values, says):
    with pytest.raises(InputError, match=says):
        ECHO.run(values)


def test_a_float32_means_the_float64_of_the_same_value():
    program, tenth = realram.parse("input real x[1]; return x[0]"), np.float32([0.1])
    results = {program.run(x=form).result for form in (tenth, list(tenth), [float(tenth[0])])}
    assert results == {Fraction("0.10000000149011612")}


def test_data_wins_over_a_default_size_also_after_a_run():
    program = ECHO.bind()
    for size in 3, 0, 5, 1:
        assert len(program.run(x=[1] * size).outputs["copy"]) == size
    assert program.run(x=7) == program.run(x=[7])


def test_binding_copies_its_values_and_leaves_the_program_as_it_was():
    matrix = np.ones((2, 2))
    program = ECHO.bind(A=matrix)
    matrix[:] = 0
    assert program.value([1, 1]) == 4
    assert program.bind(A=matrix).value([1, 1]) == 0
    assert len(ECHO.variables) == 3


def test_random_defaults_follow_the_seed_of_the_first_bind():
    first, again, other = (ECHO.bind(seed=seed) for seed in (1, 1, 2))
    with configured(seed=2):
        assert first.run(x=[1, 1]) == again.run(x=[1, 1]) != other.run(x=[1, 1])
        assert ECHO.run(x=[1, 1]) == other.run(x=[1, 1])


def test_the_steps_of_a_default_are_counted_apart():
    defaulted = ECHO.run(x=[1, 2])
    given = ECHO.run(x=[1, 2], A=defaulted.outputs["copy"])
    assert (given.steps, given.result) == (defaulted.steps, defaulted.result)
    assert given.default_steps == 0 < defaulted.default_steps


def test_sizes_and_defaults_may_use_statements_and_functions_above_them():
    program = realram.parse(
        """
        param word v
        require v > 1, "too few"
        input real t
        real inverse = 1 / t
        fn pairs() -> word { return v * (v - 1) // 2 }
        word edges = pairs()
        v += 1
        param real c[v] default { c[v - 1] = edges }
        input real X[edges, 2]
        return inverse + c[v - 1] * X[edges - 1, 1]"""
    )
    for each in program, realram.parse(program.listing(), "listed.rasm"):
        assert each.bind(v=2).variables == ("t", "X[0,0]", "X[0,1]")
        assert each.run(v=3, t=2, X=range(6)).result == Fraction(31, 2)
        with pytest.raises(realram.Fault, match="too few"):
            each.run(v=0)


def test_a_program_without_a_return_has_no_result():
    program = realram.parse("output word k; if k == 0 { k = 1; return }; output real late[2]")
    assert (program.run().result, program.run().outputs) == (None, {"k": 1, "late": []})
    with pytest.raises(InputError, match="without returning"):
        program.value([])


def test_an_output_that_no_instruction_names_stays_zero():
    text = "param word a[2]; input real x[1]; output real r; return; output word late[2]"
    assert realram.parse(text).run(a=[5, 6], x=7).outputs == {"r": 0, "late": []}


def test_an_input_may_have_a_default():
    program = realram.parse("input real t; input real x[2] = [1, 1 / 2]; return t * x[1]")
    assert [program.run(t=4).result, program.run(t=4, x=[0, 2]).result] == [2, 8]
    assert program.value([3, 0, 5]) == 15


def test_the_profile_and_the_reported_steps_add_up():
    lines = []
    run = ECHO.run(x=[1, 2], profile=True, on_step=lines.append)
    assert sum(run.profile.values()) == len(lines) == run.steps
    assert max(run.profile, key=run.profile.get).line == 7
    assert "halt R[" in lines[-1]


def test_a_point_must_have_one_value_for_each_variable():
    assert ECHO.inputs_at([1, 2, 3]) == {"x": [1, 2, 3]}
    with pytest.raises(InputError, match="3 variables, but the point has 2"):
        ECHO.trace([1, 2])


def test_one_program_in_several_threads():
    program = ECHO.bind(A=np.eye(4))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: program.value([k] * 4), range(50))) == [*range(0, 200, 4)]


def test_values_without_names_are_refused():
    with pytest.raises(InputError, match="by name"):
        ECHO.run([1, 2, 3])


def test_too_many_variables_are_refused_before_they_are_named():
    with pytest.raises(LimitError, match=r"30,000,000 variables.*max_memory"):
        realram.parse("input real x[30000000]; return 1").value([])
