"""A Python function as an `Algorithm`."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from types import CodeType
from typing import Any

import numpy as np
from flint import fmpq

from circuits.formats.request import variable_count_fault
from circuits.ir.builder import ZERO
from circuits.queries.evidence import read_integer
from circuits.support.errors import InputError, LimitError
from circuits.support.rationals import to_rational
from circuits.support.settings import random_source
from circuits.support.wording import counted
from extractor.concolic.runs import probe, random_point
from extractor.functions.calls import Call, Form
from extractor.functions.places import place_of
from extractor.functions.reals import Real
from realram.errors import Fault, SourceError
from realram.machine.reals.tape import Tape
from realram.trace import Trace

_REPEATS, _REPEATED_STEPS = 16, 20_000


def _as_list(function: Callable[..., Any], reals: list[Real]) -> Any:
    return function(reals)


def _as_array(function: Callable[..., Any], reals: list[Real]) -> Any:
    return function(np.fromiter(reals, object, len(reals)))


def _as_arguments(function: Callable[..., Any], reals: list[Real]) -> Any:
    return function(*reals)


class Function:
    """A function of a list, of a NumPy array, or of `n` separate numbers."""

    def __init__(self, function: Callable[..., Any], n: int) -> None:
        n = read_integer(n, "the number of variables")
        if cause := variable_count_fault(n):
            raise InputError(cause)
        self._function = function = getattr(function, "py_func", function)  # under Numba's njit
        self.name: str = getattr(_innermost(function), "__name__", type(function).__name__)
        self._possible_forms, names = _read_signature(function, self.name, n)
        self.variables = names or tuple(f"x[{index}]" for index in range(n))

    def __repr__(self) -> str:
        return f"<Function {self.name}: {counted(len(self.variables), 'variable')}>"

    def trace(self, point: Sequence[object], zeros: Sequence[int] = ()) -> Trace:
        """The branch taken at `point`."""
        call, result = self._run(self._forms, point, True, zeros)
        return call.trace(result)

    def value(self, point: Sequence[object]) -> fmpq:
        """The exact result at `point`."""
        call, result = self._run(self._forms, point, False)
        return call.tape.value(result)

    @property
    def _code(self) -> CodeType:
        inner = _innermost(self._function)
        method = getattr(type(inner).__call__, "__code__", None)
        return getattr(inner, "__code__", method) or compile("", f"<{self.name}>", "exec")

    def _run(
        self, forms: list[Form], point: Sequence[object], tracing: bool, zeros: Sequence[int] = ()
    ) -> tuple[Call, int]:
        """Call the function in the first form that suits it, or fail as in the most suitable."""
        if len(point) != len(self.variables):
            variables = counted(len(self.variables), "variable")
            raise InputError(f"{self.name} has {variables}, but the point has {len(point):,}")
        values, failures = [*map(to_rational, point)], []
        for form in forms:
            call = Call(Tape(values, tracing, zeros), self._code, self.variables)
            try:
                return call, call.run(self._function, form)
            except (Fault, SourceError) as error:
                if isinstance(error, Fault) and error.limit:
                    raise
                suitable = not isinstance(error.__cause__, TypeError | AttributeError)
                failures.append(((call.operations, suitable), call, error))
        _, call, failure = max(failures, key=itemgetter(0))
        if tracing and isinstance(failure, Fault):
            with suppress(LimitError):
                failure.trace = call.trace(ZERO)
        raise failure

    @cached_property
    def _forms(self) -> list[Form]:
        """The forms that work at a random point, where they must agree, call after call."""
        point = random_point(len(self.variables), random_source("function"))

        def outcome(form: Form) -> tuple[bytes, int]:
            call, result = self._run([form], point, True)
            trace = call.trace(result)
            return probe(trace.arithmetic, point)[0].tobytes(), trace.steps

        working = {}
        for form in self._possible_forms:
            try:
                working[form] = outcome(form)
            except (Fault, SourceError) as error:
                if getattr(error, "limit", None):
                    raise
        if not working:
            return self._possible_forms
        form, (value, steps) = next(iter(working.items()))
        repeats = min(_REPEATS, 1 + _REPEATED_STEPS // (steps + 1))
        if any(outcome(form)[0] != value for _ in range(repeats)):
            cause = "is not deterministic: two calls at the same point gave different results"
        elif any(other != value for other, _ in working.values()):
            cause = (
                "gives one result on a list and another on an array: "
                "annotate its parameter as list or as np.ndarray"
            )
        else:
            return [*working]
        raise SourceError(f"{self.name} {cause}", place_of((self._code, 0)))


def _innermost(function: Any) -> Any:
    """The function under any decorators and `functools.partial`."""
    function = inspect.unwrap(function)
    return _innermost(function.func) if isinstance(function, partial) else function


def _read_signature(
    function: Callable[..., Any], name: str, n: int
) -> tuple[list[Form], tuple[str, ...]]:
    """The forms that the parameters allow, and their names if each is one variable."""
    try:
        parameters = [*inspect.signature(function).parameters.values()]
    except ValueError:  # some built-in functions have none
        return [_as_list, _as_array], ()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    required = [p.name for p in positional if p.default is p.empty]
    if any(p.kind == p.VAR_POSITIONAL for p in parameters) and not required:
        return [_as_arguments, _as_list, _as_array], ()
    if len(required) == n != 1 and len(positional) != 1:
        return [_as_arguments], tuple(required)
    if len(required) > 1 or not positional:
        raise InputError(
            f"{name} takes {counted(len(required), 'argument')}, but should take one sequence "
            f"or {counted(n, 'number')}; fix the others with functools.partial or a lambda"
        )
    annotation = str(positional[0].annotation).lower()
    forms: list[Form] = [
        form for word, form in (("list", _as_list), ("array", _as_array)) if word in annotation
    ]
    return forms or [_as_list, _as_array] + [_as_arguments] * (n == 1), ()
