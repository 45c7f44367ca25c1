import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from circuits.formats.picture import to_dot, to_svg
from circuits.ir.builder import Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from tests.circuits.formats.samples import AWKWARD_NAMES, weighted_sum

STEPS = st.tuples(st.sampled_from([ADD, SUB, MUL, DIV]), st.integers(0, 99), st.integers(0, 99))


def texts(svg):
    return [text.text or "" for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def by_graphviz(graph, names):
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    dot = to_dot(graph, names).encode()
    return subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True).stdout


@pytest.mark.parametrize("draw", [to_svg, by_graphviz])
def test_names_stay_text(draw):
    shown = texts(draw(weighted_sum(AWKWARD_NAMES).graph, AWKWARD_NAMES))
    assert {"<b>&amp;", 'a"b\\N', "[1]", "x\\ny", "$t$", "größe", "\\x00"} <= set(shown)


@given(st.lists(STEPS, max_size=15))
def test_shapes_lie_apart_and_inside_the_picture(steps):
    builder = Builder(3)
    nodes = [builder.constant(10**30), *builder.variables]
    for op, a, b in steps:
        nodes.append(builder.gate(op, nodes[a % len(nodes)], nodes[b % len(nodes)]))
    graph = builder.finish(nodes[-3:])
    svg = to_svg(graph, ["x", "a long name", "z"], ["result", "> 0", "≠ 0"])
    assert texts(svg).count("÷") == sum(graph.op == DIV)
    page, *boxes = (
        [float(rect.get(key, 0)) for key in ("x", "y", "width", "height")]
        for rect in ElementTree.fromstring(svg).iterfind("{*}rect")
    )
    assert all(x > 0 and y > 0 and x + w < page[2] and y + h < page[3] for x, y, w, h in boxes)
    for a, b in combinations(boxes, 2):
        assert any(a[k] + a[k + 2] < b[k] or b[k] + b[k + 2] < a[k] for k in (0, 1))


@pytest.mark.parametrize("suffix", [".svg", ".dot"])
def test_a_large_circuit_is_summarised(tmp_path, suffix):
    circuit = weighted_sum([f"v{index}" for index in range(50_000)])
    circuit.save(tmp_path / f"a{suffix}")
    picture = (tmp_path / f"a{suffix}").read_text(encoding="utf-8")
    assert f"50,000 variables, {circuit.gates:,} gates" in picture
    assert len(picture) < 30_000


@pytest.mark.parametrize("gates", [0, 30, 200])
def test_a_picture_draws_as_many_gates_as_asked(tmp_path, gates):
    circuit = weighted_sum([f"v{index}" for index in range(60)])
    circuit.save(tmp_path / "a.svg", gates=gates)
    shown = texts((tmp_path / "a.svg").read_bytes())
    assert shown.count("+") + shown.count("×") == min(gates, circuit.gates)


def test_gates_show_their_names():
    graph = weighted_sum(["x", "y"]).graph
    names = [f"n{node}" for node in range(len(graph))]
    assert f"n{graph.output}: +" in texts(to_svg(graph, "xy", node_names=names))
    assert f"n{graph.output}: {graph.gates} gates" in to_dot(graph, "xy", gates=0, node_names=names)
