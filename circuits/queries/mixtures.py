"""Exact samples of a circuit that is a mixture of products, as d-DNNFs and Bayesian networks are.

A sample walks down from the output: into both operands of a product, and into one operand of a
sum, chosen in proportion to its value. It ends in nodes of one variable.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from flint import fmpq

from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, OPERATIONS, SUB, VAR
from circuits.properties import is_syntactically_multilinear
from circuits.queries.coins import flips
from circuits.support.kernels import Array
from circuits.support.settings import settings

_NONE, _SEVERAL = -1, -2


class Mixture:
    """Draws from f(x) · Π P(x_i), where variable i is 1 with probability `chances[which[i]]`."""

    def __init__(self, graph: Graph, chances: Sequence[fmpq], which: Array) -> None:
        self._graph, self._chances, self._which = graph, chances, which
        self._nodes = list(zip(*(array.tolist() for array in graph.arrays), strict=True))
        self._scopes: list[int] = []  # a node's one variable, or _NONE or _SEVERAL
        self._values: list[fmpq] = []
        self._ends: dict[int, tuple[fmpq, fmpq]] = {}  # the values at 0 and 1, if not _SEVERAL

    @classmethod
    def of(cls, graph: Graph, chances: Sequence[fmpq], which: Array) -> "Mixture | None":
        """None if the circuit is of another kind."""
        if not is_syntactically_multilinear(graph):
            return None
        mixture = cls(graph, chances, which)
        return mixture if mixture._evaluate() else None

    def _evaluate(self) -> bool:
        """Go upwards, and say whether every part is non-negative."""
        scopes, values, ends = self._scopes, self._values, self._ends
        longest, signed = settings().max_bits >> 4, set()
        for node, (op, a, b) in enumerate(self._nodes):
            if op == VAR:
                scope, value = a, self._chances[self._which[a]]
                ends[node] = fmpq(0), fmpq(1)
            elif op == CONST:
                scope, value = _NONE, self._graph.constants[a]
                ends[node] = value, value
            else:
                operation, scope = OPERATIONS[op], scopes[a]
                value = operation(values[a], values[b])
                if scopes[b] not in (_NONE, scope):
                    scope = scopes[b] if scope == _NONE else _SEVERAL
                if scope != _SEVERAL:
                    ends[node] = (
                        operation(ends[a][0], ends[b][0]),
                        operation(ends[a][1], ends[b][1]),
                    )
                elif op == SUB or a in signed or b in signed:
                    return False
            if scope != _SEVERAL and min(ends[node]) < 0:
                signed.add(node)
            if value.height_bits() > longest:
                return False
            scopes.append(scope)
            values.append(value)
        return self._graph.output not in signed

    def sample(self, count: int, source: np.random.Generator) -> Array:
        """(count, variables) bits."""
        bits = np.empty((len(self._which), count), np.bool_)
        for index, chance in enumerate(self._chances):
            rows = np.flatnonzero(self._which == index)
            bits[rows] = flips(chance, len(rows) * count, source).reshape(len(rows), count)
        arrivals = defaultdict(list, {self._graph.output: [np.arange(count)]})
        for node in range(self._graph.output, -1, -1):
            if node not in arrivals or (scope := self._scopes[node]) == _NONE:
                continue
            parts = arrivals.pop(node)
            samples = np.concatenate(parts) if len(parts) > 1 else parts[0]
            (op, a, b), value = self._nodes[node], self._values[node]
            if scope != _SEVERAL:
                chance = self._chances[self._which[scope]] * self._ends[node][1] / value
                bits[scope, samples] = flips(chance, len(samples), source)
                continue
            shares = samples, samples
            if op == ADD:
                first = flips(self._values[a] / value, len(samples), source)
                shares = samples[first], samples[~first]
            for operand, share in zip((a, b), shares, strict=True):
                if len(share):
                    arrivals[operand].append(share)
        return bits.T
