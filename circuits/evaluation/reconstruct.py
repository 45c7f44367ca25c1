"""Rationals from their residues, with as few primes as their length needs.

A value is guessed from all primes but the last CONFIRMING, and accepted if it fits those too. A
wrong guess at a value of fewer than 2^32 bits fits a random 50-bit prime with probability below
2^-17.4, so all guesses together err with probability below 2^-64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from flint import fmpq, fmpz

from circuits.domains.residues import PRIME_BITS
from circuits.evaluation import modular
from circuits.evaluation.euclid import GAP, rational
from circuits.evaluation.remainders import moduli
from circuits.support.errors import ComputationError, RealramError
from circuits.support.kernels import Array
from circuits.support.settings import limit_error, settings

CONFIRMING = 4

Evaluate = Callable[[Array], Array]  # from primes to (values, primes), with NaN where undefined


class Pole(ComputationError):
    """A divisor is zero at the point."""

    def __init__(self, message: str = "division by zero") -> None:
        super().__init__(message)


def too_many_bits() -> RealramError:
    return limit_error("max_bits", "a value has too many bits")


class Reconstruction:
    """Exact values from more and more of their residues."""

    def __init__(self) -> None:
        self._primes: list[float] = []
        self._residues: list[Array] = []
        self._denominator = fmpz(1)
        self.drawn = 0
        self.values: list[Any] = []  # None where no value fits yet

    def extend(self, evaluate: Evaluate, count: int, give_up: bool = True) -> bool:
        """Use `count` more primes, and say whether all values are now known.

        With `give_up`, work stops at the first value that needs still more primes.
        """
        if (self.drawn - 2 * CONFIRMING) * (PRIME_BITS - 1) > 2 * settings().max_bits:
            raise too_many_bits()
        primes = modular.primes(self.drawn + count)[self.drawn :]
        self.drawn += count
        residues = evaluate(primes)
        defined = ~np.isnan(residues.sum(axis=0))
        if not defined.all():
            primes, residues = primes[defined], residues[:, defined]
        self._primes += primes.tolist()
        self._residues.append(residues)
        self.values = self.values or [None] * len(residues)
        if not self._primes:
            raise Pole
        if len(self._primes) <= CONFIRMING or len(primes) < CONFIRMING:
            return False
        table = np.concatenate(self._residues, axis=1)
        return self._guess(table[:, :-CONFIRMING], give_up) and self._confirm(
            table[:, -CONFIRMING:]
        )

    def _guess(self, table: Array, give_up: bool) -> bool:
        """Guess the unknown values, each from the denominator of the last; False on giving up."""
        modulus = moduli(tuple(self._primes[:-CONFIRMING]))
        unknown = [index for index, value in enumerate(self.values) if value is None]
        start, size = 0, 1
        while batch := unknown[start : start + size]:
            for index, residue in zip(batch, modulus.combine(table[batch]), strict=True):
                known = self._denominator
                value = rational(residue * known, modulus.product)
                if value is None and known != 1:
                    value, known = rational(residue, modulus.product), fmpz(1)
                if value is not None:
                    self._denominator, self.values[index] = known * value.q, value / known
                elif give_up:
                    return False
            start, size = start + size, min(8 * size, 1 + (1 << 16) // table.shape[1])
        return True

    def _confirm(self, table: Array) -> bool:
        """Forget the guesses that do not fit, and say whether all values are known."""
        modulus = moduli(tuple(self._primes[-CONFIRMING:]))
        for index, residue in enumerate(modulus.combine(table)):
            value = self.values[index]
            if value is not None and (value.p - value.q * residue) % modulus.product:
                self.values[index], self._denominator = None, fmpz(1)
        return all(value is not None for value in self.values)


def reconstructed(evaluate: Evaluate, bits: int) -> list[fmpq]:
    """The values behind `evaluate`, which are expected to have about `bits` bits."""
    reconstruction = Reconstruction()
    count = (bits + 2 * GAP) // (PRIME_BITS - 1) + 1 + CONFIRMING
    while not reconstruction.extend(evaluate, count):
        count = max(reconstruction.drawn // 2, CONFIRMING)
    return reconstruction.values
