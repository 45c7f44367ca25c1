"""Coefficients of the network polynomial from values of p alone (Proposition 5.3).

As t varies, the literals trace the curve x_i = one_i·t / (one_i·t + zero_i), on which
p̄ = Π(one_i·t + zero_i) · p(x) is a polynomial in t that can be interpolated. If only coefficients
below t^K are wanted, any multiple of t^K may be added to a literal for free. That moves the curve
off the poles of the graph, and off those where x + x̄ = 0, at the price of K more points for each
variable moved.
"""

from collections.abc import Iterator

import numpy as np
from flint import fmpq

from circuits.domains.residues import multiply_lanes
from circuits.evaluation import modular
from circuits.evaluation.interpolation import low_coefficients
from circuits.evaluation.lanes import chunks
from circuits.evaluation.reconstruct import reconstructed
from circuits.ir.builder import Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import DIV, MUL
from circuits.queries.literals import Tally
from circuits.support.kernels import Array
from circuits.support.settings import random_source

_BATCH_CELLS = 1 << 19
_RANDOM_BITS = 48


class Curve:
    """Variable i of `graph` follows `tally[which[i]]`; `tally` counts the variables of p̄.

    A curve has several cases if `offsets`, (cases, variables), raises some fixed zeros to ones.
    """

    def __init__(
        self,
        graph: Graph,
        tally: Tally,
        which: Array,
        order: int,
        scale: fmpq,
        offsets: Array | None = None,
    ) -> None:
        self._graph, self._which, self._order = graph, which, order
        self._offsets = np.zeros((1, len(which)), np.bool_) if offsets is None else offsets
        self._path = _path(tally, order, scale)
        self._degree = sum(count * (kind.counted + order * kind.vanishes) for kind, count in tally)
        drawn = random_source("curve").integers(1 << _RANDOM_BITS, size=len(which) + 1)
        self._start, self._direction = int(drawn[0]), drawn[1:].astype(np.float64)
        self._moved = np.zeros_like(self._offsets)
        if graph.divides:
            self._avoid_poles()

    def coefficients(self, wanted: Array, bits: int = 0) -> list[fmpq]:
        """For each case and output, the coefficients in the case's row of `wanted`, times `scale`.

        `bits` is a guess at their length.
        """
        moves = self._moved.sum(axis=1)
        outputs = len(self._graph.outputs)

        def evaluate(primes: Array) -> Array:
            result = np.empty((len(wanted), outputs, wanted.shape[1], len(primes)))
            for cases, points in self._batches(moves, outputs * len(primes)):
                found = self._coefficient_residues(cases, points, primes)
                found = found[wanted[cases].T, :, np.arange(len(cases))]
                result[cases] = found.transpose(1, 2, 0, 3)
            return result.reshape(-1, len(primes))

        return reconstructed(evaluate, bits)

    def _batches(self, moves: Array, cells: int) -> Iterator[tuple[Array, int]]:
        """Cases that need the same number of points, with that number."""
        for count in set(moves.tolist()):
            cases, points = np.flatnonzero(moves == count), self._degree + self._order * count + 1
            size = _BATCH_CELLS // (points * cells) + 1
            for start in range(0, len(cases), size):
                yield cases[start : start + size], points

    def _coefficient_residues(self, cases: Array, points: int, primes: Array) -> Array:
        """(order, outputs, cases, primes)"""
        outputs, lanes = len(self._graph.outputs), points * len(cases) * len(primes)
        values = np.empty((outputs, lanes))
        own_rows = int((self._offsets[cases] | self._moved[cases]).any(axis=0).sum())
        for chunk in chunks(lanes, len(self._path.outputs) + own_rows, len(self._graph)):
            rest, prime = np.divmod(np.arange(chunk.start, chunk.stop), len(primes))
            step, case = np.divmod(rest, len(cases))
            values[:, chunk] = self._values(cases[case], step, primes[prime])
        values = values.reshape(outputs, points, -1).transpose(1, 0, 2).reshape(points, -1)
        moduli = np.tile(primes, outputs * len(cases))
        found = low_coefficients(values, self._start, moduli, self._order)
        return found.reshape(self._order, outputs, len(cases), len(primes))

    def _values(self, cases: Array, steps: Array, primes: Array) -> Array:
        """p̄ in lanes, each with its case, its t = start + step, and its prime."""
        table, _ = modular.residues(self._path, primes, (self._start + steps)[None])
        present = slice(cases.min(), cases.max() + 1)
        offsets, moved = self._offsets[present], self._moved[present]
        own = np.flatnonzero((offsets | moved).any(axis=0))  # the variables that leave their kind
        which = self._which.copy()
        which[own] = len(table) + np.arange(len(own))
        points = table[self._which[own]] + offsets.T[own][:, cases - present.start]
        if moved.any():
            shifts = (moved.T[own] * self._direction[own, None]).take(cases - present.start, axis=1)
            multiply_lanes(shifts, table[-2], primes)
            points += shifts - primes
        values, _ = modular.residues(self._graph, primes, np.concatenate((table, points)), which)
        multiply_lanes(values, table[-1], primes)
        return values

    def _on_pole(self, cases: Array) -> Array:
        primes = np.full(len(cases), modular.primes(1)[0])
        return np.isnan(self._values(cases, np.zeros_like(cases), primes).sum(axis=0))

    def _avoid_poles(self) -> None:
        """Move all variables of a case on a pole, then put back by halves those that it can spare.

        Wherever the graph is defined it equals p, so luck affects the cost alone.
        """
        everyone = np.arange(len(self._moved))
        cases = everyone[self._on_pole(everyone)]
        self._moved[cases] = True
        pending = [(0, len(self._which), cases)]
        while pending:
            start, stop, cases = pending.pop()
            if len(cases) == 0 or stop - start < 2:
                continue
            middle = (start + stop) // 2
            for low, high in ((middle, stop), (start, middle)):
                self._moved[cases, low:high] = False
                needy = cases[self._on_pole(cases)]
                self._moved[needy, low:high] = True
                pending.append((low, high, needy))


def _path(tally: Tally, order: int, scale: fmpq) -> Graph:
    """As functions of t: x for each kind, then t^order, then scale · Π(x + x̄)."""
    builder = Builder(1)
    coordinates, factors = [], [builder.constant(scale)]
    for kind, count in tally:
        one, _, total = kind.nodes(builder, order)
        coordinates.append(
            builder.gate(DIV, one, total) if kind.varies else builder.constant(kind.point)
        )
        factors.append(builder.power(total, count))
    free = builder.power(builder.variable(0), order)
    return builder.finish([*coordinates, free, builder.fold(MUL, factors)])
