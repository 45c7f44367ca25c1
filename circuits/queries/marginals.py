"""All marginals from one backward pass over the graph."""

from fractions import Fraction

import numpy as np

from circuits.ir.builder import ONE, Builder
from circuits.ir.graph import Graph, cached_per_graph
from circuits.ir.operations import ADD, MUL, SUB
from circuits.ir.reverse import gradient


class Marginals(dict[str, Fraction]):
    """P(variable = 1 | evidence) by name; `total` is the mass of the evidence."""

    total: Fraction


@cached_per_graph
def restrictions(graph: Graph) -> Graph:
    """Output i is the polynomial of f·[x_i = 1], which is x_i · (p + (1 − x_i) · ∂p/∂x_i)."""
    builder = Builder(graph.variable_count)
    slopes = gradient(graph, np.arange(graph.variable_count))
    nodes, x = builder.include(slopes)[slopes.outputs], builder.variables
    rise = builder.gates(MUL, builder.gates(SUB, ONE, x), nodes[1:])
    return builder.finish(builder.gates(MUL, x, builder.gates(ADD, nodes[0], rise)))
