"""Steering into branches that are chosen by words, such as `if mask == 216` or `if total == 37`.

A trace shows no words, so branch negation cannot see these. But a program that tests its variables
as bits mostly adds something to a word for each one. So flip each bit of a corner in turn, see how
far the two sides of each word comparison move, and solve the subset-sum problem that makes them
meet. The difference of the two sides is Korel's (1990) branch distance.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from circuits.support.cost import Budget, Work
from circuits.support.rationals import Point
from extractor.concolic.points import BITS, moved, random_corners
from realram.errors import Place
from realram.trace import WordTest

_STARTS = 8  # the extreme corners, and two more; from one of them a comparison is mostly reached
_VISITS = 4  # one visit to `k == 5` says little of what follows it, as in `k == 5 and m == 31`
_TABLE_BITS = 1 << 28  # the table of subset sums then takes 32 MB and some milliseconds
_WORD = 1 << 64


class WordSearch:
    """Plain runs at corners of `count` variables, and what their comparisons of words have done.

    `word_tests` makes one such run, which costs `run_work`.
    """

    def __init__(
        self,
        word_tests: Callable[[Point], Sequence[WordTest]],
        count: int,
        run_work: Work,
        budget: Budget,
    ) -> None:
        self._word_tests, self._count = word_tests, count
        self._run_work, self._budget = run_work, budget
        self._visits: Counter[tuple[int, bool]] = Counter()  # by row and outcome
        self._distances: dict[int, set[int]] = defaultdict(set)  # by row
        self._tests: dict[int, WordTest] = {}
        self._found: list[Point] = []  # corners with a new outcome, not yet handed out

    def corners(self, source: np.random.Generator) -> Iterator[Point]:
        """Corners at which some comparison has an outcome that it had at few earlier ones."""
        starts = deque(islice(random_corners(self._count, source), _STARTS))
        for start in starts:  # whatever the budget, these show which words follow the bits
            self._observe(start)
        while True:
            yield from self._found
            self._found.clear()
            if not starts or self._budget.left <= self._count * self._run_work:
                return
            yield from self._steer_from(starts.popleft(), source)
            # Behind a new outcome there may be more comparisons.
            starts.extendleft(self._found)

    def note(self, corner: Point) -> None:
        """Take in a corner that another search has found."""
        self._observe(corner, is_aimed=False)

    def unflipped(self, steps: int) -> Place | None:
        """A comparison whose operands depend on the corner, but which always came out one way.

        The other outcome leads to code that no run has checked. An inequality is left out if its
        operands vary by less than the `steps` of a run. It then mostly bounds a loop's index, and
        a threshold on a count would have been crossed at the extreme corners.
        """
        for row, test in self._tests.items():
            spread = max(self._distances[row]) - min(self._distances[row])
            if not self._least_visits(row) and spread > (0 if test.is_equality else steps):
                return test.place
        return None

    def _least_visits(self, row: int) -> int:
        return min(self._visits[row, True], self._visits[row, False])

    def _steer_from(self, start: Point, source: np.random.Generator) -> Iterator[Point]:
        """Aim at each comparison's rarer outcome, and give the corners that reach one again."""
        if not (tests := self._observe(start, is_aimed=False)):
            return
        # In a fixed order, equal moves would lead to the same corner from every start.
        order = source.permutation(self._count).tolist()
        flipped = [self._observe(moved(start, i, 1 - start[i]), is_aimed=False) for i in order]
        for row, test in tests.items():
            distance = test.left - test.right
            # A flip after which the comparison is not reached is of no use for it.
            moves = [t[row].left - t[row].right - distance if row in t else 0 for t in flipped]
            for positions in _closing_flips(distance, moves):
                flips = {order[position] for position in positions}
                if self._budget.left > 0 and (visits := self._least_visits(row)) < _VISITS:
                    corner = tuple(BITS[(t == 1) != (i in flips)] for i, t in enumerate(start))
                    self._observe(corner)
                    if 0 < visits < self._least_visits(row):
                        yield corner

    def _observe(self, corner: Point, is_aimed: bool = True) -> dict[int, WordTest]:
        """Run at the corner, and note what its comparisons did.

        A corner that is not aimed lies beside an earlier one, so only its new outcomes count.
        """
        self._budget.spend(self._run_work)
        tests = {test.row: test for test in self._word_tests(corner)}
        outcomes = {(row, True) for row, test in tests.items() if test.held}
        outcomes |= {(row, False) for row, test in tests.items() if test.failed}
        if new := outcomes - self._visits.keys():
            self._found.append(corner)
        self._visits.update(outcomes if is_aimed else new)
        self._tests |= tests
        for row, test in tests.items():
            self._distances[row].add(test.left - test.right)
        return tests


def _closing_flips(distance: int, moves: list[int]) -> Iterator[set[int]]:
    """Sets of flips that bring the distance to zero, or to either side of it, if their moves add.

    Words wrap around, so a huge move may also be a small one in the other direction.
    """
    signed = [(move + _WORD // 2) % _WORD - _WORD // 2 for move in (distance, *moves)]
    for start, *steps in dict.fromkeys([(distance, *moves), tuple(signed)]):
        if any(steps):
            # With every negative move made first, each choice that is left adds to the distance.
            lowest = {index for index, step in enumerate(steps) if step < 0}
            gap = -start - sum(steps[index] for index in lowest)
            yield lowest ^ subset_with_sum([*map(abs, steps)], gap)
            yield lowest
            yield {index for index, step in enumerate(steps) if step > 0}


def subset_with_sum(sizes: Sequence[int], target: int) -> set[int]:
    """Positions of sizes that add up to the target, or else of some that stay below it.

    The greedy choice is right where each size exceeds the sum of the smaller ones, as in a mask.
    Otherwise a table of all sums is used, if the target is small enough (Bellman, 1957).

    >>> subset_with_sum([1, 2, 4, 8], 5), subset_with_sum([5, 4, 3], 7)
    ({0, 2}, {1, 2})
    """
    chosen, rest = set(), target
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        if 0 < sizes[index] <= rest:
            chosen.add(index)
            rest -= sizes[index]
    if rest <= 0 or target * len(sizes) > _TABLE_BITS:
        return chosen
    sums = [1]  # bit s of entry i says whether the first i sizes can make s
    for size in sizes:
        shifted = sums[-1] << size if size <= target else 0
        sums.append((sums[-1] | shifted) & (2 << target) - 1)
    if not sums[-1] >> target:
        return chosen
    chosen, rest = set(), target
    for index in reversed(range(len(sizes))):
        if not sums[index] >> rest & 1:
            chosen.add(index)
            rest -= sizes[index]
    return chosen
