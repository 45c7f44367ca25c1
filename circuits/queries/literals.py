"""The arguments of the network polynomial, in the form that every query starts from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_poly

from circuits.ir.builder import Builder
from circuits.ir.operations import ADD, MUL
from circuits.queries.evidence import Weights
from circuits.support.kernels import Array
from circuits.support.rationals import product


class Kind(NamedTuple):
    """A variable's (x, x̄) is (one·t, zero) if it is counted, and else (one, zero).

    The weights are coprime integers, and those of a fixed variable are (1, 0) or (0, 1).
    """

    one: int
    zero: int
    counted: bool

    @property
    def fixed(self) -> bool:
        return not (self.one and self.zero)

    @property
    def vanishes(self) -> bool:
        """Whether x + x̄ = 0, where p̄ = Π(x + x̄) · p(x / (x + x̄)) has a removable pole."""
        return not self.counted and self.one + self.zero == 0

    @property
    def varies(self) -> bool:
        """Whether `nodes` depend on t."""
        return self.counted or self.vanishes

    @property
    def point(self) -> fmpq:
        """x / (x + x̄) at t = 1, or 0 if there is none."""
        return fmpq(self.one, self.one + self.zero) if self.one + self.zero else fmpq(0)

    @property
    def total(self) -> fmpq_poly:
        """x + x̄."""
        return fmpq_poly([self.zero, self.one] if self.counted else [self.zero + self.one])

    def nodes(self, builder: Builder, order: int) -> tuple[int, int, int]:
        """x, x̄ and their sum, as functions of variable 0.

        If the sum vanishes, x̄ gains t^order, which leaves the lower coefficients as they are.
        """
        t, one, zero = builder.variable(0), builder.constant(self.one), builder.constant(self.zero)
        if self.counted:
            one = builder.gate(MUL, one, t)
            return one, zero, builder.gate(ADD, one, zero)
        if self.vanishes:
            total = builder.power(t, order)
            return one, builder.gate(ADD, zero, total), total
        return one, zero, builder.constant(self.one + self.zero)


Tally = list[tuple[Kind, int]]  # each kind, with its number of variables


@dataclass(frozen=True)
class Literals:
    """Stands for factor · t^shift · p̄, with variable i set as `kinds[which[i]]` says."""

    kinds: list[Kind]
    which: Array
    factor: fmpq
    shift: int

    @classmethod
    def of(cls, weights: Weights, counted: Array | None = None) -> "Literals":
        codes = 2 * weights.which if counted is None else 2 * weights.which + counted
        counts = np.bincount(codes)
        kinds: dict[Kind, int] = {}
        place = np.zeros(len(counts), np.int64)
        factors, shift = [], 0
        for code in np.flatnonzero(counts).tolist():
            one, zero = weights.pairs[code // 2]
            ratio = one / zero if zero else None
            if ratio is None:
                kind, factor = Kind(1, 0, False), one
                shift += int(counts[code]) * (code % 2)
            else:
                kind = Kind(int(ratio.p), int(ratio.q), bool(code % 2 and one))
                factor = zero / ratio.q
            place[code] = kinds.setdefault(kind, len(kinds))
            factors.append(factor ** int(counts[code]))
        return cls(list(kinds), place[codes], product(factors), shift)

    def tally(self, among: Array | slice = slice(None)) -> Tally:

        counts = np.bincount(self.which[among], minlength=len(self.kinds))
        return list(zip(self.kinds, counts.tolist(), strict=True))
