"""A graph as straight-line code on a few reused slots: the form that the evaluators run.

An instruction is a row (op, target, a, b, c):

    ADD_PRODUCT       slot[target] = slot[c] + slot[a] · slot[b]
    SUBTRACT_PRODUCT  slot[target] = slot[c] − slot[a] · slot[b]
    INVERT            slot[target] = 1 / slot[a]
    LOAD_VARIABLE     slot[target] = input a
    LOAD_CONSTANT     slot[target] = constant a

Every gate takes one of the first two forms, with the help of two slots that hold 0 and 1 from the
start, so a kernel has no branch to mispredict. A target may be one of its own operands.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import (
    ADD,
    CONST,
    DIV,
    SUB,
    is_additive,
    is_gate,
    is_leaf,
    is_multiplicative,
)
from circuits.support.kernels import Array, inlined, lean_kernel

ADD_PRODUCT, SUBTRACT_PRODUCT, INVERT, LOAD_VARIABLE, LOAD_CONSTANT = range(5)
ZERO_SLOT, ONE_SLOT, _FIRST_VALUE = range(3)
_MANY = 2  # uses are counted no further


@inlined
def is_load(op: int) -> bool:
    return (op == LOAD_VARIABLE) | (op == LOAD_CONSTANT)


class Schedule(NamedTuple):
    code: Array  # int32 (instructions, 5)
    slots: int
    outputs: Array  # the slot of each output, at the end
    inversions: int


@cached_per_graph
def schedule(graph: Graph) -> Schedule:
    """Code for the nodes that the outputs need.

    >>> from circuits.ir.builder import Builder
    >>> from circuits.ir.operations import MUL
    >>> builder = Builder(2)
    >>> x, y = builder.variables
    >>> code = schedule(builder.finish(builder.gate(SUB, x, builder.gate(MUL, x, y)))).code
    >>> code[:, 0].tolist() == [LOAD_VARIABLE, LOAD_VARIABLE, SUBTRACT_PRODUCT]
    True
    """
    uses, fused = np.zeros(len(graph), np.uint8), np.zeros(len(graph), np.bool_)
    uses[graph.outputs] = _MANY
    code = np.empty((_fuse(*graph.arrays, uses, fused), 5), np.int32)
    value, inverse = np.zeros((2, len(graph)), np.int32)
    count, inversions = _emit_all(*graph.arrays, uses, fused, value, inverse, code)
    code, outputs = code[:count], value[graph.outputs]
    return Schedule(code, allocate(code, outputs), outputs, inversions)


def allocate(code: Array, outputs: Array) -> int:
    """Replace the values in `code` and `outputs` by slots, and return the number of slots."""
    slot = np.zeros(len(code) + _FIRST_VALUE, np.int32)
    return _allocate(code, outputs, slot, np.empty(len(code), np.int32))


@inlined
def emit(code: Array, count: int, op: int, a: int, b: int, c: int) -> int:
    """Append an instruction, and return the new count. Its value is named by that count plus 1."""
    code[count, 0], code[count, 1] = op, count + _FIRST_VALUE
    code[count, 2], code[count, 3], code[count, 4] = a, b, c
    return count + 1


@lean_kernel
def _fuse(op: Array, left: Array, right: Array, uses: Array, fused: Array) -> int:
    """Mark each product whose one use is a sum. Returns a bound on the number of instructions."""
    size = 0
    for node in range(len(op) - 1, -1, -1):
        if uses[node]:
            size += 2 if op[node] == DIV else 1
            if is_gate(op[node]):
                uses[left[node]] += uses[left[node]] < _MANY
                uses[right[node]] += uses[right[node]] < _MANY
    for node in range(len(op)):
        if uses[node] and is_additive(op[node]):
            if is_multiplicative(op[right[node]]) and uses[right[node]] == 1:
                fused[right[node]] = True
                size -= 1
            elif op[node] == ADD and is_multiplicative(op[left[node]]) and uses[left[node]] == 1:
                fused[left[node]] = True
                size -= 1
    return size


@inlined
def _loaded(op: Array, left: Array, node: int, value: Array, code: Array, count: int) -> int:
    """Emit the load of a node that has no value yet, which must be a leaf. Returns the count."""
    if node >= 0 and not value[node]:
        load = LOAD_CONSTANT if op[node] == CONST else LOAD_VARIABLE
        count = emit(code, count, load, int64(left[node]), int64(0), int64(0))
        value[node] = count + 1
    return count


@lean_kernel
def _emit_all(
    op: Array,
    left: Array,
    right: Array,
    uses: Array,
    fused: Array,
    value: Array,
    inverse: Array,
    code: Array,
) -> tuple[int, int]:
    """Code in which each value is assigned once. A leaf is loaded just before its first use.

    `value` gets the name of each node's value, and `inverse` that of each divisor's reciprocal.
    """
    count = inversions = zero = int64(ZERO_SLOT)
    for node in range(len(op)):
        if is_leaf(op[node]) or fused[node] or not uses[node]:
            continue
        product, addend = int64(node), int64(-1)
        if is_additive(op[node]):
            product, addend = int64(right[node]), int64(left[node])
            if fused[addend]:
                product, addend = addend, product
        multiplies = product == node or fused[product]
        a = int64(left[product]) if multiplies else product
        b = int64(right[product]) if multiplies else int64(-1)
        for operand in (a, b, addend):
            count = _loaded(op, left, operand, value, code, count)
        factor = int64(value[b] if multiplies else ONE_SLOT)
        if multiplies and op[product] == DIV:
            if not inverse[b]:
                count = emit(code, count, int64(INVERT), factor, zero, zero)
                inverse[b] = count + 1
                inversions += 1
            factor = int64(inverse[b])
        form = SUBTRACT_PRODUCT if op[node] == SUB else ADD_PRODUCT
        rest = int64(value[addend]) if addend >= 0 else zero
        count = emit(code, count, form, int64(value[a]), factor, rest)
        value[node] = count + 1
    for node in range(len(op)):
        if uses[node] and is_leaf(op[node]):  # an output that no gate has loaded
            count = _loaded(op, left, node, value, code, count)
    return count, inversions


@lean_kernel
def _allocate(code: Array, outputs: Array, slot: Array, free: Array) -> int:
    """Going backwards, a value takes a slot at its last use, and frees it where it is assigned."""
    slots, free_count = _FIRST_VALUE, 0
    for index in range(len(outputs)):
        if not slot[outputs[index]]:
            slot[outputs[index]] = slots
            slots += 1
        outputs[index] = slot[outputs[index]]
    for row in range(len(code) - 1, -1, -1):
        code[row, 1] = free[free_count] = slot[code[row, 1]]
        free_count += 1
        for column in range(4, 4 if is_load(code[row, 0]) else 1, -1):
            operand = code[row, column]
            if operand >= _FIRST_VALUE:
                if not slot[operand] and free_count:
                    free_count -= 1
                    slot[operand] = free[free_count]
                elif not slot[operand]:
                    slot[operand] = slots
                    slots += 1
                code[row, column] = slot[operand]
    return slots
