"""Drop the terms of a long sum that cancel each other: (u + t) + v − t = u + v."""

from dataclasses import replace

import numpy as np
from flint import fmpq

from circuits.ir.builder import Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, SUB, is_gate
from circuits.support.kernels import Array, kernel


def cancel_terms(graph: Graph) -> Graph:
    """A sum reaches down through the sums that nothing else uses."""
    gates = is_gate(graph.op)
    uses = np.bincount(np.append(graph.left[gates], graph.right[gates]), minlength=len(graph))
    is_sum = (graph.op == ADD) | (graph.op == SUB)
    is_inner = is_sum & (uses == 1) & graph.operands_of(is_sum)
    tops, signs = _tops_and_signs(*graph.arrays, is_inner)

    sums = np.flatnonzero(is_sum)
    terms = np.stack((graph.left[sums], graph.right[sums]))
    term_signs = signs[sums] * np.stack((np.ones(len(sums)), 1 - 2 * (graph.op[sums] == SUB)))
    _, groups = np.unique((tops[sums] * len(graph) + terms).ravel(), return_inverse=True)
    cancels = (np.bincount(groups, term_signs.ravel())[groups] == 0).reshape(terms.shape)
    if not cancels.any():
        return graph

    padded = graph.with_constants([fmpq(0)])
    left, right = padded.left.copy(), padded.right.copy()
    left[sums[cancels[0]] + 1] = right[sums[cancels[1]] + 1] = 0
    builder = Builder(graph.variable_count)
    return builder.finish(builder.include(replace(padded, left=left, right=right))[padded.output])


@kernel
def _tops_and_signs(op: Array, left: Array, right: Array, is_inner: Array) -> tuple[Array, Array]:
    """For each sum, the outermost sum that it is part of, and its sign there."""
    tops, signs = np.arange(len(op)), np.ones(len(op))
    for node in range(len(op) - 1, -1, -1):
        if op[node] == ADD or op[node] == SUB:
            for operand, sign in ((left[node], 1), (right[node], 1 if op[node] == ADD else -1)):
                if is_inner[operand]:
                    tops[operand], signs[operand] = tops[node], sign * signs[node]
    return tops, signs
