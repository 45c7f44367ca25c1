"""Reading users' files, and writing files whole or not at all."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from circuits.support.errors import InputError

PathLike = str | os.PathLike[str]

_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_drafts: set[Path] = set()  # the unfinished files of all threads


@contextmanager
def _reported(verb: str, path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {path}: {error.strerror or error}") from None


def read_bytes(path: PathLike) -> bytes:
    with _reported("read", path):
        return Path(path).read_bytes()


def read_text(path: PathLike) -> str:
    """UTF-8 text without its byte-order mark; every line ends in a line feed alone."""
    with _reported("read", path):
        try:
            return Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None


def check_output(path: PathLike, extensions: Collection[str], inputs: Iterable[str] = ()) -> None:
    """Refuse now what would fail, or destroy one of `inputs`, after long work."""
    target, exists = Path(path), os.path.exists(path)
    if target.suffix.lower() not in extensions:
        cause = f"its name must end in {', '.join(extensions)}"
    elif os.path.isdir(target):
        cause = "it is a folder"
    elif not os.path.isdir(target.parent):
        cause = f"there is no folder {target.parent}"
    elif not os.access(target if exists else target.parent, os.W_OK):
        cause = os.strerror(errno.EACCES)
    elif exists and any(os.path.isfile(each) and target.samefile(each) for each in inputs):
        cause = "it is an input of this command"
    else:
        return
    raise InputError(f"cannot write {path}: {cause}")


@contextmanager
def written(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error.

    As with a plain `open`, a link is followed, permissions are kept, a read-only file is refused,
    and a pipe or a device is written to directly.
    """
    with _reported("write", path):
        exists = os.path.exists(path)
        if exists and not os.path.isfile(path):
            with open(path, "wb") as file:
                yield file
            return
        if exists and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        target = Path(os.path.realpath(path))
        # The name is cut short, so that the draft's is not too long for the file system.
        draft = target.with_name(f".{target.name[:32]}.{os.urandom(6).hex()}.tmp")
        with _removed_afterwards(draft):
            with draft.open("xb") as file:
                if exists:
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)


@contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    """Remove `draft` when the block ends, even if a signal ends the whole process."""
    fatal = []
    if threading.current_thread() is threading.main_thread():  # no other can handle signals
        fatal = [each for each in _ENDING_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]

    def end(number: int, _: object) -> None:
        for each in list(_drafts):
            each.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    _drafts.add(draft)
    try:
        for each in fatal:
            signal.signal(each, end)
        yield
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
