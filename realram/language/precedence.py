"""From a flat list of operands and operators to a tree, by Python's precedence."""

from circuits.support.settings import settings
from realram.language.sources import Mistake
from realram.language.syntax import EXACT, Chain, Expression, Link, Unary
from realram.language.tokens import Token, too_deep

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


class Precedence:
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
