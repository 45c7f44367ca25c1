"""The three kinds of multilinearity: syntactic, semantic, and of the output alone."""

from collections.abc import Iterator

import numpy as np

from circuits.evaluation.modular import node_residues, residues
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import DIV, MUL, VAR, is_leaf, is_multiplicative
from circuits.properties.trials import TRIALS, Line, lanes_at_once, random_lines
from circuits.support.kernels import Array, kernel, lean_kernel
from circuits.support.progress import progress

_MAX_WORDS_HELD = 1 << 23


def is_syntactically_multilinear(graph: Graph) -> bool:
    """Whether the operands of each product share no variable, and no divisor holds one."""
    return not any(len(group) for group in _doubtful_groups(graph))


def is_semantically_multilinear(graph: Graph) -> bool:
    """Whether every node is multilinear."""
    for group in _doubtful_groups(graph):
        for line in random_lines(graph.input_count, graph.digest) if len(group) else ():
            middle = node_residues(graph, line.prime, line.base)
            for variable in group:
                points = _neighbours(line, np.array([variable])).T.copy()
                before, after = (node_residues(graph, line.prime, point) for point in points)
                if _bends(before, middle, after, line.prime).any():
                    return False
    return True


@cached_per_graph
def nonaffine_variable(graph: Graph) -> int | None:
    """A variable in which the output is not affine, or None if the output is multilinear.

    A variable that is returned is certain. None errs with probability below 2^-64.
    """
    if len(graph.outputs) > 1:
        graph = graph.select(graph.output)
    doubtful = np.sort(np.concatenate([np.empty(0, int), *_doubtful_groups(graph)]))
    if not len(doubtful):
        return None
    step = lanes_at_once(graph.input_count) // 2 - 1
    with progress("Testing multilinearity", TRIALS * len(doubtful)) as advance:
        for line in random_lines(graph.input_count, graph.digest):
            for group in np.split(doubtful, range(step, len(doubtful), step)):
                points = np.column_stack((_neighbours(line, group), line.base))
                outputs, defined = residues(graph, np.full(points.shape[1], line.prime), points)
                values = np.where(defined, outputs[0], np.nan)
                bends = _bends(values[:-1:2], values[-1], values[1::2], line.prime)
                if bends.any():
                    return int(group[bends.argmax()])
                advance(len(group))
    return None


def _neighbours(line: Line, variables: Array) -> Array:
    """Two columns for each variable: the base point, moved back and forth in that one alone."""
    points = np.repeat(line.base[:, None], 2 * len(variables), axis=1)
    for side, sign in enumerate((-1, 1)):
        moved = (line.base[variables] + sign * line.direction[variables]) % line.prime
        points[variables, 2 * np.arange(len(variables)) + side] = moved
    return points


def _bends(before: Array, middle: Array, after: Array, prime: float) -> Array:
    """Where the second difference is defined and not zero."""
    second = np.abs(before + after - 2 * middle)
    return (second > 0) & (second != prime)


def _doubtful_groups(graph: Graph) -> Iterator[Array]:
    """The variables that both operands of a product, or a divisor, hold: some at a time."""
    rank, low, high, overlaps = _ranges(*graph.arrays, graph.variable_count)
    suspects = np.flatnonzero(np.cumsum(overlaps))
    if not len(suspects):
        return
    by_rank = np.argsort(rank)
    words = max(1, min(16, -(-len(suspects) // 64), _MAX_WORDS_HELD // len(graph)))
    scopes = np.empty((len(graph), words), np.int64)
    for ranks in np.split(suspects, range(64 * words, len(suspects), 64 * words)):
        variables = by_rank[ranks]
        bit = np.full(graph.variable_count, -1)
        bit[variables] = np.arange(len(ranks))
        shared = np.zeros(words, np.int64)
        _share(*graph.arrays, low, high, ranks[0], ranks[-1], bit, scopes, shared)
        yield variables[shared[bit[variables] >> 6] >> (bit[variables] & 63) & 1 == 1]


@kernel
def _ranges(op: Array, left: Array, right: Array, variable_count: int) -> tuple[Array, ...]:
    """Rank the variables by first use, and find the least and greatest rank under each node.

    The running sum of `overlaps` is non-zero at each rank that may be doubtful.
    """
    rank, used = np.full(variable_count, variable_count), 0
    low, high = np.full(len(op), variable_count, np.int32), np.full(len(op), -1, np.int32)
    overlaps = np.zeros(variable_count + 1, np.int64)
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
    return rank, low, high, overlaps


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
    """Set the bits of `shared` for the doubtful variables with ranks from `first` to `last`."""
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
