"""MAR, HMAR and VMAR by their definitions, from plain runs of a program and no circuit."""

from fractions import Fraction
from itertools import product

import numpy as np
from flint import fmpq

from circuits.model import Model
from circuits.support.rationals import to_fraction
from circuits.support.settings import random_source
from realram.errors import Fault
from realram.trace import Algorithm

MAX_VARIABLES = 10


def queries_agree(algorithm: Algorithm, circuit: Model) -> bool | None:
    """Compares the three queries with sums over the cube; None if it cannot be enumerated."""
    count = len(algorithm.variables)
    table = _table(algorithm) if count <= MAX_VARIABLES else None
    if table is None:
        return None
    source = random_source("enumeration")
    masses = {bits: to_fraction(table[bits]) for bits in np.ndindex(table.shape)}
    for evidence in ("*" * count, "".join(source.choice(list("01**"), count))):
        by_weight = [Fraction(0)] * (count + 1)
        for bits, mass in masses.items():
            if all(mark in ("*", str(bit)) for mark, bit in zip(evidence, bits, strict=True)):
                by_weight[sum(bits)] += mass
        if circuit.mar(evidence) != sum(by_weight) or list(circuit.hmar(evidence)) != by_weight:
            return False
    point = [fmpq(int(numerator), 97) for numerator in source.integers(-999, 999, count)]
    value = table.ravel()
    for t in point:
        zeros, ones = np.split(value, 2)
        value = zeros + (ones - zeros) * t
    return bool(circuit.vmar(point) == to_fraction(value[0]))


def _table(algorithm: Algorithm) -> np.ndarray | None:
    """f, with an axis for each variable. A pole on the cube is avoided by another box."""
    count = len(algorithm.variables)
    inner = random_source("box").integers(1, 1 << 15, (count, 2)).tolist()
    shrunk = [(fmpq(low, 1 << 16), 1 - fmpq(high, 1 << 16)) for low, high in inner]
    for box in ([(fmpq(0), fmpq(1))] * count, shrunk):
        try:
            values = [algorithm.value(corner) for corner in product(*box)]
        except Fault:
            continue
        table = np.array(values, object).reshape((2,) * count)
        for axis, (low, high) in enumerate(box):
            at_low, at_high = np.split(table, 2, axis)
            slope = (at_high - at_low) / (high - low)
            table = np.concatenate([at_low - slope * low, at_low + slope * (1 - low)], axis)
        return table
    return None
