"""Divide shared factors once: (a·b + c·d) / p = a·(b / p) + c·(d / p).

In series a quotient costs as much as a product, so this saves one in three wherever b / p and
d / p serve many sums, as a pivot row does.
"""

from collections import Counter

import numpy as np

from circuits.ir.builder import ZERO, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB, is_gate
from extractor.divisions.layout import UNKNOWN, Annotated

_MOST_TERMS = 4
Summand = tuple[int, int, int]  # ADD or SUB, and two factors


def share_quotients(source: Annotated) -> Annotated:
    graph, degrees = source
    op, left, right = (array.tolist() for array in graph.arrays)
    sums = {
        node: summands
        for node in np.flatnonzero(graph.op == DIV).tolist()
        if (summands := _summands(op, left, right, left[node]))
    }
    uses = Counter(
        (factor, right[node])
        for node, found in sums.items()
        for _, *pair in found
        for factor in pair
    )
    builder = Builder(graph.variable_count)
    image = builder.include(graph, replaced=np.where(is_gate(graph.op), ZERO, -1)).tolist()
    for node in np.flatnonzero(is_gate(graph.op)).tolist():
        divisor = right[node]
        summands = [
            (sign, a, b) if uses[b, divisor] >= uses[a, divisor] else (sign, b, a)
            for sign, a, b in sums.get(node, ())
        ]
        if summands and sum(1 / uses[b, divisor] for _, _, b in summands) < 1:
            for sign, a, b in summands:
                ratio = builder.gate(DIV, image[b], image[divisor])
                image[node] = builder.gate(sign, image[node], builder.gate(MUL, image[a], ratio))
        else:
            image[node] = builder.gate(op[node], image[left[node]], image[right[node]])
    known = {image[node]: int(degrees[node]) for node in np.flatnonzero(degrees != UNKNOWN)}
    return Annotated.pruned(builder.snapshot(), image[graph.output], known)


def _summands(op: list[int], left: list[int], right: list[int], node: int) -> list[Summand]:
    """The node as a short signed sum of products, if it is one."""
    found, pending = [], [(ADD, node)]
    while pending:
        sign, node = pending.pop()
        if op[node] == MUL:
            found.append((sign, left[node], right[node]))
        elif op[node] in (ADD, SUB) and len(found) + len(pending) + 2 <= _MOST_TERMS:
            pending += [(ADD if sign == op[node] else SUB, right[node]), (sign, left[node])]
        else:
            return []
    return found
