"""What the parser makes of each rule of grammar.lark."""

from itertools import pairwise
from typing import Any

from flint import fmpz

from circuits.support.errors import InputError
from circuits.support.rationals import to_rational
from realram.language import syntax
from realram.language.precedence import Precedence
from realram.language.sources import Mistake
from realram.language.syntax import Block, Declaration, Expression, Span
from realram.language.tokens import Token, unquoted

Children = list[Any]


class Builder:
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
        _, name, _, reverse, start, _, stop, body = children
        return syntax.For(name.at, body, name.text, reverse is not None, start, stop)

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
        return children[0] if len(children) == 1 else Precedence(children).tree()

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
