"""To NetworkX."""

from typing import Any

import networkx

from circuits.formats.description import stored_names
from circuits.formats.listing import NAMES, nodes
from circuits.ir.operations import CONST, VAR
from circuits.ir.variables import DescribedGraph
from circuits.support.rationals import to_fraction


def to_networkx(circuit: DescribedGraph) -> Any:
    """A MultiDiGraph with an edge from each operand to its gate, keyed 0 for left and 1 for right.

    Each node has its `kind`; a variable has its `name` too, and a constant its `value`.
    """
    graph, names = circuit.graph, stored_names(circuit)
    result = networkx.MultiDiGraph(
        output=graph.output, variables=names, semantics=circuit.table.semantics
    )
    for node, op, a, b in nodes(graph):
        if op == VAR:
            result.add_node(node, kind=NAMES[op], name=names[a])
        elif op == CONST:
            result.add_node(node, kind=NAMES[op], value=to_fraction(graph.constants[a]))
        else:
            result.add_node(node, kind=NAMES[op])
            result.add_edge(a, node, key=0)
            result.add_edge(b, node, key=1)
    return result
