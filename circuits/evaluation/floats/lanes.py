"""What the passes share: one point in each lane, and vector operations that look at values."""

from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np
from flint import fmpq
from llvmlite import ir
from numba.extending import intrinsic

from circuits.evaluation.blocks import aligned, in_blocks
from circuits.ir.graph import Graph
from circuits.ir.schedule import schedule
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.vectors import WIDTH, whole_vectors

TOLERANCE = 9.9e-10  # leaves room for the terms of second order
ROUNDING = 2.0**-53
SLICE = 1 << 27  # instructions times cells, between looks at Ctrl-C
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


def nearest_float(value: fmpq | Fraction | int) -> float:
    try:
        return int(value.numerator) / int(value.denominator)
    except OverflowError:
        return inf if value > 0 else -inf


def run_in_lanes(
    run: Callable[..., None], graph: Graph, points: Array, constants: Array, *options: float
) -> Array:
    """The output at each point, as (parts, points), for numbers that are several floats each.

    `constants` has a row of parts for 0, for 1, and for each constant of the graph. The kernel
    `run` takes code, registers (slots, parts, lanes), variables (n, lanes), and the constants.
    """
    code, slots, outputs, _ = schedule(graph)
    parts = constants.shape[1]
    values = np.empty((parts, len(points)))

    def run_block(block: slice) -> None:
        count = block.stop - block.start
        width = whole_vectors(count)
        variables = np.empty((graph.input_count, width))
        variables[:, :count], variables[:, count:] = points[block].T, 0
        registers = aligned(slots * parts, width).reshape(slots, parts, width)
        registers[:2] = constants[:2, :, None]
        step = SLICE // (parts * width)
        for start in range(0, len(code), step):
            run(code[start : start + step], registers, variables, constants[2:], *options)
        values[:, block] = registers[outputs[0], :, :count]
        advance(count)

    with progress("Evaluating", len(points)) as advance:
        in_blocks(run_block, len(points), slots * parts + graph.input_count, len(code) * parts)
    return values


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a < b else otherwise`, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@intrinsic
def exponent_of(typing: Any, a: Any) -> Any:
    """⌊log₂ a⌋ for a positive normal float; −1023 for zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = arguments[0].type
        field = builder.lshr(builder.bitcast(arguments[0], _INTEGERS), _INTEGERS(52))
        shifted = builder.bitcast(builder.or_(field, _INTEGERS((1023 + 52) << 52)), floats)
        return builder.fsub(shifted, floats(2.0**52 + 1023))

    return a(a), generate


@intrinsic
def power_of_two(typing: Any, a: Any) -> Any:
    """2^a for a whole number from −1022 to 1023."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = arguments[0].type
        field = builder.bitcast(builder.fadd(arguments[0], floats(2.0**52 + 1023)), _INTEGERS)
        return builder.bitcast(builder.shl(field, _INTEGERS(52)), floats)

    return a(a), generate
