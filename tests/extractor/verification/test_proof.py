import sys

import pytest

import realram
from circuits.support.errors import InputError
from extractor import verify
from extractor.verification import audit, proof


def on(count, body):
    return realram.parse(f"input real x[{count}]\n{body}")


@pytest.fixture
def without_hunting(monkeypatch):
    monkeypatch.setattr(audit.Audit, "hunt", lambda self: None)


@pytest.mark.parametrize(
    ("body", "branches"),
    [
        ("return x[0] * x[1]", 1),
        ("return max(x[0], x[1]) + min(x[0], x[1])", 3),
        ("if x[0] == 0 { return x[1] }\nreturn x[0] * x[1] / x[0]", 2),
        ("if x[0] * x[0] + 1 < 0 { return 5 }\nreturn x[1]", 1),
        ("if x[0] * x[0] == 2 { return x[0] * x[0] * x[1] / 2 }\nreturn x[1]", 2),
        ("if 1 / (x[0] - 4) > 0 and x[0] < 4 { return 5 }\nreturn x[1]", 2),
    ],
)
def test_every_feasible_branch_is_covered(without_hunting, body, branches):
    verification = verify(on(2, body), prove=True)
    assert (verification.verdict, verification.branches) == ("proved", branches)
    assert verification.error_bound == 0


def test_elimination_with_pivoting_is_proved():
    assert verify(realram.load("dpp").bind(n=2), prove=True).verdict == "proved"


def test_the_proof_finds_a_wrong_branch_alone(without_hunting):
    program = on(2, "if x[0] * x[1] == 6 and x[0] + x[1] == 5 { return x[0] }\nreturn 2")
    assert verify(program, prove=True).witness.point == (3, 2)


def test_an_irrational_counterexample_prevents_a_proof(without_hunting):
    program = on(2, "if x[0] * x[1] == 1 and x[0] == 3 * x[1] { return 0 }\nreturn 1")
    verification = verify(program, prove=True)
    assert verification.verdict == "tested"
    assert float(verification.irrational.point[0]) ** 2 == pytest.approx(3)


def test_a_fault_prevents_the_proof_of_a_total_function_only(without_hunting):
    program = on(1, "return x[0] * (x[0] - 5) / (x[0] - 5)")
    assert verify(program, prove=True).verdict == "proved"
    assert verify(program, prove=True, total=True).witness.point == (5,)
    program = on(1, "return (x[0] ** 2 - 5) / (x[0] ** 2 - 5)")
    assert verify(program, prove=True, total=True).verdict == "tested"


def test_what_cannot_be_finished_is_only_tested(monkeypatch):
    endless = verify(on(1, "if x[0] > 3 { while 1 { } }\nreturn 1"), prove=True)
    assert (endless.verdict, endless.notes) == ("tested", ("not proved: a run was cut off",))
    monkeypatch.setattr(proof, "SECONDS", 0)
    late = verify(realram.load("dpp").bind(n=2), prove=True)
    assert (late.verdict, late.notes) == ("tested", ("not proved: the time ran out",))


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)
    monkeypatch.delitem(sys.modules, proof.__name__)
    with pytest.raises(InputError, match=r'pip install "\.\[prove\]"'):
        verify(on(1, "return 1"), prove=True)
