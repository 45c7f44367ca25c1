"""Which variables can occur to a power above 1, judging by the graph's shape alone.

A node's scope is the set of variables that it is computed from. A variable is *repeated* if it lies
in the scopes of both operands of a product, or in that of a divisor.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from circuits.ir.graph import Graph
from circuits.ir.operations import DIV, MUL, VAR, is_leaf, is_multiplicative
from circuits.support.kernels import Array, lean_kernel

_MAX_WORDS = 16  # of scope bits for each node in one pass: two cache lines
_MAX_WORDS_HELD = 1 << 23  # 64 MB


class Ranges(NamedTuple):
    """An interval around each scope, with the variables ranked by their first use."""

    rank: Array  # of each variable; the unused ones share the last
    low: Array  # for each node, the least rank in its scope
    high: Array  # the greatest, or -1 for an empty scope
    suspects: Array  # the ranks that these intervals cannot rule out as repeated


def scope_ranges(graph: Graph) -> Ranges:
    count = graph.variable_count
    rank, overlaps = np.full(count, count), np.zeros(count + 1, np.int64)
    low, high = np.full(len(graph), count, np.int32), np.full(len(graph), -1, np.int32)
    _find_ranges(*graph.arrays, rank, low, high, overlaps)
    return Ranges(rank, low, high, np.flatnonzero(np.cumsum(overlaps)))


def repeated_variables(graph: Graph, ranges: Ranges) -> Iterator[Array]:
    """The repeated variables, some at a time: each pass follows a group of suspects as bits."""
    rank, low, high, suspects = ranges
    if not len(suspects):
        return
    by_rank = np.argsort(rank)
    words = max(1, min(_MAX_WORDS, -(-len(suspects) // 64), _MAX_WORDS_HELD // len(graph)))
    scopes = np.empty((len(graph), words), np.int64)
    for ranks in np.split(suspects, range(64 * words, len(suspects), 64 * words)):
        variables = by_rank[ranks]
        bit = np.full(graph.variable_count, -1)
        bit[variables] = np.arange(len(ranks))
        shared = np.zeros(words, np.int64)
        _share(*graph.arrays, low, high, ranks[0], ranks[-1], bit, scopes, shared)
        yield variables[shared[bit[variables] >> 6] >> (bit[variables] & 63) & 1 == 1]


@lean_kernel
def _find_ranges(
    op: Array, left: Array, right: Array, rank: Array, low: Array, high: Array, overlaps: Array
) -> None:
    """Afterwards the running sum of `overlaps` is non-zero at each suspect."""
    variable_count, used = len(rank), 0
    for node in range(len(op)):
        if is_leaf(op[node]):
            continue
        a, b = left[node], right[node]
        for side in (a, b):
            if op[side] == VAR and left[side] < variable_count:
                if rank[left[side]] == variable_count:
                    rank[left[side]] = used
                    used += 1
                low[side] = high[side] = rank[left[side]]
        low[node], high[node] = min(low[a], low[b]), max(high[a], high[b])
        if op[node] == DIV:
            a = b
        first, last = max(low[a], low[b]), min(high[a], high[b])
        if is_multiplicative(op[node]) and first <= last:
            overlaps[first] += 1
            overlaps[last + 1] -= 1


@lean_kernel
def _share(
    op: Array,
    left: Array,
    right: Array,
    low: Array,
    high: Array,
    first: int,
    last: int,
    bit: Array,
    scopes: Array,
    shared: Array,
) -> None:
    """Set the bits of `shared` for the repeated variables with ranks from `first` to `last`."""
    for node in range(len(op)):
        if low[node] > last or high[node] < first:
            continue
        a, b = left[node], right[node]
        if op[node] == VAR:
            for word in range(len(shared)):
                scopes[node, word] = (bit[a] >> 6 == word) << (bit[a] & 63)
            continue
        # The scopes of nodes out of range are stale, and are masked away.
        a_mask = -(low[a] <= last and high[a] >= first)
        b_mask = -(low[b] <= last and high[b] >= first)
        multiplies, divides = -(op[node] == MUL), -(op[node] == DIV)
        for word in range(len(shared)):
            of_a, of_b = scopes[a, word] & a_mask, scopes[b, word] & b_mask
            scopes[node, word] = of_a | of_b
            shared[word] |= of_b & (of_a & multiplies | divides)
