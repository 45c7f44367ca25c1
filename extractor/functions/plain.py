"""Calls of a function on plain numbers, as its author would make them."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dis import get_instructions
from itertools import product
from types import FrameType
from typing import Any

import numpy as np
from flint import fmpq

from circuits.support.cost import Work
from circuits.support.rationals import to_rational
from circuits.support.settings import random_source, settings
from extractor.functions.constants import NUMBER_TYPES
from extractor.functions.places import LINE_STEPS, Stop, Watch, described, package_of, sites_of
from extractor.functions.signatures import (
    AMBIGUOUS,
    BoundFunction,
    Form,
    ListUse,
    WatchedList,
    plain_parameter,
)
from realram.errors import Fault, SourceError

# Work, in microseconds: of one call, of a line of plain Python, of a line that uses NumPy,
# and of a call of a library's Python function.
_CALL_WORK, _LINE_WORK, _NUMPY_LINE_WORK, _LIBRARY_WORK = 2, 0.05, 1, 0.3
ROUNDING = fmpq(1, 10**9)  # of the largest result: two calls may add floats in other orders
TOLERANCE = 1e-5  # between a plain result and the exact one; code in float32 stays within it
_TEXT_NAMES = {"str", "repr", "format", "join", "tobytes"}  # with these, 1 and 1.0 rightly differ
_SAMPLED_CORNERS = 16  # enough to tell a function's usual work, and the form that suits it


def one_number(result: Any, is_number: Any = NUMBER_TYPES) -> Any:
    """A function's result, which is a number or an array of one."""
    if isinstance(result, np.ndarray) and result.size == 1:
        result = result.item()
    if not isinstance(result, is_number):
        got = "None" if result is None else f"a {type(result).__name__}"
        raise TypeError(f"the function must return one number, not {got}")
    return result


def sample_corners(bound: BoundFunction) -> list[list[int]]:
    """The two extreme corners, then random ones."""
    n, source = bound.n, random_source("corners of a function", bound.digest)
    return [[0] * n, [1] * n, *source.integers(2, size=(_SAMPLED_CORNERS - 2, n)).tolist()]


class PlainCalls(Watch):
    """Calls the function itself, with nothing traced or replaced. Use it in a `with` block."""

    def __init__(self, bound: BoundFunction, free: Sequence[fmpq], forms: Sequence[Form]) -> None:
        """`free` has the values of the free parameters."""
        super().__init__(bound.code)
        self.forms, self._bound = list(forms), bound
        # If set, a call on a list is watched, and may be compared with one on an array. Rounding
        # between the two is measured against this typical result.
        self.scale: fmpq | None = None
        self._keywords = bound.values | bound.free_arguments(free, plain_parameter)
        self.lines_a_call = settings().max_steps / LINE_STEPS
        self._calls, self._names_numpy, self.makes_text = 0, False, False

    def __enter__(self) -> "PlainCalls":
        self._quiet = np.errstate(all="ignore")  # log(0) is usual at a corner
        self._quiet.__enter__()
        super().__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._quiet.__exit__(*error)

    def meet(self, frame: FrameType) -> None:
        values = [*map(frame.f_globals.get, frame.f_code.co_names), *frame.f_locals.values()]
        self._names_numpy |= "numpy" in map(package_of, values)
        self.makes_text |= not _TEXT_NAMES.isdisjoint(frame.f_code.co_names)

    @property
    def uses_numpy(self) -> bool:
        return self._names_numpy or self.forms[0] is Form.ARRAY

    @property
    def numpy_lines(self) -> int:
        return self.lines * self.uses_numpy

    @property
    def steps(self) -> int:
        return self._calls + self.lines + self.library_calls

    @property
    def work(self) -> Work:
        """Of all calls so far."""
        lines = self.lines * _LINE_WORK + self.numpy_lines * _NUMPY_LINE_WORK
        return self._calls * _CALL_WORK + lines + self.library_calls * _LIBRARY_WORK

    def call(self, form: Form, numbers: Sequence[Any]) -> Any:
        """The result, a finite number. The function's own exceptions pass through."""
        self._calls += 1
        self.most_lines = self.lines + self.lines_a_call
        try:
            result = form.call(self._bound.function, numbers, self._keywords)
        except Stop as stop:
            raise self.too_long(sites_of(stop)) from None
        except SystemExit as error:
            raise RuntimeError(described(error)).with_traceback(error.__traceback__) from None
        if not isinstance(result, (int, float)):  # the usual results need no slow test
            result = one_number(result)
            if not isinstance(result, (int, float, np.floating)):
                result = to_rational(result)
        if isinstance(result, (float, np.floating)) and not math.isfinite(result := float(result)):
            raise ArithmeticError(f"the function returns {result}")
        return result

    def value(self, numbers: Sequence[Any]) -> Any:
        """The result in the first form that works, or else the first form's exception."""
        failures, uses = [], set[ListUse]()
        for form in self.forms:
            watched = form is Form.LIST and self.scale is not None
            try:
                result = self.call(form, WatchedList(numbers, uses) if watched else list(numbers))
            except Exception as error:
                if getattr(error, "limit", None):
                    raise
                failures.append(error)
                continue
            if watched and uses and (other := self.outcome([*numbers], Form.ARRAY)) is not None:
                if ListUse.MEANT_FOR_ARRAY in uses:
                    return other
                if differ([result], [other], self.scale):
                    raise self._bound.refusal(AMBIGUOUS)
            return result
        raise failures[0]

    def outcome(self, numbers: Sequence[Any], form: Form | None = None) -> Any:
        """The result, or None if the function fails. A limit or a refusal is raised."""
        try:
            return self.call(form, numbers) if form else self.value(numbers)
        except Exception as error:
            if getattr(error, "limit", None) or isinstance(error, SourceError):
                raise
            return None

    def choose_forms(self, points: Sequence[Sequence[Any]], wary: bool) -> list[list[Any]]:
        """Keep the forms that fail at the fewest points, and return the outcomes of each.

        If both a list and an array work, and these points show a use of the list that would differ
        on an array, later calls watch for such uses and then try both. With `wary`, they do so
        for any NumPy code, though watching slows indexing.
        """
        outcomes = {form: [self.outcome([*p], form) for p in points] for form in self.forms}
        failures = {form: sum(each is None for each in outcomes[form]) for form in outcomes}
        self.forms = [form for form in outcomes if failures[form] == min(failures.values())]
        if self.forms[:2] == [Form.LIST, Form.ARRAY]:
            uses: set[ListUse] = set()
            for point in points:
                self.outcome(WatchedList(point, uses), Form.LIST)
            if ListUse.MEANT_FOR_ARRAY in uses:
                del self.forms[0]
            elif uses or (wary and self.uses_numpy):
                self.scale = largest(outcomes[Form.LIST])
        return [outcomes[form] for form in self.forms]


