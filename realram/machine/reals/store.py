"""The tape as kernels see it, and the float interval that each node gets as it is appended."""

from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from circuits.ir.builder import FIRST_VARIABLE, ONE, ZERO
from circuits.ir.operations import ADD, DIV, MUL, SUB, VAR, is_multiplicative
from circuits.support.kernels import Array, inlined, lean_kernel
from circuits.support.vectors import fma

INTEGER = VAR  # a leaf whose value is its midpoint; inputs are constants here, so VAR is free
MARGIN = 5  # the most nodes that one instruction appends
CASTS = 64
SLACK = 1 + 2.0**-48  # covers the rounding of a radius
TINY = 2.0**-900  # covers underflow
_SAFE = 2.0**-800  # the rounding error of a product this large is itself a float
_WHOLE = 1 << 53
_signed: Any = np.int64
_node: Any = np.uint32

# The cells of `Store.counts`. Each shadow has two: the nodes that it covers, then the constants.
SIZE, ROOM, OVERHEAD, LOGGED, BALLS_FIRST, RESIDUES, _, BALLS, _, COUNTS = range(10)


class Store(NamedTuple):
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
    scratch: Array


def resized(array: Array, rows: int) -> Array:
    """The array, padded with zeros to at least `rows`. Untouched zeros take no memory."""
    if len(array) >= rows:
        return array
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def enclosure(value: fmpq) -> tuple[float, float]:
    p, q = int(value.p), int(value.q)
    try:
        mid = p / q
    except OverflowError:
        return 0.0, np.inf
    exact = q & (q - 1) == 0 and q < _WHOLE and -_WHOLE < p < _WHOLE
    return mid, 0.0 if exact else abs(mid) * 2.0**-52 + TINY


@inlined
def _sum(a: float, ra: float, b: float, rb: float) -> tuple[float, float]:
    mid = a + b
    part = mid - a
    error = (a - (mid - part)) + (b - part)  # exact, by Knuth's two-sum
    return mid, (ra + rb + abs(error)) * SLACK


@inlined
def _product(a: float, ra: float, b: float, rb: float) -> tuple[float, float]:
    mid = a * b
    radius = (abs(a) * rb + (abs(b) + rb) * ra + abs(fma(a, b, -mid))) * SLACK
    if radius == 0 and (
        abs(a) + ra == 0 or abs(b) + rb == 0 or (ra + rb == 0 and abs(mid) > _SAFE)
    ):
        return mid, 0.0
    return mid, radius + TINY


@inlined
def _quotient(a: float, ra: float, b: float, rb: float) -> tuple[float, float]:
    if not abs(b) > rb:
        return 0.0, np.inf
    mid = a / b
    remainder = abs(fma(-mid, b, a)) + ra + abs(mid) * rb
    if remainder == 0 and (a == 0 or (rb == 0 and abs(a) > _SAFE)):
        return mid, 0.0
    return mid, (remainder + TINY) / (abs(b) - rb) * SLACK + TINY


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
        mid, radius = _product(x, rx, y, ry)
    elif op == DIV:
        mid, radius = _quotient(x, rx, y, ry)
    else:
        mid, radius = _sum(x, rx, -y if op == SUB else y, ry)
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
