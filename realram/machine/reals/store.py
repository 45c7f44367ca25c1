"""The tape as kernels see it, and the float ball that each node gets as it is appended."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from circuits.domains.balls import ROUNDING, TINY, ball_product, ball_quotient, ball_sum
from circuits.ir.builder import FIRST_VARIABLE, ONE, ZERO
from circuits.ir.operations import ADD, DIV, MUL, SUB, VAR, is_multiplicative
from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.rationals import nearest_float

INTEGER = VAR  # a leaf whose value is its midpoint; inputs are constants here, so VAR is free
MARGIN = 5  # the most nodes that one instruction appends, which is in casting a long word
CASTS = 64  # recent integers whose leaves are used again: enough for the constants of a loop
_BITS = 53  # every integer of this many bits is a float
_WHOLE = 1 << _BITS
_signed: Any = np.int64
_node: Any = np.uint32

# The cells of `Store.counts`: the nodes in use and those that fit; the work of hard comparisons, in
# steps; the tests in the log; whether the ball filter goes first; and the address of its kernel.
SIZE, ROOM, OVERHEAD, LOGGED, BALLS_FIRST, BALL_KERNEL = range(6)
# Each filter has two more: how many nodes it covers, and how many constants have their rows.
RESIDUES, BALLS = 6, 8
# The ball of a node that is not covered yet goes in the row that is this much below its number.
BALL_OFFSET, COUNTS = 10, 11


class Store(NamedTuple):
    """Nodes as in a `Graph`, and beside them the tables of the filters in `signs`."""

    op: Array
    left: Array
    right: Array
    interval: Array  # (nodes, 2): midpoint and radius; an infinity or NaN says nothing
    counts: Array
    casts: Array  # recent INTEGER leaves, by their low bits
    log: Array  # int32 (tests, 3): node, relation and site; no rows unless tracing
    residues: Array
    primes: Array
    balls: Array
    ball_row: Array  # uint32: for each node that is covered and still needed, its row of `balls`
    scratch: Array


def resized(array: Array, rows: int) -> Array:
    """The array, padded with zeros to at least `rows`. Untouched zeros take no memory."""
    if len(array) >= rows:
        return array
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def float_balls(values: Sequence[fmpq]) -> Array:
    """A midpoint and a radius for each value. Short dyadic fractions are exact: radius 0."""
    if max(map(fmpq.height_bits, values), default=0) <= _BITS:  # the usual case
        numerators = np.array([int(value.p) for value in values], np.float64)
        denominators = np.array([int(value.q) for value in values], np.float64)
        mids = numerators / denominators
        is_exact = np.frexp(denominators)[0] == 0.5
    else:
        mids = np.array([*map(nearest_float, values)], np.float64)
        is_exact = np.array([v.height_bits() <= _BITS and v.q & (v.q - 1) == 0 for v in values])
    return np.column_stack((mids, np.where(is_exact, 0.0, abs(mids) * (2 * ROUNDING) + TINY)))


@inlined
def _push(store: Store, op: int, a: int, b: int, mid: float, radius: float) -> int:
    node = _node(store.counts[SIZE])
    store.op[node], store.left[node], store.right[node] = op, a, b
    store.interval[node, 0], store.interval[node, 1] = mid, radius
    store.counts[SIZE] += 1
    return node


@inlined
def append(store: Store, op: int, a: int, b: int) -> int:
    """The node for `a op b`. The store has room, and a divisor is known not to be zero.

    Operations on ZERO and ONE add no node, which keeps the tapes of sparse matrices short.
    """
    if min(a, b) < FIRST_VARIABLE:
        neutral = ONE if is_multiplicative(op) else ZERO
        if b == neutral or (a == ZERO and neutral == ONE):
            return _node(a)
        if (op == MUL and (a == ONE or b == ZERO)) or (op == ADD and a == ZERO):
            return _node(b)
    if op == SUB and a == b:
        return _node(ZERO)
    x, rx = store.interval[a, 0], store.interval[a, 1]
    y, ry = store.interval[b, 0], store.interval[b, 1]
    if op == MUL:
        mid, radius = ball_product(x, rx, y, ry)
    elif op == DIV:
        mid, radius = ball_quotient(x, rx, y, ry)
    else:
        mid, radius = ball_sum(x, rx, -y if op == SUB else y, ry)
    return _push(store, op, a, b, mid, radius)


@inlined
def _integer(store: Store, value: int) -> int:
    if value <= 1:
        return _node(ONE if value else ZERO)
    slot = value & (CASTS - 1)
    if store.interval[store.casts[slot], 0] != value:
        none = _node(0)
        store.casts[slot] = _push(store, _signed(INTEGER), none, none, float(value), 0.0)
    return store.casts[slot]


@inlined
def cast(store: Store, word: int) -> int:
    """The node for an unsigned word."""
    if word < np.uint64(_WHOLE):
        return _integer(store, _signed(word))
    high, low = divmod(np.uint64(word), np.uint64(1 << 32))
    base = _integer(store, _signed(1 << 32))
    shifted = append(store, _signed(MUL), _integer(store, _signed(high)), base)
    return append(store, _signed(ADD), shifted, _integer(store, _signed(low)))


@inlined
def rewind(store: Store, size: int) -> None:
    """Drop the nodes from `size` on, none of which is a constant."""
    counts = store.counts
    if size < counts[SIZE]:
        counts[SIZE] = size
        counts[RESIDUES], counts[BALLS] = min(counts[RESIDUES], size), min(counts[BALLS], size)
        for slot in range(CASTS):
            store.casts[slot] = store.casts[slot] if store.casts[slot] < size else _node(ZERO)


@lean_kernel
def cut_at_integers(store: Store) -> None:
    """Make a leaf of each node that its interval shows to be an integer. `left` is the node."""
    for node in range(store.counts[SIZE]):
        mid, radius = store.interval[node, 0], store.interval[node, 1]
        if radius == 0 and abs(mid) < _WHOLE and mid == np.floor(mid):
            store.op[node], store.left[node] = INTEGER, node
