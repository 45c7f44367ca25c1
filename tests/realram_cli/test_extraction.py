import re
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sympy

import realram
from tests.realram_cli.calling import answer, call, save

MAKEFILE = Path(__file__).parents[2] / "Makefile"


def test_the_demo_gives_the_coefficients_of_the_characteristic_polynomial():
    extract, sizes = re.findall(r"\$\(BIN\)/(realram .*)", MAKEFILE.read_text())
    Path("build").mkdir()
    assert answer(extract)["verdict"] == "tested"
    # The kernel is read by a program that declares it as dpp does, and does nothing else.
    declarations = realram.load("dpp").source.partition("input real")[0]
    copy = "output real K[n, n]\nfor i in 0..n { for j in 0..n { K[i, j] = L[i, j] } }"
    kernel = sympy.Matrix(realram.parse(declarations + copy).run(n=12).outputs["K"])
    minors = (-kernel).charpoly().all_coeffs()
    assert answer(sizes)["values"] == [str(each / sum(minors)) for each in minors]


def test_extract_shows_its_stages():
    found = answer("extract dpp --set n=4 -o c.circuit")
    assert (found["variables"], found["degree"], found["file"]) == (4, 4, "c.circuit")
    assert found["gates"] < found["textbook_gates"]
    assert answer("info c.circuit")["gates"] == found["gates"]
    lines = call("extract dpp --set n=4 --method textbook").out.splitlines()
    stages = [line.split()[0] for line in lines[:9]]
    assert " ".join(stages) == "program steps branch trace method expansion circuit floats verdict"


def test_a_trace_lists_gates_and_conditions():
    found = answer("trace ratio.ram --at 3,1 -o branch.svg")
    assert found["trace_gates"] == len(found["arithmetic"]) == 5
    assert [each["holds"] for each in found["conditions"]] == ["g1 > 0", "g1 ≠ 0 (a divisor)"]
    assert ElementTree.parse("branch.svg").getroot().tag.endswith("svg")
    text = call("trace ratio.ram --at 3,1").out
    assert re.search(r"(g\d) = a - b\n.*/ \1\n.*\1 > 0 +ratio.ram:4", text, re.S)
    assert answer("trace ratio.ram --at 1,3")["trace_gates"] == 1


def test_a_refuted_program_leaves_the_old_file():
    save("c.json", "old")
    found = answer("extract square.ram -o c.json --explain", status=1)
    assert (found["verdict"], found["file"]) == ("refuted", None)
    assert found["explanation"]
    assert Path("c.json").read_text() == "old"


@pytest.mark.parametrize(
    "command",
    [
        "verify square.ram --set c=7/3",
        "extract square.ram --params 'my values.json' --seed 3",
        "hmar square.ram",
        "convert square.ram c.json",
        "verify own.py:square --vars 1",
        "verify coins.ram both.ram --set n=2",
        "verify coins.ram scaled.ram --params both.json",
        "verify both.ram either.nnf --on cube",
    ],
)
def test_a_refutation_replays(command):
    save("my values.json", '{"c": 5}')
    save("both.json", '{"n": 2, "s": [[0.5, -3]]}')
    save("scaled.ram", "param real s[1, 2]\ninput real x[2]\nreturn s[0, 0] + s[0, 1] * x[0]")
    assert answer(command, status=1)["verdict"] == "refuted"
    done = call(command)
    text = done.out + done.err
    replays = re.findall(r"realram (?:run|vmar) .*", text)
    assert done.status == 1 and len(replays) >= 2
    for replay in replays:
        found = answer(replay)
        value = found.get("result", found.get("value"))
        assert re.search(rf"(?<![\d/]){Fraction(value)}(?![\d/])", text.replace(replay, ""))


def test_each_model_takes_the_values_that_it_declares():
    save("ones.ram", "param real scale\ninput real x[1]\nreturn scale * (9 - 8 * x[0])")
    command = "verify coins.ram ones.ram --set n=1 --set scale=0.1"
    assert answer(command)["verdict"] in ("tested", "proved")
    assert "'m'" in answer(command + " --set m=1", status=2)["error"]


def test_one_branch_can_be_extracted_alone():
    save("larger.ram", "input real x[2]\nreturn max(x[0], x[1])")
    assert answer("extract larger.ram", status=1)["verdict"] == "refuted"
    answer("extract larger.ram --branch 1,2 -o c.json")
    assert answer("vmar c.json --at 7,5")["value"] == "5"


def test_convert_applies_evidence_and_keeps_queries_about_f():
    answer("convert coins.ram c.circuit --weight 'x[0]=4:1' -e ..0")
    assert answer("mar c.circuit")["value"] == str(Fraction(13, 10) * Fraction(9, 10))
    answer("convert c.circuit n.json --network")
    assert '"network"' in Path("n.json").read_text()
    assert answer("hmar n.json")["values"] == answer("hmar c.circuit")["values"]


def test_a_sweep_takes_vars_for_a_python_function():
    found = answer("sweep own.py:both --vars 2 -o r.csv --jobs 1")
    assert (found["cells"], found["failed"]) == (1, 0)


def test_a_sweep_writes_each_report():
    found = answer("sweep coins.ram --vary n=2,3,4 -o r.csv -o r.html --jobs 1")
    assert (found["cells"], found["failed"]) == (3, 0)
    assert len(Path("r.csv").read_text().splitlines()) == 4
    assert "coins" in Path("r.html").read_text()
