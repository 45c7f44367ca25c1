"""Rows of the benchmark: what they are, how they are timed, and how they are printed."""

import operator
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from circuits.support.settings import configured, settings

Clock = Callable[[], float]
DATA_VARIABLE = "REALRAM_BENCHMARK_DATA"
_REPEATS, _ENOUGH_SECONDS = 200, 1.0


@dataclass(frozen=True)
class Race:
    """Our work and the peer's. Each runs once to warm up, and `agree` gets those two answers."""

    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    agree: Callable[[Any, Any], bool] = operator.eq
    threaded: bool = False  # our work gains from more cores, so time it on all of them too
    their_share: float = 1  # the part of our work that the peer does, where all would take long


@dataclass(frozen=True)
class Quantity:
    """Something that a row measures itself, such as memory. Less is better."""

    ours: float
    unit: str
    theirs: float | None = None


@dataclass(frozen=True)
class Row:
    """`prepare` does the untimed set-up. It imports the peer, which may not be installed."""

    name: str
    prepare: Callable[[], Race | Quantity]
    peer: str = ""
    target: float | None = None  # the least ratio of the peer's figure to ours
    limit: float | None = None  # the most that our figure may be


class Line(NamedTuple):
    """A row as it is printed."""

    work: str
    peer: str
    ours: str = ""
    theirs: str = ""
    ratio: str = ""
    all_cores: str = ""
    target: str = ""
    result: str = ""


DISAGREE, FAILED = "ANSWERS DIFFER", "FAILED"
HEADER = Line("Work", "Peer", "Ours", "Theirs", "Ratio", "On all cores", "Target", "Result")


def data_file(name: str) -> Path:
    """A public model file, found by name under the folder that `DATA_VARIABLE` names."""
    folder = os.environ.get(DATA_VARIABLE)
    for path in Path(folder).rglob(name) if folder else ():
        return path
    raise FileNotFoundError(f"{name} is not under ${DATA_VARIABLE}")


def best_times(works: Sequence[Callable[[], Any]], clock: Clock = time.perf_counter) -> list[float]:
    """The least seconds of each work over at least three turns, taken in rotation."""
    times: list[list[float]] = [[] for _ in works]
    for turn in range(_REPEATS):
        for work, taken in zip(works, times, strict=True):
            if turn < 3 or sum(taken) < _ENOUGH_SECONDS:
                start = clock()
                work()
                taken.append(clock() - start)
    return [min(taken) for taken in times]


def measure(row: Row, clock: Clock = time.perf_counter) -> Line:
    threads = settings().threads
    with configured(threads=1):
        try:
            work = row.prepare()
        except ModuleNotFoundError as error:
            return Line(row.name, row.peer, result=f"skipped: {error.name} is not installed")
        except FileNotFoundError as error:
            return Line(row.name, row.peer, result=f"skipped: {error}")
        if isinstance(work, Quantity):
            return _judged(row, work)
        if not work.agree(work.ours(), work.theirs()):
            return Line(row.name, row.peer, result=DISAGREE)
        ours, theirs = best_times([work.ours, work.theirs], clock)
    theirs /= work.their_share
    line = _judged(row, Quantity(ours, "s", theirs))
    if work.threaded and threads > 1:
        return line._replace(all_cores=_times(theirs / best_times([work.ours])[0]))
    return line


def _judged(row: Row, figure: Quantity) -> Line:
    line = Line(row.name, row.peer, _amount(figure.ours, figure.unit))
    if figure.theirs is not None:
        ratio = figure.theirs / figure.ours
        line = line._replace(theirs=_amount(figure.theirs, figure.unit), ratio=_times(ratio))
    if row.target is not None:
        met, target = ratio >= row.target, "≥ " + _times(row.target)
    elif row.limit is not None:
        met, target = figure.ours <= row.limit, "≤ " + _amount(row.limit, figure.unit)
    else:
        return line
    return line._replace(target=target, result="met" if met else "**missed**")


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _times(ratio: float) -> str:
    return _digits(ratio) + "×"


def _amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return _times(value) if unit == "×" else f"{_digits(value)} {unit}"


def markdown(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    vectors = " with AVX-512" if "avx512f" in text else " with AVX2" if "avx2" in text else ""
    processor = model[1] if model else platform.processor() or platform.machine()
    return f"{processor}{vectors}, {os.cpu_count()} cores, Python {platform.python_version()}"
