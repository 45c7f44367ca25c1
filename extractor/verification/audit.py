"""Checking the branches that are reached against the polynomial of the traced one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.ir.graph import Graph
from circuits.model import Model
from circuits.properties.identity import identical
from circuits.support.cost import Budget
from circuits.support.errors import ComputationError
from circuits.support.progress import progress
from circuits.support.settings import random_source
from extractor.concolic.lines import zero_in_cube
from extractor.concolic.runs import (
    NEGLIGIBLE,
    Run,
    cost,
    patience,
    probe,
    random_point,
    run_at,
    tightened,
)
from extractor.concolic.search import Hunt
from extractor.verification import witnesses
from extractor.verification.identities import nonaffine, through_pole, without_poles
from extractor.verification.report import Verdict, Verification, Witness
from extractor.verification.sides import Side
from realram.trace import Trace

_WORK, _RUNS = 400_000, 6
_FAULTS = 8


def hunting_work(trace: Trace) -> float:
    """The budget: a fixed amount, and a few runs however long they are."""
    return _WORK + _RUNS * cost(trace)


class Findings:
    """What the runs have shown so far. With `total`, a fault is a refutation."""

    def __init__(self, total: bool) -> None:
        self.total = total
        self.notes: list[str] = []
        self.witness: Witness | None = None
        self.irrational: Witness | None = None
        self.faults: dict[object, Witness] = {}
        self.branches: set[tuple[int | None, int]] = set()

    def reached(self, side: Side, trace: Trace) -> None:
        if not isinstance(side.source, Model):
            self.branches.add((side.number, hash(trace.relations.tobytes())))

    def faulted(self, side: Side, run: Run, polynomial: Side | None, base: Trace | None) -> None:
        key = (side.number, run.cut_off or getattr(run.fault, "place", None))
        refutes = self.total and not run.cut_off
        if key not in self.faults and (refutes or len(self.faults) < _FAULTS):
            self.faults[key] = witnesses.fault(side, run, polynomial, base)
            self.witness = self.faults[key] if refutes else self.witness

    def verification(self, verdict: Verdict = "tested") -> Verification:
        return Verification(
            "refuted" if self.witness else verdict,
            self.witness,
            tuple(self.faults.values()),
            max(1, len(self.branches)),
            irrational=None if self.witness else self.irrational,
            notes=tuple(dict.fromkeys(self.notes)),
        )


class Audit(Findings):
    """Findings on `sides`, whose traced branches `traces` all compute one polynomial."""

    def __init__(
        self, sides: Sequence[Side], traces: Sequence[Trace], total: bool, prove: bool = False
    ) -> None:
        super().__init__(total)
        self.sides, self.traces, self.strict = sides, traces, total or prove
        for side, trace in zip(sides, traces, strict=True):
            self.reached(side, trace)
        self._guard_budget = Budget(_WORK / 8)
        self._smallest = min(traces, key=lambda trace: len(trace.arithmetic))

    @property
    def graph(self) -> Graph:
        return self._smallest.arithmetic

    @cached_property
    def polynomial(self) -> Side:
        """The model that stands for the polynomial: a circuit, if there is one."""
        if circuits := [side for side in self.sides if isinstance(side.source, Model)]:
            return circuits[0]
        first = self.sides[0]
        model = Model(without_poles(self.traces[0].arithmetic), first.variables)
        name = "its traced branch" if len(self.sides) == 1 else f"the traced branch of {first.name}"
        return Side(name, None, model, first.variables)

    def check_traces(self) -> None:
        """The traced branches must be one function, and it must be multilinear."""
        graphs = [trace.arithmetic for trace in self.traces]
        if len(graphs) == 2 and not identical(*graphs):
            # The polynomial is a circuit's, or else the first side's. The other one is wrong.
            side = self.sides[0 if self.polynomial is self.sides[1] else 1]
            self._refute(side, Run(self.base(side).point, self.base(side)))
        elif (variable := nonaffine(graphs)) is not None:
            self.witness = witnesses.not_affine(self.sides[0], variable, self.traces[0])

    def hunt(self) -> None:
        with progress("Hunting for other branches") as advance:
            for side, trace in zip(self.sides, self.traces, strict=True):
                runs = iter(
                    Hunt(side, Run(trace.point, trace), hunting_work(trace), patience(trace))
                )
                while not self.witness and (run := next(runs, None)):
                    self.check(side, run)
                    advance(1)

    def base(self, side: Side) -> Trace:
        return self.traces[side.number or 0]

    def check(self, side: Side, run: Run) -> None:
        """A branch must agree at its point and, if it has interior, as a polynomial."""
        if not run.fault:
            self.reached(side, run.branch)
        if run.irrational:
            self._check_irrational(side, run)
        elif run.fault:
            self.faulted(side, run, self.polynomial, self.base(side))
        elif not self._is_identical(run):
            if self._gives_up(side, run):
                self._note_guard(side, run)
            elif self._differs(run):
                self._refute(side, run)
            elif run.has_interior:
                self._search_nearby(side, run)

    def _refute(self, side: Side, run: Run) -> None:
        others = [other for other in self.sides if other not in (side, self.polynomial)]
        self.witness = witnesses.differing(side, [*others, self.polynomial], run, self.base(side))

    def _gives_up(self, side: Side, run: Run) -> bool:
        """Whether it returns 0 at its first tie, a pole of the traced branch off the unit cube.

        Rescaled algorithms do so, as their scale is zero only where a probability is. It counts
        like the fault that it avoids. Inside the cube, where f and MAR lie, it must be right.
        """
        return (
            not self.strict
            and run.fault is None
            and np.flatnonzero(run.ties).tolist() == [len(run.ties) - 1]
            and any(t < 0 or t > 1 for t in run.point)
            and not (run.residues[1][0] > 0).any()
            and bool(np.isnan(probe(self.base(side).arithmetic, run.point)[0]).all())
        )

    def _note_guard(self, side: Side, run: Run) -> None:
        if (side.number, "guard") not in self.faults and self._differs(run):
            witness = witnesses.differing(
                side,
                [self.polynomial],
                run,
                self.base(side),
                only=lambda point: self._gives_up(side, run_at(side, point)),
                work=witnesses.NOTE_WORK,
            )
            cause = f"{side.name} returns 0 to avoid a zero divisor outside [0, 1]^n, wrongly"
            self.faults[side.number, "guard"] = replace(witness, kind="guard", cause=cause)
        if (side.number, "guard") in self.faults:
            self._follow_guard(side, run)

    def _follow_guard(self, side: Side, run: Run) -> None:
        """The guard's surface may pass through the cube, where it has no excuse."""
        tested = run.branch.graph.select(run.branch.tested[-1:])
        if point := zero_in_cube(tested, self._guard_budget):
            with tightened(**patience(self.base(side))):
                inside = run_at(side, point)
            self.check(side, inside)

    @cached_property
    def _anywhere(self) -> np.ndarray:
        return probe(self.graph, self._smallest.point)[1][0]

    def _is_identical(self, run: Run) -> bool:
        return not (np.abs(run.residues[1][0] - self._anywhere) > 0).any()

    def _differs(self, run: Run) -> bool:
        expected = probe(self.graph, run.point)[0][0]
        if np.isnan(expected).all():
            limit = through_pole(self.graph, run.point, self._smallest.point)
            if limit is None:
                self.notes.append("a shortcut at a pole of the traced branch was too dear to check")
                return False
            expected = limit
        return bool((np.abs(run.residues[0][0] - expected) > 0).any())

    def _search_nearby(self, side: Side, run: Run) -> None:
        """Another polynomial on an open set agrees by accident: step aside, but stay inside."""
        source = random_source("nearby")
        for doubling in range(16):
            steps = random_point(len(run.point), source)
            scale = fmpq(1, 1 << (4 << doubling))
            point = tuple(t + scale * step for t, step in zip(run.point, steps, strict=True))
            with tightened(**patience(self.base(side))):
                nearby = run_at(side, point)
            if not nearby.fault and self._differs(nearby):
                return self._refute(side, nearby)
        return None

    def _check_irrational(self, side: Side, run: Run) -> None:
        if self.irrational or run.trace is None or run.cut_off or (run.fault and not self.total):
            return
        with suppress(ComputationError), tightened(**patience(run.trace)):
            value = None if run.fault else exact_values(run.trace.arithmetic, run.point)[0]
            expected = self.polynomial.value(run.point)
            if value is None or abs(value - expected) > NEGLIGIBLE:
                wrong = "faults" if run.fault else f"differs from {self.polynomial.name}"
                cause = f"{side.name} {wrong} at an irrational point, where VMAR is not defined"
                readings = side.reading(run.point, value), self.polynomial.read(run.point)
                witness = witnesses.make(side, run.point, "irrational", cause, readings=readings)
                self.irrational = replace(
                    witness, place=witnesses.parting(run.trace, self.base(side))
                )
