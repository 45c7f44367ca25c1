"""Plain floats, for circuits of sums and products over x, 1 − x and positive constants.

Nothing cancels in them but 1 − x, so the relative error has a bound that is known beforehand. It
holds at a point if each value is zero or clear of underflow, and each 1 − x is zero or not small.
"""

from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from circuits.evaluation.blocks import aligned, in_blocks
from circuits.evaluation.floats.balls import ball_constants
from circuits.evaluation.floats.lanes import ROUNDING, SLICE, TOLERANCE, if_less
from circuits.evaluation.floats.sums import LAST_TERM, Sums, as_sums
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.schedule import LOAD_CONSTANT, ONE_SLOT
from circuits.support.kernels import Array, inlined, kernel
from circuits.support.progress import progress
from circuits.support.vectors import WIDTH, broadcast, fma, load, store

_SMALL = 2.0**-510  # a product of larger values cannot underflow
_VECTORS = 8
_LANES = _VECTORS * WIDTH
_MAX_SLOTS = 1 << 19


def positive_values(graph: Graph, points: Array) -> Array:
    """The values, with NaN where the bound does not hold."""
    values, plan = np.full(len(points), np.nan), _plan(graph)
    if plan is None:
        return values
    sums, constants, least = plan
    step = _LANES * max(1, SLICE // (_LANES * len(sums.code)))

    def run_block(block: slice) -> None:
        registers = aligned(sums.slots, _LANES)
        registers[ONE_SLOT] = 1
        for start in range(block.start * _VECTORS, block.stop * _VECTORS, step):
            part = slice(start, min(start + step, block.stop * _VECTORS))
            _run(sums.code, registers, constants, least, points[part], values[part])
            advance(len(values[part]))

    with progress("Evaluating", len(points)) as advance:
        # A lane of these blocks stands for _VECTORS points, so that they hold whole runs.
        lanes = -(-len(points) // _VECTORS)
        in_blocks(run_block, lanes, sums.slots, _VECTORS * len(sums.code) // 4)
    return values


@cached_per_graph
def _plan(graph: Graph) -> tuple[Sums, Array, float] | None:
    """The code, the constants, and the least 1 − x that keeps the error within the tolerance."""
    values, radii = ball_constants(graph)[2:].T
    sums = as_sums(graph) if np.all((values >= _SMALL) | (radii + abs(values) == 0)) else None
    if sums is None or sums.slots > _MAX_SLOTS or sums.roundings * ROUNDING >= TOLERANCE:
        return None
    spare = TOLERANCE - sums.roundings * ROUNDING
    return sums, values.copy(), sums.complements * ROUNDING / spare


@intrinsic
def _local_lanes(typing: Any) -> Any:
    """Cells on the stack, which the compiler keeps in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64), _LANES)

    return types.CPointer(types.float64)(), generate


@inlined
def _checked(value: float, size: float, least: float) -> float:
    """`value`, or NaN if it is below `least` and its `size` is not zero."""
    if_small = if_less(broadcast(0), size, broadcast(np.nan), value)
    return if_less(value, broadcast(least), if_small, value)


@kernel
def _run(
    code: Array, registers: Array, constants: Array, least: float, points: Array, values: Array
) -> None:
    running = carray(_local_lanes(), _LANES)
    for lane in range(0, _LANES, WIDTH):
        store(running, lane, broadcast(0))
    for first in range(0, len(points), _LANES):
        for row in range(len(code)):
            op, target, a, b = code[row, 0], code[row, 1], code[row, 2], code[row, 3]
            if op > LAST_TERM:
                if op == LOAD_CONSTANT:
                    registers[target] = constants[a]
                else:
                    _load_literal(registers[target], points[first:], a, b, least)
                continue
            for lane in range(0, _LANES, WIDTH):
                x, y = load(registers, a * _LANES + lane), load(registers, b * _LANES + lane)
                store(running, lane, fma(x, y, load(running, lane)))
            if op == LAST_TERM:
                for lane in range(0, _LANES, WIDTH):
                    total = load(running, lane)
                    store(registers, target * _LANES + lane, _checked(total, total, _SMALL))
                    store(running, lane, broadcast(0))
        for lane in range(min(_LANES, len(points) - first)):
            value = registers[code[-1, 1], lane]
            values[first + lane] = value if value < np.inf else np.nan


@inlined
def _load_literal(cells: Array, points: Array, variable: int, flipped: int, least: float) -> None:
    for lane in range(_LANES):
        cells[lane] = points[min(lane, len(points) - 1), variable]
    for lane in range(0, _LANES, WIDTH):
        value = broadcast(1) - load(cells, lane) if flipped else load(cells, lane)
        store(cells, lane, _checked(value, abs(value), least if flipped else _SMALL))
