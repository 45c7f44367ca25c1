"""Branches that random points miss. Each is tried wrong, and then right."""

from fractions import Fraction
from math import prod

import pytest

import realram
from circuits import configured
from circuits.evaluation.modular import primes
from extractor import verify

RARE = [
    "x[0] + x[1] > 5000",
    "x[0] > 1e30",
    "x[0] * x[1] < -1e300",
    "abs(x[0]) < 1e-12",
    "abs(x[0] - 1 / 3) < 1e-60 and x[0] != 1 / 3",
    "x[0] > 1 / 3 - 1e-50 and x[0] < 1 / 3",
    "x[0] > 70 and x[0] < 70.000001 and x[1] < -9",
    "x[0] * x[0] > 2 and x[0] * x[0] < 2 + 1e-40",
    "x[0] == x[3]",
    "5 * x[0] * x[1] == 2 + 13 * x[2]",
    "x[0] == 1 / 3 and x[1] == 2 / 7 and x[2] == -5 / 11 and x[3] == 1234 / 5",
    "x[0] + x[1] == 3 and x[0] - x[1] == 1 / 7",
    "x[0] + x[1] + x[2] == 9 and x[0] - 2 * x[1] + x[2] == 1 / 7 and 3 * x[0] + x[1] - x[2] == 5",
    "x[0] + x[1] <= 7 and x[0] + x[1] >= 7 and x[0] == 9 / 5",
    "x[0] * x[1] == 77 and x[0] + x[1] == 18",
    "x[0] == x[1] and x[1] == x[2] and x[2] == x[3] and x[0] > 400",
    "abs(x[0] - x[1]) < 1e-9 and x[0] > 1000 and x[1] < 1001",
    "x[0] > 5 and x[1] > 5 and x[0] + x[1] < 10 + 1e-20",
    "(x[0] - 7) ** 2 + (x[1] + 3 / 7) ** 2 < 1e-20",
    "(x[0] - x[1]) ** 2 + (x[1] - 5 / 3) ** 2 == 0",
    "abs(x[0] - 1 / 3) + abs(x[1] - 22 / 7) < 1e-9",
    "x[0] ** 2 + x[1] ** 2 == 13",
    "x[0] ** 3 == 27 / 125",
    "(x[0] - 3 / 7) ** 20 == 0",
    "1 / (x[0] + 3) == 5",
    "x[0] * x[1] == 0 and x[0] == 17",
    "(x[0] - 3) * (x[0] - 4) * (x[1] - 5) == 0 and x[0] * x[2] == 19",
    "x[0] / x[1] == 3 and x[1] / x[2] == 5 and x[2] + x[0] == 100",
    "x[0] ** 2 + x[1] ** 2 == 25 and x[0] + x[1] == 7",
    "x[0] ** 2 == 4 * x[1] ** 2 and x[1] > 30",
    "max(x[0], x[1]) < -50 and min(x[2], x[3]) > 60",
    "3 * x[0] * x[1] + 2 * x[1] ** 2 == -5 / 2 and x[0] == 7 / 2",
    "x[0] > -11 and 3 * x[1] - 5 * x[0] * x[1] > -213 and x[0] * x[1] + x[0] ** 2 == 140",
    "2 * x[0] * x[2] - 5 * x[1] > 298 / 7 and x[0] < 15 / 7 and 3 * x[0] - x[1] * x[2] == 24 / 7",
]


def guarded(condition, result):
    return realram.parse(
        f"input real x[4]\nif {condition} {{ return {result} }}\nreturn x[0] * x[1] + x[3]\n"
    )


@pytest.mark.parametrize("condition", RARE)
def test_a_wrong_rare_branch_is_refuted(condition):
    program = guarded(condition, "x[0] * x[1] + x[3] + 1")
    witness = verify(program).witness
    x = witness.point
    assert program.run(x=x).result == x[0] * x[1] + x[3] + 1
    assert witness.values == (x[0] * x[1] + x[3] + 1, x[0] * x[1] + x[3])
    assert witness.place.line == 2


@pytest.mark.parametrize("condition", RARE)
def test_a_right_rare_branch_is_reached(condition):
    verification = verify(guarded(condition, "(x[0] + 1) * x[1] + x[3] - x[1]"))
    assert verification.verdict == "tested"
    assert verification.branches > 1


def test_a_branch_must_agree_on_every_part_of_its_set():
    program = realram.parse("input real x[2]\nif x[0] * (x[1] - 9) == 0 { return 0 }\nreturn x[0]")
    assert verify(program).witness.point[1] == 9


@pytest.mark.parametrize(
    "body",
    [
        "for i in 0..n { if x[i] == 3 / 7 and i == 211 { return 0 } }",
        "for i in 0..n { if i == n - 1 and x[i] == 3 / 7 { return 0 } }",
        "for i in 1..n { if x[i] == 3 / 7 and x[i - 1] == 9 { return 0 } }",
        "word k\nwhile k < 25 and x[k] == (k + 2) / 7 { k += 1 }\nif k == 25 { return 0 }",
        "real t = x[0]\nword k\nwhile t > 1 { t -= 1; k += 1 }\nif k == 12 { return 0 }",
        "word k\nfor i in 0..20 { k += x[i] == 3 / 7 }\nif k == 6 { return 0 }",
    ],
)
def test_rare_branches_in_long_traces(body):
    text = f"param word n = 300\ninput real x[n]\n{body}\nreturn 1"
    assert verify(realram.parse(text)).witness.values == (0, 1)


