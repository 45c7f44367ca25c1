"""Choosing a branch whose inputs contain an open box: the first step of Proposition 5.4."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from flint import fmpq

from circuits.support.errors import ComputationError
from circuits.support.rationals import Point, to_rational
from circuits.support.settings import random_source
from extractor.concolic.runs import Run, cost, patience, probe, random_point, run_at, tightened
from extractor.concolic.search import Hunt
from realram.trace import Algorithm, Relation, Trace

_NEAR = fmpq(1, 1 << 30)
_ESCAPE_WORK = 2_000_000


def traces_for(
    algorithm: Algorithm,
    *,
    domain: str = "all",
    branch: Sequence[object] | None = None,
    near: Sequence[object] | None = None,
) -> list[Trace]:
    """The traces that a circuit can be made from, the one that suits truncation first."""
    if domain == "cube":
        graph, none = algorithm.extension().graph, np.empty(0, np.int32)
        point = random_point(graph.input_count, random_source("branch"))
        parameters = getattr(algorithm, "parameters", ())
        return [Trace(graph, algorithm.variables, point, none, none, (), 0, 0, 0, parameters)]
    if branch is not None:
        return [algorithm.trace(branch)]
    trace = generic_trace(algorithm, near)
    other = origin_trace(algorithm, trace) if near is None else None
    return [trace] if other is None else [other, trace]


def generic_trace(
    algorithm: Algorithm, near: Sequence[object] | None = None, *, domain: str = "all"
) -> Trace:
    """A branch with interior: each tested value that is zero at its point is zero identically.

    The point is random, or within about 2^-30 of `near`. If every point tried faults, the first
    fault is raised.
    """
    fault = None
    for run in _attempts(algorithm, None if near is None else tuple(map(to_rational, near))):
        if run.has_interior:
            return run.branch
        fault = fault or run.fault
        if run.cut_off:
            break
    raise fault or ComputationError(f"found no branch of {algorithm.name} that has interior")


def origin_trace(algorithm: Algorithm, trace: Trace) -> Trace | None:
    """Another branch than the generic `trace`, with no pole at the origin, if one is found.

    Near the origin, pivoting takes the pivots that are not zero there.
    """
    if trace.arithmetic.divides and has_branches(trace):
        origin = (fmpq(0),) * len(trace.variables)
        with suppress(ComputationError), tightened(**patience(trace)):
            near = generic_trace(algorithm, origin)
            if not np.isnan(probe(near.arithmetic, origin)[0]).all():
                return near
    return None


def has_branches(trace: Trace) -> bool:
    """Whether other points can do anything else than fault."""
    return bool((trace.relations != Relation.DIVISOR).any())


def _attempts(algorithm: Algorithm, near: Point | None) -> Iterator[Run]:
    source = random_source("branch")
    for attempt, bits in enumerate((16, 32, 48, 48)):
        point = random_point(len(algorithm.variables), source, bits)
        if near is not None:
            # Later attempts step towards the middle of the cube, which programs often require.
            steps = (-_NEAR if attempt > 1 and 2 * a > 1 else _NEAR for a in near)
            point = tuple(a + step * t for a, step, t in zip(near, steps, point, strict=True))
        run = run_at(algorithm, point)
        yield run
        if run.fault and near is None and run.trace is not None and not run.ties.any():
            # An open set of points faults, as outside a `require`: steer out of it.
            yield from Hunt(algorithm, run, _ESCAPE_WORK + 8 * cost(run.trace), {})
            return
