"""Arithmetic on constants, done once so that a graph divides only where a variable does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import fmpq

from circuits.ir.analyses import depends_on
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, DIV, MUL, OPERATIONS, VAR, is_gate
from circuits.support.kernels import Array

_SHORT_BITS = 1 << 12  # an operation on longer values takes tens of microseconds


def has_constant_gates(graph: Graph) -> bool:
    gates = is_gate(graph.op)
    is_constant = graph.op == CONST
    return bool(np.any(is_constant[graph.left[gates]] & is_constant[graph.right[gates]]))


def fold_short_constants(graph: Graph) -> Graph:
    """Replace each gate on constants by its value. A long value stays a gate: it may cancel."""
    if not has_constant_gates(graph):
        return graph
    nodes = np.flatnonzero(is_gate(graph.op) & ~depends_on(graph, graph.op == VAR))
    op, left, constants = graph.op.copy(), graph.left.copy(), list(graph.constants)
    for node in nodes.tolist():
        a, b = graph.left.item(node), graph.right.item(node)
        if op[a] == op[b] == CONST:
            value = OPERATIONS[op.item(node)](constants[left[a]], constants[left[b]])
            if value.height_bits() <= _SHORT_BITS:
                op[node], left[node] = CONST, len(constants)
                constants.append(value)
    return replace(graph, op=op, left=left, constants=tuple(constants)).select(graph.outputs)


def multiply_by_inverses(graph: Graph) -> Graph:
    """u / c = u · (1 / c) for a constant c."""
    nodes = np.flatnonzero(graph.op == DIV)
    nodes = nodes[graph.op[graph.right[nodes]] == CONST]
    if len(nodes) == 0:
        return graph
    divisors, which = np.unique(graph.left[graph.right[nodes]], return_inverse=True)
    return as_products(graph, nodes, [graph.constants[index] for index in divisors.tolist()], which)


def as_products(graph: Graph, quotients: Array, divisors: Sequence[fmpq], which: Array) -> Graph:
    """Replace each of `quotients` by a product, given that its divisor is `divisors[which[i]]`."""
    padded = graph.with_constants([1 / divisor for divisor in divisors])
    op, right = padded.op.copy(), padded.right.copy()
    op[quotients + len(divisors)], right[quotients + len(divisors)] = MUL, which
    return replace(padded, op=op, right=right).select(padded.outputs)
