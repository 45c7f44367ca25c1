"""Exact numbers: FLINT's `fmpq` inside the library, `Fraction` at its surface."""

import numbers
import operator
import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from math import log2
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz

from circuits.support.errors import InputError
from circuits.support.settings import past_limit, settings
from circuits.support.wording import shown

Point = tuple[fmpq, ...]

_DECIMAL = re.compile(r"([+-]?)(?=\.?\d)(\d*+)\.?(\d*)(?:[eE]([+-]?\d+))?", re.ASCII)


def to_rational(value: object) -> fmpq:
    """Read an int, Fraction, string, float, or NumPy or SymPy number. The float 0.1 is 1/10."""
    if isinstance(value, fmpq):
        return value
    if isinstance(value, int | fmpz):
        return fmpq(value)
    if isinstance(value, numbers.Rational):
        return fmpq(int(value.numerator), int(value.denominator))
    if isinstance(value, np.bool_):
        return fmpq(int(value))
    if getattr(value, "_prec", None) == 53 and value == float(value):  # type: ignore[arg-type]
        return _parse(repr(float(value)))  # SymPy prints only 15 digits
    if isinstance(value, str | numbers.Real | Decimal):
        return _parse(str(value))
    raise InputError(f"{shown(str(value))} is not a rational number")


def _parse(text: str) -> fmpq:
    parts = text.replace("\N{MINUS SIGN}", "-").split("/", 1)
    value = _parse_decimal(parts[0], text)
    if len(parts) == 1:
        return value
    divisor = _parse_decimal(parts[1], text)
    if divisor == 0:
        raise InputError(f"{shown(text)} divides by zero")
    return value / divisor


def _parse_decimal(part: str, text: str) -> fmpq:
    match = _DECIMAL.fullmatch(part.strip())
    if not match:
        raise InputError(f"{shown(text)} is not a rational number")
    sign, whole, decimals, exponent = match.groups()
    shift = fmpz((exponent or "0").lstrip("+")) - len(decimals)
    if abs(shift) + len(whole) > int(settings().max_bits / log2(10)):
        raise InputError(past_limit("max_bits", f"{shown(text)} has too many bits"))
    digits = fmpz(whole + decimals)
    return fmpq(-digits if sign == "-" else digits) * fmpq(10) ** int(shift)


class _LowestTerms(NamedTuple):
    """Lets `Fraction` skip its gcd, which is quadratic in the length."""

    numerator: int
    denominator: int


numbers.Rational.register(_LowestTerms)


def to_fraction(value: fmpq) -> Fraction:
    if value.q == 1:
        return Fraction(int(value.p))
    return Fraction(_LowestTerms(int(value.p), int(value.q)))  # type: ignore[call-overload]


def to_text(value: object) -> str:
    """`4/25`, at any length: Python's own `str` refuses long integers."""
    return str(to_rational(value))


def product(factors: Iterable[fmpq]) -> fmpq:
    """A balanced product, in which long factors meet long ones."""
    level = list(factors) or [fmpq(1)]
    while len(level) > 1:
        paired = list(map(operator.mul, level[::2], level[1::2]))
        level = paired + level[2 * len(paired) :]
    return level[0]
