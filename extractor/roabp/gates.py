"""From the layers of a branching program to as few gates as can be found.

A layer maps the states y of one cut to those of the next: y′ₖ = Σⱼ yⱼ · (aⱼₖ + bⱼₖ·x). Its entries
are written as multiples of a few linear forms, such as 1, x and 1 − x. A form multiplies either the
states or the sums, whichever are fewer, and sums share the terms that they have in common.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from flint import fmpq

from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, MUL, SUB
from circuits.support.cost import Work
from circuits.support.kernels import Array

# Sharing looks at all pairs of terms in a sum, once for each pair that it shares. It pays on small
# layers with structure, and on large dense ones it would take long to find nothing.
_MOST_PAIRS = 400
# The layers of one program are alike, so a few entries of a few layers show what suits them all.
_SAMPLED_LAYERS, _SAMPLED_ENTRIES = 3, 40


class Layer(NamedTuple):
    """The non-zero entries a + b·x of a layer, as (row, column, a, b), and its shape."""

    entries: tuple[tuple[int, int, fmpq, fmpq], ...]
    rows: int
    columns: int

    def transposed(self) -> "Layer":
        return Layer(tuple((k, j, a, b) for j, k, a, b in self.entries), self.columns, self.rows)


Form = tuple[fmpq, fmpq]  # u + v·x
Split = Callable[[fmpq, fmpq], Iterable[tuple[Form, fmpq]]]
Sum = dict[int, fmpq]  # the coefficient of each node

_UNIT, _X, _COMPLEMENT = (fmpq(1), fmpq(0)), (fmpq(0), fmpq(1)), (fmpq(1), fmpq(-1))


def _monomials(a: fmpq, b: fmpq) -> Iterable[tuple[Form, fmpq]]:
    return (_UNIT, a), (_X, b)


def _literals(a: fmpq, b: fmpq) -> Iterable[tuple[Form, fmpq]]:
    return ((_COMPLEMENT, a), (_X, a + b)) if b else ((_UNIT, a),)


def _complements(a: fmpq, b: fmpq) -> Iterable[tuple[Form, fmpq]]:
    return (_UNIT, a + b), (_COMPLEMENT, -b)


def _whole(a: fmpq, b: fmpq) -> Iterable[tuple[Form, fmpq]]:
    if a and b and a + b:
        return (((a, b), fmpq(1)),) if abs(b) != 1 else (((a / b, fmpq(1)), b),)
    return _literals(a, b)


SPLITS: tuple[Split, ...] = (_literals, _monomials, _complements, _whole)


def circuit(layers: Sequence[Layer], order: Array) -> Graph:
    """The product of the layers, where layer i reads variable `order[i]`.

    The direction of evaluation and the way to split entries are chosen on a sample of the layers.
    """
    backward, split = _best_option(layers)
    builder, states = Builder(len(order)), np.array([ONE])
    graphs: dict[int, Graph] = {}
    for index in range(len(layers))[:: -1 if backward else 1]:
        layer = layers[index]
        if id(layer) not in graphs:
            graphs[id(layer)] = _layer_graph(layer.transposed() if backward else layer, split)
        graph = graphs[id(layer)]
        states = builder.include(graph, np.append(states, builder.variable(order[index])))[
            graph.outputs
        ]
    return builder.finish(states)


def circuit_work(layers: Sequence[Layer]) -> Work:
    """Measured: 40 µs to copy a layer; 150 µs to make a new one, and 15 µs for each entry."""
    distinct = {id(layer): layer for layer in layers}.values()
    return 40 * len(layers) + sum(150 + 15 * len(layer.entries) for layer in distinct)


def _best_option(layers: Sequence[Layer]) -> tuple[bool, Split]:
    """Whether to evaluate from the last layer to the first, and how to split the entries."""
    steps = range(1, 2 * _SAMPLED_LAYERS, 2)
    places = sorted({step * len(layers) // (2 * _SAMPLED_LAYERS) for step in steps})
    sample = {id(layer): layer for layer in (layers[place] for place in places)}.values()
    sample = [layer._replace(entries=layer.entries[:_SAMPLED_ENTRIES]) for layer in sample]

    def gates(option: tuple[bool, Split]) -> int:
        backward, split = option
        graphs = [_layer_graph(each.transposed() if backward else each, split) for each in sample]
        # The first term of each output costs no sum. Over all layers that is the same either way.
        return sum(
            graph.gates + np.count_nonzero(graph.op[graph.outputs] != CONST) for graph in graphs
        )

    split = min(SPLITS, key=lambda split: gates((False, split)))
    return gates((True, split)) < gates((False, split)), split


def _layer_graph(layer: Layer, split: Split) -> Graph:
    """The graph from the states and x to the next states."""
    builder = Builder(layer.rows + 1)
    *states, x = builder.variables.tolist()
    by_form: dict[Form, list[tuple[int, int, fmpq]]] = defaultdict(list)
    for row, column, a, b in layer.entries:
        for form, coefficient in split(a, b):
            if coefficient:
                by_form[form].append((row, column, coefficient))

    sums: dict[tuple[int, int], Sum] = defaultdict(dict)  # by column and the node to multiply by
    for (u, v), terms in by_form.items():
        factor = _signed(builder, {builder.constant(abs(u)): fmpq(1 if u > 0 else -1), x: v})
        rows, columns = Counter(t[0] for t in terms), Counter(t[1] for t in terms)
        for row, column, coefficient in terms:
            if rows[row] > columns[column] or (
                rows[row] == columns[column] and len(rows) <= len(columns)
            ):
                sums[column, ONE][builder.gate(MUL, factor, states[row])] = coefficient
            else:
                sums[column, factor][states[row]] = coefficient

    _share_pairs(builder, list(sums.values()))
    for (column, factor), terms_of in list(sums.items()):
        if factor != ONE:
            sign, node = _up_to_sign(builder, terms_of)
            sums[column, ONE][builder.gate(MUL, factor, node)] = sign
    return builder.finish([_signed(builder, sums[column, ONE]) for column in range(layer.columns)])


def _share_pairs(builder: Builder, sums: list[Sum]) -> None:
    """While some u + c·v is part of two sums, up to a factor, make it a node (Paar, 1997)."""
    if sum(len(terms) * (len(terms) - 1) // 2 for terms in sums) > _MOST_PAIRS:
        return
    while True:
        uses = defaultdict(list)
        for terms in sums:
            for (u, a), (v, b) in combinations(sorted(terms.items()), 2):
                uses[u, v, b / a].append(terms)
        (u, v, ratio), users = max(
            uses.items(), key=lambda item: len(item[1]), default=((0, 0, 0), [])
        )
        if len(users) < 2:
            return
        # Scale the pair so that most of its uses need no multiplication.
        if sum(abs(terms[v]) == 1 for terms in users) > sum(abs(terms[u]) == 1 for terms in users):
            u, v, ratio = v, u, 1 / ratio
        node = _signed(builder, {u: fmpq(1), v: ratio})
        for terms in users:
            del terms[v]
            terms[node] = terms.get(node, 0) + terms.pop(u)


def _up_to_sign(builder: Builder, terms: Sum) -> tuple[fmpq, int]:
    """The sum as ±1 times a node. Terms whose coefficients have one size are multiplied once."""
    by_size: dict[fmpq, list[tuple[bool, int]]] = defaultdict(list)
    for node, coefficient in terms.items():
        if coefficient:
            by_size[abs(coefficient)].append((coefficient < 0, node))
    parts = []
    for size, nodes in by_size.items():
        negative, node = _difference(builder, nodes)
        if size != 1:
            negative, node = (
                False,
                builder.gate(MUL, builder.constant(-size if negative else size), node),
            )
        parts.append((negative, node))
    negative, node = _difference(builder, parts)
    return fmpq(-1 if negative else 1), node


def _difference(builder: Builder, terms: list[tuple[bool, int]]) -> tuple[bool, int]:
    """A sum of nodes, some negated, as (negated, node)."""
    terms = sorted(terms)
    negated, total = terms[0] if terms else (False, ZERO)
    for negative, node in terms[1:]:
        total = builder.gate(ADD if negative == negated else SUB, total, node)
    return negated, total


def _signed(builder: Builder, terms: Sum) -> int:
    sign, node = _up_to_sign(builder, terms)
    return node if sign > 0 else builder.gate(SUB, ZERO, node)
