"""One line, cut into cells by the roots of a target condition and of earlier ones."""

from itertools import pairwise

import numpy as np
from flint import fmpq

from circuits.support.kernels import Array
from circuits.support.rationals import Point
from extractor.concolic.lines import Ratio, real_roots
from extractor.concolic.runs import random_point
from realram.trace import Relation

Cell = tuple[fmpq, fmpq]  # an open interval

_HOLDS = {
    Relation.ZERO: lambda value: value == 0,
    Relation.NONZERO: lambda value: value != 0,
    Relation.POSITIVE: lambda value: value > 0,
    Relation.NONPOSITIVE: lambda value: value <= 0,
}


class Line:
    """The target and the earlier conditions, its guards, as functions of one variable."""

    def __init__(self, target: Ratio, guards: dict[int, Ratio], relations: Array) -> None:
        self.target, self.guards, self.relations = target, guards, relations
        self.roots = real_roots(target.numerator)
        self.walls = [(root, i) for i in guards for root in real_roots(guards[i].numerator)]
        poles = [root for f in (target, *guards.values()) for root in real_roots(f.denominator)]
        marks = sorted(root.value for root in self.roots + poles + [w for w, _ in self.walls])
        ends = [marks[0] - 1 - abs(marks[0]), marks[-1] + 1 + abs(marks[-1])] if marks else [0, 1]
        marks = [fmpq(ends[0]), *marks, fmpq(ends[1])]
        self.cells = [(low, high) for low, high in pairwise(marks) if low != high]
        # Closer to a mark than any other mark can be.
        self.margin = fmpq(1, 1 << 32 + 2 * max(mark.height_bits() for mark in marks))

    def gives(self, t: fmpq, wanted: Relation) -> bool:
        value = self.target.at(t)
        return value is not None and _HOLDS[wanted](value)

    def flips(
        self, wanted: Relation, source: np.random.Generator
    ) -> list[tuple[fmpq, Cell | None]]:
        """Where the target has this outcome: a random point of each cell, then rational roots."""
        cells = [] if wanted == Relation.ZERO else self.cells
        marks = self.roots + [wall for wall, _ in self.walls]
        stops: list[tuple[fmpq, Cell | None]] = [(inside(c, 1, source)[0], c) for c in cells]
        stops += [(root.value, None) for root in marks if root.rational]
        return [stop for stop in stops if self.gives(stop[0], wanted)]

    def guards_kept(self, t: fmpq) -> int:
        """How many guards hold at t before one fails."""
        for count, (i, guard) in enumerate(self.guards.items()):
            value = guard.at(t)
            if value is None or not _HOLDS[self.relations[i]](value):
                return count
        return len(self.guards)

    def allows(self, t: fmpq) -> bool:
        return self.target.at(t) is not None and self.guards_kept(t) == len(self.guards)

    def nearest(self, here: fmpq) -> tuple[fmpq, int | None]:
        """The allowed place where the target is nearest to zero, and the guard in the way."""
        stops: list[tuple[fmpq, int | None]] = [
            (wall.value + side * self.margin, guard)
            for wall, guard in self.walls
            for side in (0, -1, 1)
        ]
        stops += [(root.value, None) for root in self.target.turning_points()]
        ranked = [
            (abs(value), stop) for stop in stops if (value := self.target.at(stop[0])) is not None
        ]
        ranked.sort(key=lambda pair: pair[0])
        start = abs(self.target.at(here) or 0)
        nearer = (stop for distance, stop in ranked if distance <= start and self.allows(stop[0]))
        return next(nearer, (here, None))


def inside(cell: Cell, count: int, source: np.random.Generator) -> Point:
    """Random points of an open interval, no longer than they need be."""
    low, high = cell
    width = high - low
    step = fmpq(2) ** (width.p.bit_length() - width.q.bit_length() - 3)
    start = ((low + high) / 2 / step).floor()
    return tuple((start + t) * step for t in random_point(count, source))
