"""Binding free parameters, and gradients against SymPy."""

from fractions import Fraction
from itertools import product
from math import prod

import numpy as np
import pytest
import sympy
from flint import fmpq

import circuits
from circuits import Circuit, ComputationError, InputError, Model, configured
from circuits.evaluation.fold import fold_outputs
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.ir.reverse import gradient
from circuits.ir.variables import Parameter, Semantics, VariableTable
from tests.circuits.graphs import random_graph
from tests.circuits.queries.models import coins, names

PARAMETERS = (
    Parameter("w", (), (fmpq(3),)),
    Parameter("A", (2, 2), tuple(map(fmpq, (1, 2, -3, 5)))),
)
X, THETA = sympy.symbols("x:3"), sympy.symbols("w a:4")
VALUES = dict(zip(THETA, (3, 1, 2, -3, 5), strict=True))


def example(semantics=Semantics.MULTILINEAR, pole=False):
    """((a0 + a1·x0)(a2 + w²·x1) + a3·w·x0·x2) / (1 + w), perhaps with a needless pole at x1 = 0."""
    builder = Builder(3, 5)
    (x0, x1, x2), (w, *a) = builder.variables, builder.parameters
    first = builder.gate(ADD, a[0], builder.gate(MUL, a[1], x0))
    second = builder.gate(ADD, a[2], builder.fold(MUL, [w, w, x1]))
    top = builder.gate(ADD, builder.gate(MUL, first, second), builder.fold(MUL, [x0, x2, a[3], w]))
    root = builder.gate(MUL, top, builder.gate(DIV, ONE, builder.gate(ADD, ONE, w)))
    if pole:
        root = builder.gate(MUL, builder.gate(DIV, root, x1), x1)
    table = VariableTable(tuple(names(3)), {}, semantics, PARAMETERS)
    return (Model if pole else Circuit)(builder.finish(root), table)


def symbolic(graph, inputs):
    constants = [sympy.Rational(str(value)) for value in graph.constants]
    return [sympy.cancel(value) for value in fold_outputs(graph, inputs, constants)]


def function_table(model):
    [polynomial] = symbolic(model.stored, [*X, *THETA])
    if model.semantics == "generating":
        return {x: sympy.Poly(polynomial, *X).coeff_monomial(x) for x in product((0, 1), repeat=3)}
    return {x: polynomial.subs(dict(zip(X, x, strict=True))) for x in product((0, 1), repeat=3)}


@pytest.mark.parametrize("seed", range(8))
def test_reverse_mode_agrees_with_sympy(seed):
    graph = random_graph(seed, gates=12, outputs=1)
    slopes = gradient(graph, [2, 0])
    slopes.check()
    value, *found = symbolic(slopes, X)
    if not value.has(sympy.zoo, sympy.nan):
        assert [sympy.cancel(found[j] - value.diff(X[i])) for j, i in enumerate([2, 0])] == [0, 0]
    assert slopes.gates <= 5 * graph.gates


@pytest.mark.parametrize("semantics", [Semantics.MULTILINEAR, Semantics.GENERATING])
@pytest.mark.parametrize("pole", [False, True])
@pytest.mark.parametrize("k", [None, 0, 1, 2, 7])
@pytest.mark.parametrize(
    "pairs", [[(1, 1)] * 3, [(1, 0), (0, 1), (1, 1)], [(1, -1), (0, 2), ("1/3", 5)]]
)
def test_gradients_of_sums_agree_with_sympy(semantics, pole, k, pairs):
    model = example(semantics, pole)
    total = sympy.Integer(0) + sum(
        value * prod(sympy.Rational(pair[1 - bit]) for pair, bit in zip(pairs, x, strict=True))
        for x, value in function_table(model).items()
        if k in (None, sum(x))
    )
    found = model.gradient(k=k, weights={"x": pairs})
    assert list(found) == ["w", "A[0,0]", "A[0,1]", "A[1,0]", "A[1,1]"]
    assert found.value == total.subs(VALUES)
    assert list(found.values()) == [total.diff(theta).subs(VALUES) for theta in THETA]


