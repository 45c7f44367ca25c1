"""What a command gives back, and how its numbers and tables look."""

import json
import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, SupportsInt

from realram_cli.terminal import bar, emit, on_terminal, say

if TYPE_CHECKING:
    from realram.errors import Place

# On a terminal, a row of a chart should fit in 80 columns: a number, its decimal and a bar.
_LONGEST_WHOLE, _DECIMAL_DIGITS, _WIDEST_BAR = 24, 6, 30
_LONG_DIGITS = re.compile(rf"\d{{{_LONGEST_WHOLE + 1},}}")
# A point or a line of source is cut to about one line of a wide terminal.
_COORDINATES, _SOURCE_COLUMNS = 12, 100
_DECIMALS = Context(prec=12, Emin=MIN_EMIN, Emax=MAX_EMAX)  # as many digits as `--float` gives


@dataclass(frozen=True)
class Answer:
    """`data` is for `--json`, where Fractions become strings; `lines` are for people and pipes."""

    data: dict[str, Any]
    lines: Iterable[str] | None
    status: int = 0
    failure: str = ""  # goes to standard error, unless `lines` are shown

    @staticmethod
    def of_error(message: str, status: int) -> "Answer":
        return Answer({"error": message}, None, status, f"error: {message}")

    def show(self, as_json: bool) -> None:
        if self.failure and (as_json or self.lines is None):
            say(self.failure)
        if as_json:
            emit(json.dumps(self.data, default=exact))
        else:
            for line in self.lines or ():
                emit(line)


def exact(value: object) -> str:
    """A rational in full, or a decimal as it is."""
    from circuits.support.rationals import to_text

    return f"{value:g}" if isinstance(value, Decimal) else to_text(value)


def number(value: object) -> str:
    return " ".join(_number_cells(value)).rstrip()


def _number_cells(value: object) -> tuple[str, str]:
    """In a pipe the exact value alone; on a terminal shortened if long, beside a decimal."""
    text = exact(value)
    is_short = "/" not in text and len(text) <= _LONGEST_WHOLE
    if is_short or isinstance(value, Decimal) or not on_terminal():
        return text, ""
    return _shortened(text), f"≈ {_decimal(value)}"


def _shortened(text: str) -> str:
    return _LONG_DIGITS.sub(lambda digits: f"{digits[0][:8]}…({len(digits[0]):,} digits)", text)


def _ball(value: object) -> Any:
    """A ball has any exponent, where a float would give 0 or infinity."""
    from flint import arb

    from circuits.support.rationals import to_rational

    return arb(f"{value:e}" if isinstance(value, Decimal) else to_rational(value))


def _decimal(value: object) -> str:
    digits, mark, exponent = _ball(value).str(_DECIMAL_DIGITS, radius=False).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + mark + exponent


def quotient(value: Any, total: Any) -> Any:
    """Of two Fractions, or of two Decimals with any exponents."""
    return _DECIMALS.divide(value, total) if isinstance(value, Decimal) else value / total


def to_decimal(value: Fraction) -> Decimal:
    return quotient(Decimal(value.numerator), Decimal(value.denominator))


def nested(value: object) -> str:
    """A number, or lists of them, which a pipe gets as `--set` takes them."""
    return f"[{', '.join(map(nested, value))}]" if isinstance(value, list) else number(value)


def aligned(rows: Iterable[Sequence[str]], *, prose: bool = False) -> Iterator[str]:
    """Columns two spaces apart. The last is not padded, so it may be long, or several lines."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *cells, last in rows:
        start = "  ".join([*map(str.ljust, cells, widths), ""])
        if prose and on_terminal():
            last = textwrap.fill(last, max(20, shutil.get_terminal_size().columns - len(start)))
        yield (start + last.replace("\n", "\n" + " " * len(start))).rstrip()


def chart(
    values: Mapping[Any, Fraction | Decimal], *, probabilities: bool = False
) -> Iterator[str]:
    """A value on each line. A terminal gets bars too, and each mass's share of the total."""
    rows = [[str(label), *_number_cells(value)] for label, value in values.items()]
    if on_terminal() and any(values.values()) and all(value >= 0 for value in values.values()):
        balls = list(map(_ball, values.values()))
        total = 1 if probabilities else sum(balls)
        shares = [float(ball / total) for ball in balls]
        full = 1 if probabilities else max(shares)
        used = sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True))
        width = max(8, min(_WIDEST_BAR, shutil.get_terminal_size().columns - used - 9))
        for row, share in zip(rows, shares, strict=True):
            row += [f"{share:6.1%}", bar(share / full, width)]
    yield from aligned(rows)


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def point_text(point: Sequence[object]) -> str:
    shown = [_shortened(exact(value)) for value in point[:_COORDINATES]]
    return f"({', '.join(shown)}{', …' * (len(point) > _COORDINATES)})"


def source_line(place: "Place") -> tuple[str, str]:
    return f"{PurePath(place.file).name}:{place.line}", place.text.strip()[:_SOURCE_COLUMNS]


def noted(notes: Sequence[str]) -> list[str]:
    """State what a model's answers rest on, and return it for the JSON."""
    for note in notes:
        say(f"note: {note}")
    return list(notes)


def provenance(model: Any, notes: Sequence[str] = ()) -> dict[str, Any]:
    """What an answer rests on, for the JSON: the notes, and for a program its verdict."""
    verification = getattr(model, "verification", None)
    verdict = {} if verification is None else {"verdict": verification.verdict}
    return verdict | {"notes": noted([*model.notes, *notes])}
