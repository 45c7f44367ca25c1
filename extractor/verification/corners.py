"""Checking a program at the corners of the cube, which are all that a sum of f depends on.

A multilinear polynomial is fixed by its values at the corners. So once every corner agrees with the
traced polynomial, each answer about f is right, whatever the program does elsewhere.
"""

from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from circuits.domains.residues import multiply_lanes
from circuits.evaluation.fold import fold
from circuits.evaluation.modular import (
    lane_work,
    primes,
    random_residues,
    rational_residues,
    residues,
)
from circuits.ir.graph import Graph
from circuits.properties.identity import identical
from circuits.support.cost import SECOND, Budget, Work
from circuits.support.errors import ComputationError
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.rationals import Point, nearest_float
from circuits.support.settings import digest_of, random_source
from extractor.concolic.conditions import CornerConditions, has_comparisons
from extractor.concolic.points import BITS, EXTREME_CORNERS, corner_number, random_corners
from extractor.concolic.runs import PRIMES, tracing_work
from extractor.concolic.search import Search, usual_effort
from extractor.concolic.words import WordSearch
from extractor.verification.branches import BranchChecker
from extractor.verification.subjects import GraphAlgorithm, ModelUnderTest
from realram.errors import Fault, Place, SourceError
from realram.trace import WordTest

# Every query on a program that compares may wait this long, to be sure of its answer.
ENUMERATION_WORK = 2 * SECOND
# These are spent only on a program that tests its variables as bits, or whose corners look wrong.
_EXTENSION_WORK, _CONFIRMING_WORK, _STEERING_WORK = SECOND, SECOND, SECOND / 2
_SAMPLING_SHARE = 1 / 2  # random corners get less work than steering, which finds rarer branches
_UNCHECKED_SHARE = 1 / 4  # an estimate: a run that only shows its words needs no check
_CONFIRMED_FAULTS = 4  # a few runs tell faults from failures that only plain Python numbers have
ROUNDING = 1e-9  # a relative error that a function's own floats are allowed, as in `evaluate`
_CORNERS_AT_ONCE, _FLOATS_AT_ONCE = 1 << 12, 1 << 22  # these bound the memory at some megabytes

Table = list[Any]  # for each corner an fmpq, a rounded float, or None at a fault


class Coverage(NamedTuple):
    """Whether every corner was checked, and whether the program faults at some of them.

    `unflipped` is a comparison of words that depends on the corner, and only had one outcome.
    """

    is_complete: bool
    has_faults: bool = False
    unflipped: Place | None = None


def check_every_corner(checker: BranchChecker, model: ModelUnderTest) -> Coverage:
    """Check every corner, if they all take the traced branch or running them is affordable."""
    base = checker.base(model)
    is_one_branch = not has_comparisons(base) or (
        not base.parameters and CornerConditions(base).hold_everywhere
    )
    if is_one_branch and not model.may_hide_branches:
        return Coverage(True)
    with progress("Checking the corners"):
        return _Corners(checker, model).enumerate() or Coverage(False)


def check_many_corners(checker: BranchChecker, model: ModelUnderTest) -> Coverage:
    """Where the corners are too many to run, go after the branches that no trace shows.

    This follows the search, whose runs tell whether the program stores the outcomes of its tests.
    """
    conditions, corners = CornerConditions(checker.base(model)), _Corners(checker, model)
    is_suspect = (
        conditions.ignored_variable is not None or checker.reached[model.number].stores_outcomes
    )
    # An algorithm that mainly compares what it computes, as in pivoting, has no states to merge.
    may_merge = is_suspect or conditions.has_only_bit_tests or conditions.tests_most_bits
    with progress("Checking the corners"):
        if may_merge and corners.compare_extension():
            return Coverage(True)
        unflipped = corners.steer(_STEERING_WORK) if is_suspect or conditions.reads_bits else None
        # Only the extension can still show that the unseen outcome does no harm.
        if unflipped and not may_merge and not checker.witness and corners.compare_extension():
            return Coverage(True)
    return Coverage(False, corners.has_faults, unflipped)


def corner_table(model: ModelUnderTest, budget: Work) -> Table | None:
    """A program's results at all corners, in the order of the first model's variables."""
    assert not isinstance(model.source, GraphAlgorithm)
    table = model.source.corner_values(budget)
    if table is None or model.order is None:
        return table
    count = len(model.variables)
    places = np.arange(len(table)).reshape((2,) * count).transpose(np.argsort(model.order[:count]))
    return [table[place] for place in places.ravel().tolist()]


