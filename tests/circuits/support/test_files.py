import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from circuits.support.errors import InputError
from circuits.support.files import read_text, written


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.txt"
    path.write_text("old")
    return path


def write_in_child(path, body):
    script = f"""
import os, resource, signal
from circuits.support.files import written
with written({str(path)!r}) as file:
    {body}
"""
    root = Path(__file__).parents[3]
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)


def test_a_kill_leaves_the_old_file_whole(old):
    child = write_in_child(old, "file.write(b'new'); file.flush(); os.kill(os.getpid(), 9)")
    assert child.returncode == -9
    assert old.read_text() == "old"


def test_a_write_that_finds_no_room_leaves_the_old_file_and_nothing_else(old):
    body = "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); file.write(bytes(99))"
    assert f"InputError: cannot write {old}" in write_in_child(old, body).stderr
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_links_are_followed_and_permissions_kept(old):
    old.chmod(0o640)
    link = old.with_name("link")
    link.symlink_to(old.name)
    with written(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (old.read_text(), stat.S_IMODE(old.stat().st_mode)) == ("new", 0o640)


def test_a_new_file_has_ordinary_permissions(old):
    new = old.with_name("n" * 255)
    with written(new):
        pass
    assert new.stat().st_mode == old.stat().st_mode


def test_a_pipe_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with written(pipe) as file:
        file.write(b"new")
    assert os.read(reader, 9) == b"new"
    os.close(reader)


@pytest.mark.parametrize("name", [".", "missing/file", "old.txt/file"])
def test_bad_paths_are_named(old, name):
    with pytest.raises(InputError, match="cannot write"), written(old.parent / name):
        pass
    with pytest.raises(InputError, match="cannot read"):
        read_text(old.parent / name)


def test_text_loses_its_mark_and_carriage_returns(old):
    old.write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    assert read_text(old) == "a\nb\n"
    old.write_bytes(b"a\n\xe9")
    with pytest.raises(InputError, match=r"old\.txt:2: .*UTF-8"):
        read_text(old)


@pytest.mark.skipif(os.name != "posix", reason="elsewhere, a process cannot catch its termination")
def test_termination_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    script = f"""import signal
from circuits.support.files import written
with written({str(tmp_path / "a.txt")!r}) as file:
    file.write(b"new")
    signal.raise_signal(signal.SIGTERM)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGTERM
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.txt", "old")]
