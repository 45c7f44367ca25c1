"""Ball arithmetic with 100 bits and no overflow or underflow.

A number is (high + low ± radius) · 2^exponent, scaled so that |high| + radius is in [1, 2). Each
operation adds about 2^-100 to the radius, which also covers whatever underflows within it.
"""

from math import frexp, ldexp

import numpy as np
from flint import fmpq

from circuits.evaluation.floats.balls import INFLATION, inverse_radius, product_radius
from circuits.evaluation.floats.lanes import (
    ROUNDING,
    TOLERANCE,
    exponent_of,
    if_less,
    power_of_two,
    run_in_lanes,
)
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.schedule import INVERT, LOAD_VARIABLE
from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.vectors import WIDTH, broadcast, fma, load, store

Wide = tuple[float, float, float, float]
_WIDE_ROUNDING = 2.0**-100
_MAX_EXPONENT = 2.0**50  # sums of exponents stay exact
_ZERO = (0.0, 0.0, 0.0, -(2.0**60))
_BEYOND_FLOATS = 1100


def wide_values(graph: Graph, points: Array) -> Array:
    """The values, with NaN where the radius is too large."""
    high, _, radius, exponent = run_in_lanes(_run, graph, points, _constants(graph))
    known = (radius <= TOLERANCE * abs(high)) | ((radius < 2) & (exponent < -_BEYOND_FLOATS))
    shift = np.where(known, exponent, 0).clip(-_BEYOND_FLOATS, _BEYOND_FLOATS).astype(np.int32)
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(np.where(known, high, np.nan), shift)


@cached_per_graph
def _constants(graph: Graph) -> Array:
    return np.array([_from_rational(value) for value in (fmpq(0), fmpq(1), *graph.constants)])


def _from_rational(value: fmpq) -> Wide:
    if not value:
        return _ZERO
    shift = 128 + value.q.bit_length() - value.p.bit_length()
    digits = int((value.p << max(shift, 0)) // (value.q << max(-shift, 0)))
    high, top = float(digits), digits.bit_length() - 1
    return ldexp(high, -top), ldexp(digits - int(high), -top), _WIDE_ROUNDING, top - shift


@lean_kernel
def _from_float(x: float) -> Wide:
    """The shortest decimal that rounds to x."""
    if x == 0:
        return _ZERO
    mantissa, exponent = frexp(x)
    excess = decimal_excess(x)
    if excess == excess:
        return 2 * mantissa, ldexp(excess, 1 - exponent), _WIDE_ROUNDING, exponent - 1.0
    return 2 * mantissa, 0.0, max(ROUNDING, ldexp(1.0, -1074 - exponent)), exponent - 1.0


@lean_kernel
def decimal_excess(x: float) -> float:
    """The shortest decimal that rounds to x, minus x; NaN in a close call, or far from 1."""
    mantissa, exponent = frexp(x)
    outer = ldexp(1 + 1e-9, exponent - 54)  # half the gap to the next float
    inner = outer * (0.499 if abs(mantissa) == 0.5 else 1 - 2e-9)
    scale, scale_low = 1.0, 0.0  # a power of ten: two floats hold it exactly up to 10^44
    for _ in range(45 if abs(x) < 1e15 else 0):
        high = x * scale
        off = high - np.rint(high) + fma(x, scale_low, fma(x, scale, -high))
        off -= np.rint(off)
        if abs(off) < outer * scale:
            return -off / scale if abs(off) < min(inner * scale, 0.5 - 1e-9) else np.nan
        scale, scale_low = 10 * scale, fma(10.0, scale_low, fma(10.0, scale, -10 * scale))
    return np.nan


@inlined
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@inlined
def _multiply(a: Wide, b: Wide) -> Wide:
    high = a[0] * b[0]
    low = fma(a[0], b[0], -high) + fma(a[0], b[1], a[1] * b[0])
    return high, low, product_radius(a[0], a[2], b[0], b[2]), a[3] + b[3]


@inlined
def _aligned(a: Wide, exponent: float, sign: float) -> Wide:
    shift, negligible = a[3] - exponent, broadcast(-300)
    scale = power_of_two(if_less(shift, negligible, negligible, shift))
    return a[0] * (scale * sign), a[1] * (scale * sign), a[2] * scale, exponent


@inlined
def _add(a: Wide, b: Wide, sign: float) -> Wide:
    """a + sign · b, with room in the radius for the rounding of a product b too."""
    exponent = if_less(a[3], b[3], b[3], a[3])
    a, b = _aligned(a, exponent, broadcast(1)), _aligned(b, exponent, sign)
    high, low = _two_sum(a[0], b[0])
    radius = fma(abs(a[0]) + abs(b[0]), broadcast(_WIDE_ROUNDING), a[2] + b[2])
    return high, low + (a[1] + b[1]), radius, exponent


@inlined
def _invert(a: Wide) -> Wide:
    high = broadcast(1) / a[0]
    low = (fma(-a[0], high, broadcast(1)) - a[1] * high) * high
    radius = fma(abs(high), broadcast(_WIDE_ROUNDING), inverse_radius(a[0], a[2], high))
    return high, low, radius, -a[3]


@inlined
def _get(registers: Array, slot: int, lane: int) -> Wide:
    width = registers.shape[2]
    cell = 4 * slot * width + lane
    high, low = load(registers, cell), load(registers, cell + width)
    return high, low, load(registers, cell + 2 * width), load(registers, cell + 3 * width)


@inlined
def _put_normalised(registers: Array, slot: int, lane: int, a: Wide) -> None:
    high, low = _two_sum(a[0], a[1])
    radius, zero = a[2] * broadcast(INFLATION), broadcast(0)
    size = abs(high) + radius
    shift = exponent_of(abs(size))
    scale, exponent = power_of_two(-shift), if_less(zero, size, a[3] + shift, zero)
    radius = if_less(abs(exponent), broadcast(_MAX_EXPONENT), radius, broadcast(np.nan))
    width = registers.shape[2]
    cell = 4 * slot * width + lane
    store(registers, cell, high * scale)
    store(registers, cell + width, low * scale)
    store(registers, cell + 2 * width, radius * scale)
    store(registers, cell + 3 * width, if_less(zero, size, exponent, broadcast(_ZERO[3])))


@lean_kernel
def _run(code: Array, registers: Array, variables: Array, constants: Array) -> None:
    width = registers.shape[2]
    for row in range(len(code)):
        op, target, a, b, c = code[row, 0], code[row, 1], code[row, 2], code[row, 3], code[row, 4]
        if op < INVERT:
            for lane in range(0, width, WIDTH):
                product = _multiply(_get(registers, a, lane), _get(registers, b, lane))
                total = _add(_get(registers, c, lane), product, broadcast(1 - 2 * op))
                _put_normalised(registers, target, lane, total)
        elif op == INVERT:
            for lane in range(0, width, WIDTH):
                _put_normalised(registers, target, lane, _invert(_get(registers, a, lane)))
        elif op == LOAD_VARIABLE:
            for lane in range(width):
                for part, value in enumerate(_from_float(variables[a, lane])):
                    registers[target, part, lane] = value
        else:
            for part in range(4):
                for lane in range(0, width, WIDTH):
                    store(
                        registers, (4 * target + part) * width + lane, broadcast(constants[a, part])
                    )
