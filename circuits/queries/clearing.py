"""The network polynomial of a circuit under evidence, as a circuit in the one variable t.

With x / (x + x̄) put in for each variable, every node is t^shift · core / Π(x + x̄)^power, over the
kinds of variable. Products of literals change only the exponents, and once all variables of a kind
are the same, very many cores are equal and are shared.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, uint8

from circuits.ir.builder import ONE, ZERO, Builder, Store, gate
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, MUL, SUB, VAR
from circuits.queries.literals import Tally
from circuits.support.kernels import Array, lean_kernel

_MAX_CELLS = 1 << 26
_ROOM = 1 << 16


class Cleared(NamedTuple):
    """p̄ = core(t) · t^shift · Π (x + x̄)^count over `rest`."""

    core: Graph
    shift: int
    rest: Tally


def cleared(graph: Graph, tally: Tally, which: Array, order: int) -> Cleared | None:
    """Right below t^order. None if kinds are too many, or a formal degree passes that of p̄."""
    varying = [i for i, (kind, n) in enumerate(tally) if n and kind.varies]
    if len(graph) * (1 + len(varying)) > _MAX_CELLS:
        return None
    builder = Builder(1)
    t = builder.variable(0)
    bases, limits = [t], [graph.variable_count]
    leaves = np.zeros((len(tally), 4), np.int64)  # the cores of x and 1 − x, shift, and base
    for index, (kind, count) in enumerate(tally):
        if count and kind.varies:
            _, zero, total = kind.nodes(builder, order)
            leaves[index] = builder.constant(kind.one), zero, kind.counted, len(bases)
            bases.append(total)
            limits.append(count)
        elif count:
            leaves[index, :2] = [builder.constant(x) for x in (kind.point, 1 - kind.point)]
    squares = [np.array(bases, np.int32)]
    for _ in range(limits[0].bit_length()):
        squares.append(builder.gates(MUL, squares[-1], squares[-1]))

    constants = np.array([builder.constant(value) for value in graph.constants], np.int32)
    cores = np.empty(len(graph), np.int32)
    exponents = np.zeros((len(graph), len(bases)), np.int32)
    tables = leaves[which], constants, np.array(squares), np.array(limits)
    done = 0
    while done < len(graph):
        store = builder.reserve(_ROOM + 4 * tables[2].size)
        done = _clear(store, *graph.arrays, *tables, cores, exponents, done)
        if done < 0:
            return None
    shift, *powers = exponents[graph.output].tolist()
    spent = dict(zip(varying, powers, strict=True))
    rest = [(kind, count - spent.get(index, 0)) for index, (kind, count) in enumerate(tally)]
    return Cleared(builder.finish(cores[graph.output]), shift, rest)


@lean_kernel
def _clear(
    store: Store,
    op: Array,
    left: Array,
    right: Array,
    literals: Array,
    constants: Array,
    squares: Array,
    limits: Array,
    cores: Array,
    exponents: Array,
    start: int,
) -> int:
    """Go on while the store has room. Returns the next node, or -1 if a degree is too high."""
    for node in range(start, len(op)):
        if store.size[0] + 4 * squares.size + 4 > len(store.op):
            return node
        a, b, own = left[node], right[node], exponents[node]
        if op[node] == CONST:
            cores[node] = constants[a]
        elif op[node] == VAR or (op[node] == SUB and op[b] == VAR and _is_one(op, cores, a)):
            complement = op[node] == SUB
            literal = literals[left[b] if complement else a]
            cores[node] = literal[int(complement)]
            if literal[3]:
                own[0], own[literal[3]] = 0 if complement else literal[2], 1
        elif op[node] == MUL:
            cores[node] = gate(store, op[node], cores[a], cores[b])
            for base in range(len(own) if cores[node] != ZERO else 0):
                own[base] = exponents[a, base] + exponents[b, base]
                if own[base] > limits[base]:
                    return -1
        else:
            for base in range(len(own)):
                own[base] = max(exponents[a, base], exponents[b, base])
            if cores[a] != ZERO and cores[b] != ZERO:
                own[0] = min(exponents[a, 0], exponents[b, 0])
            first = _rescaled(store, cores[a], exponents[a], own, squares)
            second = _rescaled(store, cores[b], exponents[b], own, squares)
            cores[node] = gate(store, op[node], first, second)
            for base in range(len(own) if cores[node] == ZERO else 0):
                own[base] = 0
    return len(op)


@lean_kernel
def _is_one(op: Array, cores: Array, node: int) -> bool:
    return op[node] == CONST and cores[node] == ONE


@lean_kernel
def _rescaled(store: Store, core: int, old: Array, new: Array, squares: Array) -> int:
    """The core of the same value under other exponents."""
    factor = int32(ONE)
    for base in range(len(old) if core != ZERO else 0):
        gap = abs(old[base] - new[base])
        for bit in range(len(squares) if gap else 0):
            if gap >> bit & 1:
                factor = gate(store, uint8(MUL), factor, squares[bit, base])
    return gate(store, uint8(MUL), factor, core)
