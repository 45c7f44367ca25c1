"""Compiling a product of factors into a circuit, by variable elimination.

p is the sum, over the joint states, of the product of the factors and of one indicator for each
variable's state. Elimination computes that sum one variable at a time: it multiplies the factors in
that variable's bucket, sums the variable out, and puts the result in a later bucket (Dechter,
1999). Run on tables of nodes in place of numbers, it leaves a circuit (Darwiche, 2003). Each
variable's indicators enter once, so the circuit is syntactically multilinear.
"""

from collections.abc import Iterable, Iterator
from math import prod

import numpy as np

from circuits.formats.graphical.network import Literal, Network, Table, check_width
from circuits.formats.graphical.ordering import plan_elimination
from circuits.formats.graphical.tables import Factor, Tables
from circuits.ir.builder import ONE, ZERO
from circuits.ir.graph import Graph
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.settings import settings


class Elimination:
    """The plan for summing out a network's variables, over the states that its evidence allows.

    Here a variable is known by its step. Step i sums out `order[i]`, which has `sizes[i]` states.
    `buckets[i]` has what it multiplies, smallest first: factors of the network, and the numbers of
    the earlier steps whose sums it takes. A last bucket has the parts with no variable left.
    """

    def __init__(self, network: Network) -> None:
        self.network, possible = network, network.possible_states
        factors = [_restricted(factor, possible) for factor in network.factors]
        sizes = list(map(len, possible))
        plan = plan_elimination(sizes, (scope for scope, _ in factors), settings().max_width)
        check_width(plan.width)
        self.order, self.sizes = plan.order, [sizes[variable] for variable in plan.order]
        step_of = {variable: step for step, variable in enumerate(self.order)}
        self._fill_buckets(
            [_sorted([step_of[v] for v in scope], nodes) for scope, nodes in factors]
        )
        self._is_dense = sizes == network.sizes and all(nodes.all() for _, nodes in factors)

    def _fill_buckets(self, factors: list[Factor]) -> None:
        waiting: list[list[tuple[tuple[int, ...], Factor | int]]]
        waiting = [[] for _ in range(len(self.order) + 1)]
        for factor in factors:
            waiting[factor.scope[-1] if factor.scope else -1].append((factor.scope, factor))
        self._most_gates = 5 * sum(self.network.sizes)  # an indicator takes five at most
        for step, bucket in enumerate(waiting[:-1]):
            bucket.sort(key=lambda part: (self._entries(part[0]), part[0]))
            joined = {step}
            for own, _ in bucket:  # each part costs a product for each entry so far
                joined.update(own)
                self._most_gates += self._entries(joined)
            self._most_gates += self._entries(joined)  # and the last a sum too
            scope = tuple(sorted(joined - {step}, reverse=True))
            waiting[scope[-1] if scope else -1].append((scope, step))
        self._most_gates += len(waiting[-1])
        self.buckets = [[part for _, part in bucket] for bucket in waiting]

    def _entries(self, scope: Iterable[int]) -> int:
        return prod(self.sizes[step] for step in scope)

    def graph(self) -> Graph:
        network = self.network
        tables = Tables(network.builder.snapshot(), self._most_gates)
        sums: dict[int, Factor] = {}

        def parts(step: int) -> list[Factor]:
            return [sums.pop(it) if isinstance(it, int) else it for it in self.buckets[step]]

        with progress("Eliminating variables", len(self.order)) as advance:
            for step in self._children_first():
                variable = self.order[step]
                indicators = _indicators(tables, network.literals[variable])
                product = Factor((step,), indicators[network.possible_states[variable]])
                *others, last = parts(step) or [Factor((step,), np.full_like(product.table, ONE))]
                for other in others:
                    product = tables.product(product, other)
                sums[step] = tables.product(product, last, summed=True)
                advance(1)
        graph = tables.finish([int(factor.table) for factor in parts(-1)])
        # Only zeros and evidence leave gates unused, and looking for them takes two more passes.
        return graph if self._is_dense else graph.select(graph.output)

    def _children_first(self) -> Iterator[int]:
        """Each step straight after those whose sums it takes, the last to be multiplied first.

        The two operands of each product then use separate runs of the variables, in the order of
        their first use. That lets the test of multilinearity finish in one pass.
        """
        order, pending = [], [part for part in self.buckets[-1] if isinstance(part, int)]
        while pending:
            order.append(pending.pop())
            pending += [part for part in self.buckets[order[-1]][::-1] if isinstance(part, int)]
        return reversed(order)


def compiled(network: Network) -> Graph:
    """The circuit of f, made 0 wherever the network's evidence fails."""
    return Elimination(network).graph() if network.is_possible else network.builder.finish(ZERO)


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
