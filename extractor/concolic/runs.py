"""One traced run at a point: how it ended, which tests were ties, and what it cost."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.evaluation.modular import primes, random_residues, rational_residues, residues
from circuits.ir.graph import Graph
from circuits.support.errors import ComputationError, LimitError
from circuits.support.kernels import Array
from circuits.support.rationals import Point
from circuits.support.settings import configured, random_source, settings
from realram.errors import Fault, Place
from realram.trace import Algorithm, Relation, Trace

LANES = 4
# An irrational point is approximated to CLOSE_BITS; there, what is below NEGLIGIBLE counts as zero.
CLOSE_BITS = 600
NEGLIGIBLE = fmpq(1, 1 << CLOSE_BITS // 2)


def cost(trace: Trace) -> float:
    """The work of tracing this branch and checking it."""
    size = len(trace.graph) / 8 + len(trace.graph.constants) + 2 * len(trace.relations)
    return 600 + 5 * len(trace.point) + size + trace.effort / 200


def tightened(**limits: int) -> AbstractContextManager[None]:
    """Lower limits for a block; one that the user has set lower stays."""
    return configured(**{name: min(to, getattr(settings(), name)) for name, to in limits.items()})


def patience(trace: Trace | None) -> dict[str, int]:
    """The limits that cut off a run that is far longer than this one."""
    if trace is None:
        return {}
    return {
        "max_steps": 100_000_000 + 16 * trace.effort,
        "max_gates": 100_000 + 16 * len(trace.graph),
        "max_bits": 1 << 20,
    }


def random_point(count: int, source: np.random.Generator, bits: int = 16) -> Point:
    """Distinct short fractions between 0 and 1."""
    half = 1 << min(60, bits + count.bit_length())
    return tuple(fmpq(2 * k + 1, 2 * half) for k in source.choice(half, count, False).tolist())


def moved(point: Point, variable: int, value: fmpq) -> Point:
    return (*point[:variable], value, *point[variable + 1 :])


def probe(graph: Graph, point: Point) -> tuple[Array, Array]:
    """Residues of each output at `point`, and at a random point that the seed fixes.

    Both have LANES columns, one for each prime; a column is NaN where a divisor vanishes.
    """
    moduli = primes(LANES)
    anywhere = random_residues(len(point), moduli, random_source("probe"))
    both = np.hstack((rational_residues(point, moduli), anywhere))
    values, defined = residues(graph, np.tile(moduli, 2), both)
    values[:, ~defined] = np.nan
    return values[:, :LANES], values[:, LANES:]


@dataclass(frozen=True, eq=False)
class Run:
    """`trace` goes up to the fault, if there is one. An `irrational` point is approximate."""

    point: Point
    trace: Trace | None
    fault: ComputationError | None = None
    irrational: bool = False

    @property
    def cut_off(self) -> bool:
        return isinstance(self.fault, LimitError) or bool(getattr(self.fault, "limit", None))

    @property
    def branch(self) -> Trace:
        assert self.trace is not None
        return self.trace

    @cached_property
    def residues(self) -> tuple[Array, Array]:
        return probe(self.branch.graph, self.point)

    @cached_property
    def varies(self) -> Array:
        """For each condition, whether its value is other than zero identically."""
        return np.asarray((self.residues[1][1:] > 0).any(axis=1))

    @cached_property
    def ties(self) -> Array:
        """For each condition, whether its value is zero here, without being zero identically."""
        relations = self.branch.relations
        may_tie = (relations == Relation.ZERO) | (relations == Relation.NONPOSITIVE)
        if not may_tie.any():
            return may_tie
        return may_tie & self.varies & ~(self.residues[0][1:] > 0).any(axis=1)

    @property
    def has_interior(self) -> bool:
        """Whether the run ends well, and an open box around its point takes the same branch."""
        return self.fault is None and not self.irrational and not self.ties.any()


def run_at(algorithm: Algorithm, point: Point, zeros: Sequence[int] = ()) -> Run:
    """Trace at `point`; the conditions numbered in `zeros` take their value as zero."""
    try:
        trace = algorithm.trace(point, zeros)
    except (Fault, LimitError) as fault:
        return Run(point, getattr(fault, "trace", None), fault, bool(zeros))
    return Run(point, trace, None, bool(zeros))


def run_near(algorithm: Algorithm, point: Point) -> Run:
    """The run at the irrational point that `point` approximates."""
    zeros: list[int] = []
    while not (run := run_at(algorithm, point, zeros)).cut_off and run.trace is not None:
        start = zeros[-1] + 1 if zeros else 0
        try:
            values = exact_values(run.trace.graph.select(run.trace.tested[start:]), point)
        except ComputationError:
            break
        small = [start + i for i, value in enumerate(values) if 0 < abs(value) < NEGLIGIBLE]
        if not small:
            break
        zeros.append(small[0])
    return run


def place_of(trace: Trace, condition: int) -> Place:
    return trace.places[int(trace.sites[condition])]
