"""Tests inside a kernel: by the interval, then by residues and balls."""

import numpy as np

from circuits.ir.operations import ADD, SUB
from circuits.support.kernels import inlined, lean_kernel
from realram.machine.hints import keep_apart
from realram.machine.reals.balls import HEAD, LENGTHS, ball_sign, extend_balls
from realram.machine.reals.residues import extend_residues, nonzero
from realram.machine.reals.store import BALLS, BALLS_FIRST, LOGGED, RESIDUES, SIZE, Store
from realram.trace import Relation

# In place of a sign: what only Python can supply.
NEEDS_RESIDUES, NEEDS_BALLS, NEEDS_PRECISION = 2, 3, 4
_SLICE = 1 << 16  # nodes, between looks at Ctrl-C


@inlined
def _blurred(store: Store, node: int) -> bool:
    """Whether this is a sum whose terms have lost most of their digits: then a tie is unlikely."""
    if store.op[node] != ADD and store.op[node] != SUB:
        return False
    terms = abs(store.interval[store.left[node], 0]) + abs(store.interval[store.right[node], 0])
    return store.interval[node, 1] > terms * 2.0**-24


@lean_kernel
def _shadow_sign(store: Store, node: int, signed: bool) -> int:
    """Tries first whichever settled the last test, so that the other need not keep up."""
    keep_apart()
    counts, turns = store.counts, 2
    if signed and counts[SIZE] - counts[RESIDUES] > _SLICE and _blurred(store, node):
        if store.balls.shape[1] < HEAD + LENGTHS[-1]:
            turns = 1  # longer balls are a better bet than residues that are far behind
        counts[BALLS_FIRST] = 1
    for turn in range(turns):
        if turn != counts[BALLS_FIRST]:
            extend_balls(store, min(counts[SIZE], len(store.balls), counts[BALLS] + _SLICE))
            if node >= counts[BALLS]:
                return NEEDS_BALLS
            found = ball_sign(store, node)
            if found != 0:
                counts[BALLS_FIRST] = 1
                return found
        else:
            stop = min(counts[SIZE], len(store.residues), counts[RESIDUES] + _SLICE)
            extend_residues(store, stop)
            if node >= counts[RESIDUES]:
                return NEEDS_RESIDUES
            found = nonzero(store, node)
            if found == 0:
                store.interval[node, 0] = store.interval[node, 1] = 0.0
            if found == 0 or (found == 1 and not signed):
                counts[BALLS_FIRST] = 0
                return found
    return NEEDS_PRECISION


@inlined
def sign(store: Store, node: int, signed: bool) -> int:
    """-1, 0 or 1, or what is needed to tell. Unless `signed`, 1 may stand for -1."""
    mid, radius = store.interval[node, 0], store.interval[node, 1]
    if abs(mid) > radius or radius == 0:
        return np.int64(mid > 0) - np.int64(mid < 0)  # type: ignore[return-value]
    return _shadow_sign(store, node, signed)


@inlined
def judge(store: Store, node: int, found: int, relation: int, site: int) -> bool:
    """Whether a value of sign `found` is ZERO, POSITIVE or a DIVISOR. The log has room."""
    if relation == Relation.POSITIVE.value:
        holds, otherwise = found > 0, Relation.NONPOSITIVE.value
    elif relation == Relation.ZERO.value:
        holds, otherwise = found == 0, Relation.NONZERO.value
    else:
        holds, otherwise = found != 0, Relation.ZERO.value
    if len(store.log):
        entry = store.log[store.counts[LOGGED]]
        entry[0], entry[1], entry[2] = node, relation if holds else otherwise, site
        store.counts[LOGGED] += 1
    return holds
