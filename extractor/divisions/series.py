"""Strassen's truncation: each node as its homogeneous parts H_k in y = x − a.

H_k(u ± v) = H_k(u) ± H_k(v)
H_k(u · v) = Σ_j H_j(u) · H_{k−j}(v)
H_k(u / v) = (H_k(u) − Σ_{j≥1} H_j(v) · H_{k−j}(u / v)) / H_0(v)

Three kernels follow these rules: on residues, to see which parts vanish; backwards, to mark and
count the parts that are needed; and on gates, to build them. The parts of node v lie in flat
arrays from `start[v]` up to `start[v + 1]`. Each kernel stops when it has done a slice of work,
and returns the node to go on from and the work done.
"""

from circuits.domains.residues import invert, multiply, reduce
from circuits.ir.builder import ZERO, Store, gate
from circuits.ir.operations import ADD, DIV, MUL, SUB, is_additive, is_gate
from circuits.support.kernels import Array, kernel

_SLICE = 1 << 21


@kernel
def _parts_of(flat: Array, start: Array, node: int, limit: int) -> Array:
    """A node's first `limit` parts, without the zeros at their end."""
    stop = min(start[node + 1], start[node] + limit)
    while stop > start[node] and flat[stop - 1] == 0:
        stop -= 1
    return flat[start[node] : stop]


@kernel
def _add_multiple(target: Array, factor: float, source: Array, prime: float) -> int:
    count, reciprocal = min(len(target), len(source)) if factor else 0, 1 / prime
    for k in range(count):
        term = multiply(factor, source[k], prime, reciprocal)
        target[k] = reduce(target[k] + term, prime, reciprocal)
    return count


@kernel
def expand_residues(
    op: Array, left: Array, right: Array, start: Array, series: Array, prime: float, node: int
) -> tuple[int, int]:
    """Fill in each gate's series along a line, given those of the leaves."""
    work = 0
    while node < len(op) and work < _SLICE:
        w = series[start[node] : start[node + 1]]
        if is_gate(op[node]) and len(w):
            u = _parts_of(series, start, left[node], len(w))
            v = _parts_of(series, start, right[node], len(w))
            if op[node] == MUL:
                for j in range(len(u)):
                    work += _add_multiple(w[j:], u[j], v, prime)
            else:
                work += _add_multiple(w, 1.0, u, prime)
            if op[node] == DIV:
                inverse = invert(v[0], prime)
                for k in range(len(w)):
                    w[k] = reduce(multiply(w[k], inverse, prime, 1 / prime), prime, 1 / prime)
                    work += _add_multiple(w[k + 1 :], -w[k], v[1:], prime)
            elif op[node] != MUL:
                work += _add_multiple(w, 1.0 if op[node] == ADD else -1.0, v, prime)
        node += 1
    return node, work


@kernel
def mark_needed(
    op: Array, left: Array, right: Array, start: Array, series: Array, needed: Array, node: int
) -> tuple[int, int]:
    """Mark the non-zero parts that the marked ones use, from `node` down. Work is in gates."""
    gates = 0
    while node >= 0 and gates < _SLICE:
        here = start[node]
        count = start[node + 1] - here if is_gate(op[node]) else 0
        if count > 1:
            at_u, at_v = start[left[node]], start[right[node]]
            u = _parts_of(series, start, left[node], count)
            v = _parts_of(series, start, right[node], count)
            at_factor, factor = (
                (at_u, u) if op[node] == MUL else (here, series[here : here + count])
            )
            for k in range(count - 1, 0, -1):
                if not needed[here + k]:
                    continue
                has_u = op[node] != MUL and k < len(u) and u[k] != 0
                needed[at_u + k] |= has_u
                if is_additive(op[node]):
                    has_v = k < len(v) and v[k] != 0
                    needed[at_v + k] |= has_v
                    gates += has_v and (has_u or op[node] == SUB)
                    continue
                gates += int(v[0] != 1) if op[node] == DIV else -1
                for j in range(max(int(op[node] == DIV), k + 1 - len(factor)), min(k + 1, len(v))):
                    if v[j] != 0 and factor[k - j] != 0:
                        needed[at_v + j] = needed[at_factor + k - j] = True
                        gates += 1 if v[j] == 1 or factor[k - j] == 1 else 2
        node -= 1
    return node, gates


@kernel
def build_parts(
    store: Store,
    op: Array,
    left: Array,
    right: Array,
    start: Array,
    needed: Array,
    inverses: Array,
    parts: Array,
    node: int,
) -> tuple[int, int]:
    """Build the needed parts, given every H_0, the variables' H_1, and 1 / H_0 of the divisors."""
    before, scanned = store.size[0], 0
    while node < len(op) and scanned < _SLICE:
        w = parts[start[node] : start[node + 1]]
        if is_gate(op[node]) and len(w) > 1:
            u = _parts_of(parts, start, left[node], len(w))
            v = _parts_of(parts, start, right[node], len(w))
            factor = u if op[node] == MUL else w
            accumulate = ADD if op[node] == MUL else SUB
            for k in range(1, len(w)):
                if not needed[start[node] + k]:
                    continue
                part = int(u[k]) if op[node] != MUL and k < len(u) else ZERO
                if is_additive(op[node]):
                    w[k] = gate(store, op[node], part, v[k] if k < len(v) else ZERO)
                    continue
                for j in range(max(int(op[node] == DIV), k + 1 - len(factor)), min(k + 1, len(v))):
                    part = gate(store, accumulate, part, gate(store, MUL, v[j], factor[k - j]))
                w[k] = gate(store, MUL, part, inverses[right[node]]) if op[node] == DIV else part
            scanned += len(w) * len(v)
        node += 1
    return node, store.size[0] - before
