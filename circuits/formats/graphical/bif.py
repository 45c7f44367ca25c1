"""`.bif`: a Bayesian network, in the Interchange Format for Bayesian Networks up to version 0.15.

A file is scanned into blocks of statements, and each probability block becomes a factor.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import islice, product
from math import prod
from typing import NamedTuple

import numpy as np

from circuits.formats.graphical.network import Network, fits_better
from circuits.formats.request import Request, repeated_name
from circuits.support.errors import InputError, LimitError, RealramError
from circuits.support.files import read_text
from circuits.support.kernels import Array
from circuits.support.wording import shown

_QUOTED = r'"[^"\n]*"'
_COMMENT = r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
_ITEMS = rf'(?:[^"{{}}();]++|{_QUOTED})*+'
# A bin as pandas and R name it, such as (0, 30] or [-Inf,2.5), is one state despite its comma.
_BOUND = r"\s*+[-+]?(?:[\d.]++(?:e[-+]?\d++)?|inf(?:inity)?)\s*+"
_INTERVAL = rf"[(\[]{_BOUND},{_BOUND}[)\]]"
_STATES = rf'(?:[^"{{}}()\[;]++|{_QUOTED}|{_INTERVAL}|\[)*+'
_PROPERTY = rf"property\b(?:{_QUOTED}|[^;])*+;"
_FLAGS = re.IGNORECASE

# A property is free text, so a comment cannot start inside one. The bounds on repeats keep a search
# linear in a file that never closes what it opens.
_HIDDEN = re.compile(rf"(\bproperty\s(?:{_QUOTED}|[^;\n]){{,999}}+;|{_QUOTED})|{_COMMENT}", _FLAGS)
_BLOCK = re.compile(
    rf"{_QUOTED}|\bvariable\b(?P<variable>(?:{_QUOTED}|[^\"{{}};\n]){{1,999}}+)\s*\{{"
    rf"|\bprobability\s*\((?P<probability>{_ITEMS})\)\s*\{{",
    _FLAGS,
)
_STATEMENT = re.compile(
    rf"\s*+(?P<start>)(?:\((?P<label>{_STATES})\)(?P<row>{_ITEMS});|(?P<end>\}})|;|{_PROPERTY}"
    rf"|type\s+discrete\s*\[\s*(?P<count>[0-9]{{1,18}})\s*\]\s*\{{(?P<type>{_STATES})\}}"
    rf"|table\b(?P<table>{_ITEMS});|default\b(?P<default>{_ITEMS});|(?P<other>))",
    _FLAGS,
)
_WORD = re.compile(rf'"([^"]*)"|((?:{_INTERVAL}|[^\s,|"])+)', _FLAGS)
_GROUP = re.compile(rf'(?:{_QUOTED}|{_INTERVAL}|[^,|"])+', _FLAGS)
_MISSING = -1


class _Statement(NamedTuple):
    kind: str  # type, table, default or row
    items: str
    label: str  # the count of a type, or the parents' states of a row
    position: int


class _Block(NamedTuple):
    kind: str  # variable or probability
    head: str
    statements: list[_Statement]
    position: int


def read(request: Request) -> Network:
    scanner = _Scanner(request)
    blocks = list(scanner.blocks())
    reader = _Reader(scanner, [block for block in blocks if block.kind == "variable"])
    for block in blocks:
        if block.kind == "probability":
            reader.add_probability(block)
    return reader.finish()


def _words(items: str) -> list[str]:
    if '"' in items or "(" in items or "[" in items or "|" in items:
        return [quoted or bare for quoted, bare in _WORD.findall(items)]
    return items.replace(",", " ").split()  # the same, five times as fast


def _phrases(items: str) -> list[str]:
    """The names in a list where only `,` and `|` separate, for names that hold spaces."""
    return [" ".join(_words(group)) for group in _GROUP.findall(items) if group.strip()]


def _names(items: str, expected: int) -> list[str]:
    found = _words(items)
    return _phrases(items) if len(found) > expected == len(_phrases(items)) else found


class _Scanner:
    def __init__(self, request: Request) -> None:
        self.request = request
        self._text, self._position = read_text(request.path), 0
        if "//" in self._text or "/*" in self._text:
            self._text = _HIDDEN.sub(lambda it: it[1] or " " + "\n" * it[0].count("\n"), self._text)

    def error(self, cause: str | RealramError, position: int) -> InputError:
        return self.request.error(cause, self._text.count("\n", 0, position) + 1)

    def blocks(self) -> Iterator[_Block]:
        """The format allows any text between blocks, and the `network` block holds no data."""
        while match := _BLOCK.search(self._text, self._position):
            self._position = match.end()
            if kind := match.lastgroup:
                yield _Block(kind, match[kind], list(self._statements(kind)), match.start())

    def _statements(self, block: str) -> Iterator[_Statement]:
        allowed = ("type",) if block == "variable" else ("row", "table", "default")
        for match in _STATEMENT.finditer(self._text, self._position):
            kind = str(match.lastgroup)
            if kind in allowed:
                label = match["label"] or match["count"] or ""
                yield _Statement(kind, match[kind], label, match.end("start"))
            elif kind == "end":
                self._position = match.end()
                return
            elif kind != "start":  # which is a property, or a lone semicolon
                raise self._unexpected(block, match.end("start"))

    def _unexpected(self, block: str, position: int) -> InputError:
        expected = (
            "`type discrete [ COUNT ] { STATES };`"
            if block == "variable"
            else "`(STATES) NUMBERS;`, `table NUMBERS;`, `default NUMBERS;`"
        )
        rest = self._text[position:].partition("\n")[0]
        found = shown(rest) if rest else "the end of the file"
        return self.error(f"expected {expected} or `}}`, not {found}", position)


class _Reader:
    def __init__(self, scanner: _Scanner, variables: list[_Block]) -> None:
        self._error = scanner.error
        self._domains: dict[str, dict[str, int]] = {}
        self._positions: dict[str, int] = {}
        self._parents: dict[str, list[str]] = {}
        if not variables:
            raise scanner.request.error("it has no `variable NAME { … }` block, so it is not BIF")
        for block in variables:
            self._add_variable(block)
        self._indices = {name: index for index, name in enumerate(self._domains)}
        domains = {name: list(states) for name, states in self._domains.items()}
        self._network = Network(scanner.request, domains)

    def _add_variable(self, block: _Block) -> None:
        name = " ".join(_words(block.head))
        if name in self._domains:
            raise self._error(f"the variable {shown(name)} is declared twice", block.position)
        if len(block.statements) != 1:
            cause = f"the variable {shown(name)} needs exactly one `type`"
            raise self._error(cause, block.position)
        _, items, count, position = block.statements[0]
        states = _names(items, int(count))
        if len(states) != int(count) or not states:
            cause = f"{shown(name)} declares {count} states and lists {len(states)}"
            raise self._error(cause, position)
        if repeated := repeated_name(states, f"states of {shown(name)}"):
            raise self._error(repeated, position)
        self._domains[name] = {state: index for index, state in enumerate(states)}
        self._positions[name] = block.position

    def add_probability(self, block: _Block) -> None:
        family = _phrases(block.head)
        if not all(name in self._domains for name in family):
            family = _words(block.head)
        for name in family or [""]:
            if name not in self._domains:
                raise self._error(f"no variable is named {shown(name)}", block.position)
        if cause := repeated_name(family, "variables of this block"):
            raise self._error(cause, block.position)
        child, *parents = family
        if child in self._parents:
            raise self._error(f"{shown(child)} has a second probability block", block.position)
        self._parents[child], self._positions[child] = parents, block.position
        scope = [self._indices[name] for name in [*parents, child]]
        self._network.add_factor(scope, self._table(block, child, parents))

    def _table(self, block: _Block, child: str, parents: list[str]) -> Array:
        """A row for each joint state of the parents."""
        shape = prod(len(self._domains[name]) for name in parents), len(self._domains[child])
        try:
            self._network.count_table(prod(shape))
        except LimitError as error:
            raise self._error(error, block.position) from None
        rows: dict[int, list[int]] = {}  # the default is row -1
        for statement in block.statements:
            if statement.kind == "table":
                given = dict(enumerate(self._whole_table(statement, shape).tolist()))
            else:
                row = self._row(statement, parents) if statement.kind == "row" else -1
                given = {row: self._entries(statement, shape[1])}
            if not rows.keys().isdisjoint(given):
                raise self._error("these probabilities were given before", statement.position)
            rows |= given
        table = np.full(shape, rows.pop(-1, _MISSING), np.int32)
        if rows:
            table[list(rows)] = list(rows.values())
        if table.min() == _MISSING:
            labels = product(*(self._domains[name] for name in parents))
            label = next(islice(labels, int(table[:, 0].argmin()), None))
            missing = f"row ({', '.join(label)})" if label else "table"
            raise self._error(f"{shown(child)} has no {missing}", block.position)
        return table

    def _row(self, row: _Statement, parents: list[str]) -> int:
        states, index = _names(row.label, len(parents)), 0
        if len(states) != len(parents):
            cause = f"{len(states)} states label a row of {len(parents)} parents"
            raise self._error(cause, row.position)
        for parent, state in zip(parents, states, strict=True):
            domain = self._domains[parent]
            if state not in domain:
                raise self._error(f"{shown(parent)} has no state {shown(state)}", row.position)
            index = index * len(domain) + domain[state]
        return index

    def _entries(self, statement: _Statement, count: int) -> list[int]:
        try:
            entries = list(map(self._network.node, _words(statement.items)))
        except InputError as error:
            raise self._error(error, statement.position) from None
        if len(entries) != count:
            cause = f"expected {count} probabilities, not {len(entries)}"
            raise self._error(cause, statement.position)
        return entries

    def _whole_table(self, table: _Statement, shape: tuple[int, int]) -> Array:
        """In a `table` the child changes slowest, though some writers have it change fastest."""
        nodes = np.array(self._entries(table, prod(shape)))
        specified, other = nodes.reshape(shape[::-1]).T, nodes.reshape(shape)
        if min(shape) > 1:
            misses = (self._network.row_misses(rows).max() for rows in (other, specified))
            if fits_better(*misses):
                cause = (
                    "this table adds up to 1 only if the child's state changes fastest, but in BIF"
                    " it changes slowest; write it as rows, `(STATES) NUMBERS;`"
                )
                raise self._error(cause, table.position)
        return specified

    def finish(self) -> Network:
        for name, position in self._positions.items():
            if name not in self._parents:
                raise self._error(f"{shown(name)} has no probability block", position)
        try:
            TopologicalSorter(self._parents).prepare()
        except CycleError as error:
            name = error.args[1][0]
            raise self._error(f"{shown(name)} is its own ancestor", self._positions[name]) from None
        return self._network
