"""Long products, tiny and huge numbers, and generating polynomials of real models."""

from decimal import Decimal
from fractions import Fraction
from itertools import combinations
from math import comb, inf, log, log1p

import numpy as np
import pytest
from flint import fmpq, fmpq_poly

from circuits import Circuit, ComputationError, LimitError, Model, configured
from circuits.evaluation.univariate import coefficients
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.ir.variables import Semantics, VariableTable
from circuits.support.cost import using
from tests.circuits.queries.models import coins, decisions, differences, is_near, names


def generating(graph, variables):
    return Model(graph, VariableTable(tuple(variables), {}, Semantics.GENERATING))


def categorical_chain(steps):
    """A Markov chain on three symbols that repeats its last one with the chance ½."""
    builder = Builder(3 * steps)
    moves = np.vectorize(builder.constant)(np.where(np.eye(3), "1/2", "1/4"))
    belief = np.full(3, builder.constant("1/3"))
    for seen in builder.variables.reshape(steps, 3):
        joint = builder.gates(MUL, belief, seen)
        belief = [builder.fold(ADD, builder.gates(MUL, joint, column)) for column in moves.T]
    variables = [f"seen[{t},{k}]" for t in range(steps) for k in range(3)]
    return generating(builder.finish(builder.fold(ADD, belief)), variables)


def spanning_trees(vertices):
    """Kirchhoff's determinant for the complete graph, by elimination."""
    edges = list(combinations(range(vertices), 2))
    builder = Builder(len(edges))
    rows = np.full((vertices, vertices), ZERO)
    for (i, j), z in zip(edges, builder.variables, strict=True):
        rows[i, j] = rows[j, i] = builder.gate(SUB, ZERO, z)
        rows[[i, j], [i, j]] = builder.gates(ADD, rows[[i, j], [i, j]], z)
    rows, result = rows[1:, 1:], ONE
    while len(rows):
        result = builder.gate(MUL, result, rows[0, 0])
        factors = builder.gates(DIV, rows[1:, :1], rows[0, 0])
        rows = builder.gates(SUB, rows[1:, 1:], builder.gates(MUL, factors, rows[:1, 1:]))
    return generating(builder.finish(result), names(len(edges))), edges


@pytest.mark.parametrize("strategy", ["products", "recurrence"])
@pytest.mark.parametrize("wanted", [range(0, 9), range(1200, 1203), range(1500, 1520)])
@pytest.mark.parametrize(
    "powers",
    [
        [([2, -3], 1510)],
        [([0, 0, fmpq(1, 2), 3], 100), ([0, -2], 3), ([fmpq(2, 3)], 5), ([5, 0, 1], 600), ([], 0)],
    ],
)
def test_coefficients_of_a_product(strategy, wanted, powers):
    powers = [(fmpq_poly(base), exponent) for base, exponent in powers]
    whole = fmpq_poly([1])
    for base, exponent in powers:
        whole *= base**exponent
    with using(coefficients=strategy):
        assert coefficients(powers, wanted) == [whole[k] for k in wanted]


