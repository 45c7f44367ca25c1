"""The rules for statements and functions."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from circuits.support.wording import counted
from realram.language import syntax
from realram.language.expressions import TypeChecker
from realram.language.modules import Module
from realram.language.sources import Mistake
from realram.language.syntax import (
    ArrayLiteral,
    Block,
    Declaration,
    Expression,
    Function,
    Reference,
    Statement,
    Use,
    Variable,
)


class Part(NamedTuple):
    """A top-level statement, and the names that it uses."""

    statement: Statement
    uses: list[Use]
    size_uses: tuple[list[Use], ...] = ()  # for each size of a param or an input


class Checker:
    """Checks the main file whole, and of the imported ones the functions that are called."""

    def __init__(self, main: Module, word_size: int) -> None:
        self.main, self.word_size = main, word_size
        self.globals: dict[str, Variable] = {}
        self.functions: dict[Function, Module] = {}  # those that have been checked, and their files
        self.warnings: dict[int, str] = {}  # by position
        self._started: set[Function] = set()
        self._waiting: list[tuple[Function, Module]] = []
        self._guesses: dict[Function, str | None] = {}  # results that were needed too early

    def parts(self) -> list[Part]:
        """A result that is needed before it is known is guessed, until every guess holds."""
        while True:
            parts = self._once()
            if all(function.result == guess for function, guess in self._guesses.items()):
                return parts
            self._spread_results()
            self.globals, self.functions, self.warnings, self._started = {}, {}, {}, set()

    def _once(self) -> list[Part]:
        top = _Body(self, self.main, ChainMap(self.globals), None)
        parts = []
        for statement in self.main.statements:
            if isinstance(statement, Function):
                self._function(statement, self.main)
            elif not isinstance(statement, syntax.Import):
                parts.append(top.part(statement))
        while self._waiting:
            self._function(*self._waiting.pop())
        return parts

    def _spread_results(self) -> None:
        """Correct the guesses, and then the callers' results, so that one more pass is enough."""
        callers = defaultdict(list)
        for function in self.functions:
            for callee in dict.fromkeys(function.callees):
                callers[callee].append(function)
        changed = [each for each, guess in self._guesses.items() if each.result != guess]
        while changed:
            for caller in callers[changed.pop()]:
                before = caller.result
                self._check(caller, self.functions[caller])
                changed += [caller] * (caller.result != before)
        self._guesses = {function: function.result for function in self._guesses}

    def result_of(self, function: Function, owner: Module, needed: bool) -> str | None:
        """The stated result type, or else the one that the function's returns show."""
        if function.stated or not needed:
            self._waiting.append((function, owner))
            return function.stated
        if owner is not self.main:
            self._function(function, owner)
        if function in self.functions:
            return function.result
        return self._guesses.setdefault(function, "word")

    def _function(self, function: Function, owner: Module) -> None:
        if function not in self._started:
            self._started.add(function)
            self._check(function, owner)
            self.functions[function] = owner

    def _check(self, function: Function, owner: Module) -> None:
        scopes = ChainMap({}, self.globals if owner is self.main else {})
        _Body(self, owner, scopes, function).whole(function)


