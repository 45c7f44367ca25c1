"""Building the syntax tree: what the parser makes of each rule of grammar.lark."""

from itertools import pairwise
from typing import Any

from flint import fmpz

from circuits.support.errors import InputError
from circuits.support.rationals import to_rational
from circuits.support.settings import settings
from realram.language import syntax
from realram.language.sources import Mistake
from realram.language.syntax import EXACT, Block, Chain, Declaration, Expression, Link, Span, Unary
from realram.language.tokens import Token, too_deep, unquoted

Children = list[Any]

# From the loosest operators to the tightest, as in Python.
_ORDER = (
    "or",
    "and",
    "not",
    "== != < <= > >=",
    "|",
    "^",
    "&",
    "<< >>",
    "+ -",
    "* / // %",
    "~",
    "**",
)
_LEVEL = {operator: level for level, row in enumerate(_ORDER) for operator in row.split()}


class TreeBuilder:
    def _listed(self, children: Children) -> Children:
        return children

    start = parameters = arguments = _listed

    def import_file(self, children: Children) -> syntax.Import:
        return syntax.Import(children[1].at, unquoted(children[1].text))

    def function(self, children: Children) -> syntax.Function:
        name, parameters, result, body = children
        return syntax.Function(name.at, name.text, parameters, result and result.text, body)

    def parameter(self, children: Children) -> Declaration:
        return self.declaration([None, *children])

    def block(self, children: Children) -> Block:
        return Block(children)

    def declaration(self, children: Children) -> Declaration:
        role, kind, name, sizes, *rest = children
        expressions, spans = sizes or ([], [])
        value = rest[1] if len(rest) > 1 else None
        span = (rest[0].at + 1, rest[2].at) if len(rest) > 2 else (0, 0)
        real = kind.text == "real"
        return Declaration(
            name.at, role and role.text, real, name.text, expressions, spans, value, span
        )

    def sizes(self, children: Children) -> tuple[list[Expression], list[Span]]:
        return children[1::2], [(left.at + 1, right.at) for left, right in pairwise(children[::2])]

    def assignment(self, children: Children) -> syntax.Assignment:
        target, sign, value, _ = children
        return syntax.Assignment(sign.at, target, sign.text[:-1], value)

    def call_statement(self, children: Children) -> syntax.Call:
        return children[0]

    def if_chain(self, children: Children) -> syntax.If:
        return syntax.If(list(zip(children[:-1:2], children[1::2], strict=True)), children[-1])

    def while_loop(self, children: Children) -> syntax.While:
        keyword, condition, body = children
        return syntax.While(keyword.at, body, condition)

    def for_loop(self, children: Children) -> syntax.For:
        _, name, _, reverse, start, _, stop, *_, step, body = children
        return syntax.For(name.at, body, name.text, reverse is not None, start, stop, step)

    def jump(self, children: Children) -> syntax.Jump:
        return syntax.Jump(children[0].at, children[0].text)

    def return_value(self, children: Children) -> syntax.Return:
        return syntax.Return(children[0].at, children[1])

    def require(self, children: Children) -> syntax.Require:
        keyword, condition, *_, message, _ = children
        text = unquoted(message.text) if message else "this requirement does not hold"
        return syntax.Require(keyword.at, condition, text)

    def print(self, children: Children) -> syntax.Print:
        return syntax.Print(children[0].at, children[2])

    def expression(self, children: Children) -> Expression:
        value, condition, otherwise = children
        return syntax.Conditional(value.at, condition, value, otherwise) if condition else value

    def operations(self, children: Children) -> Expression:
        return children[0] if len(children) == 1 else _Precedence(children).tree()

    def number(self, children: Children) -> syntax.Number:
        return _number(children[0])

    def text(self, children: Children) -> syntax.Text:
        return syntax.Text(children[0].at, unquoted(children[0].text))

    def reference(self, children: Children) -> syntax.Reference:
        return syntax.Reference(children[0].at, children[0].text, children[1:])

    def call(self, children: Children) -> syntax.Call:
        name, arguments = children
        return syntax.Call(name.at, name.text, arguments)

    def array(self, children: Children) -> syntax.ArrayLiteral:
        return syntax.ArrayLiteral(children[0].at, children[1])


def _number(token: Token) -> syntax.Number:
    text = token.text.replace("_", "").lower()
    if text.startswith(("0x", "0b")):
        return syntax.Number(token.at, int(text, 0), 0)
    mantissa, _, exponent = text.partition("e")
    if exponent:
        try:
            to_rational(text)
        except InputError as error:
            raise Mistake(str(error), token.at) from None
    whole, _, decimals = mantissa.partition(".")
    shift = int(fmpz(exponent.lstrip("+") or "0")) - len(decimals)
    return syntax.Number(token.at, int(fmpz(whole + decimals)), shift, real=not text.isdigit())


class _Precedence:
    """From a flat list of operands and operators to a tree, by precedence climbing."""

    def __init__(self, items: list[Token | Expression]) -> None:
        self._items = items[::-1]

    def tree(self, lowest: int = 0, depth: int = 0) -> Expression:
        """Take an operand, and all operators after it that bind at least as tightly as `lowest`."""
        left = self._operand(lowest, depth)
        while (level := self._next_level()) >= lowest:
            links: list[Link] = []
            while self._next_level() == level:
                sign = self._items.pop()
                assert isinstance(sign, Token)
                if links and level == _LEVEL["<"]:
                    cause = "comparisons do not chain: write 'a < b and b < c'"
                    raise Mistake(cause, sign.at)
                if sign.text == "**":
                    right = self.tree(_LEVEL["~"], depth + 1)
                else:
                    right = self.tree(level + 1, depth)
                links.append(Link(sign.at, sign.text, right))
            left = _chain(left, links)
        return left

    def _operand(self, lowest: int, depth: int) -> Expression:
        item = self._items.pop()
        if depth > settings().max_nesting:
            raise Mistake(too_deep(), item.at)
        if not isinstance(item, Token):
            return item
        level = _LEVEL["not" if item.text == "not" else "~"]
        if level < lowest:
            raise Mistake("put this 'not' and its operand in parentheses", item.at)
        return Unary(item.at, item.text, self.tree(level, depth + 1))

    def _next_level(self) -> int:
        following = self._items[-1] if self._items else None
        return _LEVEL[following.text] if isinstance(following, Token) else -1


def _chain(first: Expression, links: list[Link]) -> Chain:
    """In `a * b // c * d`, all up to the last // or % is a word, whatever the whole is."""
    cut = len(links)
    while cut and links[cut - 1].operator in EXACT:
        cut -= 1
    if 0 < cut < len(links):
        first, links = Chain(first.at, first, links[:cut]), links[cut:]
    return Chain(first.at, first, links)
