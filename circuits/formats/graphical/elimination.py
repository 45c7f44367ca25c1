"""Compiling a product of factors by variable elimination, on tables whose entries are nodes.

p = Σ over joint states of Π factors · Π indicators. Each variable's indicators enter once, when it
is summed out, so the circuit is syntactically multilinear.
"""

from collections.abc import Mapping, Sequence
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from circuits.formats.graphical.ordering import plan_elimination
from circuits.formats.request import Request
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, MUL, SUB
from circuits.ir.variables import DescribedGraph, VariableTable
from circuits.support.errors import InputError
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.rationals import to_rational
from circuits.support.settings import past_limit, settings
from circuits.support.wording import shown

_TRUE = {"true", "yes", "on", "1"}


class Factor(NamedTuple):
    scope: Sequence[int]
    table: Array  # of nodes, with an axis for each variable of the scope


class Network:
    """Variables with named states, and the factors whose product is f."""

    def __init__(self, request: Request, domains: Mapping[str, Sequence[str]]) -> None:
        self._request = request
        self.sizes = [len(states) for states in domains.values()]
        self._names: list[str] = []
        self._states = {name: self._encode(name, states) for name, states in domains.items()}
        request.check_distinct(self._names, "variables")
        self._builder = Builder(len(self._names))
        self._entries: dict[str, int] = {}
        self._factors: list[Factor] = []
        self._table_entries = 0

    def _encode(self, name: str, states: Sequence[str]) -> dict[str, tuple[int, int]]:
        index = len(self._names)
        if len(states) != 2:
            self._names += [f"{name}:{state}" for state in states]
            return {state: (index + offset, 1) for offset, state in enumerate(states)}
        self._names.append(name)
        first_is_one = states[0].lower() in _TRUE and states[1].lower() not in _TRUE
        return {states[0]: (index, int(first_is_one)), states[1]: (index, int(not first_is_one))}

    def entry(self, text: str) -> int:
        """The node for a number in a table."""
        if text not in self._entries:
            value = to_rational(text)
            if value < 0:
                raise InputError(f"{shown(text)} is negative")
            self._entries[text] = self._builder.constant(value)
        return self._entries[text]

    def check_table(self, entries: int, line: int) -> None:
        """Refuse a table before it is made: a `default` row can stand for a vast one."""
        self._check_width(log2(entries) - 1, line)
        self._table_entries += entries
        self._request.check_size(self._table_entries, "table entries", line)

    def _check_width(self, width: float, line: int | None = None) -> None:
        if width > settings().max_width:
            cause = f"the model is too wide to compile, with width {ceil(width)}"
            raise self._request.error(past_limit("max_width", cause), line)

    def add_factor(self, scope: Sequence[int], entries: Sequence[int] | Array) -> None:
        """In `entries`, the last variable of `scope` changes fastest."""
        varying = [variable for variable in scope if self.sizes[variable] > 1]
        shape = [self.sizes[variable] for variable in varying]
        self._factors.append(Factor(varying, np.asarray(entries, np.int32).reshape(shape)))

    def circuit(self) -> DescribedGraph:
        scopes = (factor.scope for factor in self._factors)
        plan = plan_elimination(self.sizes, scopes, settings().max_width)
        self._check_width(plan.width)
        entries = int(plan.entries)
        self._request.check_size(2 * entries, f"gates, for a model of width {ceil(plan.width)},")
        step_of = dict(zip(plan.order, range(len(plan.order)), strict=True))
        buckets: list[list[Factor]] = [[] for _ in range(len(plan.order) + 1)]

        def file(factor: Factor) -> None:
            buckets[factor.scope[0] if factor.scope else -1].append(factor)

        # From here on a variable is known by its step, and the axes of each table are sorted.
        for scope, table in self._factors:
            steps = [step_of[variable] for variable in scope]
            file(Factor(sorted(steps), table.transpose(np.argsort(steps))))
        literals = [list(states.values()) for states in self._states.values()]
        with progress("Eliminating variables", len(plan.order)) as advance:
            for step, variable in enumerate(plan.order):
                indicators = Factor([step], self._indicators(literals[variable]))
                file(self._sum_out([indicators, *buckets[step]]))
                buckets[step].clear()
                advance(1)
        root = self._builder.fold(MUL, [int(factor.table) for factor in buckets[-1]])
        return DescribedGraph(
            self._builder.finish(root), VariableTable(tuple(self._names), self._states)
        )

    def _indicators(self, literals: list[tuple[int, int]]) -> Array:
        """For each state, the polynomial that is 1 at its encoding and 0 at all other corners."""
        builder = self._builder
        ones = [builder.variable(index) for index, _ in literals]
        zeros = builder.gates(SUB, ONE, ones)
        if len(literals) == 2:
            return np.where([bit for _, bit in literals], ones, zeros)
        before, after = [ONE], [ONE]
        for first, last in zip(zeros[:-1], zeros[:0:-1], strict=True):
            before.append(builder.gate(MUL, before[-1], first))
            after.append(builder.gate(MUL, after[-1], last))
        return builder.gates(MUL, ones, builder.gates(MUL, before, after[::-1]))

    def _sum_out(self, factors: list[Factor]) -> Factor:
        """The product, summed over its first variable. Small tables are multiplied first."""
        scope = sorted({step for factor in factors for step in factor.scope})
        tables = []
        for own, table in sorted(factors, key=lambda factor: (factor.table.size, factor.scope)):
            extents = dict(zip(own, table.shape, strict=True))
            tables.append(table.reshape([extents.get(step, 1) for step in scope]))
        product = tables[0]
        for table in tables[1:]:
            product = self._builder.gates(MUL, product, table)
        total = product[0]
        for term in product[1:]:
            total = self._builder.gates(ADD, total, term)
        return Factor(scope[1:], np.asarray(total))
