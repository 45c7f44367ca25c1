"""The nodes of a tape and its constants: growing, exporting and dropping them."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from flint import fmpq

from circuits.domains.residues import Rationals
from circuits.ir.builder import ZERO
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, VAR, is_gate
from circuits.support.kernels import Array
from circuits.support.settings import digest_of
from realram.machine.reals.store import (
    BALL_OFFSET,
    BALLS,
    BALLS_FIRST,
    CASTS,
    COUNTS,
    INTEGER,
    LOGGED,
    MARGIN,
    RESIDUES,
    ROOM,
    SIZE,
    Store,
    cut_at_integers,
    float_balls,
    resized,
)

LONG = 1 << 20  # nodes: 25 MB, below which a tape is not worth any work to shorten
_NODE_BYTES = 25
_SHORT = 1 << 11  # nodes at first: enough for a small program, and quick to allocate
GROWTH = 8  # a large factor, since unused room takes no memory, while each copy does
_LOW_PART = 1 << 12  # integers: so many make a millisecond's worth of Python numbers
_NO_ROWS = np.empty((0, 0))


class Nodes:
    """The `Store`, and the exact values of its constants, which kernels cannot hold."""

    def __init__(self, log_rows: int, digest: int) -> None:
        self._digest = digest  # of the code that computes on the tape
        self.store = Store(
            np.empty(_SHORT, np.uint8),
            np.empty(_SHORT, np.int32),
            np.zeros(_SHORT, np.int32),
            np.empty((_SHORT, 2)),
            np.zeros(COUNTS, np.int64),
            np.zeros(CASTS, np.uint32),
            np.empty((log_rows, 3), np.int32),
            residues=_NO_ROWS,
            primes=_NO_ROWS,
            balls=_NO_ROWS,
            ball_row=np.empty(0, np.uint32),
            scratch=_NO_ROWS,
        )
        self.store.counts[ROOM] = _SHORT - MARGIN
        self.constants: list[fmpq] = []
        self.constant_nodes: list[int] = []

    def __len__(self) -> int:
        return self.store.counts.item(SIZE)

    def draw(self) -> int:
        """What random primes are drawn from, besides the seed: the code and the constants."""
        return digest_of(self._digest, *Rationals.of(self.constants))

    def has_room(self, count: int = 1) -> bool:
        return len(self) + count <= self.store.counts.item(ROOM)

    @property
    def bytes(self) -> int:
        """The memory in use, with that of the filters."""
        store, counts = self.store, self.store.counts
        balls = store.balls[: counts[BALLS] - counts[BALL_OFFSET]]
        return len(self) * _NODE_BYTES + store.residues[: counts[RESIDUES]].nbytes + balls.nbytes

    def grow(self, room: int) -> None:
        """Let the tape have this many nodes before it is full again."""
        size, capacity = len(self), len(self.store.op)
        if room + MARGIN > capacity:
            capacity = max(room + MARGIN, GROWTH * capacity)
            grown = [resized(array[:size], capacity) for array in self.store[:4]]
            self.store = Store._make((*grown, *self.store[4:]))
        self.store.counts[ROOM] = room

    def pin(
        self, nodes: Sequence[int], values: Sequence[fmpq], intervals: Array | None = None
    ) -> None:
        """Make `nodes` leaves with these values, whose enclosures may be at hand."""
        if nodes:
            cells = slice(nodes.start, nodes.stop) if isinstance(nodes, range) else np.array(nodes)
            store, first = self.store, len(self.constants)
            store.op[cells], store.left[cells] = CONST, np.arange(first, first + len(nodes))
            store.interval[cells] = float_balls(values) if intervals is None else intervals
            self.constants += values
            self.constant_nodes += nodes

    def leaf_values(self, leaves: Array) -> list[fmpq]:
        store = self.store
        columns = store.op[leaves], store.left[leaves], store.interval[leaves, 0]
        return [
            self.constants[left] if op == CONST else fmpq(int(mid))
            for op, left, mid in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def gates_among(self, nodes: Array) -> Array:
        """Those that are still gates once each evident integer is a leaf."""
        cut_at_integers(self.store)
        return np.unique(nodes[is_gate(self.store.op[nodes])])

    def graph(self, gates: Array) -> tuple[Graph, list[fmpq]]:
        """A graph and a point that compute what `gates_among` gave. Integers are variables.

        Many different integers are each written as a high part plus a low part, so that the point
        has few coordinates.
        """
        graph = self._whole().select(gates)
        op, left, right, outputs = graph.op, graph.left.copy(), graph.right, graph.outputs
        leaves = np.flatnonzero(op == INTEGER)
        integers = self.store.interval[left[leaves], 0].astype(np.int64)
        if len(leaves) <= _LOW_PART:
            point, left[leaves] = np.unique(integers, return_inverse=True)
        else:
            low = integers % _LOW_PART
            point, parts = np.unique([integers - low, low], return_inverse=True)
            first = np.int32(len(point))
            left[op != CONST] += first
            variables = np.arange(first, dtype=np.int32)
            op = np.concatenate((np.full(first, VAR, np.uint8), op))
            left, right = np.append(variables, left), np.append(variables, right + first)
            leaves, outputs = leaves + first, outputs + first
            op[leaves], (left[leaves], right[leaves]) = ADD, parts.reshape(2, -1)
        whole = Graph(op, left, right, graph.constants, len(point), outputs)
        return whole, [*map(fmpq, point.tolist())]

    def keep(self, roots: Array) -> Array:
        """Drop what `roots` do not use, and the filters. Returns the old numbers of the rest."""
        if not len(self.store.primes):
            self._digest = self.draw()  # the primes must still depend on the constants that go
        store, whole = self.store, self._whole()
        kept = np.flatnonzero(whole.used_by(roots))
        graph, size = whole.select(kept), len(kept)
        store.interval[:size] = store.interval[kept]
        store.op[:size], store.left[:size], store.right[:size] = graph.arrays
        store.counts[SIZE], store.casts[:] = size, ZERO
        store.counts[[LOGGED, BALLS_FIRST]] = store.counts[RESIDUES:] = 0
        self.constants = list(graph.constants)
        self.constant_nodes = np.flatnonzero(graph.op == CONST).tolist()
        return kept

    def _whole(self) -> Graph:
        op, left, right = (array[: len(self)] for array in self.store[:3])
        constants = cast(tuple[fmpq, ...], self.constants)  # not copied, as it may be long
        return Graph(op, left, right, constants, 0, np.empty(0, np.int32))
