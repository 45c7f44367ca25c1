"""A graph's values by a plain loop on FLINT's rationals, which can be paused."""

from collections.abc import Sequence
from math import inf
from operator import add
from time import perf_counter

from flint import fmpq

from circuits.evaluation.reconstruct import Pole
from circuits.ir.graph import Graph
from circuits.ir.schedule import (
    ADD_PRODUCT,
    INVERT,
    LOAD_VARIABLE,
    ONE_SLOT,
    ZERO_SLOT,
    schedule,
)
from circuits.support.kernels import Array
from circuits.support.settings import settings

_STEP_SECONDS = 3e-7
_SHORT_BITS = 1 << 14
_ROWS = 256
_MARGIN = 32


class Loop:
    """`longest` is the length of the longest value met, once that is considerable.

    The loop `overflows` when a value passes the limit on bits, or is on its way to.
    """

    def __init__(self, graph: Graph, point: Sequence[fmpq], which: Array | None = None) -> None:
        self._constants, self._point, self._which = graph.constants, point, which
        self._code, self._slot_count, self._outputs, _ = schedule(graph)
        self._slots: list[fmpq] = []
        self._position = 0
        self._pace = _STEP_SECONDS
        self._alarm = settings().max_bits // _MARGIN
        self._long_divisors: list[int] = []  # their lengths
        self.least_seconds = _STEP_SECONDS * len(self._code)
        self.seconds = 0.0
        self.longest = 0
        self.overflows = False

    def remaining_seconds(self) -> float:
        return inf if self.overflows else self._pace * (len(self._code) - self._position)

    def advance(self, seconds: float) -> list[fmpq] | None:
        """Work for about this long; the outputs, if that is enough."""
        self._slots = self._slots or [fmpq(0)] + [fmpq(1)] * (self._slot_count - 1)
        began, first = perf_counter(), self._position
        while True:
            rows = self._code[self._position : self._position + _ROWS].tolist()
            self._position += self._run(rows, began + seconds)
            if self._position == len(self._code):
                return [self._slots[slot] for slot in self._outputs.tolist()]
            if self.longest > self._alarm:
                self.overflows = self.longest > settings().max_bits or self._explodes()
                self._alarm = min(2 * self.longest, settings().max_bits)
            spent = perf_counter() - began
            if self.overflows or spent > seconds:
                self.seconds += spent
                self._pace = spent / (self._position - first)
                return None

    def _run(self, rows: list[list[int]], deadline: float) -> int:
        """Run some rows, and say how many."""
        slots, short = self._slots, min(_SHORT_BITS, self._alarm)
        for done, (op, target, a, b, c) in enumerate(rows, 1):
            if op < INVERT:
                value = slots[a] if b == ONE_SLOT else slots[a] * slots[b]
                if c != ZERO_SLOT:
                    value = slots[c] + value if op == ADD_PRODUCT else slots[c] - value
            elif op == INVERT:
                if not slots[a]:
                    raise Pole
                value = slots[ONE_SLOT] / slots[a]
            elif op == LOAD_VARIABLE:
                value = self._point[a if self._which is None else self._which[a]]
            else:
                value = self._constants[a]
            slots[target] = value
            if (bits := value.height_bits()) > short:
                self.longest = max(self.longest, bits)
                if op == INVERT:
                    self._long_divisors.append(bits)
                if bits > self._alarm or perf_counter() > deadline:
                    return done
        return len(rows)

    def _explodes(self) -> bool:
        """Whether the operations still to come go far past the limit.

        Reaching the limit itself would take minutes of greatest common divisors. Quotients may
        cancel, as in elimination, so they count only once lengths have far outrun their number.
        """
        bits = [value.height_bits() - 1 for value in self._slots]
        far, divisors = settings().max_bits * _MARGIN, self._long_divisors
        compounding = bool(divisors) and self.longest > 8 * len(divisors) * divisors[0]
        combine = add if compounding else max
        for row in self._code[self._position :]:
            op, target, a, b, c = row.tolist()
            if op == INVERT and not compounding and bits[a] > _SHORT_BITS:
                break
            bits[target] = combine(bits[a] + bits[b], bits[c]) if op <= INVERT else 0
            if bits[target] > far:
                return True
        return False
