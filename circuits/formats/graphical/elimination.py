"""Compiling a product of factors into a circuit, by variable elimination.

p is the sum, over the joint states, of the product of the factors and of one indicator for each
variable's state. Elimination computes that sum one variable at a time: it multiplies the factors in
that variable's bucket, sums the variable out, and puts the result in a later bucket (Dechter,
1999). Run on tables of nodes in place of numbers, it leaves a circuit (Darwiche, 2003). Each
variable's indicators enter once, so the circuit is syntactically multilinear.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from math import prod

import numpy as np

from circuits.formats.graphical.network import Literal, Network, Table, check_width
from circuits.formats.graphical.ordering import plan_elimination
from circuits.formats.graphical.tables import Factor, multiplied
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import MUL, SUB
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

    def _fill_buckets(self, factors: list[Factor]) -> None:
        waiting: list[list[tuple[tuple[int, ...], Factor | int]]]
        waiting = [[] for _ in range(len(self.order) + 1)]
        for factor in factors:
            waiting[factor.scope[-1] if factor.scope else -1].append((factor.scope, factor))
        for step, bucket in enumerate(waiting[:-1]):
            bucket.sort(key=lambda part: (self._entries(part[0]), part[0]))
            joined = {variable for own, _ in bucket for variable in own}
            scope = tuple(sorted(joined - {step}, reverse=True))
            waiting[scope[-1] if scope else -1].append((scope, step))
        self.buckets = [[part for _, part in bucket] for bucket in waiting]

    def _entries(self, scope: Iterable[int]) -> int:
        return prod(self.sizes[step] for step in scope)

    def graph(self) -> Graph:
        network, builder = self.network, self.network.builder
        sums: dict[int, Factor] = {}

        def parts(step: int) -> list[Factor]:
            return [sums.pop(it) if isinstance(it, int) else it for it in self.buckets[step]]

        with progress("Eliminating variables", len(self.order)) as advance:
            for step in self._children_first():
                variable = self.order[step]
                indicators = _indicators(builder, network.literals[variable])
                product = Factor((step,), indicators[network.possible_states[variable]])
                *others, last = parts(step) or [Factor((step,), np.full_like(product.table, ONE))]
                for other in others:
                    product = multiplied(builder, product, other)
                sums[step] = multiplied(builder, product, last, summed=True)
                advance(1)
        return builder.finish(builder.fold(MUL, [int(factor.table) for factor in parts(-1)]))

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


def _indicators(builder: Builder, literals: list[Literal]) -> Array:
    """For each state, the polynomial that is 1 at its encoding and 0 at all other corners."""
    ones = [builder.variable(index) for index, _ in literals]
    zeros = [builder.gate(SUB, ONE, node) for node in ones]
    if len(literals) == 2:
        return np.array([ones[0] if bit else zeros[0] for _, bit in literals], np.int32)
    # xᵢ times the complements of the variables before it, and of those after it.
    times = partial(builder.gate, MUL)
    before, after = ([*accumulate(each, times, initial=ONE)] for each in (zeros[:-1], zeros[:0:-1]))
    return np.array([*map(times, map(times, before, ones), after[::-1])], np.int32)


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
