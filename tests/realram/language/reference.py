"""A plain evaluator, on ints and Fractions, for the trees of random_programs.py."""

import ast
import operator
from collections import ChainMap
from fractions import Fraction

import numpy as np

OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.Pow: "**",
}
FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda left, right: left << min(right, 64),
    ">>": operator.rshift,
    "**": operator.pow,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
EITHER_TYPE = {"abs": abs, "min": min, "max": max, "real": Fraction}


class Stop(Exception):
    """A fault, with a word that its message must hold."""


class TooLong(Exception):
    pass


class Leave(Exception):
    """break, continue or return, and the value returned."""


def is_real(node):
    match node:
        case ast.Constant(value):
            return isinstance(value, float)
        case ast.Name(name) | ast.Subscript(ast.Name(name)):
            return name[0] in "rR"
        case ast.BinOp(left, op, right):
            return isinstance(op, ast.Div) or is_real(left) or is_real(right)
        case ast.UnaryOp(ast.USub(), operand):
            return is_real(operand)
        case ast.IfExp(_, value, otherwise):
            return is_real(value) or is_real(otherwise)
        case ast.Call(ast.Name(name), arguments):
            inside = name in EITHER_TYPE and any(map(is_real, arguments))
            return inside or name == "real" or name[0] == "g"
    return False


class Reference:
    """Every variable is a NumPy array of objects; a scalar has no dimensions."""

    def __init__(self, values, word_size):
        self.given, self.word_size = values, word_size
        self.top = {}
        self.scope = ChainMap(self.top)
        self.functions, self.outputs, self.printed = {}, [], []
        self.result_is_real = True
        self.fuel = 3000

    def run(self, statements):
        try:
            for statement in statements:
                self.execute(statement)
        except Leave as leave:
            return leave.args[1], {name: self.top[name].tolist() for name in self.outputs}

    def block(self, statements, **declared):
        outer, self.scope = self.scope, self.scope.new_child(declared).new_child()
        try:
            for statement in statements:
                self.execute(statement)
        finally:
            self.scope = outer

    def execute(self, statement):
        match statement:
            case "declare", role, name, sizes, value:
                array = np.zeros([self.word(size) for size in sizes], object)
                if role in ("param", "input"):
                    read = Fraction if name[0] in "rR" else int
                    array[...] = np.frompyfunc(read, 1, 1)(np.array(self.given[name], object))
                elif value:
                    array[...] = np.array(self.value(value, name[0] in "rR"), object)
                self.scope[name] = array
                self.outputs += [name] * (role == "output")
            case "function", name, parameters, body:
                self.functions[name] = parameters, body
            case "assign", target, sign, value:
                cell, real = self.view(target), is_real(target)
                old, new = cell.item(), self.value(value, real)
                cell[...] = self.apply(sign, old, new, real) if sign else new
            case "if", arms, otherwise:
                self.block(next((body for test, body in arms if self.word(test)), otherwise))
            case "copy", target, source:
                self.scope[target][...] = self.scope[source]
            case "for", name, order, start, stop, step, body:
                counts = range(self.word(start), self.word(stop), self.word(step) if step else 1)
                for i in reversed(counts) if order else counts:
                    if self.breaks(body, **{name: np.array(i, object)}):
                        break
            case "while", condition, body:
                while self.word(condition) and not self.breaks(body):
                    pass
            case "block", body:
                self.block(body)
            case "print", values:
                self.printed.append(" ".join([str(self.value(v, is_real(v))) for v in values]))
            case "call", call:
                self.call(call.func.id, call.args)
            case "return", value:
                raise Leave("return", value and self.value(value, self.result_is_real))
            case _:
                raise Leave(*statement)

    def breaks(self, body, **declared):
        try:
            self.block(body, **declared)
        except Leave as leave:
            if leave.args[0] == "return":
                raise
            return leave.args[0] == "break"
        return False

    def view(self, node):
        if isinstance(node, ast.Name):
            return self.scope[node.id]
        array = self.scope[node.value.id]
        for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
            position = self.word(index)
            if position >= len(array):
                raise Stop("out of bounds")
            array = array[position, ...]
        return array

    def call(self, name, arguments):
        parameters, body = self.functions[name]
        frame = {
            each: self.view(argument)
            if sizes
            else np.array(self.value(argument, each[0] == "r"), object)
            for (each, sizes), argument in zip(parameters.items(), arguments, strict=True)
        }
        outer = self.scope, self.result_is_real
        self.scope, self.result_is_real = ChainMap(frame, self.top), name[0] == "g"
        try:
            for each, sizes in parameters.items():
                if frame[each].shape != tuple(map(self.word, sizes)):
                    raise Stop("shape")
            return self.block(body)
        except Leave as leave:
            return leave.args[1]
        finally:
            self.scope, self.result_is_real = outer

    def word(self, node):
        return self.value(node, False)

    def apply(self, sign, left, right, real):
        if sign in ("/", "//", "%") and right == 0:
            raise Stop("zero")
        if not real:
            return FUNCTIONS[sign](left, right) % 2**self.word_size
        result = FUNCTIONS[sign](Fraction(left), right)
        if max(abs(result.numerator), result.denominator).bit_length() > 4000:
            raise TooLong
        return result

    def value(self, node, real):
        self.fuel -= 1
        if not self.fuel:
            raise TooLong
        match node:
            case ast.Constant(value):
                return Fraction(str(value)) if real else value
            case ast.List(items):
                return [self.value(item, real) for item in items]
            case ast.Name() | ast.Subscript():
                return self.view(node).item()
            case ast.BinOp(left, op, right):
                sign = OPERATORS[type(op)]
                real = real and sign in ("+", "-", "*", "/", "**")
                operands = self.value(left, real), self.value(right, real and sign != "**")
                return self.apply(sign, *operands, real)
            case ast.UnaryOp(ast.USub(), operand):
                return self.apply("-", 0, self.value(operand, real), real)
            case ast.UnaryOp(ast.Invert(), operand):
                return 2**self.word_size - 1 - self.word(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return int(not self.word(operand))
            case ast.IfExp(condition, value, otherwise):
                return self.value(value if self.word(condition) else otherwise, real)
            case ast.Call(ast.Name("len"), [array]):
                return len(self.view(array))
            case ast.BoolOp(op, operands):
                return int((all if isinstance(op, ast.And) else any)(map(self.word, operands)))
            case ast.Compare(left, [op], [right]):
                real = is_real(left) or is_real(right)
                return int(FUNCTIONS[type(op)](self.value(left, real), self.value(right, real)))
            case ast.Call(ast.Name("mulhi"), [left, right]):
                return self.word(left) * self.word(right) >> self.word_size
            case ast.Call(ast.Name(name), arguments) if name in EITHER_TYPE:
                return EITHER_TYPE[name](*[self.value(each, real) for each in arguments])
        return self.call(node.func.id, node.args)
