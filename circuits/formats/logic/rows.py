"""A file whose lines hold a letter and integers, split into arrays in one pass."""

import re

import numpy as np

from circuits.formats.request import Request
from circuits.support.errors import InputError
from circuits.support.files import read_text
from circuits.support.kernels import Array, lean_kernel
from circuits.support.settings import digest_of
from circuits.support.wording import shown

# An int64 holds any integer of 18 digits. Every other word gets this value, and a lone letter gets
# its code added.
_NO_INTEGER = 10**18
_NEWLINE, _SPACE, _PLUS, _MINUS, _ZERO, _NINE, _HASH, _A, _C, _Z = b"\n +-09#acz"
_LOWER_CASE = 32
_WORD = re.compile(rb"[^\0- ]+")


class Rows:
    """The lines that are neither empty nor comments, each a run of words.

    Row r has the words from `first[r]` on, `lengths[r]` of them, and `values` has their integers.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        text = read_text(request.path)
        self.ends_abruptly = not text[-1:].isspace()  # so its last word may be incomplete
        self._data = (text + "\n").encode()
        self.values, self._offsets = np.empty((2, len(self._data) // 2), np.int64)
        bounds = np.zeros(self._data.count(b"\n") + 1, np.int64)
        count = _split(np.frombuffer(self._data, np.uint8), self.values, self._offsets, bounds)
        self.first, self.lengths = bounds[:count], np.diff(bounds[: count + 1])
        if not count:
            raise request.error("it is empty")

    def __len__(self) -> int:
        return len(self.first)

    @property
    def digest(self) -> int:
        return digest_of(self._data)

    def take_header(self, keyword: str, *fields: str) -> list[int]:
        """Remove the first row, and return its numbers, one for each field."""
        length = self.lengths[0]
        if not self.starts_with(keyword) or length != 1 + len(fields):
            raise self.error(0, f"expected the header `{' '.join([keyword, *fields])}`")
        numbers = self.integers(self.first[0] + np.arange(1, length)).tolist()
        if "NODES" in fields:
            self.request.check_size(numbers[fields.index("NODES")], "nodes", self.line(0))
        self.first, self.lengths = self.first[1:], self.lengths[1:]
        return numbers

    def require_nodes(self) -> None:
        if not len(self):
            raise self.request.error("no node follows the header", self._line_of(0))

    def require_count(self, claimed: int, remedy: str = "correct the header") -> None:
        """Refuse a file with fewer rows than its header claims.

        Compilers write children first, so the start of a file is often a sound formula by itself.
        The count is then the only sign that it is the wrong one.
        """
        if claimed > len(self):
            cause = f"it has {len(self):,} of the {claimed:,} nodes in its header"
            advice = f"if it is whole, {remedy}"
            raise self.error(len(self) - 1, f"the file is cut short: {cause}; {advice}")

    def starts_with(self, keyword: str) -> bool:
        return self.texts(self.first[:1])[0].lower() == keyword

    def kind(self, letters: str) -> Array:
        """A mask of the rows that start with one of these letters, in either case."""
        heads = self.values[self.first] - _NO_INTEGER
        return np.logical_or.reduce([heads == code for code in letters.lower().encode()])

    def numbered(self) -> Array:
        """A mask of the rows that start with an integer."""
        return self.values[self.first] < _NO_INTEGER

    def column(self, position: int | Array, mask: Array) -> Array:
        """The integer at `position` in each row of `mask`, and 0 for the other rows."""
        self.require(~mask | (self.lengths > position), "this line is cut short")
        column = np.zeros(len(self), np.int64)
        column[mask] = self.integers((self.first + position)[mask])
        return column

    def runs(self, start: int | Array, counts: Array, step: int = 1) -> tuple[Array, Array]:
        """`counts[r]` words of each row r, from its position `start` on: their rows and indices."""
        owners = np.repeat(np.arange(len(self)), counts)
        origins = self.first + start - step * (np.cumsum(counts) - counts)
        return owners, origins[owners] + step * np.arange(len(owners))

    def integers(self, words: Array) -> Array:
        values = self.values[words]
        self.require_words(words, values < _NO_INTEGER, "expected an integer of up to 18 digits")
        return values

    def texts(self, words: Array) -> list[str]:
        matches = (_WORD.match(self._data, at) for at in self._offsets[words].tolist())
        return [match[0].decode() for match in matches if match]

    def require(self, holds: Array, cause: str) -> None:
        if not holds.all():
            raise self.error(int(holds.argmin()), cause)

    def require_words(self, words: Array, holds: Array, cause: str) -> None:
        if not holds.all():
            word = words[~holds].min(keepdims=True)
            line = self._line_of(word[0])
            raise self.request.error(f"{shown(self.texts(word)[0])}: {cause}", line)

    def error(self, row: int, cause: str) -> InputError:
        return self.request.error(cause, self.line(row))

    def line(self, row: int) -> int:
        return self._line_of(self.first[row])

    def _line_of(self, word: int) -> int:
        return self._data.count(b"\n", 0, self._offsets[word]) + 1

    def distinct(self, words: Array, cause: str) -> tuple[Array, Array]:
        """The integers of `words`, which must differ, sorted; and the order that sorts them."""
        order = np.argsort(self.integers(words), kind="stable")
        values = self.values[words[order]]
        self.require_words(words[order[1:]], values[1:] != values[:-1], cause)
        return values, order

    def resolve(self, defined: Array, used: Array) -> Array:
        """The place in `defined` of the word that spells the same id as each word in `used`."""
        ids, order = self.distinct(defined, "two nodes have this id")
        wanted = self.integers(used)
        places = np.searchsorted(ids, wanted)
        found = np.append(ids, _NO_INTEGER)[places] == wanted
        self.require_words(used, found, "no node has this id")
        return order[places]


@lean_kernel
def _split(data: Array, values: Array, offsets: Array, bounds: Array) -> int:
    """Fill in each word's value and offset, and where each row ends. Return the count of rows."""
    words = rows = position = 0
    while position < len(data):
        start, byte = position, data[position]
        if byte <= _SPACE:
            position += 1
            if byte == _NEWLINE and words > bounds[rows]:
                rows += 1
                bounds[rows] = words
        elif words == bounds[rows] and (byte | _LOWER_CASE == _C or byte == _HASH):
            while data[position] != _NEWLINE:
                position += 1
        else:
            position += byte in (_PLUS, _MINUS)
            value, digits = 0, 0
            while _ZERO <= data[position] <= _NINE:
                value = 10 * value + np.int64(data[position]) - _ZERO  # type: ignore[assignment]
                position, digits = position + 1, digits + 1
            values[words], offsets[words] = -value if byte == _MINUS else value, start
            if data[position] > _SPACE or not 0 < digits <= 18:
                while data[position] > _SPACE:
                    position += 1
                is_letter = position == start + 1 and _A <= byte | _LOWER_CASE <= _Z
                values[words] = _NO_INTEGER + (byte | _LOWER_CASE) * is_letter
            words += 1
    return rows
