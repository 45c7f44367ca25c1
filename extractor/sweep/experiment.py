"""Planning the cells of a sweep, running those not yet done, and writing the report."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

from circuits.support.errors import InputError
from circuits.support.files import PathLike, check_output
from circuits.support.progress import progress
from circuits.support.settings import settings
from extractor.pipeline import check_method
from extractor.sweep.cells import Cell
from extractor.sweep.executors import workers
from extractor.sweep.findings import Report
from extractor.sweep.isolation import Outcome
from extractor.sweep.journal import Journal
from extractor.sweep.output import EXTENSIONS, save
from extractor.sweep.packing import packed
from extractor.sweep.rows import Row, Verdict
from extractor.sweep.subjects import Subject, subjects_of, suitable_sizes


def sweep(
    programs: Any = (),
    vary: Mapping[str, Iterable[int]] | None = None,
    output: PathLike | Sequence[PathLike] = (),
    *,
    method: str = "best",
    seeds: int = 1,
    jobs: int | None = None,
    scheduler: str | None = None,
    values: Mapping[str, object] | None = None,
    timeout: float = 300,
) -> Report:
    """Extract each program at each size, for `seeds` random instances, and write the outputs.

    `programs` are names, paths, Programs or Python functions; by default, the bundled library.
    `vary` gives the sizes of parameters; by default, each program gets sizes that are quick.
    Cells run on `jobs` local processes or on the Dask cluster at `scheduler`, for at most `timeout`
    seconds each. Those finished are kept in a journal beside the first output, and not run again.
    """
    check_method(method)
    for name, amount in {"seeds": seeds, "jobs": jobs, "timeout": timeout}.items():
        if amount is not None and not amount > 0:
            raise InputError(f"{name} must be positive, and is {amount}")
    outputs = [Path(path) for path in _listed(output)]
    for path in outputs:
        check_output(path, EXTENSIONS)
    sizes = {name: _sizes(name, given) for name, given in (vary or {}).items()}
    subjects = subjects_of(_listed(programs), values or {})
    for name in sizes:
        if not any(name in subject.parameters for subject in subjects):
            raise InputError(f"no program of the sweep has a scalar parameter named {name}")

    cells = list(_cells(subjects, sizes, method, seeds))
    journal = Journal(outputs[0].with_suffix(".journal") if outputs else None)
    pickled = list(map(packed, cells))
    rows = {index: row for index, cell in enumerate(pickled) if (row := journal.find(cell))}
    reused = len(rows)
    waiting = [index for index in range(len(cells)) if index not in rows]
    if waiting:
        with workers(jobs, scheduler) as start, progress("sweeping", len(waiting)) as advance:
            running = {start(pickled[index], timeout): index for index in waiting}
            for future in as_completed(running):
                index = running[future]
                rows[index] = _row(cells[index], future)
                # A Python function may read anything, so no key could show its row to be stale.
                if cells[index].subject.is_program:
                    journal.record(pickled[index], rows[index])
                advance(1)

    report = Report([rows[index] for index in sorted(rows)], subjects, method, reused)
    for path in outputs:
        save(report, path)
    return report


def _listed(items: Any) -> list[Any]:
    is_several = isinstance(items, Iterable) and not isinstance(items, str | os.PathLike)
    return list(items) if is_several else [items] * (items is not None)


def _sizes(name: str, given: Iterable[int]) -> list[int]:
    sizes = _listed(given)
    if not sizes or not all(isinstance(size, Integral) for size in sizes):
        raise InputError(f"the sizes of {name} must be whole numbers, as in {name}=4,8,16")
    return sorted(set(map(int, sizes)))


def _cells(
    subjects: Sequence[Subject], vary: Mapping[str, list[int]], method: str, seeds: int
) -> Iterator[Cell]:
    first = settings().seed
    with progress("choosing sizes", len(subjects)) as advance:
        for subject in subjects:
            own = {name: sizes for name, sizes in vary.items() if name in subject.parameters}
            own = own or suitable_sizes(subject, method)
            for *sizes, seed in product(*own.values(), range(first, first + seeds)):
                in_force = replace(settings(), seed=seed, threads=1)
                yield Cell(subject, dict(zip(own, sizes, strict=True)), method, in_force)
            advance(1)


def _row(cell: Cell, future: Future[Outcome]) -> Row:
    try:
        outcome = future.result()
    except Exception as error:
        return cell.row(Verdict.CRASHED, f"its worker or scheduler was lost: {error!r}")
    return outcome if isinstance(outcome, Row) else cell.row(*outcome)
