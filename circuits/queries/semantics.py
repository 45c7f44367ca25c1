"""From the polynomial that a graph computes to the multilinear polynomial p of the same f."""

import numpy as np

from circuits.ir.builder import ONE, Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import DIV, MUL, SUB
from circuits.ir.variables import Semantics, VariableTable
from circuits.queries.parameters import bound


def multilinear_graph(stored: Graph, table: VariableTable) -> Graph:
    """p(x) = p̄(x, 1 − x) = Π(1 − xᵢ) · g(x / (1 − x)), at the parameters' values."""
    graph = bound(stored, table)
    if table.semantics == Semantics.MULTILINEAR:
        return graph
    builder = Builder(len(table.names))
    x, complements = builder.variables, builder.gates(SUB, ONE, builder.variables)
    if table.semantics == Semantics.NETWORK:
        literals = np.concatenate((x, complements))
        return builder.finish(builder.include(graph, literals)[graph.output])
    at_odds = builder.include(graph, builder.gates(DIV, x, complements))[graph.output]
    return builder.finish(builder.gate(MUL, builder.fold(MUL, complements), at_odds))
