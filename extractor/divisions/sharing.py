"""Share nodes, and find constants, by their values at random points."""

from dataclasses import replace

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.evaluation.modular import node_residues, primes
from circuits.ir.builder import Builder
from circuits.ir.folding import multiply_by_inverses
from circuits.ir.graph import Graph
from circuits.ir.operations import DIV, MUL, VAR, is_gate
from circuits.support.kernels import Array, kernel
from circuits.support.settings import random_source
from extractor.divisions.sums import cancel_terms


def simplify(graph: Graph) -> Graph:
    """One node for each rational function, and a constant for each that is constant."""
    return multiply_by_inverses(fold_constants(cancel_terms(share_values(graph))))


def share_values(graph: Graph) -> Graph:
    """Replace each node by an earlier one of equal value, unless that one is harder to keep."""
    first, second = (_random_values(graph, prime, draw) for draw, prime in enumerate(primes(2)))
    order = np.lexsort((first, second))
    starts_class = (np.diff(first[order]) != 0) | (np.diff(second[order]) != 0)
    if starts_class.all():
        return graph
    classes = np.zeros(len(graph), np.int64)
    classes[order[1:]] = np.cumsum(starts_class)
    left, right, output = _redirect(*graph.arrays, classes, graph.output)
    return replace(graph, left=left, right=right).select(output)


def fold_constants(graph: Graph) -> Graph:
    """Replace each gate whose value depends on no variable by that value."""
    prime = primes(1)[0]
    is_constant = _random_values(graph, prime, 0) == _random_values(graph, prime, 1)
    wanted = graph.operands_of(~is_constant)
    wanted[graph.output] = True
    nodes = np.flatnonzero(wanted & is_constant & is_gate(graph.op))
    if len(nodes) == 0:
        return graph
    anywhere = random_source("constants").integers(1 << 62, size=graph.variable_count)
    builder = Builder(graph.variable_count)
    replaced = np.full(len(graph), -1)
    values = exact_values(graph.select(nodes), list(map(fmpq, anywhere.tolist())))
    replaced[nodes] = [builder.constant(value) for value in values]
    return builder.finish(builder.include(graph, replaced=replaced)[graph.output])


def _random_values(graph: Graph, prime: float, draw: int) -> Array:
    point = random_source("sharing", draw).integers(int(prime), size=graph.variable_count)
    return node_residues(graph, prime, point.astype(np.float64))


@kernel
def _redirect(
    op: Array, left: Array, right: Array, classes: Array, output: int
) -> tuple[Array, Array, int]:
    """Point each operand at the best node of its class so far: the one of least formal degree."""
    new_left, new_right = left.copy(), right.copy()
    best = np.full(len(op), -1, np.int32)
    degree = np.zeros(len(op))  # infinite once a variable divides
    for node in range(len(op)):
        if is_gate(op[node]):
            a, b = best[classes[left[node]]], best[classes[right[node]]]
            new_left[node], new_right[node] = a, b
            if op[node] == DIV and degree[b] > 0:
                degree[node] = np.inf
            else:
                degree[node] = (
                    degree[a] + degree[b] if op[node] == MUL else max(degree[a], degree[b])
                )
        elif op[node] == VAR:
            degree[node] = 1
        rival = best[classes[node]]
        if rival < 0 or degree[node] < degree[rival]:
            best[classes[node]] = node
    return new_left, new_right, best[classes[output]]
