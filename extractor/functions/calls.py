"""Traced calls of a function: finding the way to call it, and checking that the trace is faithful.

Python code can tell a traced real from a number, by `type`, `str` or `id`, and it can keep state
between calls. So before a trace is trusted, the function is called again, and on plain numbers.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np
from flint import fmpq

from circuits.ir.builder import ZERO
from circuits.ir.graph import Graph
from circuits.properties.identity import identical
from circuits.support.errors import ComputationError
from circuits.support.rationals import nearest_float, to_fraction, to_rational
from circuits.support.settings import random_source
from circuits.support.wording import shown
from extractor.functions.arrays import RealArray
from extractor.functions.dispatch import dispatch
from extractor.functions.places import Site
from extractor.functions.plain import ROUNDING, TOLERANCE, PlainCalls, one_number, sample_corners
from extractor.functions.reals import SCALAR_TYPES, Real, node_of
from extractor.functions.rebinding import Rebinding
from extractor.functions.recording import Recording, cube_hint
from extractor.functions.signatures import (
    AMBIGUOUS,
    NOT_DETERMINISTIC,
    BoundFunction,
    Form,
    ListUse,
    WatchedList,
    like_default,
)
from realram.errors import Fault, SourceError
from realram.machine.reals.tape import Tape

# A first call is repeated up to this often, within this many steps (about 0.1 s), to see whether
# its result changes. A fair coin then goes unseen once in 65,536 times.
_REPEATS, _REPEATED_STEPS = 16, 20_000
_POINT_BITS = 20  # of a random coordinate: ties are rare, and a float holds it exactly
# Moving the point by this much redraws every rounding error, but barely changes the true value.
_NUDGES = 1e-11, -2e-11, 3e-11, -5e-11
_NOISE_MARGIN = 1000  # a gap of this many times the spread under nudges is no rounding error


class Mode(NamedTuple):
    """One way to trace a function."""

    form: Form
    rebound: bool  # whether the libraries have stand-ins; if not, arrays are NumPy's, of objects


_ON_LIST, _ON_ARRAY = Mode(Form.LIST, True), Mode(Form.ARRAY, True)


class TracedCalls:
    """All traced calls of one function, and what they have shown about it."""

    def __init__(self, bound: BoundFunction) -> None:
        self._bound = bound
        self.roundings: dict[Site, float] = {}  # as in `Recording`, over all calls so far
        self.takes_determinant = False
        self.inspects = self._may_recover = False  # as in `Recording`, in any call so far
        self._is_checked = False  # whether a result has been compared with that on plain floats

    def recording(
        self,
        point: Sequence[fmpq],
        tracing: bool,
        zeros: Sequence[int] = (),
        determinant: str = "elimination",
    ) -> Recording:
        tape = Tape(point, tracing, zeros, self._bound.parameters, self._bound.digest)
        call = Recording(tape, self._bound.code, dispatch)
        call.determinant, call.may_recover = determinant, self._may_recover
        return call

    def call(self, call: Recording, mode: Mode, bits: Sequence[int] | None = None) -> int:
        """The node of the result. With `bits` for the variables, only the parameters are reals."""
        bound, reals = self._bound, [Real(call, node) for node in call.tape.variables]
        rebinding = Rebinding(call)
        copy: Callable[[Any], Any] = rebinding.copy if mode.rebound else lambda each: each
        to_array: Any = (
            partial(RealArray.of, call) if mode.rebound else partial(np.array, dtype="O")
        )

        def parameter(elements: list[Real], shape: tuple[int, ...], default: Any) -> Any:
            return like_default(to_array(elements).reshape(shape), default)

        def result() -> int:
            function = copy(bound.function)
            keywords = copy(bound.values) | bound.free_arguments(reals[bound.n :], parameter)
            if bits is None:
                variables = reals[: bound.n]
                if mode == _ON_LIST and Form.ARRAY in bound.forms:
                    variables = WatchedList(variables, call.list_uses)
                value = mode.form.call(function, variables, keywords, to_array)
            else:
                value = mode.form.call(function, bits, keywords, lambda x: copy(np.array(x)))
            return node_of(call, one_number(value, SCALAR_TYPES))

        call.inspects |= not mode.rebound  # nothing then watches `isinstance`
        with rebinding:
            node = call.run(result)
        self.roundings = call.roundings | self.roundings
        self.takes_determinant |= bool(call.determinants)
        self.inspects |= call.inspects
        self._may_recover |= call.may_recover  # a test for NaN comes after the division
        return node

    def run(
        self,
        point: Sequence[fmpq],
        tracing: bool,
        zeros: Sequence[int] = (),
        determinant: str = "elimination",
    ) -> tuple[Recording, int]:
        """Call the function in the first mode that suits it, or fail as in the most suitable."""
        new_call = partial(self.recording, point, tracing, zeros, determinant)
        failures = []
        for mode in self.modes:
            call = new_call()
            try:
                result = self.call(call, mode)
            except (Fault, SourceError) as error:
                if error.limit:
                    raise
                if isinstance(error, Fault) and (outcome := self._with_nan(new_call, mode, call)):
                    return outcome
                # The failure to report is that of the call which got furthest.
                suitable = not isinstance(error.__cause__, TypeError | AttributeError)
                failures.append(((mode.rebound, call.operations, suitable), call, error))
                continue
            if call.list_uses and _ON_ARRAY in self.modes:
                mode, call, result = self._list_or_array(call, result, new_call())
            if not call.tape.assumes_zeros:
                if not self._is_checked:
                    self._check_floats(mode, call, result)
                if call.inspects and all(each in (0, 1) for each in point[: self._bound.n]):
                    self._check_corner(mode, call, result)
            return call, result
        _, call, failure = max(failures, key=itemgetter(0))
        if tracing and isinstance(failure, Fault):
            with suppress(ComputationError):
                failure.trace = call.trace(ZERO, self._bound.variables)
        raise failure

    def _with_nan(
        self, new_call: Callable[[], Recording], mode: Mode, failed: Recording
    ) -> tuple[Recording, int] | None:
        """A call that goes on after a zero divisor, if NumPy does so here and ends with a number.

        `np.where(d != 0, a / d, 0)` has a value where d is 0, which p must have too.
        """
        if not mode.rebound or failed.tape.assumes_zeros:
            return None
        plain, point = self._plain(mode, failed)
        with plain:
            if plain.outcome([*map(nearest_float, point)]) is None or not plain.uses_numpy:
                return None
        call = new_call()
        call.makes_nan = True
        return None if (result := self._result_or_none(call, mode)) is None else (call, result)

    def _list_or_array(
        self, call: Recording, result: int, other: Recording
    ) -> tuple[Mode, Recording, int]:
        """After a call that used its list as an array could be used, try the array in `other`."""
        if (its_result := self._result_or_none(other, _ON_ARRAY)) is not None:
            if ListUse.MEANT_FOR_ARRAY in call.list_uses:
                return _ON_ARRAY, other, its_result
            if call.tape.value(result) != other.tape.value(its_result):
                raise self._bound.refusal(AMBIGUOUS)
            self.inspects = True  # the two may still part at a corner, with no comparison
        return _ON_LIST, call, result

    def _result_or_none(self, call: Recording, mode: Mode) -> int | None:
        try:
            return self.call(call, mode)
        except (Fault, SourceError) as error:
            if error.limit:
                raise
            return None

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes that pass the checks at a random point; all of them, if none works there.

        The stand-ins come first. Code that they do not suit may still work on NumPy's own arrays.
        """
        bound, refusal = self._bound, None
        source = random_source("function", bound.digest)
        draws = source.integers(1 << _POINT_BITS, size=bound.n).tolist()
        point = [*(fmpq(2 * k + 1, 2 << _POINT_BITS) for k in draws), *bound.defaults]
        for rebound in (True, False):
            try:
                if modes := self._checked([Mode(form, rebound) for form in bound.forms], point):
                    return modes
            except _Disagreement as error:
                refusal = refusal or error
        if refusal:
            raise SourceError(refusal.cause, refusal.place)
        return [Mode(form, rebound) for rebound in (True, False) for form in bound.forms]

    def _checked(self, modes: list[Mode], point: list[fmpq]) -> list[Mode]:
        """Those of the modes that work at the point, where they must agree, call after call."""
        outcomes = {}
        for mode in modes:
            try:
                outcomes[mode] = self._outcome(mode, point)
            except (Fault, SourceError) as error:
                if error.limit:
                    raise
        both = _ON_LIST in outcomes and _ON_ARRAY in outcomes
        if both and ListUse.MEANT_FOR_ARRAY in outcomes[_ON_LIST][0].list_uses:
            del outcomes[_ON_LIST]
        if not outcomes:
            return []
        mode, (call, result, graph) = next(iter(outcomes.items()))
        # A cache that ignores the argument is filled elsewhere first, so that it shows below.
        with PlainCalls(self._bound, point[self._bound.n :], [mode.form]) as plain:
            plain.outcome([nearest_float(each * each) for each in point[: self._bound.n]])
        try:
            self._check_floats(mode, call, result)
        finally:  # a changing result is the better explanation of any disagreement
            self._check_repeats(mode, call, result, graph)
        if not all(_same(graph, other) for _, _, other in outcomes.values()):
            raise self._bound.refusal(AMBIGUOUS)
        if call.inspects:
            for corner in sample_corners(self._bound):
                call = self.recording([*map(fmpq, corner), *self._bound.defaults], False)
                with suppress(Fault):
                    self._check_corner(mode, call, self.call(call, mode))
        return [*outcomes]

    def _check_repeats(self, mode: Mode, call: Recording, result: int, graph: Graph) -> None:
        """Refuse a function whose trace changes from call to call, now that plain calls have run.

        It may change once, by rounding: a plain call can leave a table of floats in a cache.
        """
        point = [*call.tape.point]
        repeats = min(_REPEATS, 1 + _REPEATED_STEPS // (call.lines + call.operations + 1))
        later, its_result, its_graph = self._outcome(mode, point)
        if not _same(graph, its_graph):
            values = call.tape.value(result), later.tape.value(its_result)
            if abs(values[0] - values[1]) > ROUNDING * abs(values[0]):
                raise self._bound.refusal(NOT_DETERMINISTIC)
            repeats += 1
        if not all(_same(its_graph, self._outcome(mode, point)[2]) for _ in range(repeats - 1)):
            raise self._bound.refusal(NOT_DETERMINISTIC)

    def _outcome(self, mode: Mode, point: list[fmpq]) -> tuple[Recording, int, Graph]:
        result = self.call(call := self.recording(point, True), mode)
        graph = call.trace(result, self._bound.variables).graph
        return call, result, graph.select(graph.output)

    def _plain(self, mode: Mode, call: Recording) -> tuple[PlainCalls, Sequence[fmpq]]:
        """Plain calls at the parameters of a traced one, and its variables."""
        n, point = self._bound.n, call.tape.point
        return PlainCalls(self._bound, point[n:], [mode.form]), point[:n]

    def _check_floats(self, mode: Mode, call: Recording, result: int) -> None:
        """Refuse a function that gives another value on floats, by more than rounding explains."""
        plain, point = self._plain(mode, call)
        floats = [*map(nearest_float, point)]

        def at(numbers: Iterable[Any]) -> float:
            with plain:
                return _as_float(plain.outcome([*numbers]))

        found = at(floats)
        if math.isfinite(found) and not _close(found, call.approximate(result)):
            exact = nearest_float(call.tape.value(result))
            noise = np.max([abs(at(x * (1 + nudge) for x in floats) - found) for nudge in _NUDGES])
            is_far = not _close(found, exact) and abs(found - exact) > _NOISE_MARGIN * noise
            # If plain fractions give the traced value, then the floats were rounded.
            if is_far and (call.inspects or not _close(at(map(to_fraction, point)), exact)):
                self.disagree(floats, found, exact)
        self._is_checked = True

    def _check_corner(self, mode: Mode, call: Recording, result: int) -> None:
        """The same at a corner, on ints and on floats, for code that looks at types or text."""
        plain, corner = self._plain(mode, call)
        exact = nearest_float(call.tape.value(result))
        for kind in (int, float):
            with plain:
                found = _as_float(plain.outcome(bits := [kind(each.p) for each in corner]))
                if not math.isfinite(found) or _close(found, exact):
                    continue
                # An exact zero may come out as noise, which is small beside the values inside.
                inside = _as_float(plain.outcome([0.5] * len(bits)))
            if exact or not abs(found) < float(ROUNDING) * abs(inside):
                self.disagree(bits, found, exact)

    def disagree(self, point: list[Any], found: float, exact: float) -> NoReturn:
        raise self._bound.refusal(
            f"gives {found:.6g} on the plain numbers {shown(str(point))}, but {exact:.6g} on "
            "traced reals of the same values: it may depend on a number's text, type or identity "
            f"(str, isinstance, type, id), or on rounding; {cube_hint()}",
            _Disagreement,
        )


class _Disagreement(SourceError):
    """Between a traced call and a plain one."""


def _same(first: Graph, second: Graph) -> bool:
    return first.digest == second.digest or identical(first, second)


def _as_float(outcome: Any) -> float:
    return math.nan if outcome is None else nearest_float(to_rational(outcome))


def _close(a: float, b: float) -> bool:
    """Floats lose digits near underflow, so there any two are close."""
    return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=np.finfo(float).tiny / TOLERANCE)
