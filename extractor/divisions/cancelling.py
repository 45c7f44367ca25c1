"""Cancel divisions, by writing each value as one product of polynomial atoms over another.

A sum makes a new atom over the common factor: g·u + g·v = g·(u + v). If the output has nothing
below the bar, no division is left: a rescaled recurrence comes out as the plain one. Where one atom
divides another, their quotient becomes an atom too, and so each division that is left has a
polynomial of known degree as its result.
"""

from itertools import islice, product

import numpy as np

from circuits.ir.builder import ONE
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB, VAR, is_gate
from circuits.support.kernels import Array, kernel
from circuits.support.progress import progress
from extractor.divisions.atoms import UNIT, Atoms, Gate, Summand, Term
from extractor.divisions.layout import Annotated
from extractor.divisions.products import EMPTY

_NEWEST = 3  # atoms on each side of the bar among which quotients are sought
_MOST_QUOTIENTS = 8  # at one gate
_SCALAR_BITS = 1 << 18
_FREE_WORK = 1 << 18
_MOST_WORK = 1 << 26
_CHECK_EVERY = 256  # nodes
_PACE_WINDOW = 40  # checks


class _Hopeless(Exception):
    pass


def cancel_divisions(
    graph: Graph, degree: int, bound: int, budget: int, *, find_quotients: bool
) -> Annotated | None:
    """The same polynomial, of this `degree`, with fewer divisions; None if that goes badly.

    It goes badly if the atoms' formal degree passes `bound`, if the quotients would take more than
    `budget` gates, or if products or scalars grow too long.
    """
    image_limit = min(bound, 4 * degree + 16) if find_quotients else -1
    canceller = _Canceller(Atoms(graph.variable_count, image_limit), bound, find_quotients)
    try:
        output = canceller.run(graph, budget)
    except _Hopeless:
        return None
    atoms = canceller.atoms
    node = canceller.node(output)
    return Annotated.pruned(atoms.builder.snapshot(), node, atoms.quotient_degrees | {node: degree})


