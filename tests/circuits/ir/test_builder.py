import pickle

import pytest

from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.support.errors import LimitError
from circuits.support.settings import configured


def test_equal_nodes_are_shared_and_identities_vanish():
    builder = Builder(2)
    x, y = builder.variables
    assert builder.gate(MUL, x, y) == builder.gate(MUL, y, x)
    assert builder.gate(SUB, x, y) != builder.gate(SUB, y, x)
    assert builder.constant("0.5") == builder.constant("1/2")
    assert builder.gate(ADD, x, ZERO) == builder.gate(DIV, x, ONE) == x
    assert builder.gate(MUL, x, ZERO) == builder.gate(SUB, y, y) == ZERO
    assert builder.gate(DIV, x, x) != ONE


def test_sharing_survives_growth_and_unused_nodes_are_dropped():
    builder = Builder(1000)
    total = builder.fold(ADD, builder.variables)
    builder.fold(MUL, builder.variables)
    assert builder.fold(ADD, builder.variables) == total
    graph = pickle.loads(pickle.dumps(builder.finish(total)))
    assert (graph.gates, len(graph)) == (999, 1999)


def test_include_substitutes_variables():
    inner = Builder(2)
    difference = inner.finish(inner.gate(SUB, *inner.variables))
    outer = Builder(1)
    assert outer.include(difference, [outer.variable(0)] * 2)[difference.output] == ZERO


def test_gate_limit():
    builder = Builder(100)
    with configured(max_gates=10), pytest.raises(LimitError, match="max_gates"):
        builder.finish(builder.fold(ADD, builder.variables))


def test_constants_count_as_memory():
    builder = Builder(0)
    with configured(max_memory=200_000), pytest.raises(LimitError, match="max_memory"):
        for value in range(10_000):
            builder.constant(value)
