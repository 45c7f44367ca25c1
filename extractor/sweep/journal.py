"""The finished cells of a sweep, kept beside its output so that it can resume."""

import json
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from circuits.support.errors import InputError
from circuits.support.files import read_bytes
from extractor.sweep.rows import Row, Verdict


class Journal:
    """One line of JSON for each cell, under a key that covers all that its row depends on."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._rows: dict[str, Row] = {}
        if path is not None and path.exists():
            for line in read_bytes(path).splitlines():
                with suppress(ValueError, TypeError):  # a line cut short by a kill
                    key, fields = json.loads(line)
                    self._rows[key] = Row(**fields)

    def find(self, pickled_cell: bytes) -> Row | None:
        return self._rows.get(_key(pickled_cell))

    def record(self, pickled_cell: bytes, row: Row) -> None:
        """Time-outs and crashes may be the machine's doing, so the next sweep tries them again."""
        if self.path is None or row.verdict in (Verdict.TIMED_OUT, Verdict.CRASHED):
            return
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([_key(pickled_cell), asdict(row)]))
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None


def _key(pickled_cell: bytes) -> str:
    """A worker sees only these bytes: the program with its imports, its values and the settings."""
    return sha256(pickled_cell).hexdigest()
