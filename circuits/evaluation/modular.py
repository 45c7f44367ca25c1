"""Values of a graph modulo 50-bit primes, one prime and point in each lane.

Residues are float64 integers in [0, p). NaN marks a value that is undefined modulo its prime.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod
from random import Random
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz

from circuits.domains.residues import (
    PRIME_BITS,
    canonical,
    invert,
    invert_lanes,
    multiply,
    multiply_add,
)
from circuits.evaluation.blocks import aligned, in_blocks, padded
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import ADD, DIV, VAR, is_additive, is_leaf
from circuits.ir.schedule import INVERT, LOAD_VARIABLE, ONE_SLOT, ZERO_SLOT, schedule
from circuits.support.kernels import Array, kernel, lean_kernel
from circuits.support.settings import settings
from circuits.support.vectors import WIDTH, broadcast, load, store

_SLICE = 1 << 27  # instructions times lanes, between looks at Ctrl-C
_SMALL_PRIMES = prod((3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47))
_EXTRA_ROWS = 6  # after the slots: room to invert in, the primes, and their reciprocals


def primes(count: int, draw: int = 0) -> Array:
    """The first `count` of a sequence of distinct random primes, fixed by the seed and `draw`.

    A bound on the probability of an error needs a `draw` that is a digest of the input.
    """
    batches = 1
    while len(found := _primes(settings().seed, draw, batches)) < count:
        batches += 1
    return found[:count].copy()


@lru_cache(maxsize=256)
def _primes(seed: int, draw: int, batches: int) -> Array:
    """Each batch adds a quarter, and at least the four that most callers want."""
    found = dict.fromkeys(_primes(seed, draw, batches - 1).tolist() if batches > 1 else ())
    wanted = len(found) + max(4, len(found) // 4)
    bits = Random(f"{seed} {draw} {batches}").getrandbits  # starts far faster than NumPy's
    while len(found) < wanted:
        odd = bits(PRIME_BITS) | 1 << PRIME_BITS - 1 | 1
        if gcd(odd, _SMALL_PRIMES) == 1 and fmpz(odd).is_probable_prime():
            found[odd] = None
    return np.array(list(found), np.float64)


def random_residues(variable_count: int, primes: Array, source: np.random.Generator) -> Array:
    """A uniformly random point for each prime: (variables, lanes)."""
    shape = (variable_count, len(primes))
    return source.integers(primes.astype(np.int64), size=shape).astype(np.float64)


class Rationals(NamedTuple):
    """Rationals as kernels see them: their numerators, then their distinct denominators."""

    limbs: Array  # 32 bits each, the highest first, in two's complement
    ends: Array  # where each integer's limbs end
    denominator: Array  # for each rational, which of the integers

    @classmethod
    def of(cls, values: Sequence[fmpq]) -> "Rationals":
        distinct: dict[int, int] = {}
        which = [distinct.setdefault(int(value.q), len(distinct)) for value in values]
        integers = [int(value.p) for value in values] + list(distinct)
        parts = [z.to_bytes(z.bit_length() // 32 * 4 + 4, signed=True) for z in integers]
        limbs = np.frombuffer(b"".join(parts), ">u4").astype(np.int64)
        ends = np.array([len(part) // 4 for part in parts], np.int64).cumsum()
        return cls(limbs, ends, np.array(which, np.int64) + len(values))

    def residues(self, primes: Array) -> Array:
        """(rationals, lanes); NaN throughout a lane whose prime divides a denominator."""
        return _rational_residues(*self, padded(primes))[:, : len(primes)]


def rational_residues(values: Sequence[fmpq], primes: Array) -> Array:
    return Rationals.of(values).residues(primes)


@cached_per_graph
def _constants(graph: Graph) -> Rationals:
    return Rationals.of(graph.constants)


def residues(
    graph: Graph, primes: Array, points: Array, which: Array | None = None
) -> tuple[Array, Array]:
    """The outputs, (outputs, lanes), and the lanes in which no divisor vanished.

    `points` has a row of lanes for each variable; or, with `which`, variable i has row `which[i]`.
    """
    sources = np.arange(graph.input_count) if which is None else which
    code, slots, outputs, _ = schedule(graph)
    constants = _constants(graph)
    values = np.empty((len(outputs), len(primes)))

    def run(block: slice) -> None:
        moduli, variables = padded(primes[block]), padded(points[:, block])
        numbers = _rational_residues(*constants, moduli)
        registers = aligned(slots + _EXTRA_ROWS, len(moduli))
        step = _SLICE // len(moduli)
        for start in range(0, len(code), step):
            _run(code[start : start + step], registers, variables, sources, numbers, moduli)
        _collect(registers, outputs, moduli, values, block.start)

    rows = slots + len(constants.ends) + len(points)
    in_blocks(run, len(primes), rows, len(code) + len(constants.limbs))
    return values, ~np.isnan(values.sum(axis=0))


def node_residues(graph: Graph, prime: float, point: Array) -> Array:
    """The value of every node, modulo one prime."""
    constants = _constants(graph).residues(np.array([prime], np.float64))[:, 0].copy()
    return _nodes(*graph.arrays, np.array(point, np.float64).ravel(), constants, float(prime))


@lean_kernel
def _run(
    code: Array, registers: Array, variables: Array, sources: Array, constants: Array, moduli: Array
) -> None:
    width, scratch = len(moduli), registers[-_EXTRA_ROWS:]
    primes, reciprocals = scratch[4], scratch[5]
    for lane in range(width):
        primes[lane], reciprocals[lane] = moduli[lane], 1 / moduli[lane]
        registers[ZERO_SLOT, lane], registers[ONE_SLOT, lane] = 0, 1
    for row in range(len(code)):
        op, target, a = code[row, 0], code[row, 1] * width, code[row, 2] * width
        if op < INVERT:
            b, c, sign = code[row, 3] * width, code[row, 4] * width, broadcast(1 - 2 * op)
            for lane in range(0, width, WIDTH):
                x, y = load(registers, a + lane), load(registers, b + lane)
                z, prime = load(registers, c + lane), load(primes, lane)
                value = multiply_add(x, y * sign, z, prime, load(reciprocals, lane))
                store(registers, target + lane, value)
        elif op == INVERT:
            invert_lanes(registers[code[row, 2]], primes, scratch[3], scratch)
            _copy_row(scratch, 3 * width, registers, target)
        elif op == LOAD_VARIABLE:
            _copy_row(variables, sources[code[row, 2]] * width, registers, target)
        else:
            _copy_row(constants, a, registers, target)


@lean_kernel
def _copy_row(source: Array, start: int, registers: Array, target: int) -> None:
    for lane in range(0, registers.shape[1], WIDTH):
        store(registers, target + lane, load(source, start + lane))


@lean_kernel
def _collect(registers: Array, outputs: Array, primes: Array, values: Array, start: int) -> None:
    for index in range(len(outputs)):
        source, target = registers[outputs[index]], values[index, start:]
        for lane in range(min(len(primes), len(target))):
            target[lane] = canonical(source[lane], primes[lane], 1 / primes[lane])


@kernel
def _rational_residues(limbs: Array, ends: Array, denominator: Array, primes: Array) -> Array:
    width, count = len(primes), len(denominator)
    table = np.empty((len(ends), width))
    reciprocals = np.empty(width)
    for lane in range(width):
        reciprocals[lane] = 1 / primes[lane]
    start, base = 0, broadcast(2.0**32)
    for index, end in enumerate(ends):
        row = index * width
        for lane in range(0, width, WIDTH):
            store(table, row + lane, broadcast(np.int32(limbs[start])))
        for limb in limbs[start + 1 : end]:
            for lane in range(0, width, WIDTH):
                high, prime = load(table, row + lane), load(primes, lane)
                value = multiply_add(high, base, broadcast(limb), prime, load(reciprocals, lane))
                store(table, row + lane, value)
        start = end
    _invert_rows(table[count:], primes, reciprocals)
    for index in range(count):
        numerators, inverses = table[index], table[denominator[index]]
        for lane in range(width):
            prime, reciprocal = primes[lane], reciprocals[lane]
            product = multiply(numerators[lane], inverses[lane], prime, reciprocal)
            numerators[lane] = canonical(product, prime, reciprocal)
    return table[:count]


@kernel
def _invert_rows(table: Array, primes: Array, reciprocals: Array) -> None:
    """Montgomery's trick: invert the product of all rows, and peel the rows off it."""
    rows, width = table.shape
    if rows == 0:
        return
    before = np.empty((rows + 1, width))
    for lane in range(0, width, WIDTH):
        store(before, lane, broadcast(1))
    for cell in range(0, rows * width, WIDTH):
        prime, reciprocal = load(primes, cell % width), load(reciprocals, cell % width)
        product = multiply(load(before, cell), load(table, cell), prime, reciprocal)
        store(before, cell + width, product)
    inverse = np.empty(width)
    invert_lanes(before[rows], primes, inverse, np.empty((3, width)))
    for cell in range(rows * width - WIDTH, -1, -WIDTH):
        lane = cell % width
        prime, reciprocal, rest = load(primes, lane), load(reciprocals, lane), load(inverse, lane)
        store(inverse, lane, multiply(rest, load(table, cell), prime, reciprocal))
        store(table, cell, multiply(rest, load(before, cell), prime, reciprocal))


@kernel
def _nodes(
    op: Array, left: Array, right: Array, point: Array, constants: Array, prime: float
) -> Array:
    values = np.empty(len(op))
    inverses = np.zeros(len(op))
    reciprocal = 1 / prime
    for node in range(len(op)):
        if is_leaf(op[node]):
            value = point[left[node]] if op[node] == VAR else constants[left[node]]
        else:
            a, b = values[left[node]], values[right[node]]
            if op[node] == DIV:
                if inverses[right[node]] == 0:
                    inverses[right[node]] = invert(b, prime) if b > 0 else np.nan
                b = inverses[right[node]]
            if is_additive(op[node]):
                value = a + b if op[node] == ADD else a - b
            else:
                value = multiply(a, b, prime, reciprocal)
        values[node] = canonical(value, prime, reciprocal)
    return values
