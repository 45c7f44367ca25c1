"""The figures that `info` shows."""

from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from circuits.ir.graph import Graph
from circuits.ir.operations import is_gate
from circuits.properties.degrees import degree, formal_degrees
from circuits.properties.multilinearity import (
    is_semantically_multilinear,
    is_syntactically_multilinear,
    nonaffine_variable,
)
from circuits.support.kernels import Array, kernel

if TYPE_CHECKING:
    from circuits.model import Model

_GREATEST_DEGREE_SOUGHT = 4096


def depth(graph: Graph) -> int:
    """The most gates on a path to an output."""
    return int(_depths(*graph.arrays)[graph.outputs].max(initial=0))


@kernel
def _depths(op: Array, left: Array, right: Array) -> Array:
    depths = np.zeros(len(op), np.int32)
    for node in range(len(op)):
        if is_gate(op[node]):
            depths[node] = 1 + max(depths[left[node]], depths[right[node]])
    return depths


def longest_constant(graph: Graph) -> int:
    """The most bits in a constant's numerator or denominator."""
    return max((constant.height_bits() for constant in graph.constants), default=0)


def describe(model: "Model") -> dict[str, int | bool | None]:
    """Sizes, degrees and kinds of multilinearity. A degree that is too high to find is None."""
    graph = model.graph
    count, formal = graph.variable_count, formal_degrees(graph).max()
    syntactic = is_syntactically_multilinear(graph)
    multilinear = syntactic or nonaffine_variable(graph) is None
    return {
        "variables": count,
        "gates": graph.gates,
        "depth": depth(graph),
        "degree": degree(graph, count if multilinear else max(count, _GREATEST_DEGREE_SOUGHT)),
        "formal_degree": int(formal) if isfinite(formal) else None,
        "longest_constant": longest_constant(graph),
        "multilinear": multilinear,
        "semantically_multilinear": syntactic
        or (multilinear and is_semantically_multilinear(graph)),
        "syntactically_multilinear": syntactic,
    }
