"""Expand in the results of a division-free prelude, in place of the variables.

The determinant of a 3×3 matrix of long polynomials has degree 3 in its entries. Its series then
stop at degree 3, and the entries cost what they did in the trace.
"""

from typing import NamedTuple

import numpy as np

from circuits.ir.builder import Builder
from circuits.ir.graph import Graph
from circuits.properties import degree
from extractor.divisions.layout import whole_degrees

_CUTS_TRIED = 10
_STEP = 0.8


class Cut(NamedTuple):
    """The graph is `outer`, a polynomial of degree `degree`, at the outputs of `inner`."""

    inner: Graph
    inner_degree: int
    outer: Graph
    degree: int

    def joined(self, outer: Graph) -> Graph:
        builder = Builder(self.inner.variable_count)
        results = builder.include(self.inner)[self.inner.outputs]
        return builder.finish(builder.include(outer, results)[outer.output])


def cut_prelude(graph: Graph, total_degree: int, bound: int) -> Cut | None:
    """The highest cut by formal degree above which the graph is a polynomial of lower degree."""
    formal = whole_degrees(graph, bound=bound)
    ceiling = min(bound, formal[graph.output] - 1)  # the output stays above the cut
    for _ in range(_CUTS_TRIED):
        level = formal[formal <= ceiling].max(initial=0)
        if level <= 1:
            break
        ceiling, is_inner = level * _STEP, formal <= level
        results = np.flatnonzero(graph.operands_of(~is_inner) & is_inner & (formal > 0))
        builder = Builder(len(results))
        replaced = np.where(is_inner & (formal > 0), 0, -1)
        replaced[results] = builder.variables
        outer = builder.finish(builder.include(graph, replaced=replaced)[graph.output])
        outer_degree = degree(outer, min(total_degree - 1, bound // int(level)))
        if outer_degree is not None:
            return Cut(graph.select(results), int(level), outer, outer_degree)
    return None
