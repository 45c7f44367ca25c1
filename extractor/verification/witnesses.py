"""Short points that show what went wrong, each confirmed by running the models exactly."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from flint import fmpq

from circuits.support.errors import ComputationError
from circuits.support.rationals import Point, to_fraction
from extractor.concolic.runs import Run, moved, place_of, run_at, tightened
from extractor.verification.report import Witness
from extractor.verification.shortening import WORK, Evidence, shortest
from extractor.verification.sides import Side
from realram.errors import Fault, Place
from realram.trace import Trace

Filter = Callable[[Point], bool]

NOTE_WORK = WORK / 10  # for shortening a point that refutes nothing
_TRIPLES = [(fmpq(0), fmpq(1)), (fmpq(-1), fmpq(1)), (fmpq(0), fmpq(1, 2)), (fmpq(1), fmpq(1))]
_UNCONFIRMED = "; residues show this, but no exact run within the limits confirms it"


def make(side: Side, point: Point, kind: str, cause: str, **fields: object) -> Witness:
    return Witness(kind, cause, side.variables, tuple(map(to_fraction, point)), **fields)  # type: ignore[arg-type]


def difference(side: Side, other: Side, only: Filter = lambda point: True) -> Evidence:
    def evidence(point: Point) -> Witness | None:
        if not only(point):
            return None
        pair = sorted((side, other), key=lambda s: 2 if s.number is None else s.number)
        first, second = (model.read(point) for model in pair)
        if first.value == second.value:
            return None
        cause = f"{first.name} and {second.name} differ"
        return make(side, point, "differs", cause, readings=(first, second))

    return evidence


def differing(
    side: Side,
    others: Sequence[Side],
    run: Run,
    base: Trace,
    only: Filter = lambda point: True,
    work: float = WORK,
) -> Witness:
    """The witness near a run whose branch differs from the polynomial that `others` compute."""
    for other in others:
        if witness := shortest(difference(side, other, only), run, base, work):
            return _placed(witness, side, base)
    cause = f"{side.name} and {others[0].name} differ{_UNCONFIRMED}"
    return _placed(make(side, run.point, "differs", cause), side, base)


def not_affine(side: Side, variable: int, trace: Trace) -> Witness:
    """Three equally spaced values of the variable, where the results are not equally spaced."""
    name = side.variables[variable]
    cause = f"{side.name} is not affine in {name}, so it computes no multilinear polynomial"

    def along(start: fmpq | None, step: fmpq) -> Evidence:
        def evidence(point: Point) -> Witness | None:
            first = point[variable] if start is None else start
            points = [moved(point, variable, first + i * step) for i in range(3)]
            readings = tuple(map(side.read, points))
            low, middle, high = (reading.value or 0 for reading in readings)
            if low + high == 2 * middle:
                return None
            witness = make(side, points[0], "not affine", cause, readings=readings, variable=name)
            return replace(witness, variables=side.source.variables, point=readings[0].point)

        return evidence

    # Round values may leave the branch; small steps from the traced point do not.
    small_steps = [(None, fmpq(1, 10**digits)) for digits in (1, 3, 9, 30, 300)]
    for start, step in _TRIPLES + small_steps:
        if witness := shortest(along(start, step), Run(trace.point, trace), trace):
            return witness
    return make(side, trace.point, "not affine", cause + _UNCONFIRMED, variable=name)


def fault(side: Side, run: Run, polynomial: Side | None, base: Trace | None) -> Witness:
    """Where the run faults or is cut off, with the polynomial's value there."""
    cause = getattr(run.fault, "cause", str(run.fault))
    place = getattr(run.fault, "place", None)

    def at(point: Point, kind: str, cause: str) -> Witness:
        return make(side, point, kind, cause, readings=(side.reading(point, None),), place=place)

    def evidence(point: Point) -> Witness | None:
        again = run_at(side, point)
        if isinstance(again.fault, Fault) and again.fault.place == place and not again.cut_off:
            return at(point, "fault", f"{side.name} faults: {again.fault.cause}")
        return None

    if run.cut_off:
        return at(run.point, "cut off", f"a long run of {side.name} was cut off, unchecked")
    witness = base and shortest(evidence, run, base, NOTE_WORK)
    witness = witness or at(run.point, "fault", f"{side.name} faults: {cause}")
    with suppress(ComputationError), tightened(max_bits=1 << 16):
        if polynomial:
            value = polynomial.read(_point(witness))
            return replace(witness, readings=(*witness.readings, value))
    return witness


def _point(witness: Witness) -> Point:
    return tuple(fmpq(t.numerator, t.denominator) for t in witness.point)


def _placed(witness: Witness, side: Side, base: Trace) -> Witness:
    with suppress(ComputationError):
        return replace(witness, place=parting(side.trace(_point(witness)), base))
    return witness


def parting(trace: Trace, base: Trace) -> Place | None:
    """The first comparison with an outcome that it never has on `base`, or else with another."""

    def outcomes(trace: Trace) -> list[tuple[Place, int]]:
        return [(place_of(trace, i), r) for i, r in enumerate(trace.relations.tolist())]

    theirs, ours = outcomes(base), outcomes(trace)
    changed = [i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]
    if not changed:
        return None
    known, places = set(theirs), {place for place, _ in theirs}
    new = (pair[0] for pair in ours[changed[0] :] if pair not in known and pair[0] in places)
    return next(new, ours[changed[0]][0])
