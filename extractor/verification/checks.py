"""The verifier's entry points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from circuits.model import Model
from circuits.properties.identity import identical
from circuits.support.errors import InputError
from circuits.support.rationals import to_rational
from circuits.support.settings import configured
from extractor.branch import generic_trace
from extractor.verification import witnesses
from extractor.verification.audit import Audit
from extractor.verification.cube import verify_on_cube
from extractor.verification.identities import (
    holds_without_proviso,
    quickly_nonaffine,
)
from extractor.verification.report import Verification
from extractor.verification.sides import Free, Side, Subject, sides_of
from realram.trace import Algorithm, Trace


def verify(
    first: Subject | Model,
    second: Subject | Model | None = None,
    *,
    n: int | None = None,
    on: Literal["everywhere", "cube"] = "everywhere",
    domain: str = "all",
    free: Free = (),
    prove: bool = False,
    total: bool = False,
    branch: Sequence[object] | None = None,
    seed: int | None = None,
    names: Sequence[str] = (),
) -> Verification:
    """Check that a model computes a multilinear polynomial, or that two compute the same one.

    A model is a program, a Python function of `n` numbers, or a circuit. `on="cube"` compares two
    on {0,1}ⁿ only. `prove` covers every branch, `total` makes a fault a refutation, and `branch`
    checks the branch of that point alone. `names` are the models' names in messages.
    """
    if on not in ("everywhere", "cube"):
        raise InputError(f"models are compared 'everywhere' or on the 'cube', not on {on!r}")
    if on == "cube" and (second is None or branch is not None):
        raise InputError("a comparison on the cube takes two models, and no branch")
    with configured(seed=seed):
        sides = sides_of([first] if second is None else [first, second], n, names)
        if on == "cube":
            return verify_on_cube(sides, prove=prove, total=total)
        if branch is None:
            traces = [generic_trace(side) for side in sides]
        elif len(branch) != len(sides[0].variables):
            count = len(sides[0].variables)
            raise InputError(f"the branch's point has {len(branch)} coordinates, not {count}")
        else:
            traces = [side.trace(tuple(map(to_rational, branch))) for side in sides]
        return _verify_traces(sides, traces, hunt=branch is None, prove=prove, total=total)


def check_multilinear(
    algorithm: Algorithm, trace: Trace, *, domain: str = "all"
) -> Verification | None:
    """A refutation, if a cheap test finds that the traced branch is not multilinear."""
    variable = quickly_nonaffine(trace.arithmetic)
    if variable is None:
        return None
    return Verification("refuted", witnesses.not_affine(sides_of([algorithm])[0], variable, trace))


def verify_circuit(
    algorithm: Algorithm,
    traces: Sequence[Trace] | Trace,
    circuit: Model,
    *,
    domain: str = "all",
    one_branch: bool = False,
    hunt: bool = True,
    prove: bool = False,
    total: bool = False,
) -> Verification:
    """`verify`, for an algorithm that is traced already."""
    *others, trace = [traces] if isinstance(traces, Trace) else traces
    trace = next((t for t in others if not identical(t.arithmetic, circuit.stored)), trace)
    if domain == "cube" and identical(trace.arithmetic, circuit.stored):
        return Verification("proved")
    hunt = hunt and not one_branch
    sides = sides_of([algorithm, circuit])
    traces = [trace, sides[1].trace(trace.point)]
    return _verify_traces(sides, traces, hunt=hunt, prove=prove, total=total)


def _verify_traces(
    sides: Sequence[Side], traces: Sequence[Trace], *, hunt: bool, prove: bool, total: bool
) -> Verification:
    """The traced branches must be equal and multilinear, and every other branch must agree."""
    if prove:
        if not hunt:
            raise InputError("a proof covers every branch, so it cannot be limited to one")
        from extractor.verification.proof import prove_all  # z3 is optional, and slow to import
    audit = Audit(sides, traces, total, prove)
    audit.check_traces()
    if hunt:
        audit.hunt()
    if audit.witness:
        return audit.verification()
    gap = prove_all(audit) if prove else None
    if prove and not gap:
        return audit.verification("proved")
    if gap and not audit.witness:
        audit.notes.append(f"not proved: {gap}")
    proviso = not holds_without_proviso([trace.arithmetic for trace in traces])
    return replace(audit.verification(), proviso=proviso)
