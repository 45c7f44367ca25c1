"""What a reader is asked to read, and how it refuses."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from circuits.support.errors import InputError
from circuits.support.settings import past_limit, settings
from circuits.support.wording import shown

_CELLS_PER_VARIABLE = 16  # of eight bytes, for its name and its nodes


def variable_count_fault(count: int) -> str | None:
    """Why there cannot be so many variables, if there cannot."""
    cells = count * _CELLS_PER_VARIABLE
    if count < 0:
        return f"the number of variables cannot be negative: {count}"
    if cells > settings().max_memory:
        return past_limit("max_memory", f"{count:,} variables need {cells:,} memory cells")
    return None


@dataclass(frozen=True)
class Request:
    path: Path
    variables: int | None = None
    assume_deterministic: bool = False
    table_order: str | None = None
    given: Any = None

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}:{line}: {cause}" if line else f"{self.path}: {cause}")

    def check_variable_count(self, count: int, line: int | None = None) -> None:
        if cause := variable_count_fault(count):
            raise self.error(cause, line)

    def check_size(self, count: int, what: str, line: int | None = None) -> None:
        """Refuse `count` things that each take a gate, if that is too many."""
        if count > settings().max_gates:
            raise self.error(past_limit("max_gates", f"{count:,} {what} are too many"), line)

    def check_distinct(self, names: Iterable[str], what: str, line: int | None = None) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                raise self.error(f"two {what} are named {shown(name)}", line)
