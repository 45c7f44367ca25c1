"""Showing that the branches of each OR exclude one another.

The question is coNP-hard, so three sufficient tests are tried in turn, on the ORs that remain:

1. The OR is a decision: its two branches have opposite literals just under their ANDs.
2. Every two branches imply opposite literals, at any depth.
3. The OR has few variables, and no assignment satisfies two branches.

Sets of variables and truth tables are held as the bits of Python integers.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import NamedTuple, TypeVar

import numpy as np

from circuits.formats.logic.formula import Formula
from circuits.support.kernels import Array, lean_kernel
from circuits.support.wording import option

MAX_ENUMERATED = 20  # A truth table of 20 variables takes 128 kB, and about 10 µs for each gate.
# Compilers put a decision's literal at most a few ANDs below its OR. The bound keeps the quick test
# linear, and an OR that it misses still gets the full one.
_ANDS_SEARCHED = 32
Value = TypeVar("Value")


class _Facts(NamedTuple):
    """Sets of variables: those that a node implies to be 1, to be 0, and that it mentions."""

    ones: int
    zeros: int
    scope: int


def check_deterministic(formula: Formula, doubtful: Array, is_false: Array) -> None:
    """Refuse the formula unless each OR in the mask `doubtful` is shown to be deterministic."""
    scratch = np.full(formula.literals, -1), np.empty(_ANDS_SEARCHED, np.int64)
    _clear_decisions(formula.is_or, formula.starts, formula.children, is_false, *scratch, doubtful)
    if not doubtful.any():
        return
    walk = _Walk(formula, is_false)
    scopes = _unexplained(walk, doubtful)
    while scopes:
        _enumerate(walk, scopes)


@lean_kernel
def _clear_decisions(
    is_or: Array,
    starts: Array,
    children: Array,
    is_false: Array,
    marks: Array,
    queue: Array,
    doubtful: Array,
) -> None:
    """Clear each OR of one satisfiable branch, or of two with opposite literals under their ANDs.

    `queue` holds the ANDs of one branch, and its length bounds the search.
    """
    for node in range(len(is_or)):
        if not doubtful[node]:
            continue
        branches, conflict = 0, False
        for edge in range(starts[node], starts[node + 1]):
            branches += not is_false[children[edge]]
            if is_false[children[edge]] or branches > 2:
                continue
            first, last, taken, queued = edge, edge + 1, 0, 0
            while True:
                for part in children[first:last]:
                    if part < len(marks) and branches == 1:
                        marks[part] = node
                    elif part < len(marks):
                        conflict |= marks[part ^ 1] == node
                    elif not is_or[part] and queued < len(queue):
                        queue[queued], queued = part, queued + 1
                if conflict or taken == queued:
                    break
                first, last, taken = starts[queue[taken]], starts[queue[taken] + 1], taken + 1
        doubtful[node] = branches > 2 or (branches == 2 and not conflict)


class _Walk:
    """Computes a value for each node below some nodes, leaving out branches that are false."""

    def __init__(self, formula: Formula, is_false: Array) -> None:
        self.formula = formula
        kept = ~is_false[formula.children]
        self._children = formula.children[kept].tolist()
        self._starts = np.concatenate(([0], np.cumsum(kept)))[formula.starts].tolist()

    def _of(self, node: int) -> list[int]:
        return self._children[self._starts[node] : self._starts[node + 1]]

    def upwards(
        self, tops: list[int], value: Callable[[int, list[Value]], Value]
    ) -> Iterator[tuple[int, list[Value]]]:
        """Each node with its children's values, which are dropped after their last use."""
        uses, pending = dict.fromkeys(tops, 0), list(tops)
        while pending:
            for child in self._of(pending.pop()):
                if child not in uses:
                    pending.append(child)
                uses[child] = uses.get(child, 0) + 1
        values: dict[int, Value] = {}
        for node in sorted(uses):
            operands = []
            for child in self._of(node):
                uses[child] -= 1
                operands.append(values[child] if uses[child] else values.pop(child))
            yield node, operands
            if uses[node]:
                values[node] = value(node, operands)


def _unexplained(walk: _Walk, doubtful: Array) -> dict[int, int]:
    """The scope of each doubtful OR whose branches do not imply conflicting literals."""
    formula, scopes = walk.formula, {}

    def facts(node: int, operands: list[_Facts]) -> _Facts:
        if node < formula.literals:
            bit = 1 << node // 2
            return _Facts(0, bit, bit) if node % 2 else _Facts(bit, 0, bit)
        ones, zeros, mentioned = zip(*operands or [_Facts(0, 0, 0)], strict=True)
        join = and_ if formula.is_or[node] else or_
        return _Facts(reduce(join, ones), reduce(join, zeros), reduce(or_, mentioned))

    for node, branches in walk.upwards(np.flatnonzero(doubtful).tolist(), facts):
        if doubtful[node] and not _in_conflict(branches):
            scopes[node] = facts(node, branches).scope
            if scopes[node].bit_count() > MAX_ENUMERATED:
                raise formula.error(
                    node,
                    "is not shown to be deterministic: its branches imply no conflicting literals,"
                    f" and its {scopes[node].bit_count()} variables are too many to enumerate;"
                    f" if you know that it is, give {option('assume_deterministic', True)}",
                )
    return scopes


def _in_conflict(branches: list[_Facts]) -> bool:
    """Whether each two imply opposite literals. Variables that all of them fix split the work."""
    groups = [branches]
    while groups:
        group = groups.pop()
        fixed = reduce(and_, (branch.ones | branch.zeros for branch in group))
        parts: dict[int, list[_Facts]] = {}
        for branch in group:
            parts.setdefault(branch.ones & fixed, []).append(branch)
        if len(parts) > 1:
            groups += parts.values()
        elif not all(a.ones & b.zeros or a.zeros & b.ones for a, b in combinations(group, 2)):
            return False
    return True


def _enumerate(walk: _Walk, scopes: dict[int, int]) -> None:
    """Test the last OR of `scopes` and all below it on every assignment, and remove them."""
    formula = walk.formula
    top, scope = scopes.popitem()
    columns: dict[int, int] = {}
    size = 1
    while scope:
        columns = {variable: column | column << size for variable, column in columns.items()}
        variable = scope.bit_length() - 1
        columns[variable] = (1 << size) - 1 << size
        scope, size = scope ^ 1 << variable, 2 * size
    true = (1 << size) - 1

    def table(node: int, operands: list[int]) -> int:
        if node < formula.literals:
            return columns[node // 2] ^ true if node % 2 else columns[node // 2]
        return reduce(or_, operands) if formula.is_or[node] else reduce(and_, operands, true)

    for node, branches in walk.upwards([top], table):
        if node == top or scopes.pop(node, None) is not None:
            covered = 0
            for branch in branches:
                if covered & branch:
                    cause = "is not deterministic: an assignment satisfies two branches of this OR"
                    raise formula.error(node, cause)
                covered |= branch
