import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, CONST, DIV, MUL, OPERATIONS, SUB, VAR
from circuits.properties import (
    degree,
    depth,
    formal_degrees,
    is_semantically_multilinear,
    is_syntactically_multilinear,
    longest_constant,
    nonaffine_variable,
)

FIELD, *SYMBOLS = sympy.field("x:4", sympy.QQ)


def functions_of(graph):
    """Each node as one of SymPy's rational functions."""
    nodes = []
    for op, a, b in zip(*(array.tolist() for array in graph.arrays), strict=True):
        if op == VAR:
            nodes.append(SYMBOLS[a])
        elif op == CONST:
            nodes.append(FIELD(sympy.Rational(str(graph.constants[a]))))
        else:
            nodes.append(OPERATIONS[op](nodes[a], nodes[b]))
    return nodes


@st.composite
def cancelling_graphs(draw):
    """Some gates are undone later, so that true and formal degrees part."""
    builder = Builder(len(SYMBOLS))
    nodes = [builder.constant("2/3"), ONE, *builder.variables.tolist()]
    ops = draw(st.sampled_from([(ADD, SUB, MUL), (ADD, SUB, MUL, MUL, DIV)]))
    for _ in range(draw(st.integers(1, 6))):
        a, b = draw(st.sampled_from(nodes[-3:])), draw(st.sampled_from(nodes))
        op = draw(st.sampled_from(ops))
        if op != DIV or functions_of(builder.snapshot())[b]:
            nodes.append(builder.gate(op, a, b))
            if op != MUL and draw(st.booleans()):
                nodes.append(builder.gate({ADD: SUB, SUB: ADD, DIV: MUL}[op], nodes[-1], b))
    return builder.finish(nodes[-1])


def is_affine(function, variable):
    return function.numer.degree(variable) <= 1 and function.denom.degree(variable) == 0


def doubtful_by_sets(graph):
    scopes, doubtful = [], set()
    for op, a, b in zip(*(array.tolist() for array in graph.arrays), strict=True):
        scopes.append({a} if op == VAR else set() if op == CONST else scopes[a] | scopes[b])
        doubtful |= scopes[a] & scopes[b] if op == MUL else scopes[b] if op == DIV else set()
    return doubtful


@settings(max_examples=300)
@given(cancelling_graphs(), st.sampled_from([0, 1, 2, 5, 100]))
def test_properties_agree_with_sympy(graph, bound):
    nodes = functions_of(graph)
    output, variables = nodes[graph.output], range(len(SYMBOLS))
    above, below = (max(map(sum, p.monoms()), default=0) for p in (output.numer, output.denom))
    assert degree(graph, bound) == (above if below == 0 and above <= bound else None)
    assert formal_degrees(graph)[graph.output] >= above + below
    assert nonaffine_variable(graph) == next(
        (v for v in variables if not is_affine(output, v)), None
    )
    assert is_semantically_multilinear(graph) == all(
        is_affine(f, v) for f in nodes for v in variables
    )
    assert is_syntactically_multilinear(graph) == (not doubtful_by_sets(graph))


def shuffled_product(count):
    """A product whose variables are first used in another order, so that all ranges overlap."""
    builder = Builder(count)
    literals = builder.gates(SUB, ONE, builder.variables)
    return builder, builder.fold(MUL, np.random.default_rng(0).permutation(literals))


@pytest.mark.parametrize("repeated", [0, 63, 1024, 2999])
def test_one_repeated_variable_among_thousands(repeated):
    builder, product = shuffled_product(3000)
    assert is_syntactically_multilinear(builder.finish(product))
    graph = builder.finish(builder.gate(MUL, product, builder.variable(repeated)))
    assert not is_syntactically_multilinear(graph)
    assert not is_semantically_multilinear(graph)
    assert nonaffine_variable(graph) == repeated


def test_cancelled_divisions_leave_hundreds_of_variables_affine():
    builder, product = shuffled_product(700)
    total = builder.fold(ADD, builder.variables)
    graph = builder.finish(builder.gate(MUL, builder.gate(DIV, product, total), total))
    assert nonaffine_variable(graph) is None
    assert (degree(graph, 700), degree(graph, 699)) == (700, None)


@pytest.mark.parametrize(("count", "cancelled"), [(20_000, 0), (20_000, 3), (300, 200)])
def test_degree_when_leading_terms_cancel(count, cancelled):
    builder = Builder(count)
    kept = builder.fold(MUL, builder.variables[cancelled:])
    whole = builder.fold(MUL, builder.variables)
    graph = builder.finish(builder.gate(SUB, builder.gate(ADD, whole, kept), whole))
    assert degree(graph, count) == count - cancelled


def test_a_tower_of_squares():
    builder = Builder(1)
    node = x = builder.gate(ADD, builder.variable(0), builder.constant("3/1024"))
    for _ in range(1100):
        node = builder.gate(MUL, node, node)
    graph = builder.finish(builder.gate(SUB, builder.gate(ADD, node, x), node))
    assert formal_degrees(graph)[graph.output] == np.inf
    assert (degree(graph, 10), depth(graph), longest_constant(graph)) == (1, 1103, 11)
    assert nonaffine_variable(graph) is None
