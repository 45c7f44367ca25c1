"""A small file of each format, and truth tables to compare them by."""

import struct
from itertools import product
from zlib import crc32

import sympy
from flint import fmpq

import circuits
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, DIV, MUL
from circuits.ir.variables import Parameter, Semantics, VariableTable

# x1 or x2, on three variables.
C2D = "nnf 5 4 3\nL 1\nL -1\nL 2\nA 2 1 2\nO 1 2 0 3\n"
D4 = "o 1 0\nt 2 0\n1 2 1 0\n1 2 -1 2 0\n"
SDD = "c a comment\nsdd 5\nL 1 0 1\nT 2\nL 3 0 -1\nL 4 2 2\nD 0 1 2 1 2 3 4\n"
VTREE = "vtree 5\nL 0 1\nL 2 2\nL 4 3\nI 1 0 2\nI 3 1 4\n"
PSDD = """psdd 5
L 0 0 1
L 1 0 -1
T 2 2 2 -1.3862943611198906
L 3 2 2
D 4 1 2 0 2 -0.6931471805599453 1 3 -0.6931471805599453
"""
UAI = "MARKOV\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.5 2\n6\n1 2 3\n4 5 6e-1\n"
# P(2 | 0, 1) as pyAgrum lays it out: the child changes fastest, and then the first parent.
PYAGRUM = """BAYES
3
2 2 2
3
1 0   # A
1 1   # B
3 0 1 2   # C

2
  0.5 0.5
2
  0.5 0.5
8
  0.9 0.1
  0.8 0.2
  0.7 0.3
  0.6 0.4
"""
BIF = """network weather {
}
variable Rain {
  type discrete [ 2 ] { yes, no };
}
variable Depth {
  type discrete [ 3 ] { <5, 5-7.5, >=7.5 };
}
probability ( Rain ) {
  table 0.25, 0.75;
}
probability ( Depth | Rain ) {
  (yes) 0.1, 0.3, 0.6;
  (no) 0.8, 0.2, 0;
}
"""
JSON = """{"format": "realram-circuit", "version": 1, "variables": ["a", "b"],
 "nodes": [["var", 0], ["var", 1], ["const", "-2/7"], ["add", 0, 1, 2], ["mul", 0, 1, 2],
 ["sub", 3, 4]], "output": 5, "states": {"a": {"up": [0, 1]}}, "notes": ["made up"]}
"""
TEXTS = {
    "c2d.nnf": C2D,
    "d4.nnf": D4,
    "s.sdd": SDD,
    "p.psdd": PSDD,
    "m.uai": UAI,
    "b.bif": BIF,
    "j.json": JSON,
}
AWKWARD_NAMES = ["<b>&amp;", 'a"b\\N', "1", "x\ny", "$t$", "if", "Age:0-3", "größe", "\x00", ""]


def sealed(description, code, version=1):
    """A .circuit file with a right checksum."""
    body = description + b"\n" + code
    return struct.pack("<8sII", b"realram\x1a", version, crc32(body)) + body


def corners(count):
    return list(product((0, 1), repeat=count))


def truth_table(circuit):
    return [circuit.vmar(corner) for corner in corners(len(circuit.variables))]


def weighted_sum(names):
    """x_0·x_1 + Σ (i + 1)/3 · x_i, which tells every variable from every other."""
    builder = Builder(len(names))
    weights = [builder.constant(sympy.Rational(i + 1, 3)) for i in range(len(names))]
    terms = [
        *builder.gates(MUL, weights, builder.variables),
        builder.fold(MUL, builder.variables[:2]),
    ]
    return circuits.Circuit(builder.finish(builder.fold(ADD, terms)), names)


def with_parameters(name="t", semantics=Semantics.MULTILINEAR):
    """a · w[1] / (1 + t) + b · t², with an alternative that divides a variable. w[0] is unused."""
    builder = Builder(2, 3)
    a, b, _, w, t = builder.inputs
    divisor, term = builder.gate(ADD, ONE, t), builder.gate(MUL, b, builder.power(t, 2))
    firsts = [
        builder.gate(MUL, a, builder.gate(DIV, w, divisor)),
        builder.gate(DIV, builder.gate(MUL, a, w), divisor),
    ]
    graph, other = (builder.finish(builder.gate(ADD, first, term)) for first in firsts)
    parameters = Parameter("w", (2,), (fmpq(1), fmpq(-2, 7))), Parameter(name, (), (fmpq(3),))
    table = VariableTable(("a", "b"), {}, semantics, parameters)
    return circuits.Circuit(graph, table, alternatives=[other])
