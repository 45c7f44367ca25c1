"""Compiling a product of factors into a circuit, by variable elimination.

p is the sum, over the joint states, of the product of the factors and of one indicator for each
variable's state. Elimination computes that sum one variable at a time. Run on tables of nodes in
place of numbers, it leaves a circuit (Darwiche, 2003). Each variable's indicators enter once, when
it is summed out, so the circuit is syntactically multilinear.
"""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from math import ceil, log2, prod
from typing import NamedTuple

import numpy as np

from circuits.formats.graphical.ordering import plan_elimination
from circuits.formats.graphical.tables import Factor, Tables
from circuits.formats.request import Request
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.graph import Graph
from circuits.ir.variables import DescribedGraph, VariableTable
from circuits.queries.evidence import read_given
from circuits.support.errors import InputError
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.rationals import to_rational
from circuits.support.settings import limit_error, settings
from circuits.support.wording import shown

Literal = tuple[int, int]  # a binary variable's index, and 0 or 1
Table = tuple[Sequence[int], Array]  # variables, and nodes with an axis for each of them

ROUNDING = 0.02  # Rows that people round to two decimals miss a sum of 1 by about this at most.
FLOAT32_ROUNDING = 1e-6  # Rows of float32, or printed with six digits, miss it by about this.
_LARGE = 10  # Such an entry is no probability, and a far larger one would overflow a float.


def fits_better(miss: float, other: float) -> bool:
    """Given how far two readings of a table miss sums of 1, whether only the first makes sense."""
    return miss <= ROUNDING and other > 2 * miss + FLOAT32_ROUNDING


class _Entries(dict[str, int]):
    """The node for each spelling of a number in a table."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.floats = array("d", [0, 1] + [0] * builder.input_count)  # by node

    def __missing__(self, text: str) -> int:
        value = to_rational(text)
        if value < 0:
            raise InputError(f"{shown(text)} is negative")
        node = self[text] = self._builder.constant(value)
        if node == len(self.floats):
            self.floats.append(float(min(value, _LARGE)))
        return node


class Network:
    """Variables with named states, and the factors whose product is f."""

    def __init__(self, request: Request, domains: Mapping[str, Sequence[str]]) -> None:
        self._request = request
        self.sizes = [len(states) for states in domains.values()]
        names: list[str] = []
        states = {name: _encode(name, own, names) for name, own in domains.items()}
        request.check_distinct(names, "variables")
        self._table = VariableTable(tuple(names), states)
        self._literals = [list(own.values()) for own in states.values()]
        self._builder = Builder(len(names))
        self._entries = _Entries(self._builder)
        self.node = self._entries.__getitem__  # for the text of a number
        self._factors: list[Table] = []
        self._table_entries = 0

    def row_misses(self, rows: Array) -> Array:
        """How far each row of nodes is from a sum of 1, as a float."""
        return np.abs(np.frombuffer(self._entries.floats)[rows].sum(axis=1) - 1)

    def count_table(self, entries: int) -> None:
        """Refuse a table before it is made: a `default` row can stand for a vast one."""
        _check_width(log2(entries) - 1)
        self._table_entries += entries
        if self._table_entries > settings().max_gates:
            raise limit_error("max_gates", f"{self._table_entries:,} table entries are too many")

    def add_factor(self, scope: Sequence[int], nodes: Array) -> None:
        """In `nodes`, the last variable of `scope` changes fastest."""
        varying = [variable for variable in scope if self.sizes[variable] > 1]
        self._factors.append((varying, nodes.reshape([self.sizes[v] for v in varying])))

    def circuit(self) -> DescribedGraph:
        """The circuit of f, made 0 wherever the request's evidence fails."""
        possible = self._possible_states()
        if not all(map(len, possible)):
            return DescribedGraph(self._builder.finish(ZERO), self._table)
        factors = [_restricted(factor, possible) for factor in self._factors]
        sizes = list(map(len, possible))
        plan = plan_elimination(sizes, (scope for scope, _ in factors), settings().max_width)
        _check_width(plan.width)
        graph = self._eliminate(factors, possible, plan.order)
        # Only zeros and evidence leave gates unused, and looking for them takes a pass or two.
        if sizes != self.sizes or not all(table.all() for _, table in factors):
            graph = graph.select(graph.output)
        return DescribedGraph(graph, self._table)

    def _possible_states(self) -> list[Array]:
        """For each variable, the states that the evidence allows."""
        refuted = {(index, 1 - bit) for index, bit in read_given(self._table, self._request.given)}
        possible = []
        for literals in self._literals:
            allowed = [state for state, literal in enumerate(literals) if literal not in refuted]
            if len(literals) != 2:  # an indicator that cannot be 0 rules the other states out
                for state, (index, _) in enumerate(literals):
                    if (index, 0) in refuted:
                        allowed = [state] if state in allowed else []
            possible.append(np.array(allowed, np.intp))
        return possible

    def _eliminate(self, factors: list[Table], possible: list[Array], order: list[int]) -> Graph:
        """From here on, a variable is known by its step in `order`."""
        step_of = dict(zip(order, range(len(order)), strict=True))
        sorted_factors = [_sorted([step_of[v] for v in scope], table) for scope, table in factors]
        buckets, bound = _buckets(sorted_factors, [len(possible[v]) for v in order])
        # An indicator takes five gates at most, and each part of the last product takes one.
        tables = Tables(self._builder.snapshot(), bound + 5 * sum(self.sizes) + len(buckets[-1]))
        sums: dict[int, Factor] = {}

        def parts(step: int) -> list[Factor]:
            return [sums.pop(part) if isinstance(part, int) else part for part in buckets[step]]

        with progress("Eliminating variables", len(order)) as advance:
            for step in _children_first(buckets):
                variable = order[step]
                indicators = _indicators(tables, self._literals[variable])[possible[variable]]
                product = Factor((step,), indicators)
                *others, last = parts(step) or [Factor((step,), np.full_like(indicators, ONE))]
                for other in others:
                    product = tables.product(product, other)
                sums[step] = tables.product(product, last, summed=True)
                advance(1)
        return tables.finish([int(factor.table) for factor in parts(-1)])


