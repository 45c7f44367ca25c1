"""Products and sums of whole tables whose entries are nodes of a graph.

A network's circuit can have tens of millions of gates, so they are not made by a `Builder`, whose
table of all gates would miss the processor's cache each time. Equal gates come close together here,
and a small table of recent ones finds most of them. Entries that are 0 or 1 cost no gate, so a
sparse table gives a small circuit.
"""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from circuits.ir.builder import FIRST_VARIABLE, ONE, ZERO
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, MUL, SUB
from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.settings import limit_error, settings

_RECENT_BITS = 16  # 2^16 recent gates take 1 MB, which fits a core's own cache
_GOLDEN = -0x61C8864680B583EB  # 2^64 divided by the golden ratio, as an int64
_MAX_NODES = np.iinfo(np.int32).max


class Factor(NamedTuple):
    scope: tuple[int, ...]  # in falling order
    table: Array  # of nodes, with an axis for each variable of the scope


class _Store(NamedTuple):
    op: Array
    left: Array
    right: Array
    recent: Array  # pairs: a gate's key, and its node


class Tables:
    """A graph that starts as `leaves`, a builder's snapshot, and gets at most `bound` gates."""

    def __init__(self, leaves: Graph, bound: int) -> None:
        self._leaves, self._size, self._bound = leaves, len(leaves), bound
        capacity = min(len(leaves) + min(bound, settings().max_gates), _MAX_NODES)
        op, left, right = (np.empty(capacity, array.dtype) for array in leaves.arrays)
        op[: self._size], left[: self._size], right[: self._size] = leaves.arrays
        self._store = _Store(op, left, right, np.zeros(2 << _RECENT_BITS, np.int64))

    def one_hot(self, first: int, count: int) -> Array:
        """For each of `count` variables from `first` on, xᵢ · Π (1 − xⱼ) over the others."""
        nodes = np.empty(count, np.int32)
        self._grown(_one_hot(self._store, self._size, FIRST_VARIABLE + first, nodes))
        return nodes

    def literals(self, variable: int) -> Array:
        """1 − x and x."""
        node = FIRST_VARIABLE + variable
        self._grown(self._size + 1 if self._size < len(self._store.op) else -1)
        for array, value in zip(self._store, (SUB, ONE, node), strict=False):
            array[self._size - 1] = value
        return np.array([self._size - 1, node], np.int32)

    def product(self, a: Factor, b: Factor, summed: bool = False) -> Factor:
        """The product of two factors with the same last variable; if `summed`, its sum over it."""
        sizes = dict(zip(a.scope + b.scope, a.table.shape + b.table.shape, strict=True))
        scope = tuple(sorted(sizes, reverse=True))
        axes = [[sizes[variable] for variable in scope], _strides(a, scope), _strides(b, scope)]
        shape = axes[0][: len(scope) - summed]
        result = np.empty(prod(shape), np.int32)
        operands = a.table.ravel(), b.table.ravel(), np.array([*axes, [0] * len(scope)])
        self._grown(_product(self._store, self._size, *operands, summed, result))
        return Factor(scope[: len(shape)], result.reshape(shape))

    def finish(self, factors: list[int]) -> Graph:
        """The graph of the product of these nodes, which are multiplied as a balanced tree."""
        level = np.array(factors or [ONE], np.int32)
        while len(level) > 1:
            if len(level) % 2:
                level = np.append(level, np.int32(ONE))
            level = self.product(Factor((0,), level[::2]), Factor((0,), level[1::2])).table
        op, left, right = (array[: self._size] for array in self._store[:3])
        return replace(self._leaves, op=op, left=left, right=right, outputs=level)

    def _grown(self, size: int) -> None:
        if size < 0:
            cause = f"the network's circuit has too many gates, up to {self._bound:,}"
            raise limit_error("max_gates", cause)
        self._size = size


def _strides(factor: Factor, scope: tuple[int, ...]) -> list[int]:
    """How far each variable of `scope` moves in the factor's flat table: 0 if it is not in it."""
    strides, stride = {}, 1
    for variable, size in zip(factor.scope[::-1], factor.table.shape[::-1], strict=True):
        strides[variable], stride = stride, stride * size
    return [strides.get(variable, 0) for variable in scope]


@inlined
def _gate(store: _Store, size: int, op: int, a: int, b: int) -> tuple[int, int]:
    """The node for `a op b`, and the new number of nodes, which is -1 once the store is full."""
    if op != SUB and a > b:
        a, b = b, a
    if (op, a) == (MUL, ZERO) or size < 0:
        return ZERO, size
    if (op, a) == (ADD, ZERO) or (op, a) == (MUL, ONE):
        return b, size
    key = a << 33 | b << 2 | (op == ADD) << 1 | (op == MUL)
    slot = 2 * (key * _GOLDEN >> 64 - _RECENT_BITS & (1 << _RECENT_BITS) - 1)
    if store.recent[slot] == key:
        return store.recent[slot + 1], size
    if size == len(store.op):
        return ZERO, -1
    store.op[size], store.left[size], store.right[size] = op, a, b
    store.recent[slot], store.recent[slot + 1] = key, size
    return size, size + 1


@lean_kernel
def _one_hot(store: _Store, size: int, first: int, nodes: Array) -> int:
    """Multiply each variable by the complements before it, and then by those after it."""
    start, count = size, len(nodes)
    for index in range(count if count > 1 else 0):
        _, size = _gate(store, size, SUB, ONE, first + index)  # node start + index
    for step in (1, -1):
        others = ONE
        for index in range(count) if step > 0 else range(count - 1, -1, -1):
            own = first + index if step > 0 else np.int64(nodes[index])
            nodes[index], size = _gate(store, size, MUL, others, own)  # type: ignore[arg-type]
            if 0 <= index + step < count:
                others, size = _gate(store, size, MUL, others, start + index)
    return size


@lean_kernel
def _product(
    store: _Store, size: int, a: Array, b: Array, axes: Array, summed: bool, result: Array
) -> int:
    """The rows of `axes` are the shape, the strides in `a` and in `b`, and the current index."""
    last = axes.shape[1] - 1
    at_a = at_b = done = 0
    while done < len(result):
        total = ZERO
        for state in range(axes[0, last]):
            x, y = np.int64(a[at_a + state]), np.int64(b[at_b + state])
            term, size = _gate(store, size, MUL, x, y)  # type: ignore[arg-type]
            if summed:
                total, size = _gate(store, size, ADD, total, term)
            else:
                result[done], done = term, done + 1
        if summed:
            result[done], done = total, done + 1
        for axis in range(last - 1, -1, -1):
            axes[3, axis] += 1
            at_a, at_b = at_a + axes[1, axis], at_b + axes[2, axis]
            if axes[3, axis] < axes[0, axis]:
                break
            at_a -= axes[0, axis] * axes[1, axis]
            at_b -= axes[0, axis] * axes[2, axis]
            axes[3, axis] = 0
    return size
