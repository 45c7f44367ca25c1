"""The process around a command: its streams, Ctrl-C, and a quick start and exit."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

from realram_cli.terminal import say

BAD_FILE, INTERNAL_ERROR = 2, 70
_SIGNALLED = 128  # plus the signal's number, as shells report it


def main() -> NoReturn:
    gc.set_threshold(200_000)  # importing Numba makes many objects and little garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the caller
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    status = _guarded(sys.argv[1:])
    if status > _SIGNALLED or not _flushed():
        os._exit(status)  # without waiting for threads, or writing what is left
    gc.freeze()
    sys.exit(status)


def _flushed() -> bool:
    try:
        sys.stdout.flush()
    except OSError:
        return False
    return True


def _guarded(arguments: list[str]) -> int:
    interrupted = 0

    def interrupt(number: int, _: object) -> None:
        """Unwind, so that temporary files are removed and child processes stop."""
        nonlocal interrupted
        interrupted = number
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        from realram_cli.app import invoke

        status = invoke(arguments)
    except OSError as error:  # such as a full disk under the answer
        say(f"error: {error}")
        status = BAD_FILE
    except (KeyboardInterrupt, Exception) as error:
        if sys.flags.dev_mode:
            raise
        status = INTERNAL_ERROR
        if not interrupted:  # Numba turns an interrupt into other errors
            say(f"internal error: {error!r}\nThis is a bug; PYTHONDEVMODE=1 shows where.")
    if interrupted:
        say("interrupted")
        return _SIGNALLED + interrupted
    return status
