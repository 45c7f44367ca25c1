"""The one machine, which runs and traces."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
from flint import fmpq

from circuits.ir.builder import ZERO
from circuits.support.errors import LimitError
from realram.errors import Fault
from realram.machine.loaded import Loaded
from realram.machine.outcome import OnPrint, OnStep, Outcome
from realram.machine.reals.tape import Tape
from realram.trace import Trace


class Machine(Loaded):
    """Runs share no state, so any number may go on at once."""

    def run(
        self,
        point: Sequence[fmpq],
        profile: bool = False,
        on_step: OnStep | None = None,
        on_print: OnPrint | None = None,
        random: np.random.Generator | None = None,
    ) -> Outcome:
        """`on_step` gets each counted step's row and the value that it wrote."""
        outcome = Outcome(self, Tape(point), profile, on_step, on_print, random)
        if (result := outcome.finish()) is not None:
            with outcome.faulting():
                outcome.result = outcome.tape.value(result)
        return outcome

    def trace(
        self, point: Sequence[fmpq], variables: tuple[str, ...], zeros: Collection[int] = ()
    ) -> Trace:
        outcome = Outcome(self, Tape(point, tracing=True, zeros=zeros))
        try:
            if (result := outcome.finish()) is None:
                outcome.fault("the program ends without returning a result")
            with outcome.faulting():
                return outcome.trace(result, variables)
        except Fault as fault:
            with suppress(LimitError):
                fault.trace = outcome.trace(ZERO, variables)
            raise
