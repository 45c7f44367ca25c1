"""The statement and the files, from rows made up to show each case."""

import csv
import re
from base64 import b64decode
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import pytest

import realram
from extractor.sweep import Report, Row
from extractor.sweep.output import EXTENSIONS, save
from extractor.sweep.report import QUANTITIES
from extractor.sweep.rows import gate_bound
from extractor.sweep.subjects import Subject

SIZES = [2, 3, 4, 6, 8, 12]


def family(name, work, variables=lambda n: n, sizes=SIZES):
    def row(n):
        t, count = work(n), variables(n)
        counts = (count, 5 * t, t, t, 9 * t, 2 * t, gate_bound(t, count), n, n, n, 8, 2)
        return Row(name, {"n": n}, 0, "tested", *counts, t / 1000, 0.1, 1, True)

    return [row(n) for n in sizes]


def report_of(rows, header=""):
    program = realram.parse(f"{header}\ninput real t\nreturn t")
    names = dict.fromkeys(row.program for row in rows)
    return Report(rows, [Subject(name, program, {}) for name in names], "best", 0)


def test_the_statement_sorts_families_by_growth():
    report = report_of(
        family("cubic", lambda n: n**3)
        + family("ryser", lambda n: n * 2**n, variables=lambda n: n * n)
        + family("by_depth", lambda n: 4**n, variables=lambda n: 2**n)
        + family("short", lambda n: n, sizes=[2, 4])
    )
    assert report.held and report.failed == 0
    assert "2 of 2 (cubic, by_depth)" in report.did_hold[-1]
    assert [sentence.split(": ")[-1] for sentence in report.left_open] == ["ryser.", "short."]
    assert "proves nothing about others" in str(report)
    exponents = [f["exponents"]["gates"] for f in report.to_json()["families"]]
    assert exponents == [pytest.approx(3), None, pytest.approx(2), None]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gates": 10**9}, "Above the bound"),
        ({"queries_agree": False}, "differs from enumeration"),
        ({"verdict": "wrong circuit"}, "circuit differs"),
        ({"verdict": "refuted"}, "does not apply"),
        ({"verdict": "oversized"}, "oversized"),
        ({"verdict": "timed out"}, "timed out"),
    ],
)
def test_one_bad_cell_is_named_and_spoils_its_family(change, words):
    first, *rest = family("cubic", lambda n: n**3)
    report = report_of([replace(first, **change), *rest])
    [sentence] = report.did_not_hold
    assert words in sentence and "cubic (n=2)" in sentence
    assert (report.failed, report.held) == (1, False)
    assert "cubic" not in " ".join(report.did_hold)


@pytest.mark.parametrize("quantity", ["constant_bits", "depth", "extraction_seconds"])
def test_what_outgrows_a_polynomial_program_is_reported(quantity):
    rows = [replace(row, **{quantity: 3**row.variables}) for row in family("tower", lambda n: n)]
    [sentence] = report_of(rows).did_not_hold
    assert QUANTITIES[quantity] in sentence


def test_a_control_fails_unless_it_is_refuted():
    passed, refuted = family("control", lambda n: n, sizes=[1, 2])
    report = report_of([passed, replace(refuted, verdict="refuted")], "# expect: refuted")
    assert report.did_not_hold == ["Not refuted, though the file expects it: control (n=1)."]


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text(tmp_path):
    names = ["=1+1", "<script>alert(1)</script>", r"_$\frac$ & $x$ 木"]
    report = report_of([row for name in names for row in family(name, lambda n: n)], "# <i>")
    for extension in (".csv", ".html", ".pdf"):
        save(report, tmp_path / f"out{extension}")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    assert [record["program"] for record in records[::6]] == ["'=1+1", *names[1:]]
    assert (records[5]["param_n"], records[5]["gates"]) == ("12", "24")

    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert all(name in unescape(page) for name in names)
    assert not re.search(r"<script|<i>|href=|https?:", page)
    pictures = [b64decode(data) for data in re.findall(r'base64,([^"]*)', page)]
    assert [ElementTree.fromstring(svg).tag[-3:] for svg in pictures] == ["svg", "svg"]
    assert b"/Type3" not in (tmp_path / "out.pdf").read_bytes()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_sweep_with_no_circuit_is_still_written_and_in_the_same_bytes(extension, tmp_path):
    report = report_of([Row("broken", {}, 0, "failed", note="no result")])
    paths = [tmp_path / f"{name}{extension}" for name in "ab"]
    for path in paths:
        save(report, path)
    assert paths[0].read_bytes() == paths[1].read_bytes() != b""
