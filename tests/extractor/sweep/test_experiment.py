import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

import circuits
import extractor
import realram
from circuits.support.errors import InputError
from circuits.support.progress import reporting_to
from circuits.support.settings import Settings
from extractor.sweep import Row, sweep
from extractor.sweep.cells import Cell, measure, queries_agree
from extractor.sweep.experiment import Journal
from extractor.sweep.subjects import subjects_of, suitable_sizes

PRODUCT = """import "factor.ram"
param word n
input real x[n]
real p = 1
for i in 0..n { p *= factor(x[i]) }
return p
"""


def measured(program, method="best", limits=Settings(), **sizes):  # noqa: B008
    return measure(Cell(subjects_of([program], {})[0], sizes, {"method": method}, limits))


@contextmanager
def after_each_cell(action):
    @contextmanager
    def listener(task, total):
        yield lambda amount: action() if task == "sweeping" else None

    with reporting_to(listener):
        yield


def test_a_row_counts_what_can_be_counted_by_hand():
    row = measured(realram.parse("input real x[3]\nreturn (x[0] + 1000) * x[1] - x[2]"))
    assert (row.verdict, row.variables, row.queries_agree) == ("tested", 3, True)
    assert (row.real_operations, row.trace_gates, row.gates, row.depth) == (3, 3, 3, 3)
    assert (row.textbook_gates, row.bound) == (2 * 4 + 4**2, 4 * 5**2)
    assert (row.degree, row.formal_degree, row.constant_bits) == (2, 2, 10)


def test_the_method_applies():
    best, textbook = (measured("hmm", method, n=5) for method in ("best", "textbook"))
    assert best.gates < textbook.gates <= textbook.bound
    assert best.queries_agree and textbook.queries_agree


def test_a_row_has_the_greatest_width():
    symmetric = "input real x[4]\nreturn (x[0] + x[1]) * (x[2] + x[3]) + x[0] * x[1] + x[2] * x[3]"
    assert measured(realram.parse(symmetric)).width == 3  # none, one or both of x[0] and x[1]


def test_the_steps_of_a_program_without_a_result_are_counted():
    report = sweep(["sort", "sieve"], {"n": [64, 256, 1024]}, jobs=1)
    assert {row.verdict for row in report.rows} == {"ran"} and report.held
    assert all(1 <= family.exponent("steps") < 1.3 for family in report.families)


@pytest.mark.parametrize(
    ("body", "options", "verdict"),
    [
        ("return abs(w + x[0]) * x[1]", {"domain": "unit"}, "tested"),
        ("if x[0] == x[1] { return w }\nreturn 1", {"domain": "cube"}, "proved"),
        ("return (1 + w * x[0]) * x[1]", {"semantics": "generating", "free": ["w"]}, "tested"),
    ],
)
def test_a_cell_takes_the_options_of_an_extraction(body, options, verdict):
    [subject] = subjects_of([realram.parse(f"param real w = 2\ninput real x[2]\n{body}")], {})
    row = measure(Cell(subject, {}, options, Settings()))
    assert (row.verdict, row.queries_agree) == (verdict, True)


def test_limits_and_faults_are_rows():
    oversized = measured("dpp", limits=Settings(max_gates=3000), n=12)
    assert (oversized.verdict, oversized.variables) == ("oversized", 12)
    assert "max_gates" in oversized.note
    failed = measured(realram.parse('input real t\nrequire 0, "never"\nreturn t'))
    assert failed.verdict == "failed"
    assert "never" in failed.note


@pytest.mark.parametrize("body", ["return t * t", "if t == 3 { return 0 }\nreturn t"])
def test_a_wrong_program_is_not_blamed_on_the_circuit(body):
    assert measured(realram.parse(f"input real t\n{body}")).verdict == "refuted"


def test_a_wrong_circuit_is_not_blamed_on_the_program(monkeypatch):
    other = extractor.extract(realram.parse("input real t\nreturn 2 * t"))
    monkeypatch.setattr("extractor.pipeline.Circuit", lambda *_, **__: other)
    assert measured(realram.parse("input real t\nreturn t")).verdict == "wrong circuit"


@pytest.mark.parametrize("name", ["dpp", "generating_circuit"])
def test_enumeration_tells_instances_apart_even_with_poles_on_the_cube(name):
    first, second = (realram.load(name).bind(n=4, seed=seed) for seed in (0, 1))
    assert queries_agree(first, extractor.extract(first)) is True
    assert queries_agree(first, extractor.extract(second)) is False


def test_default_sizes_follow_the_cost_and_skip_what_a_program_refuses():
    even = 'param word v\ninput real x[v]\nrequire v % 2 == 0, "odd"\nreturn x[0]'
    cheap, costly, fixed = subjects_of([realram.parse(even), "permanent", "hmm"], {})
    sizes = suitable_sizes(cheap, "best")["v"]
    assert len(sizes) >= 5 and sizes[-1] > 500 and not any(size % 2 for size in sizes)
    assert 8 <= suitable_sizes(costly, "best")["n"][-1] <= 16
    assert suitable_sizes(replace(fixed, values={"n": 3}), "best") == {}


