import random

import numpy as np
import pytest
from flint import nmod_mat

from circuits.domains.matrices import matrix_product, row_reduce
from circuits.evaluation.modular import primes
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.properties.layers import Cuts, layers
from circuits.properties.widths import WIDTH_CAP, greatest_width, least_widths
from circuits.support.cost import Budget, using
from circuits.support.errors import ComputationError
from tests.circuits.branching import branching_program, exactly, table_ranks


@pytest.fixture(params=["differences", "gradients"])
def strategy(request):
    with using(slopes=request.param):
        yield


@pytest.mark.parametrize("seed", range(25))
def test_widths_are_the_ranks_of_the_enumerated_table(strategy, seed):
    source = random.Random(seed)
    widths = [source.randint(1, 6) for _ in range(source.randint(0, 8))]
    graph = branching_program(source, widths, shuffled=seed % 2, density=source.choice([0.4, 1]))
    ranks = table_ranks(graph)
    for cap in (1, 2, 3, 5, WIDTH_CAP):
        assert least_widths(graph, cap) == [rank if rank <= cap else None for rank in ranks]
        assert greatest_width(graph, cap) == (max(ranks) if max(ranks) <= cap else None)


def test_exactly_k(strategy):
    n, k = 30, 12
    assert least_widths(exactly(n, k)) == [
        min(i, k) - max(0, k - (n - i)) + 1 for i in range(n + 1)
    ]


def test_a_wide_polynomial_costs_little():
    builder = Builder(400)
    x = builder.variables
    graph = builder.finish(builder.fold(MUL, builder.gates(ADD, x[:200], x[200:])))
    powers = [2 ** min(i, 400 - i) for i in range(401)]
    assert least_widths(graph) == [w if w <= WIDTH_CAP else None for w in powers]


def test_constants_and_unused_variables():
    builder = Builder(3)
    assert least_widths(builder.finish(ZERO)) == [0, 0, 0, 0]
    assert least_widths(builder.finish(ONE)) == [1, 1, 1, 1]
    assert least_widths(builder.finish(builder.gate(ADD, *builder.variables[::2]))) == [1, 2, 2, 1]
    assert least_widths(Builder(0).finish(ONE)) == [1]


def test_poles_at_corners_do_no_harm():
    builder = Builder(2)
    x, y = builder.variables
    graph = builder.finish(builder.gate(MUL, x, builder.gate(SUB, builder.gate(DIV, y, x), ONE)))
    assert least_widths(graph) == [1, 2, 1]


def test_a_square_is_refused():
    builder = Builder(1)
    with pytest.raises(ComputationError, match="not multilinear"):
        least_widths(builder.finish(builder.power(builder.variable(0), 2)))


def test_the_work_on_a_constant_width_is_linear():
    def work(n):
        budget = Budget(1e12)
        graph = branching_program(random.Random(0), [3] * n)
        assert len(list(layers(Cuts(graph, budget), primes(1, graph.digest)))) == n + 1
        return 1e12 - budget.left

    assert work(400) < 11 * work(40)


@pytest.mark.parametrize("seed", range(10))
def test_stacks_of_matrices_agree_with_flint(seed):
    source, moduli = np.random.default_rng(seed), primes(2, seed)
    rows, inner, columns = source.integers(1, 12, 3)
    left = source.integers(1 << 49, size=(4, rows, inner)) * source.integers(2, size=(rows, inner))
    right = source.integers(-(1 << 49), 1 << 49, size=(2, inner, columns))
    products = matrix_product(left.astype(float), right.astype(float), moduli)
    for index, reduced in enumerate(row_reduce(products, moduli)[0]):
        a, b = (
            nmod_mat(m.tolist(), int(moduli[index // 2])) for m in (left[index], right[index % 2])
        )
        assert products[index].ravel().tolist() == [*map(int, (a * b).entries())]
        assert reduced.ravel().tolist() == [*map(int, (a * b).rref()[0].entries())]