def _check_width(width: float) -> None:
    if width > settings().max_width:
        cause = f"the model is too wide to compile, with width {ceil(width)}"
        raise limit_error("max_width", cause)


def _encode(name: str, states: Sequence[str], names: list[str]) -> dict[str, Literal]:
    """Add the binary variables for a network's variable to `names`, and give each state's."""
    index = len(names)
    if len(states) != 2:
        names += [f"{name}:{state}" for state in states]
        return {state: (index + offset, 1) for offset, state in enumerate(states)}
    names.append(name)
    first_bit = int(_means_one(states[0]) and not _means_one(states[1]))
    return {states[0]: (index, first_bit), states[1]: (index, 1 - first_bit)}


def _means_one(state: str) -> bool:
    try:
        return state.lower() in ("true", "yes", "on") or float(state) == 1
    except ValueError:
        return False


def _indicators(tables: Tables, literals: list[Literal]) -> Array:
    """For each state, the polynomial that is 1 at its encoding and 0 at all other corners."""
    if len(literals) == 2:
        return tables.literals(literals[0][0])[[bit for _, bit in literals]]
    return tables.one_hot(literals[0][0], len(literals))


def _restricted(factor: Table, possible: list[Array]) -> Table:
    """A factor on the possible states alone. A variable with only one drops out."""
    scope, table = factor
    for axis, variable in enumerate(scope):
        if len(possible[variable]) < table.shape[axis]:
            table = table.take(possible[variable], axis)
    return [variable for variable in scope if len(possible[variable]) > 1], table.squeeze()


def _sorted(steps: list[int], table: Array) -> Factor:
    """The factor whose last axis is that of the variable that is eliminated first."""
    axes = sorted(range(len(steps)), key=steps.__getitem__, reverse=True)
    return Factor(tuple(steps[axis] for axis in axes), table.transpose(axes))


class _Part(NamedTuple):
    """What waits in a bucket: a factor of the model, or the sum that an earlier step makes."""

    scope: tuple[int, ...]
    source: Factor | int


def _buckets(factors: list[Factor], sizes: list[int]) -> tuple[list[list[Factor | int]], int]:
    """What each step multiplies, smallest first, and a bound on the gates that this takes.

    A number stands for the sum that that step makes. The last bucket holds the factors that have
    no variable left.
    """
    waiting: list[list[_Part]] = [[] for _ in range(len(sizes) + 1)]
    for factor in factors:
        waiting[factor.scope[-1] if factor.scope else -1].append(_Part(factor.scope, factor))
    bound = 0
    for step, bucket in enumerate(waiting[:-1]):
        bucket.sort(key=lambda part: (prod(sizes[v] for v in part.scope), part.scope))
        joined = {v for part in bucket for v in part.scope} - {step}
        bound += (len(bucket) + 2) * prod((sizes[v] for v in joined), start=sizes[step])
        scope = tuple(sorted(joined, reverse=True))
        waiting[scope[-1] if scope else -1].append(_Part(scope, step))
    return [[part.source for part in bucket] for bucket in waiting], bound


def _children_first(buckets: list[list[Factor | int]]) -> Iterator[int]:
    """The steps, each straight after those whose sums it needs, the last to be multiplied first.

    The two operands of each product then use separate runs of the variables, in the order of their
    first use. That lets the test of multilinearity finish in one pass.
    """
    order, pending = [], [part for part in buckets[-1] if isinstance(part, int)]
    while pending:
        order.append(pending.pop())
        pending += [part for part in buckets[order[-1]][::-1] if isinstance(part, int)]
    return reversed(order)