def test_cells_cover_sizes_and_seeds_and_take_the_values_that_they_declare():
    with circuits.configured(seed=5):
        vary = {"states": [2, 3], "n": [3, 2]}
        report = sweep(["hmm", "markov_field"], vary, seeds=2, values={"width": 1}, jobs=1)
    assert (report.cells, report.failed, report.held) == (12, 0, True)
    assert [f.name for f in report.families] == ["hmm (states=2)", "hmm (states=3)", "markov_field"]
    assert [(r.sizes["n"], r.seed) for r in report.rows[-4:]] == [(2, 5), (2, 6), (3, 5), (3, 6)]
    assert report.rows[-1] == measured(
        realram.load("markov_field").bind(width=1), limits=Settings(seed=6), n=3
    )


def test_a_crash_or_an_exception_costs_one_row():
    def unruly(x):
        print("this must not disturb the answers")
        if len(x) == 1:
            os._exit(7)
        return sum(x) + {3: 0}[len(x)]

    report = sweep(unruly, {"n": [1, 2, 3]}, jobs=1)
    assert [row.verdict for row in report.rows] == ["crashed", "failed", "tested"]
    assert "status 7" in report.rows[0].note
    assert report.failed == 2


def test_a_cell_that_hangs_is_stopped():
    [row] = sweep(lambda x: time.sleep(600), {"n": [1]}, timeout=0.2).rows
    assert row.verdict == "timed out"


def test_a_worker_with_other_code_measures_nothing():
    cell = Cell(subjects_of(["dpp"], {})[0], {}, {}, Settings(), version="older")
    assert measure(cell).verdict == "crashed"


def test_a_python_function_travels_with_the_code_that_it_uses(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "swept_helper.py").write_text(
        "from functools import cache\n@cache\ndef weight(i): return 2 * weight(i - 1) if i else 1"
    )
    (tmp_path / "model.py").write_text(
        "import swept_helper\ndef p(x): return sum(swept_helper.weight(len(x)) * t for t in x)"
    )
    [subject] = subjects_of([f"{tmp_path}/model.py:p"], {})
    for file in tmp_path.glob("*.py"):
        file.unlink()
    report = sweep(subject.source, {"n": [20]}, tmp_path / "out.csv")
    assert (report.failed, report.rows[0].constant_bits) == (0, 21)
    assert not (tmp_path / "out.journal").exists()


def test_the_journal_keeps_no_time_out_or_crash(tmp_path):
    verdicts = ["tested", "oversized", "timed out", "crashed"]
    for verdict in verdicts:
        Journal(tmp_path / "out.journal").record(verdict.encode(), Row("p", {"n": 1}, 0, verdict))
    rows = [Journal(tmp_path / "out.journal").find(verdict.encode()) for verdict in verdicts]
    assert [row and row.verdict for row in rows] == ["tested", "oversized", None, None]


def test_an_interrupted_sweep_resumes_and_stale_cells_are_not_reused(empty_folder, tmp_path):
    def run(**options):
        return sweep("product.ram", {"n": [2, 3, 4]}, "out.csv", jobs=1, **options)

    def interrupt():
        raise KeyboardInterrupt

    (tmp_path / "product.ram").write_text(PRODUCT)
    (tmp_path / "factor.ram").write_text("fn factor(real t) -> real { return 1 + t }")
    with after_each_cell(interrupt), pytest.raises(KeyboardInterrupt):
        run()
    assert not (tmp_path / "out.csv").exists()
    with open("out.journal", "a") as journal:
        journal.write('\n["cut short by a kill", {"prog')

    resumed = run()
    assert (resumed.reused, [row.gates for row in resumed.rows]) == (1, [3, 5, 7])
    again = "from extractor.sweep import sweep\n" + (
        "print(sweep('product.ram', {'n': [4, 2]}, 'out.csv').reused)"
    )
    assert subprocess.check_output([sys.executable, "-c", again], text=True) == "2\n"

    assert run(method="textbook").reused == 0
    (tmp_path / "factor.ram").write_text("fn factor(real t) -> real { return t * t }")
    assert [row.verdict for row in run().rows] == ["refuted"] * 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vary": {"m": [1]}}, "parameter named m"),
        ({"vary": {"L": [1]}}, "parameter named L"),
        ({"vary": {"n": []}}, "whole numbers"),
        ({"vary": {"n": [2.5]}}, "whole numbers"),
        ({"values": {"K": 1}}, "value named K"),
        ({"output": "out.txt"}, "must end in"),
        ({"output": "absent/out.csv"}, "no folder"),
        ({"method": "fast"}, "method"),
        ({"seeds": 0}, "seeds"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_bad_usage_is_refused_before_any_work(options, cause, empty_folder):
    with pytest.raises(InputError, match=cause):
        sweep("dpp", **options)


def test_a_cluster_without_workers_is_given_up():
    from distributed import LocalCluster

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(circuits.ComputationError, match="no worker"),
    ):
        sweep("figure2", scheduler=cluster.scheduler_address, timeout=0.5)


def test_a_cluster_that_loses_a_worker_gives_the_local_rows(tmp_path):
    from distributed import Client, LocalCluster

    program = tmp_path / "gone.ram"
    program.write_text(realram.bundled()["dpp"].read_text())
    programs, vary = [realram.load(program), "hmm"], {"n": range(2, 7)}
    program.unlink()  # so no worker can read it
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if not killed:
                killed.append(busy[0])
                os.kill(processes[busy[0]], 9)

        with after_each_cell(kill_a_busy_worker):
            remote = sweep(programs, vary, scheduler=cluster.scheduler_address)
        assert killed[0] not in client.nthreads()
    assert remote.failed == 0
    assert remote.rows == sweep(programs, vary).rows
