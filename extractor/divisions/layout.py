"""Which nodes are kept whole, and how far the others are expanded."""

from typing import NamedTuple

import numpy as np

from circuits.ir.graph import Graph
from circuits.ir.operations import DIV, MUL, VAR, is_gate
from circuits.properties import degree, formal_degrees
from circuits.support.kernels import Array, kernel

UNKNOWN = -1
_SEARCH_WORK = 1 << 28


class Annotated(NamedTuple):
    """A graph, and the degree of each node that is known to be a polynomial (else UNKNOWN)."""

    graph: Graph
    degrees: Array

    @classmethod
    def pruned(cls, graph: Graph, output: int, degrees: dict[int, int]) -> "Annotated":
        known = np.full(len(graph), UNKNOWN, np.int64)
        known[list(degrees)] = list(degrees.values())
        return cls(graph.select(output), known[graph.used_by(output)])


class Layout(NamedTuple):
    whole: Array  # the nodes that are copied as they are
    roots: Array  # the nodes that are the sum of their parts
    lengths: Array  # how many parts H_0, H_1, … of each node may be needed


def whole_degrees(graph: Graph, degrees: Array | None = None, bound: float = np.inf) -> Array:
    """The formal degree of each node, if its gate can be kept; otherwise infinite."""
    known = np.full(len(graph), UNKNOWN, np.int64) if degrees is None else degrees
    return _whole_degrees(*graph.arrays, known, float(bound))


def textbook_layout(graph: Graph, limit: int) -> Layout:
    """Every node is truncated at degree `limit`."""
    lengths = np.where(formal_degrees(graph) > 0, limit + 1, 1)
    return Layout(np.zeros(len(graph), np.bool_), graph.outputs, lengths)


def lean_layout(source: Annotated, bound: int) -> Layout:
    """Keep each gate on polynomials whole while its formal degree is within `bound`."""
    graph, degrees = source
    can_stay = np.isfinite(whole_degrees(graph, degrees, bound))
    reached, lengths = _descend(*graph.arrays, degrees, can_stay, graph.output)
    lengths = np.minimum(lengths, whole_degrees(graph) + 1).astype(np.int64)
    return Layout(reached & can_stay, np.flatnonzero(reached & ~can_stay), lengths)


def find_polynomials(source: Annotated, bound: int) -> Annotated:
    """Look below the output for sums and products of polynomials, which need no series."""
    graph, degrees = source.graph, source.degrees.copy()
    formal = whole_degrees(graph, degrees, bound)
    pending, work = [graph.output], 0
    while pending and work < _SEARCH_WORK:
        node = pending.pop()
        if np.isfinite(formal[node]) or graph.op[node] == DIV:
            continue
        limit = int(degrees[graph.output])
        found = {
            operand: degree(graph.select(operand), limit)
            for operand in (int(graph.left[node]), int(graph.right[node]))
            if np.isinf(formal[operand]) and degrees[operand] == UNKNOWN
        }
        work += (len(graph) + 10_000) * (limit + 50)
        if None not in found.values():
            degrees[list(found)] = list(found.values())
            pending += found
    return Annotated(graph, degrees)


@kernel
def _whole_degrees(op: Array, left: Array, right: Array, known: Array, bound: float) -> Array:
    formal = np.zeros(len(op))
    as_operand = np.zeros(len(op))  # a polynomial that is not kept becomes the sum of its parts
    for node in range(len(op)):
        if is_gate(op[node]):
            a, b = as_operand[left[node]], as_operand[right[node]]
            formal[node] = a + b if op[node] == MUL else max(a, b)
            if op[node] == DIV or formal[node] > bound:
                formal[node] = np.inf
        elif op[node] == VAR:
            formal[node] = 1
        is_root = formal[node] == np.inf and known[node] != UNKNOWN
        as_operand[node] = known[node] if is_root else formal[node]
    return formal


@kernel
def _descend(
    op: Array, left: Array, right: Array, known: Array, can_stay: Array, output: int
) -> tuple[Array, Array]:
    reached = np.zeros(len(op), np.bool_)
    lengths = np.zeros(len(op), np.int64)
    reached[output] = True
    for node in range(output, -1, -1):
        if reached[node] and not can_stay[node]:
            lengths[node] = known[node] + 1
        if known[node] != UNKNOWN:
            lengths[node] = min(lengths[node], known[node] + 1)
        if is_gate(op[node]):
            for operand in (left[node], right[node]):
                reached[operand] |= reached[node] and can_stay[node]
                lengths[operand] = max(lengths[operand], lengths[node])
    return reached, lengths
