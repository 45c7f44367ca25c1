"""The zero test: each node modulo four random primes.

A row holds four numerators and then four denominators, so no division needs an inverse. The pair
is the true value on the projective line modulo its prime, or else 0/0, which says nothing.
"""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from circuits.domains.residues import multiply, multiply_add, reduce
from circuits.ir.operations import CONST, DIV, SUB, is_multiplicative
from circuits.support.kernels import Array, inlined, lean_kernel
from realram.machine.reals.store import INTEGER, RESIDUES, Store

PRIMES = 4


def residue_rows(values: Sequence[fmpq], primes: Array) -> Array:
    parts = np.array([(int(value.p), int(value.q)) for value in values], object).reshape(-1, 2, 1)
    return (parts % primes.astype(np.int64).astype(object)).reshape(-1, 2 * PRIMES)


@lean_kernel
def extend_residues(store: Store, stop: int) -> None:
    """Cover the nodes below `stop`, or as far as the first constant that has no row yet."""
    rows, node = store.residues, store.counts[RESIDUES]
    while node < stop:
        op, a, b = store.op[node], np.uint32(store.left[node]), np.uint32(store.right[node])
        if op == CONST:
            if a >= store.counts[RESIDUES + 1]:
                break
        else:
            for lane in range(PRIMES):
                prime, reciprocal = store.primes[0, lane], store.primes[1, lane]
                if op == INTEGER:
                    top, bottom = reduce(store.interval[node, 0], prime, reciprocal), 1.0
                else:
                    p, q = rows[a, lane], rows[a, PRIMES + lane]
                    r, s = rows[b, lane], rows[b, PRIMES + lane]
                    if op == DIV:
                        r, s = s, r
                    if is_multiplicative(op):
                        top = multiply(p, r, prime, reciprocal)
                    else:
                        cross = multiply(-r if op == SUB else r, q, prime, reciprocal)
                        top = multiply_add(p, s, cross, prime, reciprocal)
                    bottom = multiply(q, s, prime, reciprocal)
                rows[node, lane], rows[node, PRIMES + lane] = top, bottom
        node += 1
    store.counts[RESIDUES] = node


@inlined
def nonzero(store: Store, node: int) -> int:
    """1 if some prime shows that the value is not zero, 0 if it is zero modulo each, else -1."""
    found = 0
    for lane in range(PRIMES):
        prime, reciprocal = store.primes[0, lane], store.primes[1, lane]
        if reduce(store.residues[node, lane], prime, reciprocal) != 0:
            return 1
        if reduce(store.residues[node, PRIMES + lane], prime, reciprocal) == 0:
            found = -1
    return found
