"""Evaluation on Python values of any type: rationals, polynomials, balls, SymPy's expressions.

By default the gates are Python's own +, -, * and /. A mapping from operations to functions
gives them any other meaning.

>>> from circuits.ir.builder import Builder
>>> builder = Builder(1)
>>> cube = builder.finish(builder.power(builder.variable(0), 3))
>>> fold(cube, [5], cube.constants), fold_outputs(cube, [5], cube.constants)
([5, 25, 125], [125])
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from circuits.ir.analyses import live_gates
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, OPERATIONS, VAR

Operations = Mapping[int, Callable[[Any, Any], Any]]

_ROWS = 1024  # gates that become Python lists at once: enough to hide the cost of converting


def fold(
    graph: Graph,
    inputs: Sequence[Any],
    constants: Sequence[Any],
    operations: Operations = OPERATIONS,
) -> list[Any]:
    """The value of every node, from the values of the leaves."""
    return fold_outputs(graph.with_every_node_as_output(), inputs, constants, operations)


def fold_outputs(
    graph: Graph,
    inputs: Sequence[Any],
    constants: Sequence[Any],
    operations: Operations = OPERATIONS,
) -> list[Any]:
    """The value of each output. Other values are freed after their last use."""
    values = leaf_values(graph, inputs, constants)
    for _ in gate_steps(graph, values, operations):
        pass
    return [values[node] for node in graph.outputs.tolist()]


def leaf_values(graph: Graph, inputs: Sequence[Any], constants: Sequence[Any]) -> list[Any]:
    """A place for each node and a spare one, with the leaves filled in."""
    values = [None] * (len(graph) + 1)
    for op, given in ((VAR, inputs), (CONST, constants)):
        (nodes,) = (graph.op == op).nonzero()
        for node, index in zip(nodes.tolist(), graph.left[nodes].tolist(), strict=True):
            values[node] = given[index]
    return values


def gate_steps(
    graph: Graph, values: list[Any], operations: Operations = OPERATIONS, start: int = 0
) -> Iterator[tuple[int, Any, Any, Any]]:
    """The fold one gate at a time, for callers that pause or stop it: (op, a, b, a op b).

    It fills in `values`, which come from `leaf_values` and the first `start` steps.
    """
    rows = live_gates(graph)
    for first in range(start, len(rows), _ROWS):
        for node, op, a, b, last_a, last_b in rows[first : first + _ROWS].tolist():
            x, y = values[a], values[b]
            values[node] = value = operations[op](x, y)
            values[last_a] = values[last_b] = None
            yield op, x, y, value
