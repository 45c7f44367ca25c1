"""Random graphs, and their values by a plain loop on Fractions."""

import operator
import random
from fractions import Fraction

from circuits.ir.builder import Builder
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB, VAR
from circuits.support.rationals import to_fraction

OPERATIONS = {ADD: operator.add, SUB: operator.sub, MUL: operator.mul, DIV: operator.truediv}


def random_rational(source, bits=4):
    return Fraction(source.randint(-(2**bits), 2**bits), source.randint(1, 2**bits))


def random_graph(seed, variables=3, gates=25, outputs=4, bits=4):
    source = random.Random(seed)
    builder = Builder(variables)
    for _ in range(3):
        builder.constant(random_rational(source, bits))
    for _ in range(gates):
        a, b = (source.randrange(1, len(builder)) for _ in range(2))
        builder.gate(source.choice(list(OPERATIONS)), a, b)
    return builder.finish([source.randrange(len(builder)) for _ in range(outputs)])


def plain_nodes(graph, point):
    values = []
    for op, a, b in zip(*(array.tolist() for array in graph.arrays), strict=True):
        if op == VAR:
            values.append(Fraction(point[a]))
        elif op == CONST:
            values.append(to_fraction(graph.constants[a]))
        else:
            values.append(OPERATIONS[op](values[a], values[b]))
    return values
