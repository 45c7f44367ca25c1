"""The decision diagram of a Python function of bits, and its polynomial.

A Python function cannot be paused and copied, so it is called once for each leaf of its decision
tree: the tree of the bits that it reads, in the order in which it reads them. Equal subtrees are
shared, which gives a decision diagram. A node that reads x, with the subtrees a for 0 and b for 1,
is the polynomial (1 - x)·a + x·b. No path reads a variable twice, so the result is multilinear.
"""

from collections import UserList
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from circuits.ir.builder import FIRST_VARIABLE, ONE
from circuits.ir.operations import ADD, MUL, SUB
from circuits.support.cost import Work, ranked
from circuits.support.errors import LimitError
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.settings import limit_error, random_source, settings
from extractor.functions.signatures import ListUse, WatchedList

Path = dict[int, int]  # the bits read so far, by variable, in the order of reading
Leaf = Callable[[Sequence[int]], Hashable]  # the function's result on some bits

_BEAM = 64  # the paths that the estimate follows; with fewer, it misses much of a lopsided tree
_ESTIMATE_ERROR = 4  # an estimate this far past the limit is trusted
_WATCHING_COST = 3  # a call on `Bits` takes about this many times one on a list
_REPORTED_CALLS = 1 << 10  # between reports of progress, which cost more than a small call


class Bits(UserList[int]):
    """A list of plain bits that notes which are read. A bit that `path` lacks joins it as 0.

    It is no subclass of `list`, because C code could read one of those unseen. Every method but
    indexing and iteration goes through `data`, which reads all the bits.
    """

    def __init__(self, n: int, path: Path) -> None:
        self._indices, self._path = range(n), path
        self._whole: list[int] | None = None
        self.uses: set[ListUse] = set()  # as for a `WatchedList`; any use of the whole list counts

    @property
    def data(self) -> list[int]:  # type: ignore[override]
        if self._whole is None:
            self._whole = self.read_all()
            self.uses.add(ListUse.AMBIGUOUS)
        return self._whole

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list  # for `isinstance`, and so that `x + y` and `x.copy()` are lists

    def read_all(self) -> list[int]:
        """The bits as they were given, before any change."""
        return [self._path.setdefault(each, 0) for each in self._indices]

    def __len__(self) -> int:
        return len(self._indices if self._whole is None else self._whole)

    def __getitem__(self, index: Any) -> Any:
        if self._whole is not None:
            return self._whole[index]
        chosen = self._indices[index]
        if isinstance(chosen, range):
            return WatchedList([self._path.setdefault(each, 0) for each in chosen], self.uses)
        return self._path.setdefault(chosen, 0)

    def __iter__(self) -> Iterator[int]:
        index = 0
        while index < len(self):
            yield self[index]
            index += 1


class Diagram:
    """A decision diagram. Leaf i has the number -1 - i, and the other nodes count up from 0."""

    def __init__(self) -> None:
        self.leaves: dict[Any, int] = {}
        self._nodes: dict[tuple[int, int, int], int] = {}  # by (variable, child for 0, child for 1)
        self._heights: list[int] = []
        self.root = -1

    def __len__(self) -> int:
        """The number of nodes that read a variable."""
        return len(self._nodes)

    def leaf(self, value: Hashable) -> int:
        return self.leaves.setdefault(value, -1 - len(self.leaves))

    def node(self, variable: int, low: int, high: int) -> int:
        if low == high:
            return low
        node = self._nodes.setdefault((variable, low, high), len(self._nodes))
        if node == len(self._heights):
            below = (self._heights[child] for child in (low, high) if child >= 0)
            self._heights.append(1 + max(below, default=0))
        return node

    @cached_property
    def _by_number(self) -> list[Any]:
        return [*self._nodes, *reversed(self.leaves)]

    def value(self, bits: Sequence[int]) -> Any:
        """The leaf that these bits reach in the finished diagram."""
        node = self.root
        while node >= 0:
            variable, low, high = self._by_number[node]
            node = high if bits[variable] else low
        return self._by_number[node]

    def polynomial(self, leaves: Sequence[int], gates: Callable[[int, Any, Any], Array]) -> int:
        """Build the extension with `gates`, from a graph's node for each leaf."""
        rows = np.array([*self._nodes], np.int32).reshape(-1, 3)
        image = np.concatenate((np.zeros(len(rows), int), leaves[::-1]), dtype=np.int32)
        height = self._heights.__getitem__
        for _, nodes in groupby(sorted(range(len(rows)), key=height), height):
            level = list(nodes)
            variables, low, high = rows[level].T
            x = FIRST_VARIABLE + variables
            terms = gates(MUL, gates(SUB, ONE, x), image[low]), gates(MUL, x, image[high])
            image[level] = gates(ADD, *terms)
        return int(image[self.root])


