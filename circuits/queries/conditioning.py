"""Exact samples of any non-negative f, one variable at a time.

Samples that agree so far share their work, and all prefixes of one length are evaluated together.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz

from circuits.ir.graph import Graph
from circuits.queries.coins import flips
from circuits.queries.curve import Curve
from circuits.queries.literals import Kind, Literals
from circuits.support.errors import ComputationError
from circuits.support.kernels import Array
from circuits.support.progress import progress

_THOROUGH_VARIABLES, _THOROUGH_WORK = 10, 1 << 22


class _Prefix(NamedTuple):
    samples: Array
    raised: Array  # a mask of the decided variables that are 1
    mass: fmpq  # of its completions, weighted by the undecided variables alone
    ones: int  # how many of the undecided counted variables must be 1


def negative_function() -> ComputationError:
    return ComputationError("cannot sample: the function is negative somewhere under the evidence")


def sample_in_turn(
    graph: Graph,
    literals: Literals,
    ones: int,
    total: fmpq,
    count: int,
    source: np.random.Generator,
) -> Array:
    """(count, variables) bits. `total` is the coefficient of t^ones in p̄, without the factor."""
    kinds, which = [*literals.kinds, Kind(0, 1, False)], literals.which.copy()
    undecided = Literals(kinds, which, literals.factor, literals.shift)
    free = np.flatnonzero(np.array([not kind.fixed for kind in kinds])[which]).tolist()
    bits = np.zeros((count, len(which)), np.bool_)
    prefixes = [_Prefix(np.arange(count), np.zeros(len(which), np.bool_), total, ones)]
    # A small function is followed down every branch, so that no negative value escapes.
    thorough = len(free) <= _THOROUGH_VARIABLES and len(graph) << len(free) <= _THOROUGH_WORK
    with progress("Sampling", len(free)) as advance:
        for variable in free:
            kind = kinds[which[variable]]
            which[variable] = len(kinds) - 1
            offsets = np.array([prefix.raised for prefix in prefixes])
            offsets[:, variable] = True
            if_one = _masses_if_one(graph, undecided, offsets, prefixes, kind)
            children = []
            for (samples, raised, mass, left), row, part in zip(
                prefixes, offsets, if_one, strict=True
            ):
                chance = kind.one * part / (mass or 1)
                if not 0 <= chance <= (1 if mass else 0):
                    raise negative_function()
                drawn = flips(chance, len(samples), source)
                low, high = samples[~drawn], samples[drawn]
                bits[high, variable] = True
                children.append(_Prefix(low, raised, (mass - kind.one * part) / kind.zero, left))
                children.append(_Prefix(high, row.copy(), part, left - kind.counted))
            prefixes = [child for child in children if thorough or len(child.samples)]
            advance(1)
    return bits | np.array([kind.zero == 0 for kind in kinds])[literals.which]


def _masses_if_one(
    graph: Graph, literals: Literals, offsets: Array, prefixes: list[_Prefix], kind: Kind
) -> list[fmpq]:
    wanted = np.array([prefix.ones for prefix in prefixes]) - kind.counted
    result = [fmpq(0)] * len(prefixes)
    possible = np.flatnonzero(wanted >= 0)
    if len(possible):
        scale = fmpq(reduce(fmpz.lcm, (prefix.mass.q for prefix in prefixes)))
        bits = max((prefix.mass * scale).height_bits() for prefix in prefixes)
        order = int(wanted.max()) + 1
        curve = Curve(graph, literals.tally(), literals.which, order, scale, offsets[possible])
        values = curve.coefficients(wanted[possible, None], bits)
        for index, value in zip(possible.tolist(), values, strict=True):
            result[index] = value / scale
    return result
