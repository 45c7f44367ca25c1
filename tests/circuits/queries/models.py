"""One table of values, written as graphs of several shapes, and its sums by enumeration."""

import random
from fractions import Fraction
from itertools import product
from math import prod

import numpy as np

from circuits.circuit import Circuit
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.ir.variables import Semantics, VariableTable
from circuits.model import Model


def names(n):
    return [f"x[{i}]" for i in range(n)]


def random_table(seed, n, least=-3):
    """f by assignment. It has zeros, and may ignore some variables."""
    source = random.Random(seed)
    relevant = [i for i in range(n) if source.random() < 0.8]
    values = {
        key: Fraction(source.randint(least, 4), source.randint(1, 3))
        for key in product((0, 1), repeat=len(relevant))
    }
    return {x: values[tuple(x[i] for i in relevant)] for x in product((0, 1), repeat=n)}


def _expand(builder, table, n, join):
    level = [builder.constant(value) for value in table.values()]
    for i in reversed(range(n)):
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [low if low == high else join(i, low, high) for low, high in pairs]
    return level[0]


def _decisions(builder, table, n, complements):
    def join(i, low, high):
        branches = builder.gates(MUL, [complements[i], builder.variable(i)], [low, high])
        return builder.fold(ADD, branches)

    return _expand(builder, table, n, join)


def _differences(builder, table, n):
    def join(i, low, high):
        rise = builder.gate(MUL, builder.variable(i), builder.gate(SUB, high, low))
        return builder.gate(ADD, low, rise)

    return _expand(builder, table, n, join)


def decisions(table, n):
    builder = Builder(n)
    root = _decisions(builder, table, n, builder.gates(SUB, ONE, builder.variables))
    return Circuit(builder.finish(root), names(n))


def network(table, n):
    builder = Builder(2 * n)
    root = _decisions(builder, table, n, builder.variables[n:])
    return Circuit(builder.finish(root), VariableTable(tuple(names(n)), {}, Semantics.NETWORK))


def detour(table, n):
    """Adds (s + 1)(s − 1) − s·s + 1, for the sum s of the variables."""
    builder = Builder(n)
    s = builder.fold(ADD, builder.variables)
    square = builder.gate(MUL, builder.gate(ADD, s, ONE), builder.gate(SUB, s, ONE))
    nothing = builder.gate(ADD, builder.gate(SUB, square, builder.gate(MUL, s, s)), ONE)
    root = builder.gate(ADD, _differences(builder, table, n), nothing)
    return Circuit(builder.finish(root), names(n))


def poles(table, n):
    """Undefined where a variable is 0, ½ or 1, or equals the next."""
    builder = Builder(n)
    x = builder.variables
    levels = [ZERO, ONE, builder.constant("1/2")]
    divisors = [builder.gates(SUB, x, level) for level in levels]
    divisors.append(builder.gates(SUB, x[1:], x[:-1]))
    root = _differences(builder, table, n)
    for divisor in (builder.fold(MUL, nodes) for nodes in divisors):
        root = builder.gate(DIV, builder.gate(MUL, root, divisor), divisor)
    return Model(builder.finish(root), names(n))


def one_pole(table, n):
    builder = Builder(n)
    divisor = builder.variable(0) if n else ONE
    root = builder.gate(MUL, builder.gate(DIV, _differences(builder, table, n), divisor), divisor)
    return Model(builder.finish(root), names(n))


def differences(table, n):
    """Syntactically multilinear, with subtractions."""
    builder = Builder(n)
    return Circuit(builder.finish(_differences(builder, table, n)), names(n))


def generating(table, n):
    """The generating polynomial as a sum of monomials, which lack all manner of variables."""
    builder = Builder(n)
    terms = [
        builder.fold(MUL, [builder.constant(value), *builder.variables[[*map(bool, x)]]])
        for x, value in table.items()
    ]
    graph = builder.finish(builder.fold(ADD, terms))
    return Circuit(graph, VariableTable(tuple(names(n)), {}, Semantics.GENERATING))


SHAPES = [decisions, network, differences, detour, poles, one_pole, generating]


def is_near(decimal, exact):
    return abs(Fraction(decimal) - exact) <= abs(exact) * Fraction(1, 10**9)


def updated(table, pairs):
    return {
        x: value * prod(pair[1 - bit] for pair, bit in zip(pairs, x, strict=True))
        for x, value in table.items()
    }


def coins(n, chance="1/10"):
    """Independent variables, multiplied in a chain."""
    builder = Builder(n)
    slope = builder.constant(2 * Fraction(chance) - 1)
    rises = builder.gates(MUL, slope, builder.variables)
    root = ONE
    for factor in builder.gates(ADD, builder.constant(1 - Fraction(chance)), rises):
        root = builder.gate(MUL, root, factor)
    return Circuit(builder.finish(root), names(n))


def determinant(kernel, reverse=True):
    """det(I + diag(x)(L − I)) by elimination. Pivots from the last row up give it poles."""
    n = len(kernel)
    builder = Builder(n)
    x, diagonal = builder.variables, np.diag_indices(n)
    entries = np.vectorize(builder.constant, [np.int32])(kernel)
    rows = builder.gates(MUL, x[:, None], entries)
    rows[diagonal] = builder.gates(ADD, rows[diagonal], builder.gates(SUB, ONE, x))
    rows, result = (rows[::-1], builder.constant((-1) ** (n // 2))) if reverse else (rows, ONE)
    while len(rows):
        result = builder.gate(MUL, result, rows[0, 0])
        factors = builder.gates(DIV, rows[1:, :1], rows[0, 0])
        rows = builder.gates(SUB, rows[1:, 1:], builder.gates(MUL, factors, rows[:1, 1:]))
    return Model(builder.finish(result), names(n))