def largest(outcomes: Iterable[Any]) -> fmpq:
    return max((abs(to_rational(each)) for each in outcomes if each is not None), default=fmpq(0))


def differ(
    outcomes: Sequence[Any], others: Sequence[Any], scale: Any = 0, are_rounded: bool = False
) -> bool:
    """Whether two lists of outcomes differ where both have a result. Floats may by rounding."""
    pairs = [(a, b) for a, b in zip(outcomes, others, strict=True) if None not in (a, b) and a != b]
    margin = ROUNDING * largest([scale, *outcomes, *others]) if pairs else 0
    return any(
        abs(to_rational(a) - to_rational(b)) > margin * (are_rounded or float in (type(a), type(b)))
        for a, b in pairs
    )


class _MeasuredCalls(PlainCalls):
    """Plain calls whose work is judged line by line, which is closer but slows them."""

    def __init__(self, bound: BoundFunction) -> None:
        super().__init__(bound, bound.defaults, bound.forms)
        self._array_lines = 0
        self._is_array_line: dict[tuple[int, int], bool] = {}

    def on_line(self, frame: FrameType, event: str, argument: object) -> None:
        super().on_line(frame, event, argument)
        if event == "line":
            if (line := (id(frame.f_code), frame.f_lineno)) not in self._is_array_line:
                self._is_array_line[line] = _works_on_arrays(frame)
            self._array_lines += self._is_array_line[line]

    @property
    def numpy_lines(self) -> int:
        return self._array_lines


def _works_on_arrays(frame: FrameType) -> bool:
    """Whether the current line names a routine of NumPy, or names an array and has no index."""
    code = get_instructions(frame.f_code)
    line = [each for each in code if each.positions and each.positions.lineno == frame.f_lineno]
    has_index = any("SUBSCR" in each.opname or each.argrepr == "[]" for each in line)
    scope = frame.f_globals | dict(frame.f_locals)
    values = [scope.get(name) for each in line for name in re.findall(r"\w+", each.argrepr)]
    from_numpy = (value for value in values if package_of(value) == "numpy")
    return any(not (has_index and isinstance(value, np.ndarray)) for value in from_numpy)


def corner_values(bound: BoundFunction, budget: Work) -> list[fmpq | float | None] | None:
    """As `Function.corner_values`."""
    if bound.n >= math.log2(max(budget / _CALL_WORK, 1)):
        return None
    samples, values = sample_corners(bound), []
    with suppress(Fault):  # a call is cut off once it alone passes the budget
        with _MeasuredCalls(bound) as measured:
            measured.lines_a_call = min(measured.lines_a_call, budget / _LINE_WORK)
            measured.choose_forms(samples, wary=False)  # first calls also import and compile
            work, steps = measured.work, measured.steps
            for sample in samples:
                measured.outcome(sample)
            work, steps = measured.work - work, measured.steps - steps
        if work / len(samples) * 2**bound.n > budget:
            return None
        with PlainCalls(bound, bound.defaults, measured.forms) as plain:
            plain.scale, plain.lines_a_call = measured.scale, measured.lines_a_call
            most_steps = 2 * budget * steps / work  # the samples may be the cheap corners
            for corner in product((0, 1), repeat=bound.n):
                values.append(plain.outcome(corner))
                if plain.steps > most_steps:
                    return None
        return [v if v is None or type(v) is float else to_rational(v) for v in values]
    return None
