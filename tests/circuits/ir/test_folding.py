from hypothesis import assume, given
from hypothesis import strategies as st

from circuits.ir.builder import Builder
from circuits.ir.folding import fold_short_constants, has_constant_gates, multiply_by_inverses
from circuits.ir.operations import CONST, DIV, MUL
from tests.circuits.graphs import plain_nodes, random_graph


def outputs(graph):
    values = plain_nodes(graph, ["101/103"])
    return [values[node] for node in graph.outputs]


@given(st.integers(0, 10**6))
def test_folding_keeps_the_values(seed):
    graph = random_graph(seed, variables=1, gates=12)
    try:
        expected = outputs(graph)
    except ZeroDivisionError:
        assume(False)
    folded = multiply_by_inverses(fold_short_constants(graph))
    assert outputs(folded) == expected
    assert not has_constant_gates(folded)
    assert not (folded.op[folded.right[folded.op == DIV]] == CONST).any()


def test_a_long_constant_stays_a_gate():
    builder = Builder(0)
    power = builder.constant(3)
    for _ in range(200):
        power = builder.gate(MUL, power, power)
    assert 180 < fold_short_constants(builder.finish(power)).gates < 200