class _Body(TypeChecker):
    def __init__(
        self,
        checker: Checker,
        module: Module,
        scopes: ChainMap[str, Variable],
        function: Function | None,
    ) -> None:
        super().__init__(module, scopes, checker.word_size, checker.result_of, checker.warnings)
        self._function = function
        self._returns: list[syntax.Return] = []
        self._loops = 0
        self._in_default = False

    def part(self, statement: Statement) -> Part:
        size_uses = []
        if isinstance(statement, Declaration) and statement.is_loaded:
            for size in statement.sizes:
                self.uses = []
                with self._together():
                    self.check(size, False, "a size")
                size_uses.append(self.uses)
        self.uses = []
        self._statement(statement)
        return Part(statement, self.uses, tuple(size_uses))

    def whole(self, function: Function) -> None:
        for parameter in function.parameters:
            self._declare(parameter, parameter.real, len(parameter.sizes))
        for parameter in function.parameters:
            self._sizes(parameter)
        for use in self.uses:
            if isinstance(use, Reference) and use.variable.rank and not use.variable.top_level:
                raise Mistake("the size of a parameter cannot use an array parameter", use.at)
        self._block(function.body)
        function.uses = self.uses
        values = [each.value for each in self._returns if each.value]
        function.result = function.stated
        if values and not function.stated:
            function.result = "real" if any(value.real for value in values) else "word"
        for each in self._returns if function.result else ():
            if each.value is None:
                raise Mistake(f"{function.name} must return a {function.result}", each.at)
            if function.result == "word":
                self.need_word(each.value, f"the result of {function.name}")

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Expressions whose values are held at once, so that a call could overtake a read."""
        start, calls = len(self.uses), self.calls
        yield
        if self.calls > calls:
            for use in self.uses[start:]:
                if isinstance(use, Reference):
                    use.beside_call = True

    def _statement(self, node: Statement) -> None:
        match node:
            case Declaration():
                self._declaration(node)
            case Block():
                self._block(node)
            case syntax.If():
                for condition, block in node.arms:
                    self._condition(condition)
                    self._block(block)
                self._block(node.otherwise or Block([]))
            case syntax.While() | syntax.For():
                self._loop(node)
            case syntax.Require():
                self._condition(node.condition)
            case syntax.Jump():
                if not self._loops:
                    raise Mistake(f"'{node.keyword}' stands only in a loop", node.at)
            case _:
                with self._together():
                    self._simple(node)

    def _simple(self, node: syntax.Assignment | syntax.Call | syntax.Print | syntax.Return) -> None:
        match node:
            case syntax.Assignment():
                self._assignment(node)
            case syntax.Call():
                self.call(node, for_value=False)
                if node.function is None:
                    raise Mistake(f"the value of {node.name}(...) is not used", node.at)
            case syntax.Print():
                for argument in node.arguments:
                    if isinstance(argument, Reference):
                        self.reference(argument, None)
                    elif not isinstance(argument, syntax.Text):
                        self.check(argument, None)
            case syntax.Return():
                if self._in_default:
                    raise Mistake("a default block cannot return; it fills in its name", node.at)
                self._returns.append(node)
                if node.value:
                    self.check(node.value, True)

    def _block(self, block: Block) -> None:
        self.scopes.maps.insert(0, {})
        for statement in block.statements:
            self._statement(statement)
        del self.scopes.maps[0]

    def _condition(self, condition: Expression) -> None:
        with self._together():
            self.check(condition, False, "a condition, such as 'x != 0',")

    def _loop(self, loop: syntax.While | syntax.For) -> None:
        start = len(self.uses)
        self.scopes.maps.insert(0, {})
        if isinstance(loop, syntax.While):
            self._condition(loop.condition)
        else:
            with self._together():
                self.check(loop.start, False, "a bound of a loop")
                self.check(loop.stop, False, "a bound of a loop")
                if loop.step:
                    self._step(loop.step)
            self._declare(loop, real=False, rank=0)
        self._loops += 1
        self._block(loop.body)
        self._loops -= 1
        del self.scopes.maps[0]
        references = (use for use in self.uses[start:] if isinstance(use, Reference))
        loop.changed = {use.variable for use in references if use.written}

    def _step(self, step: Expression) -> None:
        if isinstance(step, syntax.Unary) and step.operator == "-":
            raise Mistake("a step cannot be negative; write 'for i in reverse a..b'", step.at)
        self.check(step, False, "a step")

    def _assignment(self, node: syntax.Assignment) -> None:
        target = node.target
        self.reference(
            target, None if isinstance(node.value, Reference) and not node.operator else 0
        )
        target.written = target.variable.changes = True
        if self._function and target.variable.top_level:
            target.variable.volatile = True
        if target.rank:
            return self._copied(node.value, target.name, target.real, target.rank)
        if node.operator == "/" and not target.real:
            raise Mistake(f"'/' gives a real, but '{target.name}' holds words; use '//='", node.at)
        if node.operator and node.operator not in syntax.EXACT:
            self.need_word(target, f"an operand of '{node.operator}'")
        return self.check(node.value, target.real, f"a value for '{target.name}'")

    def _copied(self, array: Expression, name: str, real: bool, rank: int) -> None:
        """Check the array that is copied into one of `rank` dimensions, which is part of `name`."""
        assert isinstance(array, Reference)
        self.reference(array, None)
        if array.rank != rank:
            cause = (
                f"an array of {counted(rank, 'dimension')} is needed here, to copy into '{name}'"
            )
            raise Mistake(cause, array.at)
        if not real:
            self.need_word(array, f"a value for '{name}'")

    def _declaration(self, node: Declaration) -> None:
        if node.role and len(self.scopes.maps) > 1:
            raise Mistake(f"'{node.role}' stands at the top level only", node.at)
        if not node.is_loaded:
            self._sizes(node)
        if isinstance(node.value, Expression):
            with self._together():
                self._initial_value(node, node.value, 0)
        self._declare(node, node.real, len(node.sizes))
        if isinstance(node.value, Block):
            if not node.is_loaded:
                raise Mistake("only a param or an input has a default block", node.at)
            self._in_default = True
            self._block(node.value)
            self._in_default = False

    def _sizes(self, node: Declaration) -> None:
        with self._together():
            for size in node.sizes:
                self.check(size, False, "a size")

    def _initial_value(self, node: Declaration, value: Expression, axis: int) -> None:
        if axis == len(node.sizes):
            return self.check(value, node.real, f"a value for '{node.name}'")
        if isinstance(value, Reference) and axis == 0:
            return self._copied(value, node.name, node.real, len(node.sizes))
        if not isinstance(value, ArrayLiteral):
            cause = f"'{node.name}' is an array of {counted(len(node.sizes), 'dimension')}"
            raise Mistake(f"{cause}, so a list in [ ] or an array is needed here", value.at)
        size = node.sizes[axis]
        if isinstance(size, syntax.Number) and size.digits != len(value.items):
            cause = f"this list has {counted(len(value.items), 'item')}"
            raise Mistake(f"{cause}, but '{node.name}' is declared with {size.digits}", value.at)
        for item in value.items:
            self._initial_value(node, item, axis + 1)
        return None

    def _declare(self, node: Declaration | syntax.For, real: bool, rank: int) -> None:
        scope = self.scopes.maps[0]
        if node.name in scope:
            raise Mistake(f"'{node.name}' is already declared", node.at)
        top_level = len(self.scopes.maps) == 1
        node.variable = scope[node.name] = Variable(node.name, node.at, real, rank, top_level)
