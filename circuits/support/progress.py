"""Progress reports from long work, to whoever listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]


def _ignore(task: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda amount: None)


_listener: ContextVar[Listener] = ContextVar("listener", default=_ignore)


def progress(task: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce a task; the block calls the yielded function with each amount done."""
    return _listener.get()(task, total)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
