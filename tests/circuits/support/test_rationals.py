import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy

from circuits.support.errors import InputError
from circuits.support.rationals import to_fraction, to_rational, to_text

TENTHS = [0.1, "0.1", " 1/10", "1e-1", ".1", "+0.001E+2", np.float64(0.1)]


@pytest.mark.parametrize("tenth", [*TENTHS, sympy.Rational(1, 10), sympy.Float(0.1)])
def test_every_spelling_of_a_tenth(tenth):
    assert to_fraction(to_rational(tenth)) == Fraction(1, 10)


@pytest.mark.parametrize("bad", ["", ".", "1/0", "1/2/3", "nan", np.inf, "1e999999999", None, 1j])
def test_refusals(bad):
    with pytest.raises(InputError):
        to_rational(bad)


def test_long_numbers_print():
    assert to_text(10**5000) == "1" + "0" * 5000


def test_a_sympy_float_means_the_same_as_its_python_float():
    assert to_text(sympy.Float(0.1 + 0.2)) == to_text("0.30000000000000004")


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.longdouble])
def test_another_float_means_the_float64_of_the_same_value(kind):
    number = kind(0.1)
    assert to_rational(number) == to_rational(float(number)) == to_rational(number * np.float64(1))


def test_long_fractions_print_and_so_do_results_from_them():
    value = to_fraction(to_rational("1e5000") / 3)
    digits = "1" + "0" * 5000
    assert isinstance(value, Fraction) and value == Fraction(10**5000, 3)
    assert (f"{value}", repr([value])) == (f"{digits}/3", f"[Fraction({digits}, 3)]")
    assert (str(3 * value), str(-1 / value)) == (digits, f"-3/{digits}")
    assert type(value / value) is Fraction and pickle.loads(pickle.dumps(value)) == value