@pytest.mark.parametrize(
    "condition",
    ["5 * x[0] * x[1] == 2 + 13 * x[2]", "x[0] > 3 and x[1] > x[0] + 1 and x[1] < 4.001"],
)
def test_witnesses_are_short(condition):
    assert all(len(str(t)) <= 14 for t in verify(guarded(condition, "7")).witness.point)


def test_a_branch_without_a_result_is_a_fault():
    [fault] = verify(realram.parse("input real x\nif x < 5 { return x }")).faults
    assert fault.point[0] >= 5


def test_a_shortcut_is_checked_at_a_pole_of_the_traced_branch():
    text = "input real x[2]\nif x[0] == 3 {{ return {} }}\nreturn (x[0] - 3) * x[1] / (x[0] - 3)"
    assert verify(realram.parse(text.format("x[1]"))).verdict == "tested"
    assert verify(realram.parse(text.format("x[1] * 2"))).verdict == "refuted"


def test_a_zero_that_guards_a_divisor_must_be_right_on_the_whole_domain():
    text = "input real x[2]\nreal d = x[0] - {}\nif d == 0 {{ return 0 }}\nreturn d * x[1] / d"
    outside, inside = (realram.parse(text.format(root)) for root in (3, "1 / 3"))
    verification = verify(outside)
    assert (verification.witness.point, verification.witness.values) == ((3, 1), (0, 1))
    assert "domain='unit'" in str(verification)
    assert verify(outside, domain="unit").verdict == "tested"
    assert verify(outside, domain="unit", prove=True).verdict == "proved"
    for domain in ("all", "unit"):
        assert verify(inside, domain=domain).witness.point == (Fraction(1, 3), 1)
        assert "unit" not in str(verify(inside, domain=domain))


@pytest.mark.parametrize("scale", ["x[0] + x[1] + x[2] + x[3] - 3.9", "x[0] * x[1] * x[2] - 0.99"])
def test_a_guard_that_cuts_a_corner_of_the_cube_is_refuted(scale):
    text = f"input real x[4]\nreal d = {scale}\nif d == 0 {{ return 0 }}\nreturn d / d"
    assert verify(realram.parse(text), domain="unit").witness.values == (0, 1)


def test_a_fault_is_reported_and_refutes_only_a_total_function():
    program = realram.parse("input real x[2]\nreal d = 3 * x[0] - 7\nreturn (x[1] + 5) * d / d")
    verification = verify(program)
    [fault] = verification.faults
    assert verification.verdict == "tested"
    assert (fault.point[0], fault.place.line) == (Fraction(7, 3), 3)
    assert fault.values == (None, fault.point[1] + 5)
    assert verify(program, total=True).witness.kind == "fault"


@pytest.mark.parametrize(
    "endless", ["while 1 { }", "real t = x\nwhile t > 0 { t += x }", "real a[10 ** 12]"]
)
def test_an_endless_run_is_cut_off(endless):
    program = realram.parse(f"input real x\nif x > 50 {{ {endless} }}\nreturn x")
    verification = verify(program, total=True)
    assert verification.verdict == "tested"
    assert [fault.kind for fault in verification.faults] == ["cut off"]


def test_an_irrational_counterexample_is_shown_and_refutes_nothing():
    verification = verify(guarded("x[0] * x[0] == 2", "x[3]"))
    assert verification.verdict == "tested"
    assert float(verification.irrational.point[0]) ** 2 == pytest.approx(2)
    assert "1.414213562" in str(verification)
    assert verify(guarded("x[0] * x[0] == 2", "2 * x[1] / x[0] + x[3]")).irrational is None


def test_the_seed_fixes_the_result():
    program = realram.load("dpp").bind(n=4)
    with configured(seed=5):
        assert verify(program) == verify(program)


@pytest.mark.parametrize("seed", range(5))
def test_a_tolerance_on_a_pivot_is_refuted_at_its_own_line(seed):
    source = realram.bundled()["linalg"].read_text(encoding="utf-8")
    source = source.replace("A[pivot, k] == 0", "abs(A[pivot, k]) < 1e-12")
    main = realram.bundled()["dpp"].read_text(encoding="utf-8")
    program = realram.parse(main.replace('import "linalg.ram"', source)).bind(n=6, seed=seed)
    witness = verify(program, seed=seed).witness
    assert program.run(x=witness.point).result == 0 != witness.values[1]
    assert "1e-12" in witness.place.text


def test_the_comparison_named_is_the_one_that_changes_the_value():
    program = realram.parse("""input real x[3]
real sum = x[0] + x[1]
if x[0] > 5 { sum = x[1] + 2 * x[0] - x[0] }
if x[0] > 9 { sum += 1 }
if x[2] < 1e-9 { sum = sum + x[2] - x[2] }
return sum""")
    assert verify(program).witness.place.line == 4


def test_constants_cannot_be_fitted_to_the_primes():
    multiple = prod(int(prime) for draw in range(4) for prime in primes(8, draw))
    text = "input real x[2]\nif x[0] == 0 {{ return x[1] + {} }}\nreturn x[0] * x[1] / x[0]"
    assert verify(realram.parse(text.format(f"{multiple}.0"))).witness.values == (multiple, 0)
