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
from circuits.support.kernels import Array, inlined, kernel

ADD_PRODUCT, SUBTRACT_PRODUCT, INVERT, LOAD_VARIABLE, LOAD_CONSTANT = range(5)
ZERO_SLOT, ONE_SLOT = 0, 1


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
    code, outputs, values, inversions = _instructions(*graph.arrays, graph.outputs)
    return Schedule(code, allocate(code, outputs, values), outputs, inversions)


@inlined
def emit(code: Array, count: int, op: int, a: int, b: int, c: int) -> int:
    """Append an instruction. Its value is named by its position, after the values 0 and 1."""
    code[count, 0], code[count, 1] = op, count + 2
    code[count, 2], code[count, 3], code[count, 4] = a, b, c
    return count + 1


@kernel
def _instructions(
    op: Array, left: Array, right: Array, outputs: Array
) -> tuple[Array, Array, int, int]:
    """Code for the live nodes, in which each value is assigned once.

    A leaf is loaded just before its first use, and a product with one use waits for its sum.
    """
    uses = np.zeros(len(op), np.uint8)  # 2 stands for more, too
    for node in outputs:
        uses[node] = 2
    fused = np.zeros(len(op), np.bool_)
    size = 0
    for node in range(len(op) - 1, -1, -1):
        if uses[node]:
            size += 2 if op[node] == DIV else 1
            if is_gate(op[node]):
                uses[left[node]] = min(uses[left[node]] + 1, 2)
                uses[right[node]] = min(uses[right[node]] + 1, 2)
    for node in range(len(op)):
        if uses[node] and is_additive(op[node]):
            if is_multiplicative(op[right[node]]) and uses[right[node]] == 1:
                fused[right[node]] = True
                size -= 1
            elif op[node] == ADD and is_multiplicative(op[left[node]]) and uses[left[node]] == 1:
                fused[left[node]] = True
                size -= 1

    code = np.empty((size, 5), np.int32)
    value = np.zeros(len(op), np.int32)
    inverse = np.zeros(len(op), np.int32)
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
            if operand >= 0 and not value[operand]:
                load = LOAD_CONSTANT if op[operand] == CONST else LOAD_VARIABLE
                count = emit(code, count, load, int64(left[operand]), zero, zero)
                value[operand] = count + 1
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

    results = np.empty(len(outputs), np.int32)
    for index, node in enumerate(outputs):
        if not value[node]:
            load = LOAD_CONSTANT if op[node] == CONST else LOAD_VARIABLE
            count = emit(code, count, load, int64(left[node]), zero, zero)
            value[node] = count + 1
        results[index] = value[node]
    return code[:count], results, count + 2, inversions


@kernel
def allocate(code: Array, outputs: Array, values: int) -> int:
    """Replace values by slots, in place. Going backwards, a value is live from its last use."""
    slot = np.full(values, -1, np.int32)
    slot[ZERO_SLOT], slot[ONE_SLOT] = ZERO_SLOT, ONE_SLOT
    slots = 2
    for index in range(len(outputs)):
        if slot[outputs[index]] < 0:
            slot[outputs[index]] = slots
            slots += 1
        outputs[index] = slot[outputs[index]]
    free = np.empty(values, np.int32)
    free_count = 0
    for row in range(len(code) - 1, -1, -1):
        code[row, 1] = free[free_count] = slot[code[row, 1]]
        free_count += 1
        if not is_load(code[row, 0]):
            for column in range(4, 1, -1):
                operand = code[row, column]
                if slot[operand] < 0 and free_count:
                    free_count -= 1
                    slot[operand] = free[free_count]
                elif slot[operand] < 0:
                    slot[operand] = slots
                    slots += 1
                code[row, column] = slot[operand]
    return slots
