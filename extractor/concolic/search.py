"""Sharing a budget among the outcomes that a program's comparisons could have."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator

import numpy as np
from flint import fmpq

from circuits.support.cost import Budget
from circuits.support.kernels import Array
from circuits.support.rationals import Point
from circuits.support.settings import random_source
from extractor.concolic.runs import Run, cost, place_of, random_point, run_at, run_near, tightened
from extractor.concolic.steering import CubeWalk, Lead, Origin, Walk
from realram.errors import Place
from realram.trace import Algorithm, Relation

Goal = tuple[Place | None, int]  # a comparison in the source, and an outcome
Task = Iterator[list[Lead]]

_SPECIAL: Goal = (None, 0)
_TIE = 5  # NONPOSITIVE by being zero; the branch may have an open part as well
_FLIPS = {
    Relation.ZERO: [Relation.NONZERO],
    Relation.NONZERO: [Relation.ZERO],
    Relation.POSITIVE: [Relation.NONPOSITIVE],
    Relation.NONPOSITIVE: [Relation.POSITIVE],
    Relation.DIVISOR: [Relation.ZERO],
    _TIE: [Relation.POSITIVE, Relation.NONPOSITIVE],
}
_FAR = fmpq(1 << 200)
_ATTEMPTS, _MISSING_ATTEMPTS = 3, 16
_UNSEEN_SHARE = 4
_OVERDRAFT = 4  # budgets, to give each comparison in the source a first try
_CUT_OFF_COST = 200_000


def random_corners(count: int, source: np.random.Generator) -> Iterator[Point]:
    """Corners of the cube without end: the extremes, then any number of ones."""
    weights = deque([0, count, 1, count - 1, 2, count - 2])
    while True:
        weight = weights.popleft() if weights else source.integers(count + 1)
        yield tuple(fmpq(int(rank < weight)) for rank in source.permutation(count).tolist())


def special_points(count: int, source: np.random.Generator) -> Iterator[Point]:
    """Corners, halves, equal and sorted coordinates, and points far out or near the origin."""
    base, half = random_point(count, source), fmpq(1, 2)
    for value in (fmpq(0), fmpq(1), half, *base[:1], fmpq(-1), fmpq(2)):
        yield (value,) * count
    for scale in (_FAR, -1, 1 / _FAR, -_FAR, 1, 10):
        yield tuple(scale * t for t in base)
    yield tuple(sorted(base))
    yield tuple(sorted(base, reverse=True))
    for _, corner in zip(range(10), random_corners(count, source), strict=False):
        picks = source.integers(2, size=count).tolist()
        for others in (corner, (half,) * count, base):
            yield tuple(a if pick else b for pick, a, b in zip(picks, corner, others, strict=True))
        width = 4 << source.integers(4).item()
        yield tuple(width * (2 * t - 1) for t in random_point(count, source))


class Hunt:
    """Iterating gives runs of `algorithm` on other branches than `start`'s, under `limits`.

    Each goal has a queue of tasks, and the goal that has had the least work goes next. Outcomes
    not yet seen go first and get a larger share.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        start: Run,
        work: float,
        limits: dict[str, int],
        cube: bool = False,
    ) -> None:
        self._algorithm, self._limits = algorithm, limits
        self._work, self._budget = work, Budget(work * _OVERDRAFT)
        self._source = random_source("hunt")
        self._walk = CubeWalk if cube else Walk
        self._tasks: dict[Goal, deque[Task]] = {}
        self._spent: dict[Goal, float] = defaultdict(float)
        self._most: Counter[Goal] = Counter()  # the most times that one run had the outcome
        self._tallies: set[tuple[Goal, int]] = set()  # each number of times
        self._paths: set[int] = set()  # hashes of every start of every branch reached
        self._attempts: Counter[tuple[int, Origin]] = Counter()
        self._turns: Counter[tuple[Goal, int]] = Counter()  # by occurrence in a run
        self._missing: set[Goal] = set()  # not yet seen: any run is a fresh start towards them
        self._begun: set[Goal] = set()
        self._growing: set[Goal] = set()
        self._points: set[int] = set()
        if start.trace is not None and len(start.trace.relations):
            self._expand(start, Origin.STEERED)
            points = (random_corners if cube else special_points)(len(start.point), self._source)
            self._tasks[_SPECIAL] = deque([([Lead(point, Origin.SPECIAL)] for point in points)])

    def __iter__(self) -> Iterator[Run]:
        while goal := self._next_goal():
            tasks, before = self._tasks[goal], self._budget.left
            task, most = tasks.popleft(), self._most[goal]
            self._budget.spend(20 + len(self._tasks) / 2)
            if (leads := next(task, None)) is not None:
                tasks.insert(len(tasks) if leads else 0, task)
                for lead in leads:
                    yield from self._follow(lead)
            self._spent[goal] += before - self._budget.left
            if goal[1] == Relation.ZERO and 0 < most < self._most[goal]:
                self._spent[goal] = 0  # a chain of equalities grows: follow it to its end
                self._growing.add(goal)
            if not tasks:
                del self._tasks[goal]

    def _next_goal(self) -> Goal | None:
        goals = list(self._tasks) if self._budget.left > 0 else []
        if self._budget.left < self._work * (_OVERDRAFT - 1):
            goals = [
                goal
                for goal in goals
                if not self._spent[goal] and (goal in self._growing or not self._most[goal])
            ]
        return min(goals, key=self._claim, default=None)

    def _claim(self, goal: Goal) -> float:
        return (1 + self._spent[goal]) * (_UNSEEN_SHARE if self._most[goal] else 1)

    def _follow(self, lead: Lead) -> Iterator[Run]:
        key = hash(" ".join(map(str, lead.point)))
        self._budget.spend(100 + len(lead.point))
        if key in self._points:
            return
        self._points.add(key)
        with tightened(**self._limits):
            run = (run_near if lead.origin == Origin.IRRATIONAL else run_at)(
                self._algorithm, lead.point
            )
        if run.cut_off or run.trace is None:
            self._budget.spend(max(_CUT_OFF_COST, self._work / 16))
        else:
            self._budget.spend(cost(run.trace))
            if not run.irrational:
                self._expand(run, lead.origin)
        yield run

    def _expand(self, run: Run, origin: Origin) -> None:
        """Note what the run has reached, and queue the flips of its conditions."""
        trace = run.branch
        tied = run.ties & (trace.relations == Relation.NONPOSITIVE)
        outcomes = np.where(tied, _TIE, trace.relations).astype(np.int64)
        weights = random_source("paths").integers(1 << 62, size=len(outcomes))
        paths = np.cumsum(weights * (outcomes + 1))
        is_new = len(paths) > 0 and int(paths[-1]) not in self._paths
        is_known = not (is_new or origin == Origin.DETOUR or run.ties.any())
        if is_known and not self._missing:
            return
        self._paths.update(paths.tolist())
        kinds = np.where(run.varies, trace.sites.astype(np.int64) * 8 + outcomes, -1)
        order = np.argsort(kinds, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        found = {
            (place_of(trace, group[0]), int(outcomes[group[0]])): group
            for group in groups
            if kinds[group[0]] >= 0
        }
        self._budget.spend(100 + 10 * len(found))
        tallies = {(goal, len(group)) for goal, group in found.items()}
        is_news = not tallies <= self._tallies
        self._tallies |= tallies
        for goal, group in found.items():
            self._most[goal] = max(self._most[goal], len(group))
            self._missing.discard(goal)
        for (place, outcome), group in found.items():
            for wanted in _FLIPS[outcome]:
                if not self._most[place, wanted]:
                    self._missing.add((place, wanted))
                elif is_known:
                    continue
                flipped = paths[group] + weights[group] * (wanted - outcome)
                task = self._flip(run, group, flipped, (place, wanted), origin)
                tasks = self._tasks.setdefault((place, wanted), deque())
                tasks.insert(0 if is_news and origin != Origin.SPECIAL else len(tasks), task)

    def _flip(self, run: Run, conditions: Array, paths: Array, goal: Goal, origin: Origin) -> Task:
        """Walks that flip each of the conditions, those in the least tried positions first."""
        wanted, count = Relation(goal[1]), len(conditions)
        # Early inequalities end a loop sooner; for an equality, any round of a loop is as likely.
        is_equality = wanted == Relation.ZERO
        rest = self._source.permutation(count).tolist() if is_equality else range(count)
        ends = [count - 1, 0] if is_equality or goal not in self._begun else []
        order = dict.fromkeys([*ends, *rest])
        self._begun.add(goal)
        self._budget.spend(count)
        for i in sorted(order, key=lambda i: self._turns[goal, int(conditions[i])]):
            target, path = int(conditions[i]), int(paths[i])
            is_reached = path in self._paths
            # An equality may have several parts, and a round point may agree there by accident.
            allowed = _MISSING_ATTEMPTS if goal in self._missing else _ATTEMPTS
            if (is_reached and not is_equality) or self._attempts[path, origin] >= allowed:
                continue
            self._attempts[path, origin] += _ATTEMPTS if is_reached else 1
            self._turns[goal, target] += 1
            yield from self._walk(run.branch, target, wanted, self._source, self._budget)
