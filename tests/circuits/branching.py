"""Polynomials of known widths, and widths by enumeration."""

from itertools import product

from flint import fmpq, fmpq_mat

from circuits.evaluation.fold import fold
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.operations import ADD, MUL, SUB


def branching_program(source, inner_widths, shuffled=False, density=1):
    """A product of random layers, on one more variable than there are widths."""
    builder = Builder(len(inner_widths) + 1)
    variables = builder.variables.tolist()
    if shuffled:
        source.shuffle(variables)

    def number():
        value = fmpq(source.choice([-3, -2, -1, 1, 2, 3]), source.randint(1, 3))
        return builder.constant(value if source.random() < density else 0)

    states = [ONE]
    for x, width in zip(variables, [*inner_widths, 1], strict=True):
        entries = [
            [builder.gate(ADD, number(), builder.gate(MUL, number(), x)) for _ in states]
            for _ in range(width)
        ]
        states = [builder.fold(ADD, builder.gates(MUL, states, row)) for row in entries]
    return builder.finish(states[0])


def exactly(n, k):
    builder = Builder(n)
    counts = [ONE] + [ZERO] * k
    for x in builder.variables:
        stay = builder.gates(MUL, counts, builder.gate(SUB, ONE, x))
        counts = builder.gates(ADD, stay, builder.gates(MUL, [ZERO, *counts[:-1]], x))
    return builder.finish(counts[k])


def table(graph, values=(0, 1)):
    """The values on a grid, which fix a multilinear polynomial."""
    points = product(map(fmpq, values), repeat=graph.variable_count)
    return [fold(graph, point, graph.constants)[graph.output] for point in points]


def table_ranks(graph):
    n, entries = graph.variable_count, table(graph)
    return [fmpq_mat(2**i, 2 ** (n - i), entries).rank() for i in range(n + 1)]
