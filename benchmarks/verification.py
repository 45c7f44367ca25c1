"""Queries on programs, where verifying is most of the work."""

from fractions import Fraction

import extractor
import realram
from benchmarks.harness import Quantity, Race, Row, best_times, data_file

POWER_SUMS = """
param word n
input real x[n]
real sum; real squares
for i in 0..n { sum += x[i]; squares += x[i] * x[i] }
return (sum * sum - squares) / 2
"""


def _planar_ising() -> Race:
    """By Lemma 3.6, one run at ½ gives the same sum, with no verification."""
    program = realram.load(data_file("planar_ising.ram")).bind(n=10)
    half = [Fraction(1, 2)] * len(program.variables)

    def run() -> Fraction:
        return program.run(program.inputs_at(half)).result * 2 ** len(half)

    return Race(lambda: extractor.model(program).mar(), run)


def _power_sums() -> Quantity:
    works = [
        lambda n=n: extractor.model(realram.parse(POWER_SUMS).bind(n=n)).mar()
        for n in (10_000, 100_000)
    ]
    small, large = best_times(works)
    return Quantity(large / small, "×")


ROWS = [
    Row("`mar` of a planar Ising model, n = 10", _planar_ising, "one `run` of it", target=0.25),
    Row("`mar` of ((Σx)² − Σx²) / 2: n = 100,000 over 10,000", _power_sums, limit=20),
]
