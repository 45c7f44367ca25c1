"""Covering the whole computation tree, with z3 to find a point on each branch or show it empty."""

from time import monotonic
from typing import Any

from flint import fmpq, fmpq_mpoly

from circuits.support.errors import InputError
from circuits.support.progress import progress
from circuits.support.rationals import to_rational
from extractor.concolic.runs import CLOSE_BITS, Run, patience, run_at, run_near, tightened
from extractor.verification.audit import Audit
from extractor.verification.expansion import Quotient, Unproved, expand
from extractor.verification.sides import Side
from realram.trace import Relation

try:
    import z3
except ImportError:
    raise InputError('a proof needs z3: run pip install ".[prove]" in the checkout') from None

SECONDS = 30
_VARIABLES = 1000
_TERMS = 5000
_DEGREE = 200

Formula = Any


def prove_all(audit: Audit) -> str | None:
    """Check every branch of every side. Returns why the proof is incomplete, if it is."""
    try:
        if len(audit.sides[0].variables) > _VARIABLES:
            raise Unproved(f"there are more than {_VARIABLES:,} variables")
        prover = _Prover(audit)
        for side in audit.sides:
            prover.cover(side)
    except Unproved as gap:
        return str(gap)
    return prover.gap


class _Prover:
    def __init__(self, audit: Audit) -> None:
        self.audit, self.deadline = audit, monotonic() + SECONDS
        self.gap: str | None = None
        [self.polynomial] = expand(audit.graph, self.deadline)
        above, below = self.polynomial.numerator, self.polynomial.denominator
        if not below.is_constant() or max(above.degrees(), default=0) > 1:
            raise Unproved("the traced branch is not multilinear")
        self.context = z3.Context()  # the default one cannot be shared by threads
        names = range(len(audit.sides[0].variables))
        self.variables = [z3.Real(f"x{i}", self.context) for i in names]

    def cover(self, side: Side) -> None:
        """Split what is left of each region by the conditions of one run inside it."""
        base = self.audit.base(side)
        regions = self._settle(side, Run(base.point, base), [])
        with progress("Proving") as advance:
            while regions and not self.audit.witness:
                region = regions.pop()
                if run := self._run_within(side, region):
                    regions += self._settle(side, run, region)
                    advance(1)
        if self.audit.witness:
            raise Unproved("it is refuted")

    def _settle(self, side: Side, run: Run, region: list[Formula]) -> list[list[Formula]]:
        """Check the run's branch, and return the parts of the region that lie outside it."""
        if run.cut_off or run.trace is None:
            raise Unproved("a run was cut off")
        result, *tested = expand(run.trace.graph, self.deadline)
        relations = map(Relation, run.trace.relations.tolist())
        path = [
            self._condition(value, relation)
            for value, relation in zip(tested, relations, strict=True)
        ]
        if run.fault:
            is_wrong = self.audit.total
        else:
            error = (result - self.polynomial).numerator
            is_wrong = error != 0 and bool(self._run_within(side, [*path, self._term(error) != 0]))
        if is_wrong:
            self.gap = "a branch is wrong, but no rational point of it was found"
        known, outside = {formula.get_id() for formula in region}, []
        for condition, opposite in zip(path, map(_opposite, path), strict=True):
            if opposite.get_id() in known:
                raise Unproved("a branch with irrational points could not be entered")
            if condition.get_id() not in known:
                outside.append([*region, opposite])
                region = [*region, condition]
                known.add(condition.get_id())
        return outside

    def _run_within(self, side: Side, region: list[Formula]) -> Run | None:
        """Run, and check, at some point of the region; None if it is empty."""
        solver = z3.SolverFor("QF_NRA", ctx=self.context)
        solver.set(timeout=max(1, int(1000 * (self.deadline - monotonic()))))
        solver.add(*region)
        answer = solver.check()
        if answer == z3.unsat:
            return None
        if answer == z3.unknown:
            if "interrupted from keyboard" in solver.reason_unknown():
                raise KeyboardInterrupt
            late = monotonic() + 0.1 > self.deadline
            raise Unproved("the time ran out" if late else "z3 could not decide a branch")
        values = [solver.model().eval(x, model_completion=True) for x in self.variables]
        is_rational = all(map(z3.is_rational_value, values))
        with tightened(**patience(self.audit.base(side))):
            run = (run_at if is_rational else run_near)(side, tuple(map(_approximation, values)))
        self.audit.check(side, run)
        return run

    def _condition(self, value: Quotient, relation: Relation) -> Formula:
        """The denominator is not zero, by the earlier conditions on divisors."""
        term = self._term(value.numerator)
        if relation in (Relation.POSITIVE, Relation.NONPOSITIVE):
            positive = term * self._term(value.denominator) > 0
            return positive if relation == Relation.POSITIVE else z3.Not(positive)
        return term == 0 if relation == Relation.ZERO else z3.Not(term == 0)

    def _term(self, polynomial: fmpq_mpoly) -> Formula:
        if len(polynomial) > _TERMS or polynomial.total_degree() > _DEGREE:
            raise Unproved("a condition is too large for z3")
        terms = [z3.RealVal(0, self.context)]
        for powers, coefficient in polynomial.terms():
            factors = [
                x for x, power in zip(self.variables, powers, strict=True) for _ in range(power)
            ]
            terms.append(z3.Product(z3.RealVal(str(coefficient), self.context), *factors))
        return z3.Sum(terms)


def _opposite(formula: Formula) -> Formula:
    return formula.arg(0) if z3.is_not(formula) else z3.Not(formula)


def _approximation(value: Any) -> fmpq:
    rational = value if z3.is_rational_value(value) else value.approx(CLOSE_BITS // 3)
    return to_rational(rational.as_string())