class _Canceller:
    def __init__(self, atoms: Atoms, bound: int, find_quotients: bool) -> None:
        self.atoms, self.products = atoms, atoms.products
        self.bound, self.find_quotients = bound, find_quotients

    def run(self, graph: Graph, budget: int) -> Term:
        # Depth first, elimination finishes its leading block early and soon shows its growth.
        order = _depth_first(*graph.arrays, graph.output)
        terms: dict[int, Term] = {}
        estimates: list[int] = []
        with progress("cancelling divisions", len(order)) as advance:
            for start in range(0, len(order), _CHECK_EVERY):
                nodes = order[start : start + _CHECK_EVERY]
                columns = (column.tolist() for column in (nodes, *(a[nodes] for a in graph.arrays)))
                for node, op, left, right in zip(*columns, strict=True):
                    if op == VAR:
                        terms[node] = self.atoms.variable(left)
                    elif op == CONST:
                        terms[node] = Term(graph.constants[left], EMPTY)
                    else:
                        terms[node] = self.apply(op, terms[left], terms[right])
                work_limit = min(_FREE_WORK + 4 * (graph.variable_count + 8) * start, _MOST_WORK)
                estimates.append(self.atoms.series_estimate)
                if self.products.work > work_limit or _forecast(estimates, len(order)) > budget:
                    raise _Hopeless
                advance(len(nodes))
        return terms[graph.output]

    def apply(self, op: int, a: Term, b: Term) -> Term:
        if op in (ADD, SUB):
            result = self.add(a, b if op == ADD else Term(-b.scalar, b.top, b.bottom))
        else:
            result = self.multiply(a, b if op == MUL else Term(1 / b.scalar, b.bottom, b.top))
        if result.scalar == 0:
            return Term(result.scalar, EMPTY)
        if result.scalar.height_bits() > _SCALAR_BITS:
            raise _Hopeless
        if result.bottom != EMPTY:
            return self.reduced(result) if self.find_quotients else result
        gates = self.atoms.gates
        is_plain = op != DIV and a.bottom == b.bottom == EMPTY and a.top in gates and b.top in gates
        if is_plain and result.top not in gates:
            # The trace's own gate, so that what has no division costs what it did.
            left, right = (self.atoms.node(Summand(term.scalar, term.top)) for term in (a, b))
            gates[result.top] = Gate(self.atoms.builder.gate(op, left, right), result.scalar)
        return result

    def multiply(self, a: Term, b: Term) -> Term:
        split, times = self.products.split, self.products.times
        _, a_top, b_bottom = split(a.top, b.bottom)
        _, b_top, a_bottom = split(b.top, a.bottom)
        return Term(a.scalar * b.scalar, times(a_top, b_top), times(a_bottom, b_bottom))

    def add(self, a: Term, b: Term) -> Term:
        if a.scalar == 0 or b.scalar == 0:
            return a if b.scalar == 0 else b
        if a[1:] == b[1:]:
            return Term(a.scalar + b.scalar, a.top, a.bottom)
        top, a_top, b_top = self.products.split(a.top, b.top)
        _, a_bottom, b_bottom = self.products.split(a.bottom, b.bottom)
        bottom = self.products.times(a.bottom, b_bottom)
        total = self.atoms.sum(
            Summand(a.scalar, a_top, b_bottom), Summand(b.scalar, b_top, a_bottom)
        )
        if self.atoms.degrees[total.top] > self.bound and bottom != EMPTY:
            raise _Hopeless
        return self.multiply(Term(UNIT, top, bottom), total)

    def reduced(self, term: Term) -> Term:
        """Where an atom is q·d, with d on the other side of the bar, leave q in its place."""
        for _ in range(_MOST_QUOTIENTS):
            above, below = (islice(self.products.atoms(side), _NEWEST) for side in term[1:])
            for top, bottom in product(above, below):
                if quotient := self.atoms.quotient(top, bottom):
                    ratio = quotient
                elif quotient := self.atoms.quotient(bottom, top):
                    ratio = Term(1 / quotient.scalar, EMPTY, quotient.top)
                else:
                    continue
                term = self.multiply(self.multiply(term, Term(UNIT, bottom, top)), ratio)
                break
            else:
                break
        return term

    def node(self, term: Term) -> int:
        builder, (divisor, scale) = self.atoms.builder, self.atoms.gates[term.bottom]
        numerator = self.atoms.node(Summand(term.scalar * scale, term.top))
        if self.atoms.degrees[term.bottom] > 0:
            return builder.gate(DIV, numerator, divisor)
        inverse = builder.gate(DIV, ONE, divisor)
        self.atoms.quotient_degrees[inverse] = 0
        return builder.gate(MUL, numerator, inverse)


def _forecast(estimates: list[int], node_count: int) -> float:
    """The quotients' gates so far and, on a long trace, what their recent pace will add."""
    if len(estimates) < 2 * _PACE_WINDOW:
        return estimates[-1]
    pace = (estimates[-1] - estimates[-1 - _PACE_WINDOW]) / _PACE_WINDOW
    return estimates[-1] + pace * (node_count / _CHECK_EVERY - len(estimates))


@kernel
def _depth_first(op: Array, left: Array, right: Array, output: int) -> Array:
    order, stack = np.empty(len(op), np.int32), np.empty(len(op), np.int32)
    done = np.zeros(len(op), np.bool_)
    stack[0], top, count = output, 0, 0
    while top >= 0:
        node = stack[top]
        first, second = min(left[node], right[node]), max(left[node], right[node])
        if is_gate(op[node]) and not (done[first] and done[second]):
            top += 1
            stack[top] = second if done[first] else first
        else:
            done[node], order[count] = True, node
            top, count = top - 1, count + 1
    return order[:count]