def decision_diagram(
    leaf: Leaf, n: int, name: str, reads_singly: bool, budget: Work | None = None
) -> Diagram:
    """The diagram of a function of n bits. With `reads_singly`, it can be given `Bits`.

    The strategies of the job `python_cube` are `corners`, which calls the function on all 2ⁿ
    lists, and `tree`, which follows its reads.

    >>> diagram = decision_diagram(lambda x: any(x), 100, "any", reads_singly=True)
    >>> list(diagram.leaves), len(diagram)
    ([False, True], 100)
    """
    most = 2 ** settings().max_width
    tree = _estimated_leaves(leaf, n, _ESTIMATE_ERROR * most) if reads_singly else np.inf
    costs = {"corners": 2**n if 2**n <= most else np.inf, "tree": _WATCHING_COST * tree}
    reason = "it reads too many bits before it returns" if reads_singly else "it takes all its bits"
    cause = f"{name} needs more than 2^{settings().max_width} calls on the cube, because {reason}"
    too_many = limit_error("max_width", cause)
    if not (strategies := ranked("python_cube", costs)):
        raise too_many
    if budget is not None and costs[strategies[0]] > budget:  # no call takes less than one unit
        raise LimitError(f"{name} takes too long on the cube")
    follows = strategies[0] == "tree"
    path: Path = {} if follows else dict.fromkeys(range(n), 0)
    diagram, lows = Diagram(), list[int]()  # `lows` has the finished subtree beside each 1 in path
    with progress("calling on the cube") as advance:
        for calls in range(1, most + 1):
            node = diagram.leaf(leaf(Bits(n, path) if follows else [*path.values()]))
            while path:
                variable, bit = path.popitem()
                if not bit:
                    lows.append(node)
                    path[variable] = 1
                    break
                node = diagram.node(variable, lows.pop(), node)
            else:
                diagram.root = node
                return diagram
            if not follows:
                path.update(dict.fromkeys(range(len(path), n), 0))
            if calls % _REPORTED_CALLS == 0:
                advance(_REPORTED_CALLS)
    raise too_many


def _estimated_leaves(leaf: Leaf, n: int, most: int) -> float:
    """An estimate of the size of the decision tree; infinite once it passes `most`.

    It goes down level by level with a random sample of the paths, each of which stands for `weight`
    paths. This is Knuth's estimator of the size of a search tree (1975), with several paths.
    """
    source = random_source("decision tree", n)
    level: list[Path] = [{}]
    leaves, weight = 0.0, 1.0
    while level:
        below = []
        for prefix in level:
            leaf(Bits(n, path := dict(prefix)))
            if len(path) == len(prefix):
                leaves += weight
            else:
                following = [*path][len(prefix)]
                below += [prefix | {following: 0}, prefix | {following: 1}]
        if leaves + weight * len(below) > most:
            return np.inf
        level = [below[index] for index in source.permutation(len(below))[:_BEAM]]
        weight *= len(below) / max(len(level), 1)
    return leaves
