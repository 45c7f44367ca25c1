"""A graph's nodes as plain integers, for the writers that spell out each one."""

from collections.abc import Iterator

from circuits.ir.graph import Graph
from circuits.support.progress import progress

NAMES = ("var", "const", "add", "sub", "mul", "div")  # by op
_BATCH = 1 << 16

Node = tuple[int, int, int, int]  # index, op, left, right


def nodes(graph: Graph, start: int = 0, stop: int | None = None) -> Iterator[Node]:
    columns = (array[start:stop].tolist() for array in graph.arrays)
    return zip(range(start, len(graph)), *columns, strict=False)


def batches(graph: Graph) -> Iterator[Iterator[Node]]:
    """`nodes`, some at a time, so that memory does not grow with the graph."""
    with progress("Writing", len(graph)) as advance:
        for start in range(0, len(graph), _BATCH):
            yield nodes(graph, start, start + _BATCH)
            advance(min(_BATCH, len(graph) - start))
