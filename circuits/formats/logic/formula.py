"""The DAG of AND and OR nodes that every logical format is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq

from circuits.formats.logic.rows import Rows
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, MUL, VAR
from circuits.support.errors import InputError
from circuits.support.kernels import Array, lean_kernel
from circuits.support.wording import option

_NEW, _OPEN = -1, -2  # a node that the search has not reached, and one that it has not left


@dataclass(frozen=True)
class Formula:
    """Nodes in topological order, the root last; node v has `children[starts[v]:starts[v + 1]]`.

    The leaves come first: x_i at 2i, its negation at 2i + 1, and then the weights.
    """

    rows: Rows
    variables: Array  # each one's number in the file
    weights: Sequence[object]
    is_or: Array
    starts: Array
    children: Array
    origins: Array  # each node's row in the file
    name: Callable[[int], int]  # what the file calls the node of a row

    def __len__(self) -> int:
        return len(self.is_or)

    @property
    def literals(self) -> int:
        return 2 * len(self.variables)

    @cached_property
    def parents(self) -> Array:
        """For each entry of `children`, the node that it belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def error(self, node: int, cause: str) -> InputError:
        row = self.origins[node]
        return self.rows.error(row, f"node {self.name(row)} {cause}")

    @cached_property
    def skeleton(self) -> Graph:
        """A graph with the formula's scopes, and nothing simplified: its outputs are the nodes.

        It ends with one gate for each entry of `children`, which joins it to those before it.
        """
        count, first_gate = len(self.variables), 1 + len(self.variables)
        is_inner = self.starts[1:] > self.starts[:-1]
        image = np.where(is_inner, first_gate + self.starts[1:] - 1, 0).astype(np.int32)
        image[: self.literals] = 1 + np.arange(self.literals) // 2
        gates = np.where(self.is_or, np.uint8(ADD), np.uint8(MUL))[self.parents]
        before = first_gate - 1 + np.arange(len(gates), dtype=np.int32)
        before[self.starts[:-1][is_inner]] = 0
        op = np.concatenate((np.repeat(np.array([CONST, VAR], np.uint8), [1, count]), gates))
        left = np.concatenate(([0], np.arange(count), before), dtype=np.int32)
        right = np.concatenate((np.zeros(first_gate, np.int32), image[self.children]))
        return Graph(op, left, right, (fmpq(1),), count, image)


