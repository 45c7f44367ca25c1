"""The order of the checks on traced programs, and the verdict that follows from them.

The traced branch must be multilinear. Then the corners are checked, since sums of f depend on them
alone, then the other branches that a concolic search reaches, and last, on request, all branches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from circuits.ir.analyses import holds_variable
from circuits.support.errors import InputError
from circuits.support.wording import option
from extractor.branch import box_of
from extractor.concolic.conditions import CornerConditions, has_comparisons
from extractor.verification.branches import BranchChecker
from extractor.verification.corners import Coverage, check_every_corner, check_many_corners
from extractor.verification.proviso import needs_proviso
from extractor.verification.report import Verification, Witness
from extractor.verification.subjects import ModelUnderTest
from realram.trace import Trace


@dataclass(frozen=True)
class Claim:
    """What is to be checked, in the terms of `verify`.

    Without `faults`, the search does not look for zero divisors, which change no answer.
    """

    domain: str = "all"
    one_branch: bool = False
    prove: bool = False
    total: bool = False
    faults: bool = True


def verdict_on(
    models: Sequence[ModelUnderTest],
    traces: Sequence[Trace],
    claim: Claim,
    others: Sequence[Trace] = (),
) -> Verification:
    """`traces` has one branch of each model, and `others` are more branches of the first."""
    if claim.prove:
        if claim.one_branch:
            raise InputError("a proof covers every branch, so it cannot be limited to one")
        from extractor.verification.proof import prove_all  # z3 is optional, and slow to import
    checker = BranchChecker(models, traces, claim.domain, claim.total)
    checker.check_traces(others)
    coverages = [_explore(checker, model, claim) for model in models]
    gap = prove_all(checker) if claim.prove and not checker.witness else None
    found = Verification(
        "tested",
        faults=tuple(checker.faults.values()),
        branches=checker.branch_count,
        notes=tuple(checker.notes),
    )
    if checker.witness:
        result = _refuted(found, checker, checker.witness)
    elif claim.prove and not gap:
        result = replace(found, verdict="proved", every_corner=True)
    else:
        result = replace(
            found,
            every_corner=all(coverage.is_complete for coverage in coverages),
            irrational=checker.irrational,
            identity=True,
            proviso=needs_proviso([trace.arithmetic for trace in traces]),
            notes=(*found.notes, f"not proved: {gap}") if gap else found.notes,
        )
        for model, coverage in zip(models, coverages, strict=True):
            if not claim.one_branch and (doubt := _doubt(checker, model, coverage)):
                hints = (_cube_hint(model),)
                result = replace(result, verdict="undecided", doubt=doubt, hints=hints)
    return with_notes(result, models)


def _explore(checker: BranchChecker, model: ModelUnderTest, claim: Claim) -> Coverage:
    """Check a model's corners and its other branches, until something refutes it."""
    compares = has_comparisons(checker.base(model))
    if claim.one_branch or checker.witness:
        return Coverage(not compares)
    # On the cube, each branch is a whole extension, and only free parameters choose among them.
    coverage = Coverage(True) if claim.domain == "cube" else check_every_corner(checker, model)
    if not checker.witness and (claim.faults or compares):
        corners_agree = coverage.is_complete and not model.parameters
        checker.search(model, claim.faults, corners_agree)
    if checker.witness or coverage.is_complete:
        return coverage
    return check_many_corners(checker, model)


def _refuted(found: Verification, checker: BranchChecker, witness: Witness) -> Verification:
    found = replace(found, verdict="refuted", witness=witness)
    if (model := checker.wrong_model) is None:
        return found
    stores = checker.reached[model.number].stores_outcomes
    hints = hints_for(witness, model, checker.base(model), checker.domain, stores)
    return replace(found, hints=tuple(hints))


def _doubt(checker: BranchChecker, model: ModelUnderTest, coverage: Coverage) -> str | None:
    """Why the traced polynomial cannot be taken for f, if it cannot.

    A definition such as "1 if the queens are safe" computes 0 on nearly every branch, so testing
    can hardly refute it. It is known by tests whose outcomes do not show in the arithmetic.
    """
    # A definition that faults wherever it is not zero leaves a constant that nothing refutes.
    is_constant = not holds_variable(checker.graph).any()
    if coverage.is_complete and not (coverage.has_faults and is_constant):
        return None
    conditions = CornerConditions(checker.base(model))
    unchecked = f"its 2^{len(model.variables)} corners are too many to check"
    if coverage.is_complete:
        unchecked = "it faults at a corner"
    if (ignored := conditions.ignored_variable) is not None:
        name = model.variables[ignored]
        return f"{model.name} tests {name}, its traced result does not use {name}, and {unchecked}"
    if place := coverage.unflipped:
        return (
            f"{model.name} compares words that depend on its variables at {place}, "
            f"only one outcome was reached, and {unchecked}"
        )
    reached = checker.reached[model.number]
    # A test of bits that leads to a fault is a `require`, and has no other use.
    only_reads_bits = conditions.has_only_bit_tests and not coverage.has_faults
    is_unused = not reached.has_other_results and (only_reads_bits or reached.stores_outcomes)
    # A right shortcut gives other results too, but says nothing of what the stored outcomes do.
    is_hidden = conditions.has_only_bit_tests and reached.stores_outcomes
    if is_unused or (is_hidden and not reached.uses_stored_outcomes):
        return (
            f"{model.name} tests its variables, no branch that uses the outcomes was reached, "
            f"and {unchecked}"
        )
    return None


def hints_for(
    witness: Witness,
    model: ModelUnderTest,
    trace: Trace,
    domain: str,
    stores_outcomes: bool = False,
) -> Iterator[str]:
    """The narrower claims that a refuted program may still meet."""
    if model.is_graph or domain == "cube":
        return
    # A traced branch that is not affine is so everywhere, wherever its witness lies.
    point = trace.point if witness.kind == "not affine" else witness.inputs
    if point not in box_of("unit", len(model.variables)):
        yield (
            f"this point is outside [0, 1]^n; if {model.name} is meant for probabilities only, "
            f"use {option('domain', 'unit')}"
        )
    conditions = CornerConditions(trace)
    tests_bits = conditions.reads_bits or conditions.ignored_variable is not None
    is_at_corner = all(t in (0, 1) for t in witness.point)
    is_last_resort = domain == "unit" or witness.kind == "not affine"
    if tests_bits or stores_outcomes or is_at_corner or is_last_resort:
        yield _cube_hint(model)


def _cube_hint(model: ModelUnderTest) -> str:
    return f"if {model.name} only defines f on bits, use {option('domain', 'cube')}"


def with_notes(result: Verification, models: Sequence[ModelUnderTest]) -> Verification:
    """Add what the runs of a Python function have noted, such as a float that met a real."""
    noted = [note for model in models for note in getattr(model.source, "notes", ())]
    return replace(result, notes=tuple(dict.fromkeys([*result.notes, *noted])))
