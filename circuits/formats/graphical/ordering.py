"""Choosing the order in which variables are eliminated.

Eliminating a variable makes a table over it and its neighbours, who then become neighbours of one
another. The best order is NP-hard to find, so several greedy ones are tried (Kjærulff, 1990; Kask,
Gelfand, Otten and Dechter, 2011). NetworkX has plain min-fill and Cuthill-McKee too, but they take
seven times as long on a network of 1,000 variables, and its import takes longer still.
"""

from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import cycle
from math import inf, log2, prod
from typing import NamedTuple

from circuits.support.cost import SECOND, Work
from circuits.support.settings import random_source

Neighbours = Sequence[set[int]]

# The search for a better order may take about half as long as compiling with the best one so far.
_SEARCH_PER_ENTRY: Work = 0.004
_LONGEST_SEARCH: Work = 3 * SECOND  # before a model is refused as too wide
_HOPELESS = 1.5  # Random ties rarely take more than a third off the width.
_WORK_PER_NEIGHBOUR: Work = 0.7  # of one set difference, in scoring a variable


class Plan(NamedTuple):
    """An order, and what it costs."""

    entries: float  # of all its tables
    width: float  # log2 of its largest table, less 1: the induced width if variables are binary
    order: list[int]


def plan_elimination(sizes: Sequence[int], scopes: Iterable[Sequence[int]], limit: int) -> Plan:
    """The order with the fewest table entries, of those found whose width is within `limit`.

    Min-fill suits most models, and a sweep or the file's own order suits grids and time slices.
    While a better order would repay the search, min-fill is repeated with ties broken at random.

    >>> plan_elimination([2] * 4, [(0, 1), (1, 2), (2, 3), (3, 0)], limit=22).width
    2.0
    """
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    for variable, around in enumerate(neighbours):
        around.discard(variable)
    bits = [log2(size) for size in sizes]
    best = Plan(inf, inf, [])

    def consider(order: list[int]) -> None:
        nonlocal best
        plan = _cost(neighbours, bits, order, give_up=max(best.width, limit))
        best = min(best, plan, key=lambda plan: (max(plan.width, limit), plan.entries))

    def allowance() -> Work:
        if best.width > limit:
            return _LONGEST_SEARCH if best.width <= _HOPELESS * limit else 0
        return min(_LONGEST_SEARCH, _SEARCH_PER_ENTRY * best.entries)

    search = _MinFill(neighbours, sizes, limit)
    weightings = [False, True] if len(set(sizes) - {1}) > 1 else [False]
    for weighted in weightings:
        consider(search.order(weighted))
    consider(_sweep(neighbours))
    consider(list(range(len(sizes))))
    source, weighting = random_source("elimination order"), cycle(weightings)
    while sizes and search.work < allowance():
        consider(search.order(next(weighting), ties=source.permutation(len(sizes)).tolist()))
    return best


def _cost(neighbours: Neighbours, bits: list[float], order: list[int], give_up: float) -> Plan:
    """Each table passes on to the first of its variables that is still to be eliminated."""
    place = dict(zip(order, range(len(order)), strict=True))
    bits = [bits[variable] for variable in order]
    passed: dict[int, set[int]] = {}
    entries, width = 0.0, 0.0
    for step, variable in enumerate(order):
        scope = passed.pop(step, set())
        scope.update(place[other] for other in neighbours[variable] if place[other] > step)
        scope.discard(step)
        size = bits[step] + sum(map(bits.__getitem__, scope))
        entries += 2 ** min(size, 500)  # a float overflows at 2^1024
        width = max(width, round(size - 1, 9))  # a sum of logarithms may just miss an integer
        if width > give_up:
            return Plan(inf, inf, order)
        if scope and (waiting := passed.setdefault(min(scope), scope)) is not scope:
            waiting |= scope
    return Plan(entries, width, order)


class _MinFill:
    """Orders that always take the variable whose elimination joins the fewest new pairs."""

    def __init__(self, neighbours: Neighbours, sizes: Sequence[int], limit: int) -> None:
        self._neighbours, self._sizes, self._limit = neighbours, sizes, limit
        self.work: Work = 0

    def order(self, weighted: bool, ties: Sequence[int] | None = None) -> list[int]:
        """If `weighted`, a pair counts as often as it has joint states.

        The least of `ties` breaks a tie, or by default the smallest table.
        """
        neighbours, sizes = [set(around) for around in self._neighbours], self._sizes
        size_of = sizes.__getitem__

        def score(variable: int) -> tuple[float, float, int]:
            around = neighbours[variable]
            if len(around) > _HOPELESS * self._limit:
                self.work += _WORK_PER_NEIGHBOUR
                return inf, len(around), variable
            self.work += _WORK_PER_NEIGHBOUR * (len(around) + 4)  # its heap entry costs four more
            fill = 0
            for other in around:
                apart = around - neighbours[other]  # `other` is in it too
                if weighted:
                    fill += sizes[other] * (sum(map(size_of, apart)) - sizes[other])
                else:
                    fill += len(apart) - 1
            tie = ties[variable] if ties else prod(map(size_of, around), start=sizes[variable])
            return fill, tie, variable

        scores = {variable: score(variable) for variable in range(len(sizes))}
        queue, order = list(scores.values()), []
        heapify(queue)
        while queue and queue[0][0] < inf:
            fill, _, variable = entry = heappop(queue)
            if scores.get(variable) == entry:
                del scores[variable]
                order.append(variable)
                for other in _eliminate(neighbours, variable, joins=fill > 0):
                    scores[other] = score(other)
                    heappush(queue, scores[other])
        return order + sorted(scores, key=scores.__getitem__)


def _eliminate(neighbours: list[set[int]], variable: int, joins: bool) -> set[int]:
    """Remove a variable and join its neighbours. Return the variables whose fill may change."""
    around = neighbours[variable]
    changed = set(around)
    for other in around:
        neighbours[other].remove(variable)
    if joins:
        for other in around:
            for new in around - neighbours[other]:
                if new > other:
                    changed |= neighbours[other] & neighbours[new]
        for other in around:
            neighbours[other] |= around - {other}
    return changed


def _sweep(neighbours: Neighbours) -> list[int]:
    """Breadth first from a variable of least degree, reversed: the Cuthill-McKee order."""
    order: dict[int, None] = {}

    def by_degree(variables: Iterable[int]) -> list[int]:
        unseen = (variable for variable in variables if variable not in order)
        return sorted(unseen, key=lambda variable: (len(neighbours[variable]), variable))

    for start in by_degree(range(len(neighbours))):
        queue = by_degree([start])
        order.update(dict.fromkeys(queue))
        for variable in queue:
            reached = by_degree(neighbours[variable])
            order.update(dict.fromkeys(reached))
            queue += reached
    return list(reversed(order))
