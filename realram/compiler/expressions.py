"""Instructions for expressions, which are evaluated from left to right."""

from dataclasses import dataclass, field
from typing import TypeGuard

from realram.compiler import operations
from realram.compiler.calls import PendingCall, Signature
from realram.compiler.emitter import ARITHMETIC, LOAD, Emitter
from realram.compiler.unit import Unit
from realram.executable import Label, Row
from realram.language import syntax
from realram.language.expressions import is_arithmetic
from realram.language.syntax import Call, Chain, Expression, Number, Reference, Unary, Variable
from realram.machine.instructions import Cell, Op

_LOGIC = syntax.COMPARISONS | {"and", "or", "not"}


@dataclass
class OpenLoop:
    node: syntax.Loop
    depth: int  # of the blocks around it
    again: Label = field(default_factory=Label)
    done: Label = field(default_factory=Label)
    hoisted: list[Row] = field(default_factory=list)
    row_addresses: dict[tuple[Cell, Cell, Cell], Cell] = field(default_factory=dict)

    def keeps(self, variable: Variable) -> bool:
        """Whether the variable has one value throughout the loop."""
        outside = variable.at < self.node.at
        return outside and not variable.volatile and variable not in self.node.changed


class Expressions(Emitter):
    def __init__(self, unit: Unit, function: syntax.Function | None) -> None:
        super().__init__(unit.memory)
        self.unit, self.function = unit, function
        self.loops: list[OpenLoop] = []
        self.below: dict[Cell, Cell] = {}  # the counter of each open `for`, and its bound
        self.used_stacks: set[bool] = set()  # those whose free part may not be zero

    def value(self, node: Expression, real: bool, into: Cell | None = None) -> Cell:
        """The cell that holds the value: `into`, which is written last, if that is given."""
        mark = len(self.held)
        if isinstance(node, Number):
            if into and (not real or (node.digits <= 1 and not node.exponent)):
                return self.set(into, node.digits, node.at)
            memory = self.memory
            if not real:
                return memory.word(node.digits, node.at)
            return self.move(into, memory.real(node.digits, node.at, node.exponent), node.at)
        if real and not node.real and not is_arithmetic(node):
            return self.result(Op.REAL_CAST, node.at, True, into, mark, self.value(node, False))
        match node:
            case Reference(indices=[]):
                if into is None and node.beside_call and node.variable.volatile:
                    into = self.take(real)
                return self.move(into, self.unit.cells[node.variable], node.at)
            case Reference():
                return self.result(LOAD[real], node.at, real, into, mark, self.address(node))
            case Chain() | Unary() if node.operator in _LOGIC:
                return self._keep(self._truth(node), into, mark, node.at)
            case syntax.Conditional():
                return self._keep(self._chosen(node, real), into, mark, node.at)
            case Chain(operator="**"):
                return self._keep(self._power(node, real), into, mark, node.at)
            case Chain():
                left = self.value(node.first, real)
                for link in node.links:
                    right = self.value(link.operand, real)
                    op, target = ARITHMETIC[real][link.operator], link is node.links[-1] and into
                    left = self.result(op, link.at, real, target or None, mark, left, right)
                return left
            case Unary(operator="~"):
                operand = self.value(node.operand, False)
                return self.result(Op.WORD_NOT, node.at, False, into, mark, operand)
            case Unary():
                operands = self.memory.number(real, 0, node.at), self.value(node.operand, real)
                return self.result(ARITHMETIC[real]["-"], node.at, real, into, mark, *operands)
        assert isinstance(node, Call)
        if node.function is None:
            return self._built_in(node, real, into)
        result = self.call(node, node.function).result
        assert result
        return self.move(into or self.take(real), result, node.at)

    def _keep(self, cell: Cell, into: Cell | None, mark: int, at: int) -> Cell:
        """Release all since `mark`, but not the value in `cell`."""
        self.release(mark)
        return self.move(into or self.take(cell.real), cell, at)

    def stable(self, node: Expression) -> Cell:
        """A cell that holds a word's present value until the end of the block."""
        is_length = isinstance(node, Call) and node.function is None and node.name == "len"
        if (
            isinstance(node, Number)
            or is_length
            or (_is_scalar(node) and not node.variable.changes)
        ):
            return self.value(node, False)
        return self.value(node, False, self.take(False))

    def _truth(self, node: Expression) -> Cell:
        truth, done = self.set(self.take(False), 1, node.at), Label()
        self.jump_if(node, True, done)
        self.set(truth, 0, node.at)
        self.place(done)
        return truth

    def _chosen(self, node: syntax.Conditional, real: bool) -> Cell:
        """Only the value that the condition chooses is computed."""
        chosen, otherwise, done = self.take(real), Label(), Label()
        self.jump_if(node.condition, False, otherwise)
        self.value(node.value, real, chosen)
        self.emit(Op.JUMP, node.at, done)
        self.place(otherwise)
        self.value(node.otherwise, real, chosen)
        self.place(done)
        return chosen

    def _power(self, node: Chain, real: bool) -> Cell:
        (link,) = node.links
        base = self.value(node.first, real)
        if isinstance(link.operand, Number):
            return operations.fixed_power(self, base, link.operand.digits, link.at)
        return operations.power(self, base, self.value(link.operand, False), link.at)

    def _built_in(self, node: Call, real: bool, into: Cell | None) -> Cell:
        mark, (first, *others) = len(self.held), node.arguments
        if node.name == "real" or (node.name == "abs" and not real):
            return self.value(first, real, into)
        if node.name == "len":
            assert isinstance(first, Reference)
            self.address(first)  # checks the indices of a row
            self.release(mark)
            return self.move(into, self.sizes_of(first)[0], node.at)
        if node.name in ("mulhi", "random"):
            operands = [self.value(argument, False) for argument in node.arguments]
            op = Op.WORD_MULHI if others else Op.RANDOM
            return self.result(op, node.at, False, into, mark, *operands)
        best = self.value(first, real, self.take(real))
        if node.name == "abs":
            operations.make_absolute(self, best, node.at)
        for other in others:
            operations.keep_extreme(
                self, best, self.value(other, real), node.name == "max", node.at
            )
            self.release(mark + 1)
        return self._keep(best, into, mark, node.at)

    def jump_if(self, node: Expression, sense: bool, label: Label) -> None:
        """Jump if the truth of the condition is `sense`, and otherwise go on."""
        mark = len(self.held)
        match node:
            case Number():
                if bool(node.digits) == sense:
                    self.emit(Op.JUMP, node.at, label)
            case Unary(operator="not"):
                self.jump_if(node.operand, not sense, label)
            case Chain(operator="and" | "or"):
                deciding, skip = node.operator == "or", Label()
                *others, last = node.operands
                for operand in others:
                    self.jump_if(operand, deciding, label if deciding == sense else skip)
                self.jump_if(last, sense, label)
                self.place(skip)
            case Chain() if node.operator in syntax.COMPARISONS:
                self._compare(node.first, node.links[0], sense, label)
            case _:
                self._jump_if_zero(self.value(node, False), not sense, label, node.at)
        self.release(mark)

    def _compare(self, first: Expression, link: syntax.Link, sense: bool, label: Label) -> None:
        at, real = link.at, first.real or link.operand.real
        sense ^= link.operator in ("!=", "<=", ">=")
        is_equality, is_less = link.operator in ("==", "!="), link.operator in ("<", ">=")
        low, high = (first, link.operand) if is_less else (link.operand, first)
        if _is_zero(low) and is_equality:
            self._jump_if_zero(self.value(high, real), sense, label, at)
        elif _is_zero(low) and real:
            self.branch(Op.IF_POSITIVE, at, sense, label, self.value(high, real))
        else:
            left, right = self.value(first, real), self.value(link.operand, real)
            if not is_equality:
                left, right = (left, right) if is_less else (right, left)
                operations.jump_if_less(self, left, right, sense, label, at)
            elif real:
                self._jump_if_zero(operations.difference(self, left, right, at), sense, label, at)
            else:
                self.branch(Op.IF_EQUAL, at, sense, label, left, right)

    def _jump_if_zero(self, cell: Cell, sense: bool, label: Label, at: int) -> None:
        if cell.real:
            self.branch(Op.IF_ZERO, at, sense, label, cell)
        elif sense:
            self.emit(Op.IF_EQUAL, at, cell, self.memory.word(0, at), label)
        else:
            self.emit(Op.IF_LESS, at, self.memory.word(0, at), cell, label)

    def sizes_of(self, node: Reference) -> list[Cell]:
        """Those of the array, or of the row, that a reference leaves."""
        return self.unit.arrays[node.variable].sizes[len(node.indices) :]

    def address(self, node: Reference) -> Cell:
        """Of an element or a row. That of a row which a loop keeps is computed before the loop."""
        array, mark = self.unit.arrays[node.variable], len(self.held)
        address = array.base
        loop = self.loops[-1] if self.loops and not self.memory.paused else None
        if loop and node.variable.at > loop.node.at:
            loop = None
        for axis, index in enumerate(node.indices):
            offset = self.value(index, False)
            if self.below.get(offset) != array.sizes[axis]:
                name = (
                    node.name if node.variable.rank == 1 else f"dimension {axis + 1} of {node.name}"
                )
                self.emit(Op.BOUND, index.at, offset, array.sizes[axis], (name,))
            if axis < len(array.strides):
                if loop and _is_kept(index, loop):
                    address = self._hoist(loop, (address, offset, array.strides[axis]), node.at)
                    continue
                loop, held = None, len(self.held)
                offset = self.result(
                    Op.WORD_MUL, node.at, False, None, held, offset, array.strides[axis]
                )
            address = self.result(Op.WORD_ADD, node.at, False, None, mark, address, offset)
        return array.pointer(address)

    def _hoist(self, loop: OpenLoop, row: tuple[Cell, Cell, Cell], at: int) -> Cell:
        if row not in loop.row_addresses:
            base, index, stride = row
            cell = loop.row_addresses[row] = self.reserve(False)
            loop.hoisted += (
                (Op.WORD_MUL, at, cell, index, stride),
                (Op.WORD_ADD, at, cell, base, cell),
            )
        return loop.row_addresses[row]

    def call(self, node: Call, function: syntax.Function) -> Signature:
        mark, callee = len(self.held), self.unit.signature(function)
        in_place = function is not self.function and not node.nested
        moves: dict[Cell, Cell] = {}
        for argument, declared, cells in zip(
            node.arguments, function.parameters, callee.parameters, strict=True
        ):
            if isinstance(argument, Reference) and declared.sizes:
                sources = [self.address(argument), *self.sizes_of(argument)]
            else:
                sources = [self.value(argument, declared.real, cells[0] if in_place else None)]
            for target, source in zip(cells, sources, strict=True):
                if moves.get(source, source) != source:  # an earlier argument overwrites it
                    source = self.move(self.take(source.real), source, node.at)
                moves[target] = source
        recursive = self.unit.calls.is_recursive(self.function, function)
        self.emit(Op.ENTER, node.at, PendingCall(callee, list(moves.items()), recursive))
        self.used_stacks |= {False, True}
        self.release(mark)
        return callee


def _is_scalar(node: Expression) -> TypeGuard[Reference]:
    return isinstance(node, Reference) and not node.indices


def _is_kept(index: Expression, loop: OpenLoop) -> bool:
    return isinstance(index, Number) or (_is_scalar(index) and loop.keeps(index.variable))


def _is_zero(node: Expression) -> bool:
    return isinstance(node, Number) and node.digits == 0