class Draft:
    """A formula in the file's order. Row r is node r: an AND without children, until joined."""

    def __init__(self, rows: Rows, variables: Array, is_or: Array) -> None:
        self._rows, self._variables, self._is_or = rows, variables, is_or
        self._leaves = 2 * len(variables)
        self._weights: list[object] = []
        self._origins = np.arange(len(rows))
        self._parents: list[Array] = []
        self._children: list[Array] = []  # leaf k is -1 - k

    def literals(self, words: Array) -> Array:
        """The nodes of the literals that these words spell."""
        values = self._rows.integers(words)
        numbers, variables = np.abs(values), self._variables
        contiguous = not len(variables) or variables[-1] == len(variables)
        places = numbers - 1 if contiguous else np.searchsorted(variables, numbers)
        known = np.append(variables, -1).take(places, mode="clip") == numbers
        self._rows.require_words(words, known, f"this is none of the {len(variables)} variables")
        return -1 - (2 * places + (values < 0))

    def weights(self, values: Array, convert: Callable[[float], object]) -> Array:
        """The nodes of the weights that `convert` makes of these values."""
        distinct, places = np.unique(values, return_inverse=True)
        self._weights += map(convert, distinct.tolist())
        self._leaves += len(distinct)
        return -1 - (self._leaves - len(distinct) + places)

    def conjunctions(self, origins: Array, *operands: Array) -> Array:
        """A new AND for each of these rows, of one node from each array of `operands`."""
        nodes = len(self._origins) + np.arange(len(origins))
        self._origins = np.concatenate((self._origins, origins))
        self._is_or = np.concatenate((self._is_or, np.zeros(len(origins), np.bool_)))
        for children in operands:
            self.join(nodes, children)
        return nodes

    def join(self, parents: Array, children: Array) -> None:
        self._parents.append(parents)
        self._children.append(children)

    def unused(self) -> Array:
        """A mask of the rows that are no node's child."""
        unused = np.ones(len(self._origins), np.bool_)
        for children in self._children:
            unused[children[children >= 0]] = False
        return unused[: len(self._rows)]

    def require_last_is_root(self, is_gate: Array, ids: Array) -> None:
        """Refuse the file unless all its gates lead to the last row, as they do in a whole one.

        Whole files do have unused literals. One is a sign of a cut only if the file ends without
        a line break, in a word that is the start of that literal's id.
        """
        rows, unused = self._rows, self.unused()[:-1]
        lost = unused & is_gate[:-1]
        if rows.ends_abruptly and is_gate[-1] and unused.any():
            (word,) = rows.texts(rows.first[-1:] + rows.lengths[-1] - 1)
            spelled = ids[:-1][unused].astype(str)
            lost[unused] |= np.char.startswith(spelled, word) & (spelled != word)
        if lost.any():
            row = int(np.flatnonzero(lost)[-1])
            cause = f"node {ids[row]} does not lead to the last node"
            raise rows.error(row, f"{cause}: the file is cut short, or has several roots")

    def finish(self, root: int, name: Callable[[int], int]) -> Formula:
        """The nodes under `root`, in order. A node with one child gives way to that child."""
        leaves, count = self._leaves, len(self._origins)
        parents, children = np.concatenate(self._parents), np.concatenate(self._children)
        children = children[np.argsort(parents, kind="stable")]
        bounds = np.concatenate(([0], np.cumsum(np.bincount(parents, minlength=count))))
        places, stack = np.full((2, count), _NEW)
        order, starts = np.zeros((2, leaves + count + 1), np.int64)
        arranged = np.empty_like(children)
        size = _arrange(bounds, children, root, leaves, places, stack, order, starts, arranged)
        if size < 0:
            row = self._origins[-1 - size]
            raise self._rows.error(row, f"node {name(row)} is part of a cycle")
        is_or, origins = self._is_or[order[:size]], self._origins[order[:size]]
        is_or[:leaves] = False
        arrays = is_or, starts[: size + 1], arranged[: starts[size]], origins
        return Formula(self._rows, self._variables, self._weights, *arrays, name)


@lean_kernel
def _arrange(
    bounds: Array,
    children: Array,
    root: int,
    leaves: int,
    places: Array,
    stack: Array,
    order: Array,
    starts: Array,
    arranged: Array,
) -> int:
    """Number the nodes depth first. Return their count, or -1 - v for a node v on a cycle.

    `stack` holds the edge by which each open node below the root was entered.
    """
    size, depth, node, edge = leaves, 0, root, bounds[root]
    places[root] = _OPEN
    while True:
        if edge < bounds[node + 1]:
            child = children[edge]
            if child >= 0 and places[child] == _OPEN:
                return -1 - child
            if child >= 0 and places[child] == _NEW:
                stack[depth], places[child] = edge, _OPEN
                depth, node, edge = depth + 1, child, bounds[child]
            else:
                edge += 1
            continue
        end = starts[size]
        for index in range(bounds[node], bounds[node + 1]):
            child = children[index]
            arranged[end] = places[child] if child >= 0 else -1 - child
            end += 1
        if depth and end == starts[size] + 1:
            places[node] = arranged[end - 1]
        else:
            places[node], order[size], starts[size + 1] = size, node, end
            size += 1
        if not depth:
            return size
        depth -= 1
        node, edge = children[stack[depth - 1]] if depth else root, stack[depth] + 1


def numbered_variables(rows: Rows, literals: Array) -> tuple[Array, list[str]]:
    """1…n for a file that does not state n, and the note that says what n is."""
    count, notes = rows.request.variables, []
    if count is None:
        numbers = np.abs(rows.integers(literals))
        count = int(numbers.max(initial=0))
        remedy = f"give {option('variables')} if there are more"
        notes = [f"n = {count}, the highest variable in the file; {remedy}"]
    rows.request.check_variable_count(count)
    return np.arange(1, count + 1), notes
