"""Proposition 5.4: from a real RAM for VMAR(f) to a finally multilinear circuit for p."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from time import process_time
from typing import Any

import numpy as np

from circuits.circuit import Circuit
from circuits.properties.identity import identical
from circuits.support.errors import InputError
from circuits.support.progress import progress
from circuits.support.rationals import Point, to_fraction, to_rational
from circuits.support.settings import configured, settings
from extractor.branch import generic_trace, origin_trace
from extractor.divisions.choice import (
    Plan,
    best_plan,
    degree_within,
    textbook_plan,
    textbook_size,
    too_large,
)
from extractor.divisions.points import expansion_points, is_pole, residues_at
from extractor.explanation import explain
from extractor.verification import Refuted, Verification, check_multilinear, verify_circuit
from extractor.verification.sides import Subject, as_algorithm
from realram.trace import Algorithm, Relation, Trace

METHODS = ("best", "textbook")


@dataclass(frozen=True)
class Extraction:
    """Each stage of an extraction. `circuit` is None if the program was refuted before it."""

    trace: Trace
    verification: Verification
    circuit: Circuit | None = None
    method: str = "none"
    expansion_point: tuple[Fraction, ...] | None = None
    degree: int | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # of processor time, by stage

    @property
    def trace_gates(self) -> int:
        return self.trace.arithmetic.gates

    @property
    def textbook_gates(self) -> int:
        return textbook_size(self.trace.arithmetic, len(self.trace.variables))

    def explain(self) -> str:
        """The homogeneous parts H_k of each gate of a small trace."""
        return explain(self.trace, self.expansion_point, self.degree)


def extract(program: Subject, n: int | None = None, **options: Any) -> Circuit:
    """The verified circuit of a program, or of a Python function of `n` variables.

    Takes the options of `extraction`, and raises `Refuted` if the check fails.
    """
    result = extraction(program, n, **options)
    if result.circuit is None or result.verification.verdict == "refuted":
        raise Refuted(result.verification)
    return result.circuit


def extraction(
    program: Subject,
    n: int | None = None,
    *,
    method: str = "best",
    branch: Sequence[object] | None = None,
    expand_at: Sequence[object] | None = None,
    degree: int | None = None,
    prove: bool = False,
    total: bool = False,
    seed: int | None = None,
    max_gates: int | None = None,
) -> Extraction:
    """Trace a branch, remove its divisions, and verify the circuit.

    `branch` takes that point's branch and checks against it alone. `expand_at` and `degree` ask
    for the textbook truncation at that point or degree.
    """
    check_method(method)
    if degree is not None and degree < 0:
        raise InputError(f"the degree cannot be negative, and is {degree}")
    is_textbook = method == "textbook" or expand_at is not None or degree is not None
    seconds: dict[str, float] = {}
    with configured(seed=seed, max_gates=max_gates):
        algorithm = as_algorithm(program, n)
        centre = None if expand_at is None else tuple(map(to_rational, expand_at))
        if centre is not None and len(centre) != len(algorithm.variables):
            count = len(algorithm.variables)
            raise InputError(f"the expansion point has {len(centre)} coordinates, not {count}")
        with _timed(seconds, "trace"):
            traces = _traces(algorithm, branch, centre)
        with _timed(seconds, "verify"):
            refutation = check_multilinear(algorithm, traces[0])
        if refutation is not None:
            point = None if centre is None else tuple(map(to_fraction, centre))
            return Extraction(traces[0], refutation, None, "none", point, degree, seconds)

        with _timed(seconds, "plan"):
            if is_textbook:
                trace, plan = traces[0], _textbook(traces[0], centre, degree)
            else:
                trace, plan = _best(traces)
        with _timed(seconds, "build"):
            graph = plan.build()
        with _timed(seconds, "verify"):
            circuit = Circuit(graph, trace.variables, alternatives=[trace.arithmetic])
            # If the traced branches disagree, the one that the circuit misses is the witness.
            others = (t for t in traces if t is not trace)
            rivals = (t for t in others if not identical(t.arithmetic, trace.arithmetic))
            verification = verify_circuit(
                algorithm,
                next(rivals, traces[-1]),
                circuit,
                hunt=branch is None,
                prove=prove,
                total=total,
            )
        point = None if plan.point is None else tuple(map(to_fraction, plan.point))
        if degree is None:
            smaller = graph if graph.gates <= 4 * trace.arithmetic.gates else trace.arithmetic
            degree = degree_within(smaller, len(trace.variables))
        return Extraction(trace, verification, circuit, plan.method, point, degree, seconds)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"the method is {' or '.join(METHODS)}, not {method!r}")


def _traces(
    algorithm: Algorithm, branch: Sequence[object] | None, centre: Point | None
) -> list[Trace]:
    """The branches to choose from, the one that suits truncation first."""
    if branch is not None:
        return [algorithm.trace(branch)]
    trace = generic_trace(algorithm, centre)
    near = origin_trace(algorithm, trace) if centre is None else None
    return [trace] if near is None else [near, trace]


def _best(traces: list[Trace]) -> tuple[Trace, Plan]:
    best, budget = None, settings().max_gates
    for trace in traces:
        graph = trace.arithmetic
        plan = best_plan(graph, graph.variable_count, budget, series=trace is traces[0])
        if plan is not None:
            best, budget = (trace, plan), plan.gates - 1
            if plan.gates <= graph.gates:
                break
    if best is None:
        raise too_large()
    return best


def _textbook(trace: Trace, centre: Point | None, degree: int | None) -> Plan:
    graph = trace.arithmetic
    if centre is None:
        centre = expansion_points(graph)[0]
    elif is_pole(graph, centre):
        vanishes = residues_at(trace.graph, centre)[trace.tested] == 0
        site = trace.sites[np.argmax(vanishes & (trace.relations != Relation.ZERO))]
        cause = "a divisor is zero at the expansion point, as this value is; choose another point"
        raise InputError(trace.places[site].explain(cause))
    limit = graph.variable_count if degree is None else degree
    plan = textbook_plan(graph, limit, centre, settings().max_gates)
    if plan is None:
        raise too_large()
    return plan


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = process_time()
    with progress(stage):
        yield
    seconds[stage] = seconds.get(stage, 0.0) + process_time() - start
