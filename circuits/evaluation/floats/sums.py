"""Code for a circuit of sums and products over x, 1 − x and constants.

It differs from the general schedule in that each sum is one run of rows, and so stays in the
processor's registers. A row is (op, target, a, b, c), where c only links the rows of a sum:

    TERM           add slot[a] · slot[b] to the running sum
    LAST_TERM      the same, then move the sum to slot[target]
    LOAD_VARIABLE  slot[target] = variable a, or 1 minus it if b is 1
    LOAD_CONSTANT  slot[target] = constant a
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, MUL, SUB, VAR
from circuits.ir.schedule import (
    LOAD_CONSTANT,
    LOAD_VARIABLE,
    ONE_SLOT,
    ZERO_SLOT,
    allocate,
    emit,
)
from circuits.support.kernels import Array, kernel

TERM, LAST_TERM = range(2)


class Sums(NamedTuple):
    code: Array  # the last row computes the output
    slots: int
    roundings: float  # the most in one term of the expanded output, leaves included
    complements: float  # the most factors 1 − x in such a term


def as_sums(graph: Graph) -> Sums | None:
    """None if the graph divides, or subtracts other than in 1 − x."""
    subtracts = graph.op == SUB
    minuends = np.unique(graph.left[subtracts]).tolist()
    if (
        graph.divides
        or np.any(graph.op[graph.right[subtracts]] != VAR)
        or any(graph.op[v] != CONST or graph.constants[graph.left[v]] != 1 for v in minuends)
    ):
        return None
    code = _rows(*graph.arrays, graph.used_by(graph.output), graph.output)
    counts = _error_counts(code)
    values = len(code) + 2
    return Sums(code, allocate(code, np.array([values - 1], np.int32), values), *counts)


@kernel
def _rows(op: Array, left: Array, right: Array, used: Array, output: int) -> Array:
    """A product that only sums use is a term of each; a sum that one sum uses is part of it."""
    stored, added = np.zeros(len(op), np.bool_), np.zeros(len(op), np.bool_)
    stored[output] = True
    for node in range(len(op)):
        if used[node] and op[node] in (ADD, MUL):
            for side in (left[node], right[node]):
                if op[side] in (ADD, MUL):
                    stored[side] |= op[node] == MUL or (op[side] == ADD and added[side])
                    added[side] = True

    code = np.empty((2 * len(op), 5), np.int32)
    value, pending = np.zeros(len(op), np.int32), np.empty(len(op), np.int32)
    count = zero = int64(ZERO_SLOT)
    for node in range(len(op)):
        pending[0], waiting, partial = node, int64(stored[node]), zero
        while waiting:
            waiting -= 1
            term = pending[waiting]
            if op[term] == ADD and not value[term]:
                pending[waiting], pending[waiting + 1] = right[term], left[term]
                waiting += 2
                continue
            multiplies = op[term] == MUL and not value[term]
            a, b = (left[term], right[term]) if multiplies else (term, term)
            for leaf in (a, b):
                if not value[leaf]:
                    load = LOAD_CONSTANT if op[leaf] == CONST else LOAD_VARIABLE
                    flipped = int64(op[leaf] == SUB)
                    index = int64(left[right[leaf] if flipped else leaf])
                    count = emit(code, count, load, index, flipped, zero)
                    value[leaf] = count + 1
            form, factor = TERM if waiting else LAST_TERM, value[b] if multiplies else ONE_SLOT
            count = emit(code, count, form, int64(value[a]), factor, partial)
            partial = count + 1
        value[node] = partial
    return code[:count]


@kernel
def _error_counts(code: Array) -> tuple[float, float]:
    roundings, complements = np.zeros(len(code) + 2), np.zeros(len(code) + 2)
    for row in range(len(code)):
        op, value, a, b, c = code[row, 0], code[row, 1], code[row, 2], code[row, 3], code[row, 4]
        if op <= LAST_TERM:
            roundings[value] = 1 + max(roundings[a] + roundings[b], roundings[c])
            complements[value] = max(complements[a] + complements[b], complements[c])
        else:
            roundings[value], complements[value] = 1 + b, b
    return roundings[-1], complements[-1]
