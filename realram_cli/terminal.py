"""The two streams: answers, messages, and a display of progress that gives way to both."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_QUIET_SECONDS = 0.5  # a shorter task would only flicker

_answers: ContextVar[TextIO] = ContextVar("answers")


@contextmanager
def answers_apart() -> Iterator[None]:
    """Keep standard output for answers: what a user's function prints becomes a message."""
    token = _answers.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _answers.reset(token)


def on_terminal() -> bool:
    """Whether a person reads the answers."""
    return _answers.get().isatty()


def inert(text: str) -> str:
    """`text` with its control characters spelt out, so that no name can steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def emit(text: str) -> None:
    """A line of the answer."""
    progress_display.stop()
    print(inert(text), file=_answers.get())


def say(text: str) -> None:
    """A message."""
    print(inert(text), file=sys.stderr)


def bar(share: float, width: int) -> str:
    eighths = round(8 * width * min(share, 1))
    return ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8]).rstrip()


@dataclass(eq=False)
class _Task:
    name: str
    total: int | None
    done: int = 0
    start: float = field(default_factory=time.monotonic)

    def advance(self, amount: int) -> None:
        self.done += amount

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start


class ProgressDisplay:
    """Shows the tasks that have run for a while. Rich draws them on its own thread."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._live: Any = None

    @contextmanager
    def task(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        task = _Task(name, total)
        self._tasks.append(task)
        try:
            yield task.advance
        finally:
            self._tasks.remove(task)

    @contextmanager
    def shown(self, name: str) -> Iterator[None]:
        """Draw while the block runs, under `name`, if messages go to a terminal."""
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
            self._live = Live(console=console, transient=True, get_renderable=self._table)
            self._live.start()
        try:
            with self.task(name, None):
                yield
        finally:
            self.stop()

    def stop(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _table(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        table = Table.grid(padding=(0, 2))
        for task in self._tasks[:]:
            if task.seconds > _QUIET_SECONDS:
                done = f"{task.done:,}" if task.done else ""
                share = ProgressBar(task.total, task.done, width=20) if task.total else done
                table.add_row(f"{task.seconds:.0f} s", inert(task.name).lower(), share)
        return table


progress_display = ProgressDisplay()
