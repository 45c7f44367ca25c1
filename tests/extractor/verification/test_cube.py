import pytest

import realram
from circuits.support.cost import using
from circuits.support.errors import InputError
from extractor import verify

SUM = "real s\nfor i in 0..n { s += x[i] }\n"
COUNT = """word k
for i in 0..n { require x[i] == 0 or x[i] == 1, "a bit"; k += x[i] == 1 }
"""


def on(count, body):
    return realram.parse(f"param word n = {count}\ninput real x[n]\n{body}")


@pytest.mark.parametrize("count", [0, 5, 40, 300])
def test_a_definition_may_fault_off_the_cube(count):
    verification = verify(on(count, SUM + "return s"), on(count, COUNT + "return k"), on="cube")
    assert (verification.verdict, verification.corners) == ("proved", 2**count)
    assert not verification.faults


@pytest.mark.parametrize(
    "wrong",
    [
        COUNT + "return k + (k == 4)",
        SUM + "real p = 1\nfor i in 0..n { p *= i % 2 - x[i] }\nreturn s + p",
        SUM + "word k\nwhile k < n and x[k] == k % 2 { k += 1 }\nreturn s + (k == n)",
    ],
)
@pytest.mark.parametrize(("count", "strategy"), [(6, "enumerate"), (40, "extend"), (40, "sample")])
def test_a_difference_is_found_at_a_corner(count, strategy, wrong):
    right, wrong = on(count, SUM + "return s"), on(count, wrong)
    with using(cube=strategy):
        witness = verify(right, wrong, on="cube").witness
    assert set(witness.point) <= {0, 1}
    assert witness.values == (sum(witness.point), wrong.run(x=witness.point).result)
    assert witness.values[0] != witness.values[1]


def test_a_difference_off_the_cube_is_none():
    square = on(40, "real s\nfor i in 0..n { s += x[i] * x[i] }\nreturn s")
    counted = on(40, "word k\nfor i in 0..n { k += x[i] == 1 }\nreturn k")
    assert verify(on(40, SUM + "return s"), square, on="cube").verdict == "proved"
    assert verify(on(40, SUM + "return s"), counted, on="cube").verdict == "proved"


def test_at_a_pole_the_polynomial_is_compared():
    pole = on(2, "return (x[1] + 1) * x[0] / x[0]")
    verification = verify(pole, on(2, "return x[1] + 1"), on="cube")
    assert (verification.verdict, len(verification.faults)) == ("tested", 1)
    assert verify(pole, on(2, "return x[1] + x[0]"), on="cube").verdict == "refuted"
    assert verify(pole, pole, on="cube", total=True).witness.kind == "fault"


def test_the_cube_takes_two_models():
    with pytest.raises(InputError, match="two models"):
        verify(on(1, "return 1"), on="cube")
