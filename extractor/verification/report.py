"""What a verification found, and how it reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from html import escape
from typing import Literal, NamedTuple

from circuits.support.errors import ComputationError
from circuits.support.rationals import to_text
from circuits.support.wording import counted
from realram.errors import Place

Verdict = Literal["refuted", "undecided", "tested", "proved"]
Coordinates = tuple[Fraction, ...]
# The command that runs model 0 or 1 at a point, given in that model's order of variables.
Replay = Callable[[int, Coordinates], str | None]

ERROR_BITS = 64
_SHOWN_COORDINATES = 12
_SHOWN_DIGITS = 60
_COLOURS = {"refuted": "#c62828", "tested": "#1565c0", "proved": "#2e7d32"}


class Reading(NamedTuple):
    """One model's value at a point in its own order of variables; no value at a fault.

    `side` is 0 or 1, or None for the polynomial of the traced branch.
    """

    name: str
    side: int | None
    point: Coordinates
    value: Fraction | None


@dataclass(frozen=True)
class Witness:
    """A point where something is wrong, and the exact `readings` that show it.

    `place` is the source of a fault, or the comparison where the point leaves the traced branch.
    An irrational point and its values are approximate.
    """

    kind: Literal["differs", "not affine", "fault", "guard", "cut off", "irrational"]
    cause: str
    variables: tuple[str, ...]
    point: Coordinates
    readings: tuple[Reading, ...] = ()
    variable: str | None = None
    place: Place | None = None

    @property
    def values(self) -> tuple[Fraction | None, ...]:
        return tuple(reading.value for reading in self.readings)

    def _commands(self, replay: Replay | None) -> list[str]:
        if replay is None or self.kind == "irrational":
            return []
        commands = (replay(r.side, r.point) for r in self.readings if r.side is not None)
        return [command for command in commands if command]

    def _number(self, value: Fraction) -> str:
        text = to_text(value)
        if self.kind == "irrational" and len(text) > 12:
            return f"about {float(value):.12g}" if abs(value) < 10**300 else "a very large number"
        if len(text) > _SHOWN_DIGITS:
            return f"{text[:20]}...{text[-20:]} ({len(text):,} characters)"
        return text

    def _lines(self, replay: Replay | None) -> Iterator[str]:
        named = zip(self.variables, self.point, strict=True)
        pairs = [pair for pair in named if pair[0] != self.variable]
        ending = []
        if len(pairs) > _SHOWN_COORDINATES:
            values = [value for _, value in pairs]
            usual = max(values[:_SHOWN_COORDINATES], key=values.count)
            pairs = [pair for pair in pairs if pair[1] != usual]
            ending = [f"{'the others' if pairs else 'every variable'} = {self._number(usual)}"]
            if len(pairs) > _SHOWN_COORDINATES:
                ending = [f"... ({len(self.point):,} variables)"]
        shown = [f"{name} = {self._number(value)}" for name, value in pairs[:_SHOWN_COORDINATES]]
        if shown or ending:
            yield "at " + ", ".join(shown + ending)
        for reading in self.readings:
            if reading.value is not None:
                yield f"{self._subject(reading)} gives {self._number(reading.value)}"
        if self.place:
            parts = "" if self.kind in ("fault", "cut off") else "the branches part "
            yield f"{parts}at {self.place}: {self.place.text.strip()[:200]}"
        yield from (f"replay: {command}" for command in self._commands(replay))

    def _subject(self, reading: Reading) -> str:
        if self.variable is None:
            return reading.name
        value = reading.point[self.variables.index(self.variable)]
        return f"{self.variable} = {self._number(value)}"

    def describe(self, replay: Replay | None = None) -> str:
        return "\n  ".join([self.cause, *self._lines(replay)])

    def __str__(self) -> str:
        return self.describe()

    def to_json(self, replay: Replay | None = None) -> dict[str, object]:
        return {
            "kind": self.kind,
            "cause": self.cause,
            "variables": list(self.variables),
            "point": list(map(to_text, self.point)),
            "variable": self.variable,
            "models": [reading.name for reading in self.readings],
            "points": [list(map(to_text, reading.point)) for reading in self.readings],
            "values": [None if value is None else to_text(value) for value in self.values],
            "place": self.place and str(self.place),
            "replay": self._commands(replay),
        }


@dataclass(frozen=True)
class Verification:
    """The verdict, with the `witness` of a refutation.

    `faults` has one point for each fault met, and `irrational` a counterexample that was found at
    an irrational point only. `proviso` says that the error bound assumes true degrees and lengths
    below 2^32. `corners` counts those compared on the cube.
    """

    verdict: Verdict
    witness: Witness | None = None
    faults: tuple[Witness, ...] = ()
    branches: int = 1
    proviso: bool = False
    irrational: Witness | None = None
    corners: int | None = None
    identity: bool = True  # whether an identity of polynomials stands behind `tested`
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.verdict in ("tested", "proved")

    def require(self) -> None:
        if not self.passed:
            raise (Refuted if self.verdict == "refuted" else Undecided)(self)

    @property
    def error_bound(self) -> float | None:
        """The chance that the identity on the traced branch passed by accident, if one was used."""
        if self.verdict != "tested":
            return 0.0
        return 2.0**-ERROR_BITS if self.identity else None

    @property
    def summary(self) -> str:
        if self.witness:
            return f"refuted: {self.witness.cause}"
        count = f"{self.branches:,} branch{'es' if self.branches != 1 else ''}"
        if self.corners is not None:
            count = counted(self.corners, "corner")
        if self.verdict == "proved":
            return f"proved: {count}, which is all"
        bound = f"; error below 2^-{ERROR_BITS}" if self.identity else ""
        proviso = " if true degrees and lengths are below 2^32" if bound and self.proviso else ""
        return f"tested: {count} reached{bound}{proviso}"

    def describe(self, replay: Replay | None = None) -> str:
        first = f"refuted: {self.witness.describe(replay)}" if self.witness else self.summary
        others = [found for found in (self.irrational, *self.faults) if found]
        shown = [found.describe(replay) for found in others if found != self.witness]
        return "\n".join([first, *(f"note: {text}" for text in (*shown, *self.notes))])

    def __str__(self) -> str:
        return self.describe()

    def to_json(self, replay: Replay | None = None) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "witness": self.witness and self.witness.to_json(replay),
            "faults": [fault.to_json(replay) for fault in self.faults],
            "irrational": self.irrational and self.irrational.to_json(replay),
            "branches": self.branches,
            "corners": self.corners,
            "error_bound": self.error_bound,
            "proviso": self.proviso,
            "notes": list(self.notes),
        }

    def _repr_html_(self) -> str:
        verdict = f'<b style="color: {_COLOURS[self.verdict]}">{self.verdict}</b>'
        return f"<pre>{verdict}{escape(str(self).removeprefix(self.verdict))}</pre>"


class Unverified(ComputationError):
    """A program that did not pass its `verification`."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(verification)
        self.verification = verification


class Refuted(Unverified):
    """A program that computes no multilinear polynomial, or not the one expected."""


class Undecided(Unverified):
    """A program that may only define f on bits, with too many corners to check."""