@pytest.mark.parametrize("pole", [False, True])
def test_the_gradient_at_a_point(pole):
    model, at = example(pole=pole), VALUES | dict(zip(X, (7, 0, sympy.Rational(1, 3)), strict=True))
    [p] = symbolic(model.stored, [*X, *THETA])
    found = model.gradient(at=[7, 0, "1/3"])
    assert found.value == p.subs(at) and list(found)[2:4] == ["x[2]", "w"]
    assert list(found.values()) == [p.diff(symbol).subs(at) for symbol in (*X, *THETA)]


def test_a_gradient_needs_something_to_differentiate_in():
    with pytest.raises(InputError, match="no free parameter"):
        coins(2).gradient()
    with pytest.raises(InputError, match="neither evidence"):
        example().gradient("1**", at=[0, 0, 0])


def test_the_gates_of_a_gradient_do_not_count_against_the_limit():
    model = coins(3000)
    with configured(max_gates=model.gates):
        assert set(model.marginals().values()) == {Fraction(1, 10)}


def test_a_bound_circuit_has_its_own_values_and_saves_them(tmp_path):
    circuit = example()
    bound = circuit.bind(w=0.5, A=np.arange(4).reshape(2, 2)).bind(**{"A[0, 0]": "1/3"})
    assert circuit.parameters == {"w": 3, "A": [[1, 2], [-3, 5]]}
    assert bound.parameters == {"w": Fraction(1, 2), "A": [[Fraction(1, 3), 1], [2, 3]]}
    assert bound.vmar([1, 1, 1]) == 3 and circuit.vmar([1, 1, 1]) == Fraction(33, 4)
    assert isinstance(bound, Circuit) and not bound.graph.divides
    bound.graph.check()
    bound.save(tmp_path / "bound.circuit")
    loaded = circuits.load(tmp_path / "bound.circuit")
    assert loaded.parameters == bound.parameters and loaded.hmar() == bound.hmar()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"W": 1}, "no free parameter 'W'; did you mean 'w'"),
        ({"A": [1, 2, 3]}, r"shape \(2, 2\), not \(3,\)"),
        ({"A": 1}, "shape"),
        ({"A": [[1, 2], [3]]}, "the value of A"),
        ({"A[2,0]": 1}, "no element"),
        ({"w": float("nan")}, "the value of w"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        example().bind(**values)


def test_a_pole_names_its_divisor():
    with pytest.raises(ComputationError, match=r"the divisor \(1 \+ w\) is 0"):
        example().bind(w=-1)


def test_an_alternative_is_used_only_where_it_is_true_and_defined():
    def graph(build):
        builder = Builder(1, 1)
        return builder.finish(build(builder, *builder.inputs))

    stored = graph(lambda b, x, w: b.gate(MUL, x, w))
    true = graph(lambda b, x, w: b.gate(DIV, b.fold(MUL, [x, w, w]), w))
    false = graph(lambda b, x, w: b.gate(SUB, x, w))
    table = VariableTable(("x",), parameters=PARAMETERS[:1])
    circuit = Circuit(stored, table, alternatives=[false, true])
    assert len(circuit.graphs) == 2 and len(circuit.bind(w=0).graphs) == 1
    assert circuit.evaluate([[2.0]]) == [6] and circuit.bind(w=0).mar(float=True) == 0


def test_a_false_alternative_does_not_vouch_for_multilinearity():
    builder = Builder(1)
    square, plain = builder.power(builder.variable(0), 1000), builder.variable(0)
    circuit = Circuit(builder.finish(square), ["x"], alternatives=[builder.finish(plain)])
    with pytest.raises(ComputationError, match="not multilinear"):
        circuit.mar()
