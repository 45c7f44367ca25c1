"""Random well-typed programs, as trees and as text.

A statement is a tuple that starts with its kind. An expression is a tree of Python's own `ast`,
and Python prints it, so its parentheses are those of Python's precedence. A name starts with its
type: w or r for a scalar, W or R for an array, f for a function that returns a word, g for one
that returns a real, and p for one that returns nothing.
"""

import ast
from itertools import count
from typing import NamedTuple

from hypothesis import strategies as st

from tests.realram.language.random_expressions import Expressions

TYPES = {"w": "word", "r": "real"}
RESULTS = {"f": " -> word", "g": " -> real", "p": ""}
TOGGLE = "declare", "", "wt", [], None  # it stays 0 or 1, so it can be a bare index or bound


class Case(NamedTuple):
    statements: list
    values: dict
    word_size: int

    def __repr__(self):
        return f"\n{text_of(self.statements)}\n# {self.values}, w = {self.word_size}"


def cases():
    """One draw makes a whole case, which is cheap; smaller bytes give simpler programs."""
    return st.binary(min_size=1500, max_size=1500).map(lambda data: Generator(data).case())


def tree(text):
    return ast.parse(text, mode="eval").body


class Generator(Expressions):
    def __init__(self, data):
        super().__init__(data)
        self.numbers, self.loops = count(), 0

    def new(self, kind):
        return f"{kind}{next(self.numbers)}"

    def case(self):
        largest = 2**self.word_size - 1
        ties = ["0", "1", "1/2", "-1/2", "1/3", "1/10", "2"]
        size = 1 + self.below(3)
        values = {"wn": size, "wa": self.pick([0, 1, 5, largest, largest // 2])}
        values |= {"ra": self.pick(ties), "Rx": [self.pick(ties) for _ in range(size)]}
        self.visible = {"wn": [], "wa": [], "ra": [], "Rx": ["wn"]}
        self.fixed = {"wn"}
        roles = ["param", "input", "input", "input"]
        statements = [
            ("declare", role, name, list(map(tree, sizes)), None)
            for role, (name, sizes) in zip(roles, self.visible.items(), strict=True)
        ]
        self.visible |= {"Wm": ["2", "2"], "wt": []}
        self.fixed.add("wt")
        statements += [("declare", "output", "Wm", [tree("2")] * 2, None), TOGGLE]
        statements += [self.declaration("output", kind) for kind in "wrWR"]
        for _ in range(self.below(4)):
            kinds = [self.pick("wrWR") for _ in range(self.below(4))]
            parameters = [(self.new(k), k.isupper() and 1 + self.below(2)) for k in kinds]
            self.functions[self.new(self.pick("fgp"))] = parameters
        statements += [self.function(name) for name in self.functions]
        statements += self.calls(1)
        statements += [self.statement(3) for _ in range(2 + self.below(5))]
        statements += [self.declaration("output", kind) for kind in "WR"]
        statements.append(("return", tree(self.real(2))))
        return Case(statements, values, self.word_size)

    def function(self, name):
        outer, self.inside = dict(self.visible), name
        parameters = {"wd": []}
        for parameter, rank in self.functions[name]:
            sizes = [self.new("w") for _ in range(rank)]
            parameters |= {size: [] for size in sizes} | {parameter: sizes}
            self.fixed.update(sizes)
        self.visible |= parameters
        self.fixed.add("wd")
        functions, self.functions = self.functions, {}
        shown = "print", [tree(each) for each, sizes in parameters.items() if not sizes]
        body = [("if", [(tree("wd == 0"), [shown, self.leave()])], [])]
        self.functions = functions
        body += [TOGGLE] * self.below(2)
        body += [self.statement(2) for _ in range(1 + self.below(3))]
        body += self.calls(self.below(3))
        body += [self.leave()] * (name[0] != "p")
        self.visible, self.inside = outer, None
        return "function", name, {p: list(map(tree, s)) for p, s in parameters.items()}, body

    def calls(self, count):
        return [("call", tree(call)) for _ in range(count) if (call := self.call("fgp", 1))]

    def leave(self):
        kind = self.inside[0] if self.inside else "g"
        return "return", None if kind == "p" else tree(self.value("w" if kind == "f" else "r"))

    def block(self, depth, **declared):
        outer = dict(self.visible)
        self.visible |= declared
        statements = [self.statement(depth - 1) for _ in range(1 + self.below(3))]
        self.visible = outer
        return statements

    def statement(self, depth):
        match self.below(16 if depth else 9):
            case 1 if self.below(2):
                target = self.pick(self.names("W") + self.names("R"))
                sources = self.names("W") + self.names("R") * (target[0] == "R")
                alike = [name for name in sources if self.visible[name] == self.visible[target]]
                return "copy", target, self.pick(alike)
            case 2:
                addition = "assign", tree("Wm[wt, 1]"), "+", tree(self.word(1))
                return "block", [addition, ("assign", tree("wt"), "^", tree("1"))]
            case 3:
                return self.declaration("", self.pick("wrWR"))
            case 4:
                return self.scratch_array()
            case 5:
                return "print", [tree(self.word(2)), tree(f"real({self.real(2)})")]
            case 6 if call := self.call("fgp", 2):
                return "call", tree(call)
            case 7 if self.loops:
                return "if", [(tree(self.condition(1)), [(self.pick(["break", "continue"]),)])], []
            case 8 if self.inside:
                return "if", [(tree(self.condition(1)), [self.leave()])], []
            case 9 | 10:
                arms = range(1 + self.below(2))
                arms = [(tree(self.condition(2)), self.block(depth)) for _ in arms]
                return "if", arms, self.block(depth) if self.below(2) else []
            case 11 | 12 | 13 | 14:
                return self.loop(depth)
            case 15:
                shadowing = ("declare", "", "ra", [], tree(self.real(1)))
                return "block", [shadowing, *self.block(depth)]
        return self.assignment()

    def scratch_array(self):
        """A block that shows whether its array was zero, and leaves that memory dirty."""
        _, _, name, _, _ = declaration = self.declaration("", self.pick("WR"))
        element = tree(f"{name}[{', '.join(self.indices(self.visible.pop(name), 0))}]")
        return "block", [declaration, ("assign", element, "+", tree("3")), ("print", [element])]

    def loop(self, depth):
        counter, kind = self.new("w"), self.pick(["", "", "reverse ", "while"])
        if kind == "while" or self.below(4):
            self.fixed.add(counter)
        start = self.pick(["0", "0", "1", "wt", f"{self.word(1)} % 3"])
        sizes = [size for sizes in self.visible.values() for size in sizes]
        stop = self.pick([*sizes, "wt", f"{self.word(1)} % 4"])
        if kind != "while" and counter in self.fixed:
            self.stops[counter] = stop
        condition = f"{counter} < {stop} and ({self.condition(1)} or {counter} == 0)"
        self.loops += 1
        body = self.block(depth, **{counter: []})
        self.loops -= 1
        if kind != "while":
            step = self.pick([None, None, None, "2", "wt + 1", str(2**self.word_size - 1)])
            return "for", counter, kind, tree(start), tree(stop), step and tree(step), body
        loop = "while", tree(condition), [("assign", tree(counter), "+", tree("1")), *body]
        return "block", [("declare", "", counter, [], None), loop]

    def declaration(self, role, kind):
        name, sizes, value = self.new(kind), [], None
        if kind.isupper():
            sizes = [
                self.pick(["2", "wn", "3", "wn + 1"]) for _ in range(self.pick([1, 1, 2, 2, 3]))
            ]
            sizes = sizes if self.word_size > 7 else sizes[:1]
            if sizes in (["2"], ["2", "2"]):
                rows = [f"[{self.value(kind, 1)}, {self.value(kind, 1)}]" for _ in sizes]
                value = tree(rows[0] if len(rows) == 1 else f"[{', '.join(rows)}]")
        elif self.below(3):
            value = tree(self.value(kind))
        self.visible[name] = sizes
        return "declare", role, name, list(map(tree, sizes)), value

    def assignment(self):
        kind = self.pick("wr")
        free = [name for name in self.names(kind) if name not in self.fixed]
        target = self.element(kind.upper(), 1) if self.below(2) else self.pick(free)
        operators = ["", "", *"+-*", *("/" if kind == "r" else ["//", *"%&|^", "<<", ">>"])]
        operator, value = self.pick(operators), self.value(kind)
        if operator in ("/", "//", "%"):
            value = self.nonzero(value, kind)
        return "assign", tree(target), operator, tree(value)


def text_of(statements):
    return "\n".join(map(_line, statements))


def _typed(name, sizes):
    shape = f"[{', '.join(map(ast.unparse, sizes))}]" if sizes else ""
    return f"{TYPES[name[0].lower()]} {name}{shape}"


def _line(statement):
    def block(statements):
        return f"{{\n{text_of(statements)}\n}}"

    show = ast.unparse
    match statement:
        case "declare", role, name, sizes, value:
            return f"{role} {_typed(name, sizes)}" + (f" = {show(value)}" if value else "")
        case "function", name, parameters, body:
            listed = ", ".join(_typed(*each) for each in parameters.items())
            return f"fn {name}({listed}){RESULTS[name[0]]} {block(body)}"
        case "assign", target, operator, value:
            return f"{show(target)} {operator}= {show(value)}"
        case "if", arms, otherwise:
            chain = [f"if {show(condition)} {block(body)}" for condition, body in arms]
            return " else ".join(chain + [block(otherwise)] * bool(otherwise))
        case "copy", target, source:
            return f"{target} = {source}"
        case "for", name, order, start, stop, step, body:
            stride = f" step {show(step)}" if step else ""
            return f"for {name} in {order}{show(start)}..{show(stop)}{stride} {block(body)}"
        case "while", condition, body:
            return f"while {show(condition)} {block(body)}"
        case "block", body:
            return block(body)
        case "print", values:
            return f"print({', '.join(map(show, values))})"
        case "call", call:
            return show(call)
        case "return", value:
            return f"return {show(value) if value else ''}"
    return statement[0]
