"""A program as a model: its verified trace answers every query, and no circuit is built."""

from fractions import Fraction
from typing import NoReturn

from flint import fmpq

from circuits.ir.builder import ZERO, Builder
from circuits.model import Model
from circuits.queries.evidence import ByName, Evidence, literal_weights
from circuits.support.errors import InputError
from circuits.support.rationals import to_fraction
from circuits.support.settings import configured
from extractor.branch import generic_trace, has_branches, origin_trace
from extractor.concolic.runs import Run
from extractor.verification.audit import Audit
from extractor.verification.identities import without_poles
from extractor.verification.report import Refuted, Verification
from extractor.verification.sides import Free, Subject, as_algorithm, sides_of

__all__ = ["as_algorithm", "half_domain_mar", "model", "refuse_on_half_domain"]


class VerifiedModel(Model):
    verification: Verification


def model(
    program: Subject,
    n: int | None = None,
    *,
    domain: str = "all",
    free: Free = (),
    semantics: str = "multilinear",
    seed: int | None = None,
) -> VerifiedModel:
    """The queries of Proposition 5.3, answered by replaying a trace. Raises `Refuted`."""
    with configured(seed=seed):
        [side] = sides_of([program], n)
        trace = generic_trace(side)
        audit = Audit([side], [trace], total=False)
        audit.check_traces()
        if audit.witness:
            raise Refuted(audit.verification())
        # Hard evidence is costly at poles. If they stay, a branch near the origin has few.
        graph = without_poles(trace.arithmetic)
        if graph.divides and (near := origin_trace(side, trace)):
            audit.check(side, Run(near.point, near))
            trace, graph = near, without_poles(near.arithmetic)
        if has_branches(audit.base(side)):
            audit.hunt()
    if audit.witness:
        raise Refuted(audit.verification())
    # Divisions are often there to keep floating point accurate.
    alternatives = [] if graph is trace.arithmetic else [trace.arithmetic]
    caveats = [fault.cause for fault in audit.faults.values() if fault.kind != "fault"]
    verified = VerifiedModel(graph, side.variables, caveats + audit.notes, alternatives)
    vars(verified)["verification"] = audit.verification()
    return verified


def half_domain_mar(
    program: Subject,
    evidence: Evidence = None,
    given: ByName = None,
    weights: ByName = None,
    *,
    n: int | None = None,
) -> Fraction:
    """MAR(m) = 2^free · p(m with ½ for each free variable) (Lemma 3.6), by one unverified run.

    It is for a program that is right on {0, ½, 1}ⁿ only.
    """
    if weights:
        refuse_on_half_domain("virtual evidence")
    algorithm = as_algorithm(program, n)
    names = Model(Builder(len(algorithm.variables)).finish(ZERO), algorithm.variables)
    literals = literal_weights(names, evidence, given, None)
    if any(one + zero == 0 for one, zero in literals):
        return Fraction(0)
    free = sum(one == zero for one, zero in literals)
    point = [fmpq(one) / (one + zero) for one, zero in literals]
    return to_fraction(algorithm.value(point) * 2**free)


def refuse_on_half_domain(query: str) -> NoReturn:
    raise InputError(
        f"{query} needs the polynomial outside {{0, 1/2, 1}}^n, but --domain half says that the "
        "program is right only there. That gives MAR alone (Lemma 3.6): the stronger queries can "
        "be #P-hard where MAR is easy (Section 4.1)"
    )
