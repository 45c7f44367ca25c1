"""Each pass keeps the function that a graph computes."""

import random
from collections import Counter

import numpy as np
from flint import fmpq
from hypothesis import assume, given
from hypothesis import strategies as st

from circuits.ir.builder import Builder
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB, VAR
from extractor.divisions.cancelling import cancel_divisions
from extractor.divisions.choice import textbook_plan
from extractor.divisions.layout import UNKNOWN, Annotated, find_polynomials, lean_layout
from extractor.divisions.points import expansion_points
from extractor.divisions.prelude import cut_prelude
from extractor.divisions.products import EMPTY, Products
from extractor.divisions.quotients import share_quotients
from extractor.divisions.sharing import simplify
from extractor.divisions.sums import cancel_terms
from extractor.divisions.truncation import plan_truncation
from tests.circuits.graphs import plain_nodes, random_graph, random_rational

seeds = st.integers(0, 10**6)
PLENTY = 10**7


def values(graph):
    source = random.Random(0)
    points = [[random_rational(source, 20) for _ in range(graph.variable_count)] for _ in range(2)]
    return [plain_nodes(graph, point)[graph.output] for point in points]


def rational_function(seed):
    graph = random_graph(seed, gates=30, outputs=12)
    builder = Builder(graph.variable_count)
    graph = builder.finish(builder.fold(ADD, builder.include(graph)[graph.outputs]))
    try:
        values(graph)
    except ZeroDivisionError:
        assume(False)
    return graph


def determinant(seed, entry_degree=1):
    """Elimination on a matrix of random products of linear forms, and a bound on its degree."""
    source = random.Random(seed)
    size, builder = source.randint(2, 5), Builder(4)

    def linear_form():
        weights = [builder.constant(source.randint(1, 99)) for _ in range(4)]
        terms = builder.gates(MUL, builder.variables, weights)
        return builder.fold(ADD, [*terms, builder.constant(source.randint(0, 1))])

    cells = [[linear_form() for _ in range(entry_degree)] for _ in range(size * size)]
    matrix = np.reshape([builder.fold(MUL, cell) for cell in cells], (size, size))
    for k in range(size):
        factors = builder.gates(DIV, matrix[k + 1 :, k : k + 1], matrix[k, k])
        matrix[k + 1 :] = builder.gates(
            SUB, matrix[k + 1 :], builder.gates(MUL, factors, matrix[k])
        )
    return builder.finish(builder.fold(MUL, np.diagonal(matrix))), size * entry_degree


@given(seeds)
def test_simplify(seed):
    graph = rational_function(seed)
    result = simplify(graph)
    assert values(result) == values(graph)
    assert result.gates <= graph.gates
    assert not np.any(result.op[result.right[result.op == DIV]] == CONST)


@given(st.lists(st.tuples(st.sampled_from([ADD, SUB]), st.integers(0, 3), st.booleans())))
def test_cancel_terms(steps):
    builder = Builder(5)
    total = builder.variable(4)
    for op, index, first in steps:
        operands = builder.variable(index), total
        total = builder.gate(op, *(operands if first else operands[::-1]))
    graph = builder.finish(total)
    result = cancel_terms(graph)
    assert values(result) == values(graph)
    coefficients = [
        plain_nodes(graph, unit)[graph.output] for unit in np.eye(5, dtype=int).tolist()
    ]
    assert set(result.left[result.op == VAR]) == set(np.flatnonzero(coefficients))


@given(seeds, st.booleans())
def test_cancel_divisions(seed, find_quotients):
    graph = rational_function(seed)
    result = cancel_divisions(graph, 10, 10**6, PLENTY, find_quotients=find_quotients)
    assert values(result.graph) == values(graph)


@given(seeds)
def test_elimination_leaves_only_exact_quotients_and_shares_them(seed):
    graph, degree = determinant(seed)
    exact = cancel_divisions(graph, degree, 100, PLENTY, find_quotients=True)
    assert np.all(exact.degrees[exact.graph.op == DIV] != UNKNOWN)
    shared = share_quotients(exact)
    assert values(exact.graph) == values(shared.graph) == values(graph)
    assert shared.degrees[shared.graph.output] == degree


@given(seeds)
def test_truncation_is_exact_and_within_its_prediction(seed):
    graph, degree = determinant(seed)
    known = Annotated.pruned(graph, graph.output, {graph.output: degree})
    layout = lean_layout(find_polynomials(known, 100), 100)
    for point in [*expansion_points(graph), (fmpq(3), fmpq(-1, 7), fmpq(0), fmpq(11))]:
        lean = plan_truncation(graph, layout, point, PLENTY)
        for plan in (lean, textbook_plan(graph, degree, point, PLENTY)):
            circuit = plan.build()
            assert values(circuit) == values(graph)
            assert not circuit.divides
            assert circuit.gates <= plan.gates
        assert plan_truncation(graph, layout, point, lean.gates - 1) is None


@given(seeds)
def test_cut_prelude(seed):
    graph, degree = determinant(seed, entry_degree=3)
    cut = cut_prelude(graph, degree, 100)
    assert cut.degree == degree // 3
    assert values(cut.joined(cut.outer)) == values(graph)


@given(seeds)
def test_a_cut_leaves_the_output_of_a_graph_without_division_above_it(seed):
    graph, degree = determinant(seed, entry_degree=2)
    plain = textbook_plan(graph, 2, (fmpq(1),) * 4, PLENTY).build()
    cut = cut_prelude(plain, degree, 100)
    assert cut is None or values(cut.joined(cut.outer)) == values(plain)


@given(st.lists(st.integers(0, 49), max_size=4), st.lists(st.integers(0, 49), min_size=60))
def test_products_behave_as_multisets(first, second):
    products = Products()
    atoms = [products.new_atom() for _ in range(50)]

    def product_of(indices):
        result = EMPTY
        for index in indices:
            result = products.times(result, atoms[index])
        return result

    a, b = Counter(first), Counter(second)
    expected = tuple(product_of(part.elements()) for part in (a & b, a - b, b - a))
    assert products.split(product_of(first), product_of(second)) == expected
    assert products.times(product_of(first), product_of(second)) == product_of(second + first)
