"""Plan a truncation at one expansion point, count its gates, and build it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.evaluation.modular import primes
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, DIV, SUB, VAR, is_gate, is_leaf
from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.settings import random_source
from extractor.divisions.layout import Layout
from extractor.divisions.points import residues_at
from extractor.divisions.series import build_parts, expand_residues, mark_needed


@dataclass(frozen=True)
class Truncation:
    graph: Graph
    layout: Layout
    point: Sequence[fmpq]
    start: Array
    needed: Array
    gates: int  # never fewer than are built

    def build(self) -> Graph:
        graph, layout = self.graph, self.layout
        builder = Builder(graph.variable_count)
        centre = [builder.constant(coordinate) for coordinate in self.point]
        shifted = builder.gates(SUB, builder.variables, centre)
        parts = self.parts(builder, shifted)
        replaced = np.where(layout.whole, -1, ZERO)
        for root in layout.roots:
            replaced[root] = builder.fold(ADD, parts[self.start[root] : self.start[root + 1]])
        return builder.finish(builder.include(graph, replaced=replaced)[graph.output])

    def parts(self, builder: Builder, shifted: Array) -> Array:
        """The node of each needed part, where `shifted` are the nodes of x − a."""
        graph, start, lengths = self.graph, self.start, self.layout.lengths
        parts = np.full(start[-1], ZERO, np.int32)
        variables = np.flatnonzero((graph.op == VAR) & (lengths > 1))
        parts[start[variables] + 1] = shifted[graph.left[variables]]

        is_divisor = np.zeros(len(graph), np.bool_)
        is_divisor[graph.right[(graph.op == DIV) & (lengths > 1)]] = True
        nodes = np.flatnonzero(lengths)
        nodes = nodes[self.needed[start[nodes]] | is_divisor[nodes]]
        inverses = np.full(len(graph), ONE, np.int32)
        values = exact_values(graph.select(nodes), self.point)
        for node, value in zip(nodes.tolist(), values, strict=True):
            parts[start[node]] = builder.constant(value)
            if is_divisor[node]:
                inverses[node] = builder.constant(1 / value)

        store, node = builder.reserve(self.gates + 2 * len(graph)), 0
        with progress("building", self.gates) as advance:
            while node < len(graph):
                node, built = build_parts(
                    store, *graph.arrays, start, self.needed, inverses, parts, node
                )
                advance(built)
        return parts


def plan_truncation(
    graph: Graph, layout: Layout, point: Sequence[fmpq], budget: int, *, every_part: bool = False
) -> Truncation | None:
    """Find the parts to build; None once it is plain that they pass `budget` gates.

    With `every_part`, no part of a gate is taken to vanish.
    """
    lengths = layout.lengths
    start = np.concatenate(([0], np.cumsum(lengths)))
    # Parts that vanish or go unused cost work here and no gates, hence the margin.
    work_limit = 2 * budget + (1 << 24)
    if start[-1] > work_limit // 2:
        return None
    series = _leaf_series(graph, lengths, start, point)
    needed = np.zeros(start[-1], np.bool_)
    if every_part:
        series[np.repeat(is_gate(graph.op), lengths)] = 2
        needed = series != 0
    elif not _expand(graph, start, series, work_limit):
        return None

    gates = int(np.count_nonzero(layout.whole & is_gate(graph.op))) + sum(map(bool, point))
    for root in layout.roots:
        span = slice(start[root], start[root + 1])
        needed[span] = series[span] != 0
        gates += max(0, int(np.count_nonzero(needed[span])) - 1)
    node = len(graph) - 1
    while node >= 0 and gates <= budget:
        node, counted = mark_needed(*graph.arrays, start, series, needed, node)
        gates += counted
    return Truncation(graph, layout, point, start, needed, gates) if gates <= budget else None


def _leaf_series(graph: Graph, lengths: Array, start: Array, point: Sequence[fmpq]) -> Array:
    """The leaves' series modulo a prime, along a random line through the point."""
    values, prime = residues_at(graph, point), primes(1)[0]
    series = np.zeros(start[-1])
    leaves = np.flatnonzero(is_leaf(graph.op) & (lengths > 0))
    series[start[leaves]] = values[leaves]
    variables = np.flatnonzero((graph.op == VAR) & (lengths > 1))
    direction = random_source("direction").integers(2, int(prime), size=graph.variable_count)
    series[start[variables] + 1] = direction[graph.left[variables]]
    return series


def _expand(graph: Graph, start: Array, series: Array, work_limit: int) -> bool:
    node = work = 0
    while node < len(graph) and work <= work_limit:
        node, done = expand_residues(*graph.arrays, start, series, primes(1)[0], node)
        work += done
    return node == len(graph)
