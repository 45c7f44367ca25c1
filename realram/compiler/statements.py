"""Instructions for statements."""

from collections.abc import Iterator
from contextlib import contextmanager

from realram.compiler.arrays import allocate, lay_out
from realram.compiler.emitter import ARITHMETIC, LOAD, STORE
from realram.compiler.expressions import Expressions, OpenLoop
from realram.compiler.unit import Unit
from realram.executable import Label
from realram.language import syntax
from realram.language.syntax import Block, Declaration, Expression, Number, Reference, Statement
from realram.machine.instructions import ArrayCells, Cell, Op, named


class Statements(Expressions):
    def __init__(self, unit: Unit, function: syntax.Function | None) -> None:
        super().__init__(unit, function)
        # For each open block and each stack, the base and the position of its first array.
        self._blocks: list[dict[bool, tuple[Cell, int]]] = []

    def function_body(self, function: syntax.Function) -> None:
        signature = self.unit.signature(function)
        self.frame += [signature.back, *(cell for cells in signature.parameters for cell in cells)]
        self.place(signature.entry)
        parameters = list(zip(function.parameters, signature.parameters, strict=True))
        self.unit.cells |= {each.variable: cells[0] for each, cells in parameters}
        for each, (base, *actual) in parameters:
            sizes = [self.stable(size) for size in each.sizes]
            for axis, (given, size) in enumerate(zip(actual, sizes, strict=True), 1):
                what = f"dimension {axis} of the array passed as {each.name} has size"
                message = ("wrong shape:", what, given, f"but {function.name} declares", size)
                self.emit(Op.SHAPE, each.at, given, size, message)
            if sizes:
                self.unit.arrays[each.variable] = lay_out(self, each.name, base, sizes, each.at)
        self.block(function.body)
        if function.result:
            self.emit(Op.FAIL, function.at, (f"{function.name} ends without returning a value",))
        else:
            self.emit(Op.JUMP_THROUGH, function.at, signature.back)

    def block(self, block: Block) -> None:
        mark = len(self.held)
        self._blocks.append({})
        for statement in block.statements:
            self.statement(statement)
        self._free_arrays(len(self._blocks) - 1)
        self._blocks.pop()
        self.release(mark)

    def _free_arrays(self, depth: int) -> None:
        """Those of the open blocks from `depth` inwards."""
        lowest: dict[bool, tuple[Cell, int]] = {}
        for block in self._blocks[depth:]:
            lowest = block | lowest
        for real, (base, at) in lowest.items():
            self.move(self.memory.top(real), base, at)

    def statement(self, node: Statement) -> None:
        if isinstance(node, Declaration):
            return self._declaration(node)
        mark = len(self.held)
        match node:
            case syntax.Assignment():
                self._assignment(node)
            case syntax.Call(function=syntax.Function() as function):
                self.call(node, function)
            case Block():
                self.block(node)
            case syntax.If():
                self._if(node)
            case syntax.While():
                self._while(node)
            case syntax.For(step=None):
                self._for(node)
            case syntax.For(step=Expression() as step):
                self._for_with_step(node, step)
            case syntax.Jump():
                loop = self.loops[-1]
                self._free_arrays(loop.depth)
                self.emit(Op.JUMP, node.at, loop.done if node.keyword == "break" else loop.again)
            case syntax.Return():
                self._return(node)
            case syntax.Require():
                self._require(node)
            case syntax.Print():
                self._print(node)
        return self.release(mark)

    def _require(self, node: syntax.Require) -> None:
        start, holds = len(self.rows), Label()
        self.jump_if(node.condition, True, holds)
        rows = [row for row in self.rows[start:] if not isinstance(row, Label)]
        if all(row[0] is not Op.ENTER for row in rows):  # a call could change a variable
            self.unit.required.update(row[1] for row in rows)
        self.emit(Op.FAIL, node.at, (node.message,))
        self.place(holds)

    def _declaration(self, node: Declaration) -> None:
        unit, variable = self.unit, node.variable
        real = node.real and not node.sizes
        if node.role:
            cell = unit.locations[variable].cell
        else:
            cell = self.reserve(real) if variable.top_level else self.take(real)
        cell = named(cell, node.name)
        if not node.sizes:
            unit.cells[variable] = cell
            if node.value is None and not variable.top_level:
                self.set(cell, 0, node.at)
        else:
            # An output's sizes get cells of their own, which stay 0 if it is never reached.
            sizes = [
                self.value(size, False, self.reserve(False))
                if node.role == "output"
                else self.stable(size)
                for size in node.sizes
            ]
            array = unit.arrays[variable] = lay_out(self, node.name, cell, sizes, node.at)
            if not node.is_loaded:
                is_zero = variable.top_level and node.real not in self.used_stacks
                allocate(self, array, node.real, not (is_zero or node.value), node.at)
            if not variable.top_level:
                self._blocks[-1].setdefault(node.real, (cell, node.at))
                self.used_stacks.add(node.real)
        if not node.is_loaded:
            self.initialise(node)

    def initialise(self, node: Declaration) -> None:
        mark = len(self.held)
        if isinstance(node.value, Block):
            self.block(node.value)
        elif isinstance(node.value, Reference) and node.sizes:
            whole = Reference(node.at, node.name, [], real=node.real)
            whole.variable = node.variable
            self._copy(whole, node.value)
        elif node.value and node.sizes:
            cursor = self.move(self.take(False), self.unit.arrays[node.variable].base, node.at)
            self._fill(node, node.value, 0, cursor)
        elif node.value:
            self.value(node.value, node.real, self.unit.cells[node.variable])
        self.release(mark)

    def _fill(self, node: Declaration, value: Expression, axis: int, cursor: Cell) -> None:
        mark = len(self.held)
        if isinstance(value, syntax.ArrayLiteral):
            if not isinstance(node.sizes[axis], Number):
                size, count = self.unit.arrays[node.variable].sizes[axis], len(value.items)
                message = (f"wrong shape: this list has {count} items, but {node.name} needs", size)
                if count >> self.memory.word_size:
                    return self.emit(Op.FAIL, value.at, message)
                self.emit(Op.SHAPE, value.at, self.memory.word(count, value.at), size, message)
            for item in value.items:
                self._fill(node, item, axis + 1, cursor)
        else:
            into = None if node.real else self.take(False)
            pointer = self.unit.arrays[node.variable].pointer(cursor)
            self.emit(STORE[node.real], value.at, pointer, self.value(value, node.real, into))
            self.step(cursor, value.at)
        return self.release(mark)

    def _copy(self, target: Reference, source: Reference) -> None:
        """Arrays of one shape are the same or disjoint, so any order of copying is right."""
        at, sizes = source.at, self.sizes_of(target)
        to = self.move(self.take(False), self.address(target), at)
        start = self.move(self.take(False), self.address(source), at)
        for axis, (size, given) in enumerate(zip(sizes, self.sizes_of(source), strict=True), 1):
            what = f"wrong shape: dimension {axis} of what is copied has size"
            self.emit(Op.SHAPE, at, given, size, (what, given, f"but {target.name} needs", size))
        end = self.move(self.take(False), sizes[0], at)
        for size in sizes[1:]:
            self.emit(Op.WORD_MUL, at, end, end, size)
        self.emit(Op.WORD_ADD, at, end, end, to)
        again, test = Label(), Label()
        self.emit(Op.JUMP, at, test)
        self.place(again)
        pointer = self.unit.arrays[source.variable].pointer(start)
        element = self.result(LOAD[source.real], at, source.real, None, len(self.held), pointer)
        if target.real and not source.real:
            element = self.result(Op.REAL_CAST, at, True, None, len(self.held), element)
        self.emit(STORE[target.real], at, self.unit.arrays[target.variable].pointer(to), element)
        self.step(to, at)
        self.step(start, at)
        self.place(test)
        self.emit(Op.IF_LESS, at, to, end, again)

    def _assignment(self, node: syntax.Assignment) -> None:
        target, real = node.target, node.target.real
        if target.rank:
            assert isinstance(node.value, Reference)
            self._copy(target, node.value)
            return
        if target.indices:
            address, into = self.address(target), None
        else:
            into = self.unit.cells[target.variable]
        mark = len(self.held)
        if node.operator:
            if target.indices:
                old = self.result(LOAD[real], target.at, real, None, mark, address)
            else:
                old = self.value(target, real)
            op, operand = ARITHMETIC[real][node.operator], self.value(node.value, real)
            new = self.result(op, node.at, real, into, mark, old, operand)
        else:
            new = self.value(node.value, real, into)
        if target.indices:
            self.emit(STORE[real], node.at, address, new)

    def _if(self, node: syntax.If) -> None:
        done = Label()
        for condition, block in node.arms:
            otherwise = Label()
            self.jump_if(condition, False, otherwise)
            self.block(block)
            self.emit(Op.JUMP, condition.at, done)
            self.place(otherwise)
        if node.otherwise:
            self.block(node.otherwise)
        self.place(done)

    @contextmanager
    def _loop(self, node: syntax.Loop) -> Iterator[OpenLoop]:
        start, loop = len(self.rows), OpenLoop(node, len(self._blocks))
        self.loops.append(loop)
        yield loop
        self.loops.pop()
        self.rows[start:start] = loop.hoisted
        self.place(loop.done)

    def _while(self, node: syntax.While) -> None:
        with self._loop(node) as loop:
            top = Label()
            self.emit(Op.JUMP, node.at, loop.again)
            self.place(top)
            self.block(node.body)
            self.place(loop.again)
            self.jump_if(node.condition, True, top)

    def _for(self, node: syntax.For) -> None:
        at, top, counter = node.at, Label(), named(self.take(False), node.name)
        if node.reverse:
            start, stop = self.stable(node.start), self.stable(node.stop)
            self.move(counter, stop, at)
            remains: tuple[Cell, Cell] = start, counter
        else:
            self.value(node.start, False, counter)
            stop = self.stable(node.stop)
            remains = counter, stop
        self.below[counter] = stop
        # A body that assigns to the loop's variable gets a copy, and does not steer the loop.
        cell = named(self.take(False), node.name) if node.variable.changes else counter
        self.unit.cells[node.variable] = cell
        with self._loop(node) as loop:
            test = Label()
            self.emit(Op.JUMP, at, test)
            self.place(top)
            if node.reverse:
                self.step(counter, at, Op.WORD_SUB)
            self.move(cell, counter, at)
            self.block(node.body)
            self.place(loop.again)
            if not node.reverse:
                self.step(counter, at)
            self.place(test)
            self.emit(Op.IF_LESS, at, *remains, top)
        del self.below[counter]

    def _for_with_step(self, node: syntax.For, step: Expression) -> None:
        """The turns are counted first, because adding the step to the last value could wrap."""
        at, top, begin = node.at, Label(), Label()
        counter = self.value(node.start, False, named(self.take(False), node.name))
        stop, stride = self.stable(node.stop), self.stable(step)
        zero, turns = self.memory.word(0, at), self.take(False)
        self.emit(Op.IF_LESS, step.at, zero, stride, begin)
        self.emit(Op.FAIL, step.at, ("the step of a loop cannot be 0",))
        self.place(begin)
        cell = self.unit.cells[node.variable] = named(self.take(False), node.name)
        with self._loop(node) as loop:
            self.branch(Op.IF_LESS, at, False, loop.done, counter, stop)
            self.emit(Op.WORD_SUB, at, turns, stop, counter)
            self.step(turns, at, Op.WORD_SUB)
            self.emit(Op.WORD_DIV, at, turns, turns, stride)  # those after the first
            if node.reverse:
                self.emit(Op.WORD_MUL, at, cell, turns, stride)
                self.emit(Op.WORD_ADD, at, counter, counter, cell)
            self.place(top)
            self.move(cell, counter, at)
            self.block(node.body)
            self.place(loop.again)
            self.emit(Op.IF_EQUAL, at, turns, zero, loop.done)
            self.step(turns, at, Op.WORD_SUB)
            self.emit(Op.WORD_SUB if node.reverse else Op.WORD_ADD, at, counter, counter, stride)
            self.emit(Op.JUMP, at, top)

    def _return(self, node: syntax.Return) -> None:
        if self.function:
            signature = self.unit.signature(self.function)
            if node.value and signature.result:
                self.value(node.value, signature.result.real, signature.result)
            self._free_arrays(0)
            self.emit(Op.JUMP_THROUGH, node.at, signature.back)
        elif node.value:
            self.emit(Op.HALT_WITH, node.at, self.value(node.value, True))
        else:
            self.emit(Op.HALT, node.at)

    def _print(self, node: syntax.Print) -> None:
        with self.paused(node.at):
            self.emit(Op.PRINT, node.at, tuple(map(self._printed, node.arguments)))

    def _printed(self, node: Expression) -> str | Cell | ArrayCells:
        if isinstance(node, syntax.Text):
            return node.value
        if isinstance(node, Reference) and node.rank:
            return ArrayCells(node.real, self.address(node), tuple(self.sizes_of(node)))
        return self.value(node, node.real)
