"""The verifier's entry points, and the order of its checks.

The traced branch must be multilinear. Then the corners are checked, since sums of f depend on them
alone, then the other branches that a concolic search reaches, and last, on request, all branches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from circuits.ir.analyses import holds_variable
from circuits.ir.variables import Semantics
from circuits.model import Model
from circuits.properties.identity import identical
from circuits.support.errors import InputError
from circuits.support.settings import configured
from circuits.support.wording import option
from extractor.branch import (
    box_of,
    check_domain,
    chosen_trace,
    extended_algorithm,
    extension_trace,
    generic_trace,
)
from extractor.concolic.conditions import CornerConditions, has_comparisons
from extractor.verification import witnesses
from extractor.verification.branches import BranchChecker
from extractor.verification.corners import Coverage, check_every_corner, check_many_corners
from extractor.verification.cube import verify_on_cube
from extractor.verification.multilinearity import quickly_nonaffine
from extractor.verification.proviso import needs_proviso
from extractor.verification.report import Verification, Witness
from extractor.verification.subjects import (
    Free,
    GraphAlgorithm,
    ModelUnderTest,
    Subject,
    models_under_test,
)
from realram.trace import Algorithm, Trace


def verify(
    first: Subject | Model,
    second: Subject | Model | None = None,
    *,
    n: int | None = None,
    on: Literal["everywhere", "cube"] = "everywhere",
    domain: str = "all",
    free: Free = (),
    semantics: str = "multilinear",
    prove: bool = False,
    total: bool = False,
    branch: Sequence[object] | None = None,
    seed: int | None = None,
    names: Sequence[str] = (),
) -> Verification:
    """Check that a model computes a multilinear polynomial, or that two compute the same one.

    A model is a program, a Python function of `n` numbers, or a circuit. `domain` says where the
    programs claim to be right, and `on="cube"` compares two models on {0, 1}ⁿ only. `prove` covers
    every branch, `total` makes a fault a refutation, and `branch` checks the branch of that point
    alone. `names` are the models' names in messages.

    >>> verify(lambda x: abs(1 + x[0] * x[1]), n=2).verdict
    'refuted'
    >>> verify(lambda x: abs(1 + x[0] * x[1]), n=2, domain="unit").verdict
    'tested'
    """
    if on not in ("everywhere", "cube"):
        raise InputError(f"models are compared 'everywhere' or on the 'cube', not on {on!r}")
    if on == "cube" and second is None:
        raise InputError("a comparison on the cube takes two models")
    if "cube" in (on, domain) and branch is not None:
        raise InputError("a check on the cube follows every branch, so it takes none")
    meaning = check_semantics(semantics, domain)
    with configured(seed=seed):
        subjects = [first] if second is None else [first, second]
        models = models_under_test(subjects, n, names, free, meaning)
        if "cube" in (on, domain) and second is not None:
            result = verify_on_cube(models, prove=prove, total=total)
            return _with_notes(result, models)
        if domain == "cube" and not isinstance(source := models[0].source, GraphAlgorithm):
            return verify_program(source, [extension_trace(source)], domain, prove, total)
        traces = [
            generic_trace(model.algorithm, domain=domain)
            if branch is None
            else chosen_trace(model.algorithm, branch, domain)
            for model in models
        ]
        return _verify_traces(models, traces, domain, branch is not None, prove, total)


def check_semantics(semantics: str, domain: str) -> Semantics:
    """The polynomial that a program is said to compute, if that fits the domain."""
    check_domain(domain)
    if semantics not in (Semantics.MULTILINEAR, Semantics.GENERATING):
        raise InputError(f"the semantics is 'multilinear' or 'generating', not {semantics!r}")
    if semantics == Semantics.GENERATING and domain == "cube":
        raise InputError(
            f"{option('domain', 'cube')} says that the program gives f itself, and "
            f"{option('semantics', 'generating')} that it gives another polynomial; drop one"
        )
    return Semantics(semantics)


def check_multilinear(
    algorithm: Algorithm, trace: Trace, *, domain: str = "all"
) -> Verification | None:
    """A refutation, if a cheap test finds that the traced branch is not multilinear."""
    [model] = models_under_test([algorithm])
    if domain == "cube" or (variable := quickly_nonaffine(trace.arithmetic)) is None:
        return None
    witness = witnesses.not_affine(model, variable, trace, box_of(domain, len(model.variables)))
    hints = tuple(_hints(witness, model, trace, domain))
    return _with_notes(Verification("refuted", witness, hints=hints), [model])


def verify_program(
    algorithm: Algorithm,
    traces: Sequence[Trace],
    domain: str,
    prove: bool = False,
    total: bool = False,
    faults: bool = True,
) -> Verification:
    """`verify`, for an algorithm with the traces of `traces_for`.

    Without `faults`, the search does not look for zero divisors, which change no answer.
    """
    *others, trace = traces
    if domain == "cube":
        if not has_comparisons(trace):
            return _by_construction(algorithm)
        algorithm = extended_algorithm(algorithm) or algorithm
    models = models_under_test([algorithm])
    return _verify_traces(models, [trace], domain, False, prove, total, others, faults)


def verify_circuit(
    algorithm: Algorithm,
    traces: Sequence[Trace],
    circuit: Model,
    *,
    domain: str = "all",
    one_branch: bool = False,
    prove: bool = False,
    total: bool = False,
) -> Verification:
    """`verify`, for an algorithm with the traces of `traces_for` and a circuit made from one."""
    *others, trace = traces
    stored = GraphAlgorithm(circuit.stored, algorithm.variables, algorithm.parameters)
    if domain == "cube":
        if not has_comparisons(trace) and identical(trace.arithmetic, circuit.stored):
            # The construction is exact, but a plan that rebuilds its graph is only tested.
            is_rebuilt = circuit.stored.digest != trace.arithmetic.digest
            proviso = is_rebuilt and needs_proviso([trace.arithmetic, circuit.stored])
            return replace(_by_construction(algorithm), identity=is_rebuilt, proviso=proviso)
        plain = GraphAlgorithm(
            trace.arithmetic, stored.variables, stored.parameters, algorithm.name
        )
        models = models_under_test([extended_algorithm(algorithm) or plain, stored])
    else:
        models = models_under_test([algorithm, stored])
    pair = [trace, stored.trace(trace.point)]
    return _verify_traces(models, pair, domain, one_branch, prove, total, others)


def _by_construction(algorithm: Algorithm) -> Verification:
    result = Verification("proved", corners=1 << len(algorithm.variables), every_corner=True)
    return _with_notes(result, models_under_test([algorithm]))


def _verify_traces(
    models: Sequence[ModelUnderTest],
    traces: Sequence[Trace],
    domain: str,
    one_branch: bool,
    prove: bool,
    total: bool,
    others: Sequence[Trace] = (),
    faults: bool = True,
) -> Verification:
    """`traces` has one branch of each model, and `others` are more branches of the first."""
    if prove:
        if one_branch:
            raise InputError("a proof covers every branch, so it cannot be limited to one")
        from extractor.verification.proof import prove_all  # z3 is optional, and slow to import
    checker = BranchChecker(models, traces, domain, total)
    checker.check_traces(others)
    coverages = [Coverage(domain == "cube" or not has_comparisons(trace)) for trace in traces]
    for number, model in enumerate([] if one_branch else models):
        if not checker.witness and domain != "cube":
            coverages[number] = check_every_corner(checker, model)
        is_covered = coverages[number].is_complete
        if not checker.witness and (faults or has_comparisons(traces[number])):
            checker.search(model, faults, corners_agree=is_covered and not model.parameters)
        if not checker.witness and not is_covered:
            coverages[number] = check_many_corners(checker, model)
    gap = prove_all(checker) if prove and not checker.witness else None
    result = Verification(
        "tested",
        faults=tuple(checker.faults.values()),
        branches=checker.branch_count,
        every_corner=all(coverage.is_complete for coverage in coverages),
        notes=tuple(checker.notes),
    )
    if witness := checker.witness:
        wrong = checker.wrong_model
        stores = wrong is not None and checker.reached[wrong.number].stores_outcomes
        hints = _hints(witness, wrong, checker.base(wrong), domain, stores) if wrong else ()
        result = replace(result, verdict="refuted", witness=witness, hints=tuple(hints))
        return _with_notes(replace(result, every_corner=False), models)
    if prove and not gap:
        result = replace(result, verdict="proved", every_corner=True)
    else:
        notes = (*result.notes, f"not proved: {gap}") if gap else result.notes
        proviso = needs_proviso([trace.arithmetic for trace in traces])
        result = replace(result, identity=True, proviso=proviso, notes=notes)
    is_open = not one_branch and domain != "cube" and result.verdict == "tested"
    for model, coverage in zip(models, coverages, strict=True):
        if is_open and (doubt := _doubt(checker, model, coverage)):
            result = replace(result, verdict="undecided", doubt=doubt, hints=(_cube_hint(model),))
    return _with_notes(replace(result, irrational=checker.irrational), models)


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
    reached = checker.reached[model.number]
    # A test of bits that leads to a fault is a `require`, and has no other use.
    only_reads_bits = conditions.has_only_bit_tests and not coverage.has_faults
    if not reached.has_other_results and (only_reads_bits or reached.stores_outcomes):
        return (
            f"{model.name} tests its variables, no branch that uses the outcomes was reached, "
            f"and {unchecked}"
        )
    return None


def _hints(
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
    if tests_bits or stores_outcomes or witness.kind == "not affine":
        yield _cube_hint(model)


def _cube_hint(model: ModelUnderTest) -> str:
    return f"if {model.name} only defines f on bits, use {option('domain', 'cube')}"


def _with_notes(result: Verification, models: Sequence[ModelUnderTest]) -> Verification:
    """Add what the runs of a Python function have noted, such as a float that met a real."""
    noted = [note for model in models for note in getattr(model.source, "notes", ())]
    return replace(result, notes=tuple(dict.fromkeys([*result.notes, *noted])))