def extension_of(model: ModelUnderTest, budget: Work) -> Graph | None:
    """The multilinear extension of a program's results, if the budget allows. Raises `Fault`."""
    assert not isinstance(model.source, GraphAlgorithm)
    try:
        return model.common(model.source.extension(budget).graph)
    except ComputationError as error:  # past a limit, or it compares a free parameter
        if isinstance(error, Fault) and not error.limit:
            raise
        return None


class _Corners:
    """The corners of one program, with any free parameters at their defaults."""

    def __init__(self, checker: BranchChecker, model: ModelUnderTest) -> None:
        self.checker, self.model, self.runner = checker, model, checker.runner(model)
        self.count = len(model.variables)
        self.defaults = model.defaults
        self.graph = checker.graph.bound(self.defaults)
        self.run_work = tracing_work(checker.base(model))
        self.has_faults = False

    def check(self, corner: Point) -> bool:
        """Trace and check one corner, and say whether the run ended well."""
        run = self.runner.at(corner + self.defaults)
        self.checker.check(self.model, run)
        self.has_faults |= run.fault is not None
        return run.fault is None

    def enumerate(self) -> Coverage | None:
        """Compare the results of plain runs with the polynomial. None if that costs too much."""
        if self.count > np.log2(ENUMERATION_WORK / (PRIMES * lane_work(self.graph))):
            return None
        with self.runner.limits():
            table = corner_table(self.model, ENUMERATION_WORK)
        if table is None or (found := _suspects(table, self.graph)) is None:
            return None
        suspects, serious = found
        failures = [number for number, value in enumerate(table) if value is None]
        ended_well = [
            self.check(corner_number(n, self.count)) for n in failures[:_CONFIRMED_FAULTS]
        ]
        if any(ended_well):
            suspects, serious = failures + suspects, len(failures) + serious
        allowed = 1 + int(_CONFIRMING_WORK / self.run_work)
        for number in suspects[:allowed]:
            if not self.checker.witness:
                self.check(corner_number(number, self.count))
        return Coverage(serious <= allowed, self.has_faults)

    def compare_extension(self) -> bool:
        """Whether the extension, which merges the states of all corners, is the polynomial."""
        try:
            extension = extension_of(self.model, _EXTENSION_WORK)
        except Fault as fault:
            for corner in self.model.corners_at(fault):
                self.check(corner)
            return False
        except SourceError:  # a function that does not suit the cube may still compute p
            return False
        if extension is None:
            return False
        pair = extension.bound(self.defaults), self.graph
        if not all(map(_is_defined, pair)):
            return False
        if identical(*pair):
            return True
        self.check(differing_corner(*pair))
        return False

    def steer(self, work: Work) -> Place | None:
        """Check corners with each number of ones, and those where words take another turn.

        The result is a comparison of words that could not be steered to its other outcome.
        """
        source = random_source("sampled corners")
        each_weight = self.count + 1 + EXTREME_CORNERS
        samples = min(each_weight, int(_SAMPLING_SHARE * work / self.run_work))

        def word_tests(corner: Point) -> list[WordTest]:
            with self.runner.limits():
                return self.model.word_tests(corner + self.defaults)

        words = WordSearch(word_tests, self.count, _UNCHECKED_SHARE * self.run_work, Budget(work))
        corners = chain(islice(random_corners(self.count, source), samples), words.corners(source))
        while not self.checker.witness and (corner := next(corners, None)) is not None:
            self.check(corner)
        base = self.checker.base(self.model)
        conditions = CornerConditions(base)
        # Words may only be compared behind a rare comparison of reals, as in `t == 27 and k == 5`.
        if not self.checker.witness and conditions.tests_most_bits and len(conditions.others):
            for run in self._searched_runs(source):
                self.checker.check(self.model, run)
                if self.checker.witness:
                    break
                words.note(run.point[: self.count])
        return words.unflipped(base.steps)

    def _searched_runs(self, source: np.random.Generator) -> Search:
        """A concolic search that keeps to the corners, from a random one."""
        corner = tuple(BITS[bit] for bit in source.integers(2, size=self.count).tolist())
        effort = usual_effort(self.checker.base(self.model), faults=False)
        start = self.runner.at(corner + self.defaults)
        return Search(self.runner, start, effort, self.checker.box, corners=True)


