"""Finding points where one condition of a branch flips, and the earlier ones hold.

A walk takes the condition's variables in turn. Along each, the roots of the conditions cut the
line into cells. If no cell or root will do, the walk goes as near to the flip as the earlier
conditions allow, holds the one that stops it, and goes on with the next variable. A walk that
fails ends at a random place that it has passed, from which the next one may do better.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from flint import fmpq

from circuits.support.cost import Budget
from circuits.support.errors import ComputationError
from circuits.support.rationals import Point
from extractor.concolic.cells import Line, inside
from extractor.concolic.chart import Chart
from extractor.concolic.lines import Root, restrict
from extractor.concolic.runs import moved
from realram.trace import Relation, Trace

# A curve has few rational points, and they tend to have such coordinates.
_ROUND = [*map(fmpq, (0, 1, -1, 2, 3, -2, 4, 5, -3, *range(6, 13))), fmpq(1, 2), fmpq(3, 5)]
_GUARDS, _GUARD_BITS = 12, 6000  # at most on one line: the first third, and the last


class Origin(Enum):
    STEERED = auto()
    DETOUR = auto()  # it breaks a guard, which may not matter, or may be mended from there
    IRRATIONAL = auto()  # it approximates an irrational point
    SPECIAL = auto()


class Lead(NamedTuple):
    """A point to run."""

    point: Point
    origin: Origin = Origin.STEERED


class Walk:
    """Iterating gives the leads of each line in turn, often none."""

    def __init__(
        self,
        trace: Trace,
        target: int,
        wanted: Relation,
        source: np.random.Generator,
        budget: Budget,
    ) -> None:
        self.target, self.wanted, self.source, self.budget = target, wanted, source, budget
        # Values that must not be zero are no obstacle, so they guard nothing.
        earlier = trace.relations[:target].astype(np.int64)
        self.relations = np.where(earlier == Relation.DIVISOR, Relation.NONZERO, earlier)
        self.chart = Chart(trace.graph.select(trace.tested[: target + 1]), trace.point)
        self.waiting = self._variables()
        self.alone = len(self.waiting) == 1
        self.fresh_starts: list[tuple[Chart, int, fmpq]] = []
        self.round_values = deque(_ROUND)
        budget.spend(100 + len(trace.graph) / 50)

    def __iter__(self) -> Iterator[list[Lead]]:
        with suppress(ComputationError):  # a pole, or values too long: the walk ends
            while self.waiting:
                variable = self.waiting.popleft()
                line = self._line(variable)
                yield from self._step(variable, line) if line else [[]]
            if self.fresh_starts:
                chart, variable, t = self.fresh_starts[self.source.integers(len(self.fresh_starts))]
                yield [Lead(chart.lift(moved(chart.point, variable, t)))]

    def _variables(self) -> deque[int]:
        return deque(self.source.permutation(self.chart.variables_of(self.target)).tolist())

    def _line(self, variable: int) -> Line | None:
        chart = self.chart
        [target] = restrict(chart.part([self.target]), chart.point, variable, self.budget)
        if target is None or target.degree == 0:
            return None
        room, guards = min(_GUARDS, _GUARD_BITS // target.bits), {}
        if room and (self.relations != Relation.NONZERO).any():
            self.budget.spend(200 + len(chart.point) + len(chart.graph) / 15)
            moving = [i for i in chart.moved_by(variable) if i < self.target]
            moving = [i for i in moving if self.relations[i] != Relation.NONZERO]
            del moving[room // 3 : max(0, len(moving) - room + room // 3)]
            lines = restrict(chart.part(moving), chart.point, variable, self.budget, degree=3)
            guards = {i: line for i, line in zip(moving, lines, strict=True) if line}
        size = sum((1 + f.degree) * (1 + f.bits / 500) for f in (target, *guards.values()))
        self.budget.spend(100 + 4 * size**2)
        return Line(target, guards, self.relations)

    def _lead(self, variable: int, t: fmpq, origin: Origin = Origin.STEERED) -> Lead:
        return Lead(self.chart.lift(moved(self.chart.point, variable, t)), origin)

    def _step(self, variable: int, line: Line) -> Iterator[list[Lead]]:
        flips = line.flips(self.wanted, self.source)
        reached = [stop for stop in flips if line.allows(stop[0])]
        if reached and self.wanted != Relation.ZERO:
            # One point shows a whole open branch, but each root may lie on a part of its own.
            reached = reached[:1]
            self.waiting.clear()
        leads = [self._lead(variable, t) for t, _ in reached]
        if reached:
            self.fresh_starts.clear()
        elif line.guards:
            stops = (inside(cell, 1, self.source)[0] for cell in line.cells)
            self.fresh_starts += [(self.chart, variable, t) for t in stops if line.allows(t)]
        if self.alone:  # a loop may test every coordinate in this way
            count = len(self.chart.point)
            for t, cell in reached:
                leads.append(Lead(inside(cell, count, self.source) if cell else (t,) * count))
        irrational = [root for root in line.roots if not root.rational and line.allows(root.value)]
        if (irrational and self.wanted == Relation.ZERO) or len(self.round_values) < len(_ROUND):
            yield leads + self._pass_by(variable, irrational)
        elif reached:
            yield leads
        else:
            best = sorted((t for t, _ in flips), key=line.guards_kept)[-1:]
            yield [self._lead(variable, t, Origin.DETOUR) for t in best]
            self._approach(variable, line)

    def _pass_by(self, variable: int, roots: list[Root]) -> list[Lead]:
        """Visit irrational roots once, and then look for rational ones on rounder lines."""
        visited = roots if len(self.round_values) == len(_ROUND) else []
        leads = [self._lead(variable, root.value, Origin.IRRATIONAL) for root in visited]
        if self.round_values and self.waiting:
            self.chart = self.chart.at(variable, self.round_values.popleft())
            self.waiting.append(variable)
        return leads

    def _approach(self, variable: int, line: Line) -> None:
        t, guard = line.nearest(self.chart.point[variable])
        self.chart = self.chart.at(variable, t)
        if guard is not None:
            candidates = list(dict.fromkeys([variable, *self.chart.variables_of(guard)]))
            held = self.chart.holding(guard, candidates, self.budget)
            self.chart = held or self.chart.pinned(variable)
        elif line.target.is_polynomial(2) and not line.guards:
            self.chart = self.chart.at_vertex(self.target, variable)
        else:
            return
        self.waiting = self._variables()
        self.budget.spend(600 + len(self.chart.graph) / 4 + 3 * len(self.chart.graph.constants))


class CubeWalk(Walk):
    """A walk from corner to corner of the cube."""

    def _step(self, variable: int, line: Line) -> Iterator[list[Lead]]:
        here = self.chart.point[variable]
        there = line.target.at(1 - here)
        if line.gives(1 - here, self.wanted):
            yield [self._lead(variable, 1 - here)]
        else:
            if there is not None and abs(there) < abs(line.target.at(here) or 0):
                self.chart = self.chart.at(variable, 1 - here)
            yield []
