"""Chinese remaindering: a matrix product within each group of primes, and a tree above them."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np
from flint import fmpz, fmpz_mat

from circuits.support.kernels import Array

_GROUP = 64


class Moduli:
    def __init__(self, primes: Sequence[float]) -> None:
        integers = [fmpz(int(prime)) for prime in primes]
        groups = [integers[start : start + _GROUP] for start in range(0, len(primes), _GROUP)]
        self._levels = [np.fromiter(map(prod, groups), object)]
        while len(level := self._levels[-1]) > 1:
            self._levels.append(np.append(level[:-1:2] * level[1::2], level[len(level) & ~1 :]))
        self.product = self._levels[-1][0]
        cofactors = np.ones(1, object)  # the product of all other primes, modulo each node
        for level in reversed(self._levels[:-1]):
            siblings = np.append(level, 1)[np.arange(len(level)) ^ 1]
            cofactors = cofactors.repeat(2)[: len(level)] * siblings % level
        self._bases = []
        for group, whole, cofactor in zip(groups, self._levels[0], cofactors, strict=True):
            others = [(whole // prime, prime) for prime in group]
            basis = [rest * pow(rest % p * (cofactor % p), -1, p) for rest, p in others]
            self._bases.append(fmpz_mat(len(group), 1, basis))

    def combine(self, residues: Array) -> Array:
        """An integer for each row of residues, not reduced."""
        sums = np.empty((len(residues), len(self._bases)), object)
        for index, basis in enumerate(self._bases):
            part = residues[:, index * _GROUP : (index + 1) * _GROUP].astype(np.int64)
            column = fmpz_mat(*part.shape, part.ravel().tolist()) * basis
            sums[:, index] = np.fromiter(column.entries(), object)
        for level in self._levels[:-1]:
            pairs = sums[:, :-1:2] * level[1::2] + sums[:, 1::2] * level[:-1:2]
            sums = np.concatenate((pairs, sums[:, len(level) & ~1 :]), axis=1)
        return sums[:, 0]


moduli = lru_cache(maxsize=32)(Moduli)
