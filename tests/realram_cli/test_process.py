"""What only a real process shows: signals, pipes, terminals and imports."""

import os
import pty
import signal
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from tests.realram_cli.calling import save, without_compiling

ENDLESS = 'print("started")\nword k\nwhile 1 { k += 1 }'


@pytest.fixture
def start():
    processes = []

    def start(*arguments, python=(), stdout=PIPE, stderr=PIPE):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, *python, "-m", "realram_cli", *arguments]
        processes.append(Popen(command, env=environment, stdout=stdout, stderr=stderr, text=True))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def test_help_imports_no_heavy_library(start):
    out, imports = start("extract", "--help", python=["-X", "importtime"]).communicate()
    assert "--explain" in out and "typer" in imports
    assert [name for name in ("numba", "numpy", "flint") if name in imports] == []


def test_a_closed_pipe_is_quiet(start):
    save("endless.ram", ENDLESS)
    process = start("run", "endless.ram", "--trace")
    process.stdout.readline()
    process.stdout.close()
    assert without_compiling(process.stderr.read()) == "started\n"
    assert process.wait() == 141


def test_a_terminal_shows_progress_until_ctrl_c_stops_a_kernel(start):
    save("endless.ram", ENDLESS)
    screen, terminal = pty.openpty()
    process = start("run", "endless.ram", "--max-steps", "1e15", stderr=terminal)
    os.close(terminal)
    shown = b""
    while b" s  run" not in shown.partition(b"started")[2]:
        shown += os.read(screen, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    with suppress(OSError):  # the terminal is closed
        while more := os.read(screen, 10_000):
            shown += more
    assert shown.endswith(b"interrupted\r\n")
    os.close(screen)


def test_sigterm_unwinds_as_ctrl_c_does(start):
    save("endless.ram", ENDLESS)
    process = start("run", "endless.ram", "--max-steps", "1e15")
    while process.stderr.readline() != "started\n":
        pass
    process.terminate()
    assert (process.communicate(timeout=60)[1], process.returncode) == ("interrupted\n", 143)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_the_answer_is_an_error(start):
    with open("/dev/full", "w") as full:
        process = start("programs", "figure2", stdout=full)
    assert process.communicate()[1].endswith("No space left on device\n")
    assert process.returncode == 2
