"""Complex ball arithmetic in float64, with no overflow or underflow.

A number is the disc (real + imaginary·i ± radius) · 2^exponent, scaled as a double-double is. A
rectangle would not do: each product turns it, and the one around that is up to √2 times wider.
"""

from collections.abc import Sequence

import numpy as np
from flint import acb, arb, ctx, fmpq

from circuits.domains.balls import ROUNDING, inverse_radius, product_radius
from circuits.domains.domain import Domain, Table
from circuits.domains.double_doubles import SCALED_ZERO, Number, rescaled, with_exponent
from circuits.support.kernels import Array, inlined, subroutine
from circuits.support.vectors import WIDTH, fma, if_less, number_access, square_root

# Relative to the modulus, for a complex product, or for a reciprocal. Each part of either takes at
# most three roundings.
_ROUNDINGS = 4 * ROUNDING
_PRECISION = 64  # bits, for numbers that are then rounded to floats

_get, _put = number_access(4)


def _load(values: Sequence[fmpq | acb]) -> Table:
    with ctx.workprec(_PRECISION):
        table = np.array([_disc(acb(value)) for value in values]).reshape(-1, 4, 1)
    return lambda moduli: table


def _disc(value: acb) -> Number:
    if value.is_zero():
        return SCALED_ZERO
    digits, shift = (abs(value.real) + abs(value.imag)).mid().man_exp()
    exponent = int(shift) + digits.bit_length() - 1
    value *= arb((1, -exponent))
    near = complex(value)
    return near.real, near.imag, float((value - near).abs_upper()) * (1 + _ROUNDINGS), exponent


@inlined
def _modulus(a: Number) -> float:
    return square_root(fma(a[0], a[0], a[1] * a[1]))


@inlined
def _fma(
    a: Number, b: Number, c: Number, sign: float, is_sum: bool, moduli: Array, lane: int
) -> Number:
    a_size, b_size = _modulus(a), _modulus(b)
    rounding = a_size * b_size * (0.0 if is_sum else _ROUNDINGS)
    radius = product_radius(a_size, a[2], b_size, b[2], rounding)
    product = fma(a[0], b[0], -(a[1] * b[1])), fma(a[0], b[1], a[1] * b[0]), radius, a[3] + b[3]
    exponent = if_less(c[3], product[3], product[3], c[3])
    x, y = with_exponent(c, exponent, 1.0), with_exponent(product, exponent, sign)
    real, imaginary = x[0] + y[0], x[1] + y[1]
    size = abs(real) + abs(imaginary)
    return rescaled(real, imaginary, size, fma(size, ROUNDING, x[2] + y[2]), exponent)


@subroutine
def _invert(source: Array, target: Array, moduli: Array) -> None:
    width = source.shape[1]
    for lane in range(0, width, WIDTH):
        a = _get(source, lane, width)
        modulus, square = _modulus(a), fma(a[0], a[0], a[1] * a[1])
        real, imaginary = a[0] / square, -a[1] / square
        radius = inverse_radius(modulus, a[2], 1.0 / modulus) + _ROUNDINGS / modulus
        size = abs(real) + abs(imaginary)
        _put(target, lane, width, rescaled(real, imaginary, size, radius, -a[3]))


DISCS = Domain("discs", SCALED_ZERO, (1.0, 0.0, 0.0, 0.0), _load, _fma, _invert)
