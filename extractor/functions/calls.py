"""One call of a Python function on a tape."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from dis import opmap
from threading import Lock
from types import CodeType, FrameType
from typing import Any, NoReturn

import numpy as np

from circuits.evaluation.exact import Pole
from circuits.ir.builder import ONE, ZERO
from circuits.ir.operations import DIV, SUB
from circuits.support.errors import InputError, LimitError, RealramError
from circuits.support.rationals import to_rational
from circuits.support.settings import past_limit, settings
from extractor.functions.places import Site, described, is_users, place_of, sites_of
from extractor.functions.reals import ARRAY_HINT, NUMBER_TYPES, RULE, Real
from realram.errors import Fault, Place, SourceError
from realram.machine.reals.tape import Tape
from realram.trace import Relation, Trace

Form = Callable[[Callable[..., Any], list[Real]], Any]  # how a function is given its variables

_NEEDS_FLOATS = re.compile(r"ufunc|dtype\('O'\)|object arrays|array type object")
_LINE_COST, _OPERATION_COST = 200, 1000  # the steps that the machine takes in the same time
_WATCHED_CALLS = 200
_JUMP_TO_ITSELF = bytes([opmap["JUMP_BACKWARD"], 1])  # `while True: pass` starts no new line
_FOREIGN = (
    "this real is left over from an earlier call, in a cache or a global variable: "
    "a traced function must depend on its argument alone"
)


class _Stop(BaseException):
    """Ends the call, past any `except Exception` of the user's."""


class Call:
    """Its steps are the lines of the user's code that run, and the operations on reals."""

    def __init__(self, tape: Tape, code: CodeType, variables: tuple[str, ...]) -> None:
        self.tape, self._head, self._variables = tape, (code, 0), variables
        self.operations = self._steps = self._effort = 0
        self._max_effort = settings().max_steps
        self._constants = {(0, 1): ZERO, (1, 1): ONE}
        self._sites: dict[Site, int] = {}
        self._error: RealramError | None = None
        self._running = self._may_catch = False
        self._tape_lock, self._tape_calls = Lock(), 0

    def run(self, function: Callable[..., Any], form: Form) -> int:
        """The node of the result. Raises `Fault`, or `SourceError` if the rule is broken."""
        reals = [Real(self, node) for node in self.tape.variables]
        debugger, self._running = sys.gettrace(), True
        sys.settrace(self._on_call)
        try:
            result = self._result(form(function, reals))
        except (_Stop, SystemExit, Exception) as error:
            raise self._error or self._explained(error) from error
        finally:
            sys.settrace(debugger)
            self._running = False
        if self._error:
            raise self._error  # it was caught, and what ran in its place is not the function
        return result

    def trace(self, result: int) -> Trace:
        places = [*map(place_of, self._sites)]
        trace = self.tape.trace(result, self._variables, places, self._steps, self.operations)
        return replace(trace, overhead=self._effort - self._steps)

    def node(self, value: object) -> int | None:
        """The node of a real or a constant; None for anything else."""
        if isinstance(value, Real):
            if value.call is not self:
                (self if self._running else value.call).refuse(_FOREIGN)
            return value.node
        if not isinstance(value, NUMBER_TYPES):
            return None
        try:
            number = to_rational(value)
        except InputError as error:
            self.refuse(f"cannot compute with this constant: {error}")
        if (key := (int(number.p), int(number.q))) not in self._constants:
            self._constants[key] = self._on_tape(self.tape.constant, number)
        return self._constants[key]

    def gate(self, op: int, a: int, b: int) -> int:
        if op == SUB and b == ZERO:
            return a
        if op == DIV and self._may_catch:
            self.test(b, Relation.ZERO)  # with a handler about, a zero divisor is a branch
        self.operations += 1
        self._step(_OPERATION_COST)
        return self._on_tape(self.tape.gate, op, a, b, self._site() if op == DIV else 0)

    def test(self, node: int, relation: Relation) -> bool:
        self._step(_OPERATION_COST)
        return self._on_tape(self.tape.test, node, relation, self._site())

    def refuse(self, cause: str) -> NoReturn:
        self._stop(SourceError(cause, self._places(self._stack())[0]))

    def _on_tape(self, method: Callable[..., Any], *arguments: object) -> Any:
        if not self._running:
            self.refuse(_FOREIGN)
        try:
            with self._tape_lock:
                return method(*arguments)
        except Pole as error:
            raise ZeroDivisionError(*error.args) from None
        except LimitError as error:
            self._stop(error)
        finally:
            if self._tape_calls > _WATCHED_CALLS:
                sys.settrace(self._on_call)
            self._tape_calls = 0

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._tape_lock.locked():
            self._tape_calls += 1
            if self._tape_calls > _WATCHED_CALLS:
                sys.settrace(None)  # the tape's long work, such as compiling, runs at full speed
            return None
        if not self._is_users(frame.f_code):
            return None
        self._may_catch |= bool(frame.f_code.co_exceptiontable)
        frame.f_trace_opcodes = _JUMP_TO_ITSELF in frame.f_code.co_code
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: object) -> None:
        if event in ("line", "opcode"):
            self._step(_LINE_COST)

    def _step(self, cost: int) -> None:
        self._steps += 1
        self._effort += cost
        if self._effort > self._max_effort:
            self._effort = 0  # describing the place must not pass the limit again
            place, *calls = self._places(self._stack())
            cause = past_limit("max_steps", "the function takes too many steps")
            self._stop(Fault(cause, place, calls, "max_steps"))

    def _stop(self, error: RealramError) -> NoReturn:
        if not self._running:
            raise error
        self._error = self._error or error
        raise _Stop

    def _result(self, value: Any) -> int:
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if (node := self.node(value)) is None:
            got = "None" if value is None else f"a {type(value).__name__}"
            raise TypeError(f"the function must return one number, not {got}")
        return node

    def _explained(self, error: BaseException) -> RealramError:
        if isinstance(error, SourceError):
            return error
        place, *calls = self._places(site for site in sites_of(error) if self._is_users(site[0]))
        if isinstance(error, TypeError) and "Rational instance" in str(error):
            cause = "cannot trace Fraction() of a real, which is exact already: use it as it is"
            return SourceError(cause, place)
        if isinstance(error, TypeError) and _NEEDS_FLOATS.search(str(error)):
            cause = f"cannot trace NumPy's routines for floats: {RULE}; {ARRAY_HINT}"
            return SourceError(f"{cause} (NumPy says: {error})", place)
        cause = str(error) if type(error) is ZeroDivisionError else described(error)
        return Fault(cause, place, calls)

    def _is_users(self, code: CodeType) -> bool:
        return code.co_filename == self._head[0].co_filename or is_users(code.co_filename)

    def _stack(self) -> Iterator[Site]:
        """The user's frames within this call, innermost first."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not Call.run.__code__:
            if self._is_users(frame.f_code):
                yield frame.f_code, frame.f_lasti
            frame = frame.f_back

    def _site(self) -> int:
        return self._sites.setdefault(next(self._stack(), self._head), len(self._sites))

    def _places(self, sites: Iterable[Site]) -> list[Place]:
        return [*map(place_of, sites)] or [place_of(self._head)]
