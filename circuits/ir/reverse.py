"""Reverse-mode differentiation, as a pass from a graph to a graph."""

from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike

from circuits.ir.analyses import depends_on
from circuits.ir.builder import ONE, ZERO, Builder, Store, gate
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, DIV, MUL, SUB, is_gate
from circuits.support.kernels import Array, lean_kernel
from circuits.support.settings import configured, settings

_GATES_PER_GATE = 4  # going backwards, a gate adds at most two products and two sums
_SLICE = 1 << 19  # nodes between looks at Ctrl-C, which also bounds the room reserved at once


def gradient(graph: Graph, inputs: ArrayLike) -> Graph:
    """The graph of the output, followed by its derivative in each of `inputs`.

    `inputs` are indices among the variables and then the parameters. The result has at most five
    times the gates (Baur and Strassen, 1983), and no new poles. The added gates do not count
    against the limit on gates.

    >>> builder = Builder(2)
    >>> slopes = gradient(builder.finish(builder.gate(MUL, *builder.variables)), [1])
    >>> len(slopes.outputs), slopes.gates  # x·y, and x, which needs no gate
    (2, 1)
    """
    with room_for_derivatives(graph):
        builder = Builder.like(graph)
        output = builder.include(graph)[graph.output]
        wanted = builder.inputs[np.asarray(inputs, np.int64)]
        return builder.finish(np.append(output, derivatives(builder, output, wanted)))


def room_for_derivatives(graph: Graph) -> AbstractContextManager[None]:
    """Raise the limit on gates within a block, by what differentiating `graph` may add."""
    nodes = len(graph) + graph.input_count
    return configured(max_gates=settings().max_gates + (1 + _GATES_PER_GATE) * nodes)


def derivatives(builder: Builder, output: int, wanted: Array) -> Array:
    """New nodes for the derivatives of `output` in the input nodes `wanted`.

    A node's adjoint is the derivative of the output in that node. By the chain rule it is a sum
    over the node's uses, so one pass from the output backwards finds all adjoints.
    """
    active = np.zeros(len(builder), np.bool_)  # the nodes that depend on a wanted input
    active[wanted] = True
    active = depends_on(builder.snapshot(), active)
    adjoints = np.full(len(builder), ZERO, np.int32)
    adjoints[output] = ONE
    for stop in range(len(adjoints), 0, -_SLICE):
        start = max(stop - _SLICE, 0)
        _backward(builder.reserve(_GATES_PER_GATE * (stop - start)), active, adjoints, start, stop)
    return adjoints[wanted]


@lean_kernel
def _backward(store: Store, active: Array, adjoints: Array, start: int, stop: int) -> None:
    for node in range(stop - 1, start - 1, -1):
        op, a, b = store.op[node], store.left[node], store.right[node]
        if not is_gate(op) or adjoints[node] == ZERO:
            continue
        adjoint = gate(store, DIV, adjoints[node], b) if op == DIV else adjoints[node]
        if active[a]:
            term = gate(store, MUL, adjoint, b) if op == MUL else adjoint
            adjoints[a] = gate(store, ADD, adjoints[a], term)
        if active[b]:  # for a quotient, ∂(a/b)/∂b = −(a/b) / b
            term = adjoint
            if op in (MUL, DIV):
                term = gate(store, MUL, adjoint, a if op == MUL else node)
            adjoints[b] = gate(store, SUB if op in (SUB, DIV) else ADD, adjoints[b], term)
