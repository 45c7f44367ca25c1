"""`.bif`: a Bayesian network, with a table of conditional probabilities for each variable."""

from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod

import numpy as np

from circuits.formats.graphical.bif_syntax import Block, Scanner, Statement, names, phrases, words
from circuits.formats.graphical.elimination import Network
from circuits.formats.request import Request
from circuits.ir.variables import DescribedGraph
from circuits.support.errors import InputError
from circuits.support.kernels import Array
from circuits.support.rationals import to_rational
from circuits.support.wording import shown

_MISSING = -1


def read(request: Request) -> DescribedGraph:
    blocks = list(Scanner(request).blocks())
    reader = _Reader(request, [block for block in blocks if block.kind == "variable"])
    for block in blocks:
        if block.kind == "probability":
            reader.add_probability(block)
    return reader.circuit()


class _Reader:
    def __init__(self, request: Request, variables: list[Block]) -> None:
        self._request, self._error = request, request.error
        self._domains: dict[str, dict[str, int]] = {}
        self._lines: dict[str, int] = {}
        self._parents: dict[str, list[str]] = {}
        if not variables:
            raise self._error("it has no `variable NAME { … }` block, so it is not BIF")
        for block in variables:
            self._add_variable(block)
        self._indices = {name: index for index, name in enumerate(self._domains)}
        self._network = Network(request, {name: list(it) for name, it in self._domains.items()})

    def _add_variable(self, block: Block) -> None:
        name = " ".join(words(block.head))
        if name in self._domains:
            raise self._error(f"the variable {shown(name)} is declared twice", block.line)
        if len(block.statements) != 1:
            raise self._error(f"the variable {shown(name)} needs exactly one `type`", block.line)
        _, items, count, line = block.statements[0]
        states = names(items, int(count))
        if len(states) != int(count) or not states:
            raise self._error(
                f"{shown(name)} declares {count} states and lists {len(states)}", line
            )
        self._request.check_distinct(states, f"states of {shown(name)}", line)
        self._domains[name] = {state: index for index, state in enumerate(states)}
        self._lines[name] = block.line

    def add_probability(self, block: Block) -> None:
        family = phrases(block.head)
        if not all(name in self._domains for name in family):
            family = words(block.head)
        for name in family or [""]:
            if name not in self._domains:
                raise self._error(f"no variable is named {shown(name)}", block.line)
        self._request.check_distinct(family, "variables of this block", block.line)
        child, *parents = family
        if child in self._parents:
            raise self._error(f"{shown(child)} has a second probability block", block.line)
        self._parents[child], self._lines[child] = parents, block.line
        scope = [self._indices[name] for name in family]
        self._network.add_factor(scope, self._table(block, child, parents))

    def _table(self, block: Block, child: str, parents: list[str]) -> Array:
        """A column for each joint state of the parents."""
        shape = len(self._domains[child]), prod(len(self._domains[name]) for name in parents)
        self._network.check_table(prod(shape), block.line)
        table, default = np.full(shape, _MISSING, np.int32), np.full((shape[0], 1), _MISSING)
        for statement in block.statements:
            if statement.kind == "row":
                target = table[:, self._column(statement, parents), None]
            else:
                target = table if statement.kind == "table" else default
            if target.max() != _MISSING:
                raise self._error("these probabilities were given before", statement.line)
            target[:] = np.reshape(self._entries(statement, target.size), target.shape)
            if statement.kind == "table":
                self._check_orientation(statement, shape)
        table = np.where(table == _MISSING, default, table)
        labels = product(*(self._domains[name] for name in parents))
        for label, entry in zip(labels, table[0], strict=True) if table.min() == _MISSING else ():
            if entry == _MISSING:
                row = f"row ({', '.join(label)})" if label else "table"
                raise self._error(f"{shown(child)} has no {row}", block.line)
        return table

    def _column(self, row: Statement, parents: list[str]) -> int:
        states, column = names(row.label, len(parents)), 0
        if len(states) != len(parents):
            raise self._error(
                f"{len(states)} states label a row of {len(parents)} parents", row.line
            )
        for parent, state in zip(parents, states, strict=True):
            domain = self._domains[parent]
            if state not in domain:
                raise self._error(f"{shown(parent)} has no state {shown(state)}", row.line)
            column = column * len(domain) + domain[state]
        return column

    def _entries(self, statement: Statement, count: int) -> list[int]:
        texts = words(statement.items)
        try:
            entries = [self._network.entry(text) for text in texts]
        except InputError as error:
            raise self._error(str(error), statement.line) from None
        if len(texts) != count:
            raise self._error(f"expected {count} probabilities, not {len(texts)}", statement.line)
        return entries

    def _check_orientation(self, table: Statement, shape: tuple[int, int]) -> None:
        """In a `table` the child changes slowest, though some writers have it change fastest."""
        values = np.array([float(min(to_rational(text), 2)) for text in words(table.items)])
        as_specified = np.allclose(values.reshape(shape).sum(axis=0), 1, atol=0.02)
        if not as_specified and np.allclose(values.reshape(shape[::-1]).sum(axis=1), 1, atol=1e-4):
            cause = (
                "this table adds up to 1 only if the child's state changes fastest, but in BIF it"
                " changes slowest; write it as rows, `(STATES) NUMBERS;`"
            )
            raise self._error(cause, table.line)

    def circuit(self) -> DescribedGraph:
        for name, line in self._lines.items():
            if name not in self._parents:
                raise self._error(f"{shown(name)} has no probability block", line)
        try:
            TopologicalSorter(self._parents).prepare()
        except CycleError as error:
            name = error.args[1][0]
            raise self._error(f"{shown(name)} is its own ancestor", self._lines[name]) from None
        return self._network.circuit()
