"""Products and sums of whole tables whose entries are nodes of a graph.

Equal gates are shared and entries that are 0 or 1 cost no gate, so a table that is sparse, or that
repeats itself, gives a small circuit.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from circuits.ir.builder import ZERO, Builder, Store, gate
from circuits.ir.operations import ADD, MUL
from circuits.support.kernels import Array, lean_kernel


class Factor(NamedTuple):
    scope: tuple[int, ...]  # in falling order
    table: Array  # of nodes, with an axis for each variable of the scope


def multiplied(builder: Builder, a: Factor, b: Factor, summed: bool = False) -> Factor:
    """The product of two factors with the same last variable; if `summed`, its sum over it."""
    sizes = dict(zip(a.scope + b.scope, a.table.shape + b.table.shape, strict=True))
    scope = tuple(sorted(sizes, reverse=True))
    axes = [[sizes[variable] for variable in scope], _strides(a, scope), _strides(b, scope)]
    shape = axes[0][: len(scope) - summed]
    result = np.empty(prod(shape), np.int32)
    store = builder.reserve((1 + summed) * prod(sizes.values()))
    operands = a.table.ravel(), b.table.ravel(), np.array([*axes, [0] * len(scope)])
    _product(store, *operands, summed, result)
    return Factor(scope[: len(shape)], result.reshape(shape))


def _strides(factor: Factor, scope: tuple[int, ...]) -> list[int]:
    """How far each variable of `scope` moves in the factor's flat table: 0 if it is not in it."""
    strides, stride = {}, 1
    for variable, size in zip(factor.scope[::-1], factor.table.shape[::-1], strict=True):
        strides[variable], stride = stride, stride * size
    return [strides.get(variable, 0) for variable in scope]


@lean_kernel
def _product(store: Store, a: Array, b: Array, axes: Array, summed: bool, result: Array) -> None:
    """The rows of `axes` are the shape, the strides in `a` and in `b`, and the current index."""
    last = axes.shape[1] - 1
    at_a = at_b = done = 0
    while done < len(result):
        total = ZERO
        for state in range(axes[0, last]):
            term = gate(store, MUL, a[at_a + state], b[at_b + state])
            if summed:
                total = gate(store, ADD, total, term)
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
