"""From a formula to its polynomial: literals are x and 1 − x, AND is × and OR is +.

In a decomposable, deterministic formula each node's polynomial is multilinear and is 0 or 1 on the
cube. So it is p of that node's function, whichever variables it leaves out: nothing is smoothed.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from circuits.formats.logic.determinism import check_deterministic
from circuits.formats.logic.formula import Formula
from circuits.ir.builder import ONE, ZERO, Builder, Store, gate
from circuits.ir.operations import ADD, MUL, SUB, VAR
from circuits.ir.variables import DescribedGraph, VariableTable
from circuits.properties.multilinearity import is_syntactically_multilinear
from circuits.support.kernels import Array, lean_kernel

_EDGES_AT_ONCE = 1 << 21  # about 0.1 s of work, so that Ctrl-C is seen between calls
_END = 1 << 62  # above every gap between ranks


class Polynomials:
    """The polynomial of each node v of a decomposable formula, as node `image[v]` of `builder`."""

    def __init__(self, formula: Formula) -> None:
        _check_decomposable(formula)
        self.formula = formula
        self.builder = builder = Builder(len(formula.variables))
        self.image = np.empty(len(formula), np.int32)
        leaves = formula.literals + len(formula.weights)
        self.image[: formula.literals : 2] = builder.variables
        self.image[1 : formula.literals : 2] = builder.gates(SUB, ONE, builder.variables)
        self.image[formula.literals : leaves] = list(map(builder.constant, formula.weights))
        self._combine_from(leaves)

    def _combine_from(self, node: int) -> None:
        formula, starts = self.formula, self.formula.starts
        # Operands that are used equally often tend to be used together, so they become neighbours.
        by_rank = np.argsort(-np.bincount(formula.children, minlength=len(formula)), kind="stable")
        ranks = np.empty_like(by_rank)
        ranks[by_rank] = np.arange(len(formula))
        keys = np.sort(formula.parents << 32 | ranks[formula.children]) & 0xFFFFFFFF
        stack = np.empty((2, 64), np.int64)  # the trie is no deeper than a rank has bits
        while node < len(formula):
            stop = min(int(np.searchsorted(starts, starts[node] + _EDGES_AT_ONCE)), len(formula))
            store = self.builder.reserve(int(starts[stop] - starts[node]))
            _combine(store, formula.is_or, starts, keys, by_rank, self.image, stack, node, stop)
            node = stop

    def circuit(self, notes: Sequence[str] = (), exclusive: Array | None = None) -> DescribedGraph:
        """`exclusive` marks the ORs that need no check of determinism."""
        formula = self.formula
        if formula.rows.request.assume_deterministic:
            notes = [*notes, "determinism was assumed, not checked"]
        else:
            doubtful = formula.is_or if exclusive is None else formula.is_or & ~exclusive
            check_deterministic(formula, doubtful.copy(), self.image == ZERO)
        names = tuple(map(str, formula.variables.tolist()))
        graph = self.builder.finish(self.image[-1])
        return DescribedGraph(graph, VariableTable(names), tuple(notes))


def _check_decomposable(formula: Formula) -> None:
    """Refuse a formula in which two parts of an AND share a variable. Bisection finds the first."""
    graph = formula.skeleton
    if is_syntactically_multilinear(graph):
        return

    def fails_by(last: int) -> bool:
        return not is_syntactically_multilinear(graph.select(np.arange(last + 1)))

    product = bisect_left(range(len(graph)), True, key=fails_by)
    both = graph.used_by([graph.left[product]]) & graph.used_by([graph.right[product]])
    shared = formula.variables[graph.left[both & (graph.op == VAR)][0]]
    node = formula.parents[product - len(graph)]
    raise formula.error(node, f"is not decomposable: two parts of an AND share variable {shared}")


@lean_kernel
def _combine(
    store: Store,
    is_or: Array,
    starts: Array,
    keys: Array,
    by_rank: Array,
    image: Array,
    stack: Array,
    start: int,
    stop: int,
) -> None:
    """Join each node's operands along the binary trie of their sorted ranks.

    Two nodes that agree on a range of ranks then share the gates for that range. `stack` holds
    the unfinished parts, and the bits in which each one's last rank differs from the next rank.
    """
    for node in range(start, stop):
        op, part = (ADD, ZERO) if is_or[node] else (MUL, ONE)
        depth, last = 0, starts[node + 1] - 1
        for edge in range(starts[node], last + 1):
            part = image[by_rank[keys[edge]]]
            gap = keys[edge] ^ keys[edge + 1] if edge < last else _END
            while depth and stack[1, depth - 1] <= gap:
                depth -= 1
                low, high = min(stack[0, depth], part), max(stack[0, depth], part)
                complement = store.op[high] == SUB and store.right[high] == low
                part = ONE if complement and op == ADD else gate(store, op, low, high)
            stack[0, depth], stack[1, depth] = part, gap
            depth += 1
        image[node] = part