def _suspects(table: Table, graph: Graph) -> tuple[list[int], int] | None:
    """The corners where the table differs from the graph, worst first, and how many are serious.

    A float that is off by little beside the largest value is not serious. The result is None if
    the graph has no values, as at a pole of its parameters.
    """
    table = [
        fmpq(int(v)) if isinstance(v, float) and abs(v) < 1 / ROUNDING and v % 1 == 0 else v
        for v in table
    ]
    exact = np.flatnonzero([isinstance(value, fmpq) for value in table])
    rounded = np.flatnonzero([isinstance(value, float) for value in table])
    values = [table[number] for number in exact.tolist()]
    moduli = primes(PRIMES, digest_of(graph.digest, values))
    if (expected := corner_residues(graph, moduli)) is None:
        return None
    differs = (np.abs(rational_residues(values, moduli) - expected[exact]) > 0).any(axis=1)
    suspects = exact[differs].tolist()
    if not len(rounded):
        return suspects, len(suspects)
    floats = np.array([table[number] for number in rounded.tolist()])
    errors = np.nan_to_num(np.abs(floats - _corner_floats(graph, rounded)), nan=np.inf)
    worst = np.argsort(-errors, kind="stable")
    serious = len(suspects) + int((errors > ROUNDING * np.abs(floats).max()).sum())
    return suspects + rounded[worst[(errors > ROUNDING * np.abs(floats))[worst]]].tolist(), serious


def _bits(numbers: Array, count: int) -> Array:
    """(variables, corners): the corners at these positions."""
    return np.asarray(numbers >> np.arange(count)[::-1, None] & 1, np.float64)


def _corner_floats(graph: Graph, numbers: Array) -> Array:
    """The graph at these corners in plain floats. A poor value only costs an exact run."""
    constants = [np.float64(nearest_float(constant)) for constant in graph.constants]
    values = np.empty(len(numbers))
    step = max(1, _FLOATS_AT_ONCE // len(graph))
    with np.errstate(all="ignore"):
        for start in range(0, len(numbers), step):
            bits = list(_bits(numbers[start : start + step], graph.variable_count))
            values[start : start + step] = fold(graph, bits, constants)[graph.output]
    return values


def corner_residues(graph: Graph, moduli: Array) -> Array | None:
    """(corners, primes): a multilinear polynomial at every corner, even at poles of its graph.

    The graph is evaluated on the cube shifted by a random point a, which meets no pole. The
    polynomial is affine in each variable, so p(0) = p(a) − a·(p(a + 1) − p(a)) moves the cube back,
    one variable at a time. The result is None if the graph is nowhere defined.

    >>> import realram
    >>> trace = realram.parse("input real x\\nreturn (3 * x + x * x) / x").trace([1])
    >>> corner_residues(trace.arithmetic, np.array([1000003.0])).ravel()
    array([3., 4.])
    """
    count, lanes = graph.variable_count, len(moduli)
    shift = random_residues(count, moduli, random_source("shift", graph.digest)) * graph.divides
    table = np.empty((1 << count, lanes))
    for start in range(0, len(table), _CORNERS_AT_ONCE):
        rows = table[start : start + _CORNERS_AT_ONCE]
        points = _bits(start + np.arange(len(rows)), count)[:, :, None] + shift[:, None, :]
        values, defined = residues(
            graph, np.tile(moduli, len(rows)), points.reshape(count, rows.size)
        )
        rows[:] = np.where(defined, values[0], np.nan).reshape(rows.shape)
    for variable in range(count if graph.divides else 0):
        low, high = table.reshape(1 << variable, 2, -1, lanes).swapaxes(0, 1)
        step = (high - low).reshape(-1, lanes)
        multiply_lanes(step, shift[variable].copy(), moduli)
        for half in (low, high):
            half -= step.reshape(half.shape)
            half += moduli * (half < 0)
    return None if np.isnan(table).all(axis=1).any() else table


def _is_defined(graph: Graph) -> bool:
    moduli = primes(PRIMES, graph.digest)
    points = random_residues(graph.input_count, moduli, random_source("defined", graph.digest))
    return bool(residues(graph, moduli, points)[1].any())


def differing_corner(first: Graph, second: Graph) -> Point:
    """A corner where two different multilinear polynomials differ.

    Their difference D is (1 − x)·D(0) + x·D(1) in each variable x, so one of D(0) and D(1) is not
    the zero polynomial. Each variable is fixed to keep it so, and whole blocks where they can be.
    """
    draw, count = digest_of(first.digest, second.digest), first.variable_count
    moduli = primes(1, draw)
    point = random_residues(first.input_count, moduli, random_source("corner", draw))

    def differ_with(block: slice, bit: int) -> bool:
        trial = point.copy()
        trial[block] = bit
        a, b = (residues(graph, moduli, trial)[0][0, 0] for graph in (first, second))
        return bool(a != b)

    blocks = [slice(0, count)]
    while blocks:
        block = blocks.pop()
        if differ_with(block, 0):
            point[block] = 0
        elif block.stop - block.start <= 1 or differ_with(block, 1):
            point[block] = 1
        else:
            middle = (block.start + block.stop) // 2
            blocks += [slice(middle, block.stop), slice(block.start, middle)]
    return tuple(BITS[int(bit)] for bit in point[:count, 0])
