"""Ball arithmetic in float64: beside each value, a radius that bounds its error."""

import numpy as np

from circuits.evaluation.floats.lanes import (
    ROUNDING,
    TOLERANCE,
    if_less,
    nearest_float,
    run_in_lanes,
)
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.schedule import INVERT, LOAD_VARIABLE, ONE_SLOT
from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.vectors import WIDTH, broadcast, fma, load, rint, store

INFLATION = 1 + 2.0**-48  # covers the rounding of a radius itself
_UNDERFLOW = 2.0**-1022  # covers what an operation can lose below the normal floats


def ball_values(graph: Graph, points: Array) -> Array:
    """The values, with NaN where the radius is too large."""
    values, radii = run_in_lanes(_run, graph, points, ball_constants(graph))
    return np.where(np.isfinite(values) & (radii <= TOLERANCE * abs(values)), values, np.nan)


@cached_per_graph
def ball_constants(graph: Graph) -> Array:
    constants = (0, 1, *graph.constants)
    values = np.array([nearest_float(constant) for constant in constants])
    exact = [c.denominator == 1 and abs(c.numerator) <= 1 << 53 for c in constants]
    return np.column_stack((values, np.where(exact, 0, abs(values) * ROUNDING + _UNDERFLOW)))


@inlined
def product_radius(a: float, a_radius: float, b: float, b_radius: float) -> float:
    return fma(abs(a) + a_radius, b_radius, abs(b) * a_radius)


@inlined
def inverse_radius(a: float, radius: float, inverse: float) -> float:
    """|1/a − 1/(a ± radius)|, or NaN if the ball comes near zero."""
    gap = abs(a) - radius
    return if_less(radius, gap, radius / gap * abs(inverse), broadcast(np.nan))


@lean_kernel
def _run(code: Array, registers: Array, variables: Array, constants: Array) -> None:
    width, zero = registers.shape[2], broadcast(0)
    for row in range(len(code)):
        op, target, a = code[row, 0], code[row, 1] * 2 * width, code[row, 2] * 2 * width
        if op < INVERT:
            b, c, sign = code[row, 3] * 2 * width, code[row, 4] * 2 * width, broadcast(1 - 2 * op)
            underflow = broadcast(_UNDERFLOW * (code[row, 3] != ONE_SLOT))
            for lane in range(0, width, WIDTH):
                x, x_radius = _get(registers, a + lane)
                y, y_radius = _get(registers, b + lane)
                z, z_radius = _get(registers, c + lane)
                radius = product_radius(x, x_radius, y, y_radius) + z_radius
                # A product with an exact zero cannot underflow, and so stays an exact zero.
                loss = if_less(zero, abs(x) + x_radius, underflow, zero)
                loss = if_less(zero, abs(y) + y_radius, loss, zero)
                _put_rounded(registers, target + lane, fma(x, y * sign, z), radius, loss)
            continue
        for lane in range(0, width, WIDTH):
            if op == INVERT:
                x, x_radius = _get(registers, a + lane)
                value = broadcast(1) / x
                radius = inverse_radius(x, x_radius, value)
                _put_rounded(registers, target + lane, value, radius, broadcast(_UNDERFLOW))
                continue
            if op == LOAD_VARIABLE:
                value = load(variables, code[row, 2] * width + lane)
                radius = _decimal_radius(value)
            else:
                value = broadcast(constants[code[row, 2], 0])
                radius = broadcast(constants[code[row, 2], 1])
            store(registers, target + lane, value)
            store(registers, target + lane + width, radius)


@inlined
def _get(registers: Array, cell: int) -> tuple[float, float]:
    return load(registers, cell), load(registers, cell + registers.shape[2])


@inlined
def _put_rounded(registers: Array, cell: int, value: float, radius: float, loss: float) -> None:
    rounding = fma(abs(value), broadcast(ROUNDING * INFLATION), loss)
    store(registers, cell, value)
    store(registers, cell + registers.shape[2], fma(radius, broadcast(INFLATION), rounding))


@inlined
def _decimal_radius(x: float) -> float:
    """How far the shortest decimal can be. A small multiple of 2^-10 has 15 digits, and is it."""
    radius, scaled = fma(abs(x), broadcast(ROUNDING), broadcast(_UNDERFLOW)), x * broadcast(1024)
    if_small = if_less(broadcast(0), abs(scaled - rint(scaled)), radius, broadcast(0))
    return if_less(abs(x), broadcast(1e5), if_small, radius)
