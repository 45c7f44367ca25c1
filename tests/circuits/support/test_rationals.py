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
