"""Steering into branches that are chosen by words, such as `if mask == 216` or `if total == 37`.

A trace shows no words, so branch negation cannot see these. But a program that tests its variables
as bits mostly adds something to a word for each one. So flip each bit of a corner in turn, see how
far the two sides of each word comparison move, and solve the subset-sum problem that makes them
meet. The difference of the two sides is Korel's (1990) branch distance.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from circuits.support.cost import Budget, Work
from circuits.support.rationals import Point
from extractor.concolic.points import BITS, moved, random_corners
from realram.trace import WordTest

_STARTS = 8  # the extreme corners, and two more; from one of them a comparison is mostly reached
_TABLE_BITS = 1 << 28  # the table of subset sums then takes 32 MB and some milliseconds
_WORD = 1 << 64


def corners_with_new_outcomes(
    word_tests: Callable[[Point], Sequence[WordTest]],
    count: int,
    run_work: Work,
    budget: Budget,
    source: np.random.Generator,
) -> Iterator[Point]:
    """Corners at which some comparison of words has an outcome that it had at no earlier one."""
    seen: set[tuple[int, bool]] = set()
    found: list[Point] = []

    def observe(corner: Point) -> dict[int, WordTest]:
        budget.spend(run_work)
        tests = word_tests(corner)
        outcomes = {(test.row, True) for test in tests if test.held}
        outcomes |= {(test.row, False) for test in tests if test.failed}
        if not outcomes <= seen:
            seen.update(outcomes)
            found.append(corner)
        return {test.row: test for test in tests}

    starts = deque(islice(random_corners(count, source), _STARTS))
    while starts and budget.left > count * run_work:
        start = starts.popleft()
        if not (tests := observe(start)):
            continue
        flipped = [observe(moved(start, index, 1 - start[index])) for index in range(count)]
        for row, test in tests.items():
            distance = test.left - test.right
            # A flip after which the comparison is not reached is of no use for it.
            moves = [t[row].left - t[row].right - distance if row in t else 0 for t in flipped]
            for flips in _closing_flips(distance, moves):
                if budget.left > 0 and not {(row, True), (row, False)} <= seen:
                    observe(tuple(BITS[(t == 1) != (i in flips)] for i, t in enumerate(start)))
        yield from found
        # Behind a new outcome there may be more comparisons.
        starts.extendleft(corner for corner in found if corner != start)
        found.clear()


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
