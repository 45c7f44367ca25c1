"""Errors that point at a user's source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from circuits.support.errors import ComputationError, InputError

# These keep a message within one screen.
_SHOWN_COLUMNS = 100
_SHOWN_CALLS = 8


class Place(NamedTuple):
    """A position, counted from 1, and the text of its line."""

    file: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def explain(self, cause: str) -> str:
        """The position and the cause, then the source line with a caret."""
        start = max(0, self.column - _SHOWN_COLUMNS)
        shown = self.text[start : start + 2 * _SHOWN_COLUMNS].replace("\t", " ").rstrip()
        return f"{self}: {cause}\n    {shown}\n    {'^':>{self.column - start}}"


class SourceError(InputError):
    """A syntax error or a type error."""

    def __init__(self, cause: str, place: Place) -> None:
        super().__init__(cause, place)
        self.cause, self.place = cause, place

    def __str__(self) -> str:
        return self.place.explain(self.cause)


class Fault(ComputationError):
    """A run that cannot go on: a zero divisor, a bad index, a failed `require`, a passed limit.

    `calls` are the calls that led there, innermost first. `limit` names the setting that was
    passed, if any. While tracing, `trace` is the branch up to the fault, with result 0; a zero
    divisor is its last condition, with relation ZERO. If the run was one of those at all the
    corners of the cube, `corner` has its bits.
    """

    trace: Any = None  # a `realram.trace.Trace`, which is built on this module
    corner: tuple[int, ...] | None = None

    def __init__(
        self, cause: str, place: Place, calls: Sequence[Place] = (), limit: str | None = None
    ) -> None:
        super().__init__(cause, place, calls, limit)
        self.cause, self.place, self.calls, self.limit = cause, place, calls, limit

    def __str__(self) -> str:
        lines = [self.place.explain(self.cause)]
        if self.corner:
            lines.append(f"  at the corner {''.join(map(str, self.corner))}")
        lines += [f"  called from {call}" for call in self.calls[:_SHOWN_CALLS]]
        if len(self.calls) > _SHOWN_CALLS:
            lines.append(f"  and {len(self.calls) - _SHOWN_CALLS:,} more calls")
        return "\n".join(lines)
