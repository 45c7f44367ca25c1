"""One run. The kernel takes the steps, and Python serves it at each row where it stops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NoReturn

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import Pole
from circuits.ir.operations import DIV
from circuits.support.errors import LimitError
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.settings import settings
from realram.errors import Fault
from realram.machine import faults
from realram.machine.instructions import OPERANDS, Op
from realram.machine.kernel import (
    ASKING,
    DEPTH,
    PAUSES,
    PRINTING,
    REAL_OPERATIONS,
    ROW,
    UNCOUNTED,
    WORD_SIZE,
    execute,
)
from realram.machine.loaded import Loaded
from realram.machine.reals.store import resized
from realram.machine.reals.tape import Tape
from realram.trace import Relation, Trace

OnStep = Callable[[int, int | fmpq | None], None]
OnPrint = Callable[[str], None]

_SLICE = 1 << 20  # steps, between looks at Ctrl-C
_TESTS = {Op.IF_ZERO: Relation.ZERO, Op.IF_POSITIVE: Relation.POSITIVE}
_USING_WORDS = Op.WORD_LOAD, Op.WORD_STORE, Op.RESERVE_WORDS
_USING_REALS = Op.REAL_LOAD, Op.REAL_STORE, Op.RESERVE_REALS
_STORES = Op.WORD_STORE, Op.REAL_STORE


class Outcome:
    """One run: its state as it goes, and what it leaves."""

    def __init__(
        self,
        machine: Loaded,
        tape: Tape,
        profile: bool = False,
        on_step: OnStep | None = None,
        on_print: OnPrint | None = None,
        random: np.random.Generator | None = None,
    ) -> None:
        self._machine, self._code, self.tape = machine, machine.code, tape
        self._on_step, self._on_print, self._random = on_step, on_print, random
        self._counts = np.zeros(len(machine.code.rows) if profile else 0, np.int64)
        self.counts = self._counts if profile else None  # steps, by row
        self.result: fmpq | None = None
        self._taken = 0  # steps, those in a pause included
        self._calls = np.empty(min(64, settings().max_call_depth), np.int64)
        self._state = state = np.zeros(ASKING + 1, np.int64)
        state[WORD_SIZE] = self._code.word_size
        state[PRINTING] = on_print is not None
        state[ASKING] = tape.assumes_zeros
        self._words = self._grown(np.empty(0, np.uint64), machine.word_cells)
        self._reals = self._grown(np.empty(0, np.uint32), machine.real_cells)
        machine.fill(self._words, self._reals, tape)

    @property
    def steps(self) -> int:
        return self._taken - self._state.item(UNCOUNTED)

    def words(self, address: int, count: int) -> Array:
        return resized(self._words[address : address + count], count)

    def reals(self, address: int, count: int) -> list[fmpq]:
        with self.faulting():
            return self.tape.values(resized(self._reals[address : address + count], count))

    def trace(self, result: int, variables: tuple[str, ...]) -> Trace:
        operations = self._state.item(REAL_OPERATIONS)
        trace = self.tape.trace(result, variables, self._code.places, self.steps, operations)
        return replace(trace, sites=self._code.sites[trace.sites])  # the tape's sites are rows

    def fault(self, cause: str, limit: str | None = None) -> NoReturn:
        places, sites = self._code.places, self._code.sites
        calls = sites[self._calls[: self._state[DEPTH]][::-1]].tolist()
        place = places[sites[self._state[ROW]]]
        callers = {site: places[site] for site in set(calls)}
        raise Fault(cause, place, [callers[site] for site in calls], limit) from None

    @contextmanager
    def faulting(self) -> Iterator[None]:
        """Give the errors of the reals the place of the current row."""
        try:
            yield
        except Pole as error:
            self.fault(str(error))
        except LimitError as error:
            limit = str(error).rpartition("--")[2].replace("-", "_")
            self.fault(str(error), limit if hasattr(settings(), limit) else None)

    def finish(self) -> int | None:
        """Run to a halt, and return the node of the result, if there is one."""
        rows, state, limit = self._code.rows, self._state, settings().max_steps
        with self.faulting(), progress("running") as advance:
            reported = 0
            while True:
                fuel = min(1 if self._on_step else _SLICE, limit - self._taken)
                if fuel <= 0:
                    self.fault(
                        *faults.limit_passed("max_steps", "the program takes too many steps")
                    )
                row, counted = state.item(ROW), self.steps
                memory = self._words, self._reals, self._calls
                left = execute(
                    self._machine.flat, *memory, self._counts, state, self.tape.nodes.store, fuel
                )
                self._taken += fuel - left
                op, a, b, c = rows[state[ROW]].tolist()
                if left:
                    self._serve(Op(op), a, b, c)
                if self._on_step and self.steps > counted:
                    self._report_step(self._on_step, row)
                if left and op in (Op.HALT, Op.HALT_WITH):
                    return self._reals.item(a) if op == Op.HALT_WITH else None
                if self._taken - reported >= _SLICE:
                    advance(self._taken - reported)
                    reported = self._taken

    def _serve(self, op: Op, a: int, b: int, c: int) -> None:
        """Execute the row at which the kernel stopped, or give the kernel what it lacks."""
        tape, state, row = self.tape, self._state, self._state.item(ROW)
        if op in (Op.HALT, Op.HALT_WITH):
            self._step(row)
        elif op in _TESTS:
            if op == Op.IF_POSITIVE:
                tape.sharpen(self._reals, a)
            self._step(b if tape.test(self._reals.item(a), _TESTS[op], row) else row + 1)
        elif op == Op.REAL_CAST or Op.REAL_ADD <= op <= Op.REAL_DIV:
            if not tape.nodes.has_room():
                tape.make_room(self._reals)
            else:
                self._reals[a] = tape.gate(DIV, self._reals.item(b), self._reals.item(c), row)
                state[REAL_OPERATIONS] += not state[PAUSES]
                self._step(row + 1)
        elif op in _USING_WORDS:
            self._words = self._grown(self._words, self._cells_needed(op, a, b))
        elif op in _USING_REALS:
            self._reals = self._grown(self._reals, self._cells_needed(op, a, b))
        elif op == Op.ENTER:
            limit = settings().max_call_depth
            if len(self._calls) >= limit:
                self.fault(*faults.limit_passed("max_call_depth", "calls are nested too deeply"))
            self._calls = resized(self._calls, min(4 * len(self._calls), limit))
        elif op == Op.PRINT and self._on_print:
            self._on_print(self._message(a))
            state[ROW] += 1
        elif op == Op.RANDOM and self._words[b]:
            if self._random is None:
                self.fault("random is for the defaults of parameters only")
            self._words[a] = self._random.integers(self._words[b], dtype=np.uint64)
            self._step(row + 1)
        else:
            operands = list(zip(OPERANDS[op], (a, b, c), strict=False))
            words = [self._words.item(cell) for kind, cell in operands if kind == "w"] + [0, 0]
            size, message = self._code.word_size, lambda: self._message(operands[-1][1])
            self.fault(*faults.failed_check(op, words[0], words[1], size, message))

    def _step(self, following: int) -> None:
        self._taken += 1
        if self._state[PAUSES]:
            self._state[UNCOUNTED] += 1
        elif self.counts is not None:
            self.counts[self._state[ROW]] += 1
        self._state[ROW] = following

    def _report_step(self, on_step: OnStep, row: int) -> None:
        """Report the step that followed the directives from `row` on."""
        rows = self._code.rows
        while rows[row, 0] >= Op.BOUND:
            row += 1
        op, a, b, _ = rows[row].tolist()
        value = None
        if op <= Op.REAL_DIV or op == Op.RANDOM:
            # A store may have overwritten its own address, so read its source.
            cell = b if op in _STORES else a
            value = self._cell(Op.REAL_ZERO <= op <= Op.REAL_DIV, cell)
        on_step(row, value)

    def _cell(self, real: bool, address: int) -> int | fmpq:
        return self.tape.value(self._reals.item(address)) if real else self._words.item(address)

    def _message(self, index: int) -> str:
        parts = self._code.messages[index]
        return " ".join(part if isinstance(part, str) else str(self._cell(*part)) for part in parts)

    def _cells_needed(self, op: Op, a: int, b: int) -> int:
        if op < Op.BOUND:
            return self._words.item(a if op in _STORES else b) + 1
        cells = self._words.item(a) + self._words.item(b)
        if cells >> self._code.word_size:
            self.fault(*faults.memory_needed(cells, self._code.word_size))
        return cells

    def _grown(self, memory: Array, cells: int) -> Array:
        limit = settings().max_memory
        if cells > limit:
            self.fault(*faults.memory_needed(cells, 64))
        return resized(memory, min(max(cells, 2 * len(memory), 1024), limit))
