from fractions import Fraction
from functools import partial, reduce
from xml.etree import ElementTree

import networkx
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import circuits
import realram
from circuits import Circuit, InputError, LimitError
from circuits.formats.symbolic import polynomial_text
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, MUL, SUB
from circuits.ir.variables import Semantics, VariableTable
from tests.circuits.formats.samples import AWKWARD_NAMES, weighted_sum, with_parameters

x, y, z = sympy.symbols("x y z")
EXPRESSIONS = st.recursive(
    st.sampled_from([x, y, z, sympy.Integer(2), sympy.Rational(-1, 3)]),
    lambda parts: st.builds(
        lambda a, b, shape: [a + b, a - b, a * b, a**3][shape], parts, parts, st.integers(0, 3)
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
def test_sympy_both_ways_and_as_text(expression):
    circuit = circuits.from_sympy(expression, [x, y, z])
    assert circuit.to_sympy() == sympy.expand(expression)
    assert sympy.sympify(polynomial_text(circuit.graph, "xyz")) == sympy.expand(expression)


def test_variables_are_in_natural_order_and_floats_are_decimals():
    a, (x2, x10) = sympy.IndexedBase("A"), sympy.symbols("x2 x10")
    circuit = circuits.from_sympy(0.1 * x10 + x2 * a[0, 1])
    assert circuit.variables == ("A[0,1]", "x2", "x10")
    assert circuit.vmar([2, 3, 1]) == Fraction(61, 10)
    assert circuits.from_sympy(sympy.Poly(x * y + 1)).mar() == 5


@pytest.mark.parametrize(
    "bad", [1 / x, sympy.sqrt(2) * x, sympy.sin(x), x**y, sympy.oo, sympy.I, x > 0, "x + 1", [x]]
)
def test_only_polynomials_come_from_sympy(bad):
    with pytest.raises(InputError):
        circuits.from_sympy(bad)


def test_a_large_polynomial_stays_nested_and_prints():
    symbols = sympy.symbols("v:300")
    circuit = circuits.from_sympy(sympy.prod(1 - symbol for symbol in symbols), symbols)
    with pytest.raises(LimitError):
        polynomial_text(circuit.graph, circuit.variables)
    builder = Builder(300)
    chain = reduce(partial(builder.gate, MUL), builder.gates(SUB, ONE, builder.variables))
    expression = Circuit(builder.finish(chain), circuit.variables).to_sympy()
    assert sympy.sympify(str(expression)) == sympy.prod(1 - symbol for symbol in symbols)
    assert sympy.latex(expression).count("v_") == 300


def test_a_polynomial_too_deep_for_sympy_is_a_function_of_its_symbols():
    builder = Builder(400)
    earlier = last = ONE
    for variable in builder.variables:  # the continuant, whose tree has Fibonacci's size
        earlier, last = last, builder.gate(ADD, builder.gate(MUL, variable, last), earlier)
    circuit = Circuit(builder.finish(last), [f"v{index}" for index in range(400)])
    expression, symbols = circuit.to_sympy(), sympy.symbols(circuit.variables)
    assert str(expression).startswith("p(v0, v1, ")
    assert all([repr(expression), sympy.latex(expression), sympy.pretty(expression)])
    ones = dict.fromkeys(symbols, 1)
    assert expression.xreplace(ones) == sympy.fibonacci(402)
    assert expression.diff(symbols[0]).subs(ones) == sympy.fibonacci(400)
    assert sympy.lambdify(symbols, expression)(*[1.0] * 400) == pytest.approx(sympy.fibonacci(402))
    assert circuits.from_sympy(expression).vmar([1] * 400) == sympy.fibonacci(402)


def test_parameters_are_symbols_and_nodes_of_their_own():
    circuit = with_parameters()
    a, b, w0, w1, t = sympy.symbols(["a", "b", "w[0]", "w[1]", "t"])
    assert sympy.simplify(circuit.to_sympy() - (a * w1 / (1 + t) + b * t**2)) == 0
    graph = circuit.to_networkx()
    assert graph.graph["parameters"] == (w0.name, w1.name, "t")
    assert {"kind": "param", "name": "t", "value": 3} in dict(graph.nodes(data=True)).values()
    assert "3 parameters" in circuit._repr_html_()


@pytest.mark.parametrize("name", ["t", "while", "a b"])
def test_a_straight_line_program_keeps_its_parameters(tmp_path, name):
    with_parameters(name).save(tmp_path / "a.ram")
    program = realram.load(tmp_path / "a.ram")
    assert str(program.value([2, 5])) == str(Fraction(2 * -2, 7 * 4) + 5 * 9)
    assert program.bind({"t" if name == "t" else "parameter": 1, "w": [0, 6]}).value([2, 5]) == 11


def test_a_straight_line_program_for_another_polynomial_of_f(tmp_path):
    graph = circuits.from_sympy(2 * x + 3 * y).graph
    Circuit(graph, VariableTable(("x",), {}, Semantics.NETWORK)).save(tmp_path / "a.ram")
    assert realram.load(tmp_path / "a.ram").value([5]) == 2 * 5 + 3 * (1 - 5)
    Circuit(graph, VariableTable(("x", "y"), {}, Semantics.GENERATING)).save(tmp_path / "a.ram")
    assert realram.load(tmp_path / "a.ram").value([5, 1]) == 13
    assert "generating polynomial" in (tmp_path / "a.ram").read_text()


def test_names_that_look_like_numbers_are_bracketed():
    assert polynomial_text(circuits.from_sympy(1 - 2 * x * y).graph, ["1", "2"]) == "1 - 2*[1]*[2]"


def test_networkx_holds_enough_to_evaluate():
    graph, values = circuits.from_sympy((x + y) ** 2 / 3).to_networkx(), {}
    for node in networkx.topological_sort(graph):
        data = graph.nodes[node]
        operands = {key: values[source] for source, _, key in graph.in_edges(node, keys=True)}
        if data["kind"] in ("var", "const"):
            values[node] = data.get("value") or {"x": 2, "y": 5}[data["name"]]
        else:
            a, b = operands[0], operands[1]
            values[node] = {"add": a + b, "mul": a * b}[data["kind"]]
    assert values[graph.graph["output"]] == Fraction(49, 3)


@pytest.mark.parametrize(
    "names, kept",
    [
        (["t", "x[0]", "x[1]", "X[0,0]", "X[0,1]", "g3", "größe"], True),
        (["path", "values", "f", "floor", "seed", "_"], True),
        ([], True),
        (AWKWARD_NAMES, False),
        (["x[1]", "x[0]", "x", "y[0]", "t", "y[1]", "z[00]", "w[999999999]"], False),
        (["real", "min", "default", "input", "reverse", "²", "a²", "ﬁ", "fi"], False),
    ],
)
def test_a_straight_line_program_computes_the_same_polynomial(tmp_path, names, kept):
    circuit = weighted_sum(names)
    circuit.save(tmp_path / "a.ram")
    program = realram.load(tmp_path / "a.ram")
    point = [Fraction(3**index, -7) for index in range(len(names))]
    assert str(program.value(point)) == str(circuit.vmar(point))
    assert (program.variables == circuit.variables) == kept


def test_a_notebook_shows_the_polynomial_and_the_picture_with_names_as_text():
    page = ElementTree.fromstring(weighted_sum(["<i>", "y"])._repr_html_())
    assert page.find(".//code").text == "p = 1/3*[<i>] + 2/3*y + [<i>]*y"
    assert "<i>" in [text.text for text in page.iterfind(".//{*}text")]
    assert "<code>" not in weighted_sum([f"v{i}" for i in range(3000)])._repr_html_()
