"""Where cells run: local processes or a Dask cluster, behind `concurrent.futures.Executor`."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress

from circuits.support.errors import InputError
from circuits.support.settings import settings
from extractor.sweep.isolation import Outcome, measure_apart, release

_CONNECT_SECONDS = 10


@contextmanager
def workers(
    jobs: int | None, scheduler: str | None
) -> Iterator[Callable[[bytes, float], Future[Outcome]]]:
    """Yields a function that starts a pickled cell, with a time limit. Leaving stops them all."""
    sweep = os.urandom(16).hex()
    place: AbstractContextManager[Executor] = (
        _local(sweep, jobs or settings().threads)
        if scheduler is None
        else _cluster(sweep, scheduler)
    )
    with place as executor:
        yield lambda cell, timeout: executor.submit(measure_apart, sweep, cell, timeout)


@contextmanager
def _local(sweep: str, jobs: int) -> Iterator[Executor]:
    with ThreadPoolExecutor(jobs) as executor:
        try:
            yield executor
        finally:
            release(sweep)


@contextmanager
def _cluster(sweep: str, address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a cluster needs Dask: run `pip install ".[cluster]"` in a clone of realram'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            yield client.get_executor(pure=False)
        finally:
            with suppress(OSError, RuntimeError):  # the scheduler may be gone
                client.run(release, sweep, on_error="ignore")
