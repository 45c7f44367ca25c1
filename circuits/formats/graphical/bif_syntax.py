"""The blocks of a BIF file (the Interchange Format for Bayesian Networks, up to version 0.15)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from circuits.formats.request import Request
from circuits.support.errors import InputError
from circuits.support.files import read_text
from circuits.support.wording import shown

_QUOTED = r'"[^"\n]*"'
_COMMENT = r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
_ITEMS = rf'(?:[^"{{}}();]++|{_QUOTED})*+'
_PROPERTY = rf"property\b(?:{_QUOTED}|[^;])*+;"
_FLAGS = re.IGNORECASE

# A property is free text, so a comment cannot start inside one. Bounds keep searches linear.
_HIDDEN = re.compile(rf"(\bproperty\s(?:{_QUOTED}|[^;\n]){{,999}}+;|{_QUOTED})|{_COMMENT}", _FLAGS)
_BLOCK = re.compile(
    rf"{_QUOTED}|\bvariable\b(?P<variable>(?:{_QUOTED}|[^\"{{}};\n]){{1,999}}+)\s*\{{"
    rf"|\bprobability\s*\((?P<probability>{_ITEMS})\)\s*\{{",
    _FLAGS,
)
_STATEMENT = re.compile(
    rf"(?P<end>\}})|;|{_PROPERTY}"
    rf"|type\s+discrete\s*\[\s*(?P<count>[0-9]{{1,18}})\s*\]\s*\{{(?P<type>{_ITEMS})\}}"
    rf"|table\b(?P<table>{_ITEMS});|default\b(?P<default>{_ITEMS});"
    rf"|\((?P<label>{_ITEMS})\)(?P<row>{_ITEMS});",
    _FLAGS,
)
_WORD = re.compile(r'"([^"]*)"|([^\s,|"]+)')
_GROUP = re.compile(rf'(?:{_QUOTED}|[^,|"])+')
_SPACE = re.compile(r"\s*")


class Statement(NamedTuple):
    kind: str  # type, table, default or row
    items: str
    label: str  # the count of a type, or the parents' states of a row
    line: int


class Block(NamedTuple):
    kind: str  # variable or probability
    head: str
    statements: list[Statement]
    line: int


def words(items: str) -> list[str]:
    return [quoted or bare for quoted, bare in _WORD.findall(items)]


def phrases(items: str) -> list[str]:
    """The names in a list where only `,` and `|` separate, for names that hold spaces."""
    return [" ".join(words(group)) for group in _GROUP.findall(items) if group.strip()]


def names(items: str, expected: int) -> list[str]:
    found = words(items)
    return phrases(items) if len(found) > expected == len(phrases(items)) else found


class Scanner:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._text = _HIDDEN.sub(_without_comment, read_text(request.path))
        self._position, self._line = 0, 1

    def _move(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def blocks(self) -> Iterator[Block]:
        """The format allows any text between blocks, and the `network` block holds no data."""
        while match := _BLOCK.search(self._text, self._position):
            self._move(match.start())
            line, kind = self._line, match.lastgroup
            self._move(match.end())
            if kind:
                yield Block(kind, match[kind], list(self._statements(kind)), line)

    def _statements(self, block: str) -> Iterator[Statement]:
        while True:
            self._move(_SPACE.match(self._text, self._position).end())  # type: ignore[union-attr]
            line, match = self._line, _STATEMENT.match(self._text, self._position)
            kind = match and match.lastgroup
            if not match or (
                kind not in (None, "end") and (kind == "type") != (block == "variable")
            ):
                raise self._unexpected(block)
            self._move(match.end())
            if kind == "end":
                return
            if kind:
                yield Statement(kind, match[kind], match["count"] or match["label"] or "", line)

    def _unexpected(self, block: str) -> InputError:
        expected = (
            "`type discrete [ COUNT ] { STATES };`"
            if block == "variable"
            else "`(STATES) NUMBERS;`, `table NUMBERS;`, `default NUMBERS;`"
        )
        rest = self._text[self._position :].partition("\n")[0]
        found = shown(rest) if rest else "the end of the file"
        return self._request.error(f"expected {expected} or `}}`, not {found}", self._line)


def _without_comment(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")