def test_one_weight_of_a_long_product_needs_little_memory_and_all_are_refused():
    n = 20000
    model = coins(n, "2/3")
    with configured(max_memory=10**6):
        assert model.hmar(k=n // 2) == Fraction(comb(n, n // 2) << n // 2, 3**n)
        with pytest.raises(LimitError, match=r"need about [\d,]+ memory cells.*max_memory"):
            model.hmar()


def test_distinct_weights_on_a_long_product():
    n = 6000
    weights = {"x": [(i + 2, i + 2) if i % 2 else (2 * i + 3, 1) for i in range(n)]}
    assert coins(n, "1/2").mar(weights=weights) == np.prod(np.arange(2, n + 2, dtype=object))


@pytest.mark.parametrize("strategy", ["monotone", "balls"])
def test_decimals_have_no_limit_on_the_exponent(strategy):
    model = coins(3000)
    with using(decimals=strategy):
        assert model.mar("1" * 3000, float=True) == Decimal("1e-3000")
        assert model.vmar([-1] * 3000, float=True) == pytest.approx(Decimal("1.7") ** 3000)
        found = model.marginals(weights={"x[0]": (1, 10**500), "x[1]": ("1/3", 1)}, float=True)
    assert is_near(found["x[0]"], Fraction(1, 1 + 9 * 10**500))
    assert is_near(found["x[1]"], Fraction(1, 28))
    assert is_near(found.total, Fraction(1 + 9 * 10**500, 10) * Fraction(28, 30))


@pytest.mark.parametrize("shape", [decisions, differences])
def test_logarithms_near_zero_keep_their_digits(shape):
    for tiny in (Fraction(1, 10**9), Fraction(1, 10**40)):
        found = shape({(0,): 1 - tiny, (1,): tiny}, 1).loglik(["0", "1", "?"])
        assert found == pytest.approx([log1p(-tiny), log(tiny), 0], rel=1e-9, abs=0)


def test_a_negative_probability_has_no_logarithm():
    model = differences({(0,): Fraction(3), (1,): Fraction(-1)}, 1)
    assert "negative somewhere" in model.loglik(["0"]).notes[0]
    assert "negative somewhere" in model.marginals().notes[0]
    with pytest.raises(ComputationError, match="row 2 of the data has a negative probability"):
        model.loglik(["0", "1"])


def test_a_categorical_chain_has_no_poles_and_few_more_gates():
    model = categorical_chain(1500)
    model.graph.check()
    assert not model.graph.divides and model.graph.gates < 2 * model.stored.gates
    assert model.mar() == 1 == model.hmar(k=1500)
    rows = ["100" * 1500, "100??0" + "???" * 1498, "110" + "???" * 1499]
    expected = [-log(3) - 1499 * log(2), log(1 / 4), -inf]
    assert model.loglik(rows) == pytest.approx(expected, rel=1e-9)
    assert model.marginals(given={"seen[7,0]": 1}, float=True)["seen[8,1]"] == Decimal("0.25")
    for text in model.sample(3):
        assert {text[at : at + 3] for at in range(0, 4500, 3)} == {"100", "010", "001"}


def test_the_matrix_tree_polynomial():
    model, edges = spanning_trees(7)
    assert model.mar() == 7**5 == model.hmar(k=6)
    assert set(model.marginals().values()) == {Fraction(2, 7)}
    # The trees that contain a forest: the product of its parts' sizes, times 7^(parts − 2).
    assert model.mar(given={"x[0]": 1, "x[1]": 1}) == 3 * 7**3
    assert model.loglik(["11" + "?" * 19]) == pytest.approx([log(3 / 49)], rel=1e-9)
    for text in model.sample(10):
        chosen = [edge for edge, bit in zip(edges, text, strict=True) if bit == "1"]
        assert len(chosen) == 6 and model.vmar([*map(int, text)]) == 1


def test_shapley_values_of_a_weighted_vote():
    """One of 3 votes and four of 1, with a quota of 4: the large party has the value 3/5."""
    table = {x: Fraction(3 * x[0] + sum(x[1:]) >= 4) for x in np.ndindex((2,) * 5)}
    assert list(decisions(table, 5).shapley().values()) == [Fraction(3, 5)] + [Fraction(1, 10)] * 4
    builder = Builder(300)
    unanimous = Circuit(builder.finish(builder.fold(MUL, builder.variables)), names(300))
    assert set(unanimous.shapley().values()) == {Fraction(1, 300)}


@pytest.mark.parametrize("query", ["marginals", "gradient"])
def test_very_many_long_answers_are_refused(query):
    builder = Builder(3000)
    complements = builder.gates(SUB, ONE, builder.variables)
    graph = builder.finish(builder.gate(SUB, ONE, builder.fold(MUL, complements)))
    model, long = Circuit(graph, names(3000)), 3**20
    keywords = {"weights": {"x": (1, long)}} if query == "marginals" else {"at": [long] * 3000}
    with configured(max_memory=10**6), pytest.raises(LimitError, match="exact values are too long"):
        getattr(model, query)(**keywords)
    assert len(getattr(model, query)(**keywords, float=True)) == 3000
