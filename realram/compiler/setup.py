"""What must be known before a run: the sizes of params and inputs, and their defaults.

Each is computed by a routine of its own, from just those statements above it that it depends on.
So it needs no real input, and the program proper pays no steps for it.
"""

from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

from realram.language.checker import Part
from realram.language.effects import CallGraph
from realram.language.sources import Mistake
from realram.language.syntax import (
    Call,
    Declaration,
    Expression,
    Number,
    Reference,
    Require,
    Statement,
    Use,
    Variable,
)


class Slice(NamedTuple):
    statements: list[Statement]
    is_formula: bool  # it uses params and inputs as they were given, and no function


class Preamble:
    """The top-level statements so far, indexed by the variables that they declare or change."""

    def __init__(self, calls: CallGraph) -> None:
        self.parts: list[Part] = []
        self._calls = calls
        self._deciding: dict[Variable, list[int]] = defaultdict(list)
        self._given: set[Variable] = set()  # the params and word inputs
        self._requirements: list[int] = []  # those that mention nothing else

    def append(self, part: Part) -> None:
        node, index = part.statement, len(self.parts)
        self.parts.append(part)
        if isinstance(node, Declaration):
            self._deciding[node.variable].append(index)
        if isinstance(node, Declaration) and node.is_loaded:
            self._given.update([] if _is_variable(node) else [node.variable])
        elif isinstance(node, Require) and _mentions_only(part.uses, self._given):
            self._requirements.append(index)
        else:
            for variable in self._calls.effects(part.uses).changed:
                self._deciding[variable].append(index)

    def needed_for(self, uses: list[Use]) -> Slice:
        """The statements that decide what `uses` reads, and the requirements on what is loaded.

        This is a backward program slice (Weiser, 1981), which visits only what it keeps.
        """
        is_formula = not any(isinstance(use, Call) and use.function for use in uses)
        needed: dict[Variable, int] = {}  # each with the position that needs it
        pending = [-index for index in reversed(self._requirements)]  # a heap: the last one first
        requirements, limit = set(self._requirements), len(self.parts)
        statements: list[Statement] = []
        while True:
            for variable, at in self._calls.effects(uses).used.items():
                if variable not in needed:
                    needed[variable] = at
                    for index in self._deciding[variable]:
                        heappush(pending, -index)
            while pending and -pending[0] >= limit:
                heappop(pending)
            if not pending:
                return Slice(statements[::-1], is_formula)
            limit = -heappop(pending)
            node, uses, _ = self.parts[limit]
            if isinstance(node, Declaration) and node.is_loaded:
                if _is_variable(node):
                    cause = (
                        f"the size or default of a param or an input cannot depend on '{node.name}'"
                    )
                    raise Mistake(f"{cause}, which is a real input", needed[node.variable])
                uses = size_references(node)
            elif limit not in requirements:
                is_formula = False
            statements.append(node)


def with_named_sizes(parts: list[Part], calls: CallGraph) -> list[Part]:
    """Make each size of a param or an input a number, or the name of a word that is loaded."""
    names = {part.statement.name for part in parts if isinstance(part.statement, Declaration)}
    named = Preamble(calls)
    for part in parts:
        node = part.statement
        if isinstance(node, Declaration) and part.size_uses:
            for axis, uses in enumerate(part.size_uses):
                if not _is_plain(node.sizes[axis], uses, named):
                    name = f"{node.name}_size"
                    while name in names:
                        name += "_"
                    names.add(name)
                    named.append(Part(_name_size(node, axis, name), uses))
        named.append(part)
    return named.parts


def _is_plain(size: Expression, uses: list[Use], above: Preamble) -> bool:
    if isinstance(size, Reference) and not size.indices:
        return above.needed_for(uses).is_formula
    return isinstance(size, Number)


def _name_size(array: Declaration, axis: int, name: str) -> Declaration:
    size, span = array.sizes[axis], array.size_spans[axis]
    node = Declaration(size.at, "const", False, name, [], [], size, span)
    reference = array.sizes[axis] = Reference(size.at, name, [])
    node.variable = reference.variable = Variable(name, size.at, False, 0, True)
    return node


def size_references(node: Declaration) -> list[Use]:
    return [size for size in node.sizes if isinstance(size, Reference)]


def _is_variable(node: Declaration) -> bool:
    return node.real and node.role == "input"


def _mentions_only(uses: list[Use], variables: set[Variable]) -> bool:
    return all(isinstance(use, Reference) and use.variable in variables for use in uses)
