"""All marginals from one backward pass over the graph."""

from fractions import Fraction

import numpy as np

from circuits.ir.builder import ONE, ZERO, Builder, Store, gate
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import ADD, DIV, MUL, SUB, is_leaf
from circuits.support.kernels import Array, lean_kernel

_SLICE = 1 << 19


class Marginals(dict[str, Fraction]):
    """P(variable = 1 | evidence) by name; `total` is the mass of the evidence."""

    total: Fraction


@cached_per_graph
def restrictions(graph: Graph) -> Graph:
    """Output i is the polynomial of f·[x_i = 1], which is x_i · (p + (1 − x_i) · ∂p/∂x_i)."""
    builder = Builder(graph.variable_count)
    p = builder.include(graph)[graph.output]
    adjoints = np.full(len(builder), ZERO, np.int32)
    adjoints[p] = ONE
    for stop in range(len(adjoints), 0, -_SLICE):
        start = max(stop - _SLICE, 0)
        _backward(builder.reserve(4 * (stop - start)), adjoints, start, stop)
    x = builder.variables
    rise = builder.gates(MUL, builder.gates(SUB, ONE, x), adjoints[x])
    return builder.finish(builder.gates(MUL, x, builder.gates(ADD, p, rise)))


@lean_kernel
def _backward(store: Store, adjoints: Array, start: int, stop: int) -> None:
    for node in range(stop - 1, start - 1, -1):
        op, a, b = store.op[node], store.left[node], store.right[node]
        if is_leaf(op) or adjoints[node] == ZERO:
            continue
        to_left = to_right = adjoints[node]
        if op == MUL:
            to_left, to_right = gate(store, MUL, to_left, b), gate(store, MUL, to_right, a)
        elif op == DIV:
            to_left = gate(store, DIV, to_left, b)
            to_right = gate(store, MUL, to_left, node)
        adjoints[a] = gate(store, ADD, adjoints[a], to_left)
        adjoints[b] = gate(store, SUB if op in (SUB, DIV) else ADD, adjoints[b], to_right)
