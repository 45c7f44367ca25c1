"""The one graph: flat arrays in topological order. Traces and circuits are both made of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from flint import fmpq
from numpy.typing import ArrayLike

from circuits.ir.operations import CONST, DIV, OPERATIONS, VAR, is_gate, is_leaf
from circuits.support.kernels import Array, lean_kernel
from circuits.support.settings import digest_of

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Graph:
    """Node v is `left[v] op[v] right[v]`, on earlier nodes.

    For VAR and CONST, `left[v]` is the index of the input or the constant. The inputs are the
    variables, and then the elements of any free parameters, which count as degree 0. Kernels trust
    the indices, so a graph comes from a `Builder`, or from a reader that has checked them.
    """

    op: Array  # uint8
    left: Array  # int32
    right: Array  # int32
    constants: tuple[fmpq, ...]
    variable_count: int
    outputs: Array  # int32
    parameter_count: int = 0

    def __post_init__(self) -> None:
        for array in (self.op, self.left, self.right, self.outputs):
            array.setflags(write=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Pickle the fields alone, without what is cached."""
        fields = self.constants, self.variable_count, self.outputs, self.parameter_count
        return Graph, (*self.arrays, *fields)

    def __len__(self) -> int:
        return len(self.op)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.op, self.left, self.right

    @property
    def input_count(self) -> int:
        return self.variable_count + self.parameter_count

    @property
    def output(self) -> int:
        return int(self.outputs[0])

    @cached_property
    def gates(self) -> int:
        return int(np.count_nonzero(is_gate(self.op)))

    @cached_property
    def divides(self) -> bool:
        return bool(np.any(self.op == DIV))

    @cached_property
    def digest(self) -> int:
        """A hash of the graph. Random draws depend on it, so no graph can be made to fit them."""
        return digest_of(*self.arrays, self.outputs, " ".join(map(str, self.constants)))

    def check(self) -> None:
        """Raise AssertionError unless the graph is well formed."""
        op, left, right = self.arrays
        types = [array.dtype for array in (*self.arrays, self.outputs)]
        assert types == [np.uint8, np.int32, np.int32, np.int32], f"arrays of types {types}"
        assert len(op) == len(left) == len(right), "arrays of different lengths"
        assert np.isin(op, [VAR, CONST, *OPERATIONS]).all(), "an unknown operation"
        assert all(isinstance(c, fmpq) for c in self.constants), "a constant that is no fmpq"
        nodes = np.arange(len(op))
        ends = np.select([op == VAR, op == CONST], [self.input_count, len(self.constants)], nodes)
        sound = (left >= 0) & (left < ends) & (is_leaf(op) | ((right >= 0) & (right < nodes)))
        assert sound.all(), f"node {sound.argmin()} has an operand out of range"
        assert ((self.outputs >= 0) & (self.outputs < len(op))).all(), "an output out of range"

    def with_parameters_as_variables(self) -> "Graph":
        """The same graph, with every input counted as a variable."""
        return replace(self, variable_count=self.input_count, parameter_count=0)

    def with_every_node_as_output(self) -> "Graph":
        return replace(self, outputs=np.arange(len(self), dtype=np.int32))

    def with_variables_merged(self, which: Array, count: int) -> "Graph":
        """The graph in `count` variables, with variable `which[i]` in place of variable i.

        A builder would simplify (u / 0) · 0 to 0, and so hide a pole. Here every gate stays. The
        graph must have no parameters.
        """
        left, is_variable = self.left.copy(), self.op == VAR
        left[is_variable] = which[left[is_variable]]
        return replace(self, left=left, variable_count=count)

    def bound(self, values: Sequence[fmpq]) -> "Graph":
        """The graph of the variables alone, with these constants in place of its parameters."""
        if not self.parameter_count:
            return self
        free = (self.op == VAR) & (self.left >= self.variable_count)
        op, left = self.op.copy(), self.left.copy()
        op[free] = CONST
        left[free] += len(self.constants) - self.variable_count
        constants = (*self.constants, *values)
        return replace(self, op=op, left=left, constants=constants, parameter_count=0)

    def used_by(self, nodes: ArrayLike) -> Array:
        """A mask of `nodes` and all that they are computed from."""
        used = np.zeros(len(self), np.bool_)
        used[np.asarray(nodes, np.int32)] = True
        _mark_operands(*self.arrays, used)
        return used

    def operands_of(self, mask: Array) -> Array:
        """A mask of the direct operands of the gates in `mask`."""
        gates = mask & is_gate(self.op)
        operands = np.zeros(len(self), np.bool_)
        operands[self.left[gates]] = operands[self.right[gates]] = True
        return operands

    def with_constants(self, values: Sequence[fmpq]) -> "Graph":
        """The same graph behind new nodes 0, 1, … that hold `values`."""
        count = len(values)
        shift = np.where(is_gate(self.op), count, 0)
        indices = len(self.constants) + np.arange(count)
        return Graph(
            np.concatenate((np.full(count, CONST, np.uint8), self.op)),
            np.concatenate((indices, self.left + shift), dtype=np.int32),
            np.concatenate((np.zeros(count, int), self.right + shift), dtype=np.int32),
            (*self.constants, *values),
            self.variable_count,
            self.outputs + np.int32(count),
            self.parameter_count,
        )

    def select(self, nodes: ArrayLike) -> "Graph":
        """The graph whose outputs are `nodes`, without the nodes that they do not use."""
        outputs = np.array(nodes, np.int32, ndmin=1)
        used, places = self.used_by(outputs), np.empty(len(self), np.int32)
        op, left, right = (np.empty(np.count_nonzero(used), each.dtype) for each in self.arrays)
        _prune(*self.arrays, used, places, (op, left, right))
        outputs = places[outputs]
        is_constant = op == CONST
        constants = tuple(self.constants[index] for index in left[is_constant].tolist())
        left[is_constant] = np.arange(len(constants))
        return replace(self, op=op, left=left, right=right, constants=constants, outputs=outputs)


def cached_per_graph(derive: Callable[[Graph], Result]) -> Callable[[Graph], Result]:
    """Keep a result as long as its graph lives. It must not refer to the graph, or both stay."""
    results: WeakKeyDictionary[Graph, Result] = WeakKeyDictionary()

    @wraps(derive)
    def cached(graph: Graph) -> Result:
        if graph not in results:
            results[graph] = derive(graph)
        return results[graph]

    return cached


@lean_kernel
def _mark_operands(op: Array, left: Array, right: Array, used: Array) -> None:
    for node in range(len(op) - 1, -1, -1):
        if used[node] and is_gate(op[node]):
            used[left[node]] = used[right[node]] = True


@lean_kernel
def _prune(
    op: Array, left: Array, right: Array, used: Array, places: Array, new: tuple[Array, ...]
) -> None:
    """Copy the used nodes to the `new` arrays, and note the place of each."""
    place = 0
    for node in range(len(op)):
        if used[node]:
            a, b = left[node], 0
            if is_gate(op[node]):
                a, b = places[a], places[right[node]]
            new[0][place], new[1][place], new[2][place], places[node] = op[node], a, b, place
            place += 1
