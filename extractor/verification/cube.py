"""Comparing two models on {0,1}ⁿ only. Off the cube, either may do anything."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

import numpy as np
from flint import fmpq

from circuits.evaluation.modular import primes, random_residues, residues
from circuits.model import Model
from circuits.properties.identity import identical
from circuits.support.errors import ComputationError
from circuits.support.progress import progress
from circuits.support.rationals import Point
from circuits.support.settings import random_source
from extractor.concolic.runs import Run, cost, patience, random_point, run_at, tightened
from extractor.concolic.search import Hunt, random_corners
from extractor.verification import witnesses
from extractor.verification.audit import Findings, hunting_work
from extractor.verification.identities import holds_without_proviso, nonaffine
from extractor.verification.report import Verification
from extractor.verification.sides import Side
from realram.errors import Fault
from realram.trace import Trace

_ENUMERATION_WORK = 6_000_000
_PROOF_WORK = 100_000_000
_SAMPLING_WORK = 1_000_000
_LEAST_SAMPLES = 16
_BITS = (fmpq(0), fmpq(1))


def _replay_cost(trace: Trace) -> float:
    """A plain run is cheaper than a traced one. A circuit takes no steps, and is cheaper yet."""
    return cost(trace) / 2 if trace.steps else 100 + len(trace.graph) / 100


def _finished(side: Side, corner: Point) -> Run:
    run = run_at(side, corner)
    if run.fault and run.cut_off:
        raise run.fault
    return run


class _Cube(Findings):
    def __init__(self, sides: Sequence[Side], total: bool) -> None:
        super().__init__(total)
        self.sides, self.count = sides, len(sides[0].variables)
        self.compared: set[str] = set()
        corners = islice(random_corners(self.count, random_source("cube")), 2)
        self.starts = [[_finished(side, corner) for side in sides] for corner in corners]
        traces = [run.trace for runs in self.starts for run in runs if run.trace]
        self.longest = max(traces, key=cost, default=None)
        self.cost = 1 + sum(map(_replay_cost, traces)) / len(self.starts)
        self.polynomials = [self._polynomial(side) for side in sides]

    def _polynomial(self, side: Side) -> Trace | None:
        """A branch with interior, if the model has one and it is multilinear."""
        with tightened(**patience(self.longest)):
            run = run_at(side, random_point(self.count, random_source("branch")))
        is_multilinear = run.has_interior and nonaffine([run.branch.arithmetic]) is None
        return run.branch if is_multilinear else None

    def _value(self, side: Side, corner: Point) -> fmpq | None:
        try:
            return side.value(corner)
        except Fault as fault:
            if fault.limit:
                raise
            self.faulted(side, Run(corner, None, fault), self._extension(side), None)
            return None

    def _extension(self, side: Side) -> Side | None:
        """The polynomial that a program computes around its poles."""
        trace = self.polynomials[side.number or 0]
        if trace is None or not trace.arithmetic.divides:
            return None
        model = Model(trace.arithmetic, side.variables)
        return Side(f"the traced branch of {side.name}", None, model, side.variables)

    def compare(self, corners: Iterator[Point], total: int | None = None) -> None:
        with progress("Comparing corners", total) as advance:
            while not self.witness and (corner := next(corners, None)) is not None:
                values = [self._value(side, corner) for side in self.sides]
                pair = [
                    self._extension(side) if value is None else side
                    for side, value in zip(self.sides, values, strict=True)
                ]
                if pair[0] and pair[1] and not self.witness:
                    self.compared.add("".join(map(str, corner)))
                    if values[0] is None or values[0] != values[1]:
                        self.witness = witnesses.difference(pair[0], pair[1])(corner)
                advance(1)

    def hunted(self) -> Iterator[Point]:
        for runs in self.starts:
            for side, start in zip(self.sides, runs, strict=True):
                if start.trace is not None:
                    work, limits = hunting_work(start.trace) / 2, patience(self.longest)
                    hunt = Hunt(side, start, work, limits, cube=True)
                    yield from (run.point for run in hunt if not run.cut_off)


def _differing_corner(first: Trace, second: Trace) -> Point:
    """A corner where multilinear polynomials differ: fix each variable so that they still do."""
    count = len(first.point)
    moduli = np.repeat(primes(1), 2)
    point = np.repeat(random_residues(count, moduli[:1], random_source("corner")), 2, axis=1)
    for variable in range(count):
        point[variable] = (0, 1)
        a, b = (residues(trace.arithmetic, moduli, point)[0][0] for trace in (first, second))
        point[variable] = a[0] == b[0]
    return tuple(_BITS[int(bit)] for bit in point[:, 0])


def verify_on_cube(sides: Sequence[Side], *, prove: bool, total: bool) -> Verification:
    """Enumerate the corners while that is cheap; beyond it, use the identity, sample and hunt."""
    cube = _Cube(sides, total)
    corners = 1 << cube.count
    result = Verification("tested", identity=False)
    if corners <= (_PROOF_WORK if prove else _ENUMERATION_WORK) / cube.cost:
        cube.compare(product(_BITS, repeat=cube.count), corners)
        result = result if cube.faults else Verification("proved")
    else:
        first, second = cube.polynomials
        if first and second and identical(first.arithmetic, second.arithmetic):
            proviso = not holds_without_proviso([first.arithmetic, second.arithmetic])
            result = Verification("tested", proviso=proviso)
        elif first and second:
            with suppress(ComputationError):
                cube.compare(iter([_differing_corner(first, second)]))
        samples = _LEAST_SAMPLES + int(_SAMPLING_WORK / cube.cost)
        cube.compare(islice(random_corners(cube.count, random_source("cube")), samples), samples)
        cube.compare(cube.hunted())
        result = replace(result, notes=(f"the 2^{cube.count} corners are too many to enumerate",))
    if not cube.compared and not cube.witness:
        raise next(run.fault for run in cube.starts[0] if run.fault)
    found = Verification("refuted", cube.witness) if cube.witness else result
    return replace(found, faults=tuple(cube.faults.values()), corners=len(cube.compared))
