"""The figures that `info` shows."""

from math import isfinite

import numpy as np

from circuits.ir.analyses import depth, formal_degrees, longest_constant
from circuits.ir.graph import Graph
from circuits.ir.operations import DIV
from circuits.ir.variables import VariableTable
from circuits.properties.degrees import degree
from circuits.properties.multilinearity import (
    is_semantically_multilinear,
    is_syntactically_multilinear,
    nonaffine_variable,
)

_GREATEST_DEGREE_SOUGHT = 4096  # of a graph that is not multilinear; it takes as many evaluations


def describe(graph: Graph, table: VariableTable) -> dict[str, int | bool | None]:
    """Sizes, degrees and kinds of multilinearity. A degree that is too high to find is None.

    They describe the graph as it is stored, so for a network polynomial the complements count in
    the degree. "variables" is the number of variables of f.
    """
    count, formal = graph.variable_count, formal_degrees(graph).max()
    syntactic = is_syntactically_multilinear(graph)
    multilinear = syntactic or nonaffine_variable(graph) is None
    return {
        "variables": len(table.names),
        "gates": graph.gates,
        "divisions": int(np.count_nonzero(graph.op == DIV)),
        "depth": depth(graph),
        "degree": degree(graph, count if multilinear else max(count, _GREATEST_DEGREE_SOUGHT)),
        "formal_degree": int(formal) if isfinite(formal) else None,
        "longest_constant": longest_constant(graph),
        "multilinear": multilinear,
        "semantically_multilinear": syntactic
        or (multilinear and is_semantically_multilinear(graph)),
        "syntactically_multilinear": syntactic,
    }
