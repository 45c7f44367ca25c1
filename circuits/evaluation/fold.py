"""Evaluation on Python values of any type."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, OPERATIONS, VAR


def fold(
    graph: Graph,
    inputs: Sequence[Any],
    constants: Sequence[Any],
    operations: Mapping[int, Callable[[Any, Any], Any]] = OPERATIONS,
) -> list[Any]:
    """The value of every node, from the values of the leaves.

    By default the gates are Python's own +, -, * and /.
    """
    leaves = {VAR: inputs, CONST: constants}
    values: list[Any] = []
    for op, a, b in zip(*(array.tolist() for array in graph.arrays), strict=True):
        values.append(leaves[op][a] if op in leaves else operations[op](values[a], values[b]))
    return values
