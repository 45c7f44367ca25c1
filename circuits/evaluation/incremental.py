"""Evaluating a graph again and again in floats, while its variables change one after another.

The variables are cut into groups. While those of one group change, every value that does not
depend on them stays as it is. So the schedule is split in two for each group: a first part that is
run once, and a second that is run after each change. In Gaussian elimination the second part is
on average a third of the whole.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from flint import fmpq

from circuits.domains.balls import BALLS
from circuits.domains.domain import NO_MODULI, BallDomain
from circuits.domains.double_doubles import DOUBLE_DOUBLES
from circuits.evaluation.floats import Enclosures
from circuits.evaluation.lanes import SLICE, aligned, block_width, lane_kernel
from circuits.ir.graph import Graph
from circuits.ir.schedule import LOAD_VARIABLE, allocate, is_load, schedule
from circuits.support.kernels import Array, kernel
from circuits.support.vectors import whole_vectors

_MAX_ROWS = 1 << 24  # of code, for all groups together: 320 MB
_FIXED_VALUES = 2  # 0 and 1, which come before the value of each row


class _Stage(NamedTuple):
    variables: Array
    once: Array  # the code that does not depend on them
    again: Array
    slots: int
    output: int


class Incremental:
    """Encloses the output in several lanes, where variable i is `values[which[i, lane]]`.

    `changing` lists the variables in the order in which they will change.
    """

    _kind: BallDomain
    _table: Array  # `values`, as numbers of that kind
    _current: _Stage | None  # the stage whose first part has been run

    def __init__(self, graph: Graph, values: Sequence[fmpq], changing: Sequence[int]) -> None:
        self._graph, self._values = graph, values
        code = schedule(graph).code
        # Each group costs a few evaluations to set up, and smaller groups repeat less work.
        count = max(1, min(round(sqrt(len(changing) / 2)), _MAX_ROWS // len(code)))
        groups = np.array_split(np.array(changing, np.int64), count)
        self._stages = [_stage(graph, group) for group in groups]
        self._stage_of = {v: stage for stage in self._stages for v in stage.variables.tolist()}
        self._use(BALLS)

    @property
    def most_lanes(self) -> int:
        """How many lanes suit the processor's caches."""
        cells = max(stage.slots for stage in self._stages) + self._graph.variable_count
        return block_width(cells * self._kind.domain.parts, 1 << 30)

    def refine(self) -> bool:
        """From now on use twice the digits, and any exponent. False if that is so already."""
        if is_coarse := self._kind is BALLS:
            self._use(DOUBLE_DOUBLES)
        return is_coarse

    def enclose(self, which: Array, changed: int | None = None) -> Enclosures:
        """The output in each lane.

        Since the last call only `changed` and the variable before it may have changed. If it is
        None, any variable may have.
        """
        stage = self._stages[0] if changed is None else self._stage_of[changed]
        parts, lanes = self._kind.domain.parts, which.shape[1]
        if changed is None or stage is not self._current:
            self._current = stage
            self._slots = aligned(stage.slots, parts, whole_vectors(lanes))
            self._inputs = aligned(len(which), parts, whole_vectors(lanes))
            self._inputs[:] = self._table[0]
            self._inputs[:, :, :lanes] = self._table[which, :, 0].swapaxes(1, 2)
            self._run(stage.once)
        else:
            rows = stage.variables
            self._inputs[rows, :, :lanes] = self._table[which[rows], :, 0].swapaxes(1, 2)
        self._run(stage.again)
        return Enclosures(*self._kind.enclosure(self._slots[stage.output, :, :lanes].copy()))

    def _use(self, kind: BallDomain) -> None:
        self._kind = kind
        self._current = None
        self._table = kind.domain.load(self._values)(NO_MODULI)
        self._constants = kind.domain.load(self._graph.constants)(NO_MODULI)

    def _run(self, code: Array) -> None:
        run, sources = lane_kernel(self._kind.domain), np.arange(len(self._inputs))
        step = SLICE // self._slots[0].size
        for start in range(0, len(code), step):
            rows = code[start : start + step]
            run(rows, self._slots, self._inputs, sources, self._constants, NO_MODULI)


def _stage(graph: Graph, variables: Array) -> _Stage:
    code, slots, outputs, _ = schedule(graph)
    changes = np.zeros(graph.input_count, np.bool_)
    changes[variables] = True
    code, once, kept = _split(code, slots, outputs[0], changes)
    slots = allocate(code, kept)
    return _Stage(variables, code[:once], code[once:], slots, int(kept[0]))


@kernel
def _split(code: Array, slots: int, output: int, changes: Array) -> tuple[Array, int, Array]:
    """The code with the rows that depend on a changing variable last, and values for slots.

    Also returns the number of other rows, and the values that must outlast a run: the output, and
    those that the later rows read from the earlier ones.
    """
    varies, held = np.zeros(slots, np.bool_), np.zeros(len(code), np.bool_)
    once = 0
    for row in range(len(code)):
        if is_load(code[row, 0]):
            held[row] = not (code[row, 0] == LOAD_VARIABLE and changes[code[row, 2]])
        else:
            held[row] = not (varies[code[row, 2]] | varies[code[row, 3]] | varies[code[row, 4]])
        varies[code[row, 1]] = not held[row]
        once += held[row]

    result, value = np.empty_like(code), np.arange(slots)  # the value that each slot holds
    kept, is_kept = np.empty(once + 1, np.int32), np.zeros(once + _FIXED_VALUES, np.bool_)
    is_kept[0] = is_kept[1] = True
    early, late, count = 0, once, 1
    for row in range(len(code)):
        place = early if held[row] else late
        early, late = early + held[row], late + (not held[row])
        for column in range(2, 5):
            operand = code[row, column]
            if not is_load(code[row, 0]):
                operand = value[operand]
                if not held[row] and operand < len(is_kept) and not is_kept[operand]:
                    kept[count], is_kept[operand], count = operand, True, count + 1
            result[place, column] = operand
        result[place, 0] = code[row, 0]
        result[place, 1] = value[code[row, 1]] = place + _FIXED_VALUES
    kept[0] = value[output]
    return result, once, kept[:count]
