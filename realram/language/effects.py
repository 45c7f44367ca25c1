"""What top-level statements read and change, through all the functions that they call."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from realram.language.checker import Part
from realram.language.sources import Mistake
from realram.language.syntax import Call, Declaration, Function, Reference, Use, Variable


class Effects(NamedTuple):
    """Top-level variables, each with the position in the statement that leads to it."""

    used: dict[Variable, int]
    changed: dict[Variable, int]
    random_at: int | None


@dataclass
class _Summary:
    used: int = 0
    changed: int = 0
    is_random: bool = False


class CallGraph:
    """Which functions call which, and what each does with its callees.

    The functions of a strongly connected component reach the same variables. So each component
    is summed up once, callees first, in bit masks over the top-level variables.
    """

    def __init__(self, functions: Collection[Function], parts: list[Part]) -> None:
        logs = [each.uses for each in functions] + [part.uses for part in parts]
        logs += [log for part in parts for log in part.size_uses]
        _mark_written_arguments(use for log in logs for use in log)
        self._variables: list[Variable] = []
        self._bits: dict[Variable, int] = {}
        self._summaries: dict[Function, _Summary] = {}
        for component in _components(functions):
            summary = _Summary()
            self._summaries |= dict.fromkeys(component, summary)
            for use in (use for function in component for use in function.uses):
                self._add(summary, use)

    def _add(self, summary: _Summary, use: Use) -> None:
        if isinstance(use, Reference):
            if use.variable.top_level:
                if use.variable not in self._bits:
                    self._bits[use.variable] = 1 << len(self._variables)
                    self._variables.append(use.variable)
                summary.used |= self._bits[use.variable]
                summary.changed |= self._bits[use.variable] * use.written
        elif use.function is None:
            summary.is_random = True
        else:
            callee = self._summaries[use.function]
            summary.used |= callee.used
            summary.changed |= callee.changed
            summary.is_random |= callee.is_random

    def is_recursive(self, caller: Function | None, callee: Function) -> bool:
        """Whether this call can lead back to its caller."""
        return caller is not None and self._summaries[caller] is self._summaries[callee]

    def effects(self, uses: list[Use]) -> Effects:
        used: dict[Variable, int] = {}
        changed: dict[Variable, int] = {}
        random_at = None
        for use in uses:
            if isinstance(use, Reference):
                reads = [use.variable] * use.variable.top_level
                writes = reads * use.written
            else:
                summary = (
                    self._summaries[use.function] if use.function else _Summary(is_random=True)
                )
                reads, writes = self._members(summary.used), self._members(summary.changed)
                random_at = use.at if summary.is_random else random_at
            for variables, positions in (reads, used), (writes, changed):
                for variable in variables:
                    positions.setdefault(variable, use.at)
        return Effects(used, changed, random_at)

    def _members(self, mask: int) -> list[Variable]:
        return [self._variables[i] for i, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]

    def check(self, parts: list[Part]) -> None:
        """The rules that reach through calls."""
        declared: set[Variable] = set()
        for statement, uses, _ in parts:
            own = statement.variable if isinstance(statement, Declaration) else None
            is_default = isinstance(statement, Declaration) and statement.is_loaded
            if is_default or any(isinstance(use, Call) for use in uses):
                is_size = isinstance(statement, Declaration) and statement.role == "const"
                effects = self.effects(uses)
                if effects.random_at is not None and (is_size or not is_default):
                    raise Mistake("random(k) is for default blocks only", effects.random_at)
                _check_effects(effects, declared, own if is_default else None)
            if own:
                declared.add(own)


def _check_effects(effects: Effects, declared: set[Variable], filled: Variable | None) -> None:
    for variable, at in effects.used.items():
        if variable not in declared and variable is not filled:
            raise Mistake(f"this call uses '{variable.name}', which is declared below it", at)
    for variable, at in effects.changed.items():
        if filled and variable is not filled:
            cause = "defaults, and sizes of params and inputs, are worked out before the run"
            raise Mistake(f"{cause}, so this cannot change '{variable.name}'", at)


def _mark_written_arguments(uses: Iterable[Use]) -> None:
    """An array that is passed to a function is written if that function's parameter is."""
    passed_as: dict[Variable, list[Reference]] = defaultdict(list)
    for use in uses:
        if isinstance(use, Call) and use.function:
            for argument, parameter in zip(use.arguments, use.function.parameters, strict=True):
                if parameter.sizes and isinstance(argument, Reference):
                    passed_as[parameter.variable].append(argument)
    pending = [parameter for parameter in passed_as if parameter.changes]
    while pending:
        for argument in passed_as.pop(pending.pop(), ()):
            argument.written = argument.variable.changes = True
            pending.append(argument.variable)


def _components(functions: Collection[Function]) -> Iterator[list[Function]]:
    """The strongly connected components of the calls, callees first (Kosaraju's algorithm).

    NetworkX has this too, but importing it would slow the start of every command.
    """
    callers = defaultdict(list)
    for function in functions:
        for callee in function.callees:
            callers[callee].append(function)
    seen: set[Function] = set()
    finished = [each for root in functions for each in _postorder(root, callers.__getitem__, seen)]
    seen.clear()
    for root in reversed(finished):
        if component := list(_postorder(root, attrgetter("callees"), seen)):
            yield component


def _postorder(
    root: Function, neighbours: Callable[[Function], list[Function]], seen: set[Function]
) -> Iterator[Function]:
    """Depth-first search without recursion, through the functions that are not yet `seen`."""
    path = [] if root in seen else [(root, iter(neighbours(root)))]
    seen.add(root)
    while path:
        following = next((each for each in path[-1][1] if each not in seen), None)
        if following is None:
            yield path.pop()[0]
        else:
            seen.add(following)
            path.append((following, iter(neighbours(following))))
