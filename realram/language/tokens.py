"""From text to tokens. This is where a line end does or does not end a statement."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from circuits.support.settings import past_limit, settings
from realram.language.sources import Mistake, Source

# Beyond letters and digits, a name may hold combining marks, which many scripts need.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff\u1dc0-\u1dff\u20d0-\u20ff"
NAME = rf"[^\W\d][\w{_MARKS}]*"
STRING = r'"(?:[^"\\\n]|\\.)*"'
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    rf"""[^\S\n]*(?:\#.*)?(?:
        (?P<NAME>{NAME})
      | (?P<NUMBER>0[xX][0-9a-fA-F]+|0[bB][01]+
          |(?:{_DIGITS}(?:\.(?!\.)(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][+-]?[0-9]+)?)
      | (?P<STRING>{STRING})
      | (?P<END>[\n;]|\Z)
      | (?P<SIGN>\.\.|->|\*\*|&&|\|\||(?://|<<|>>|[-+*/%&|^<>=!])=?|.)
    )""",
    re.VERBOSE,
)
_KINDS = {
    text: kind
    for kind, texts in {
        "TYPE": "real word",
        "UPDATE": "+= -= *= /= //= %= &= |= ^= <<= >>=",
        "BINARY": "or and == != < <= > >= | ^ & << >> + * / // % **",
        "PREFIX": "not ~",
        "MINUS": "-",
    }.items()
    for text in texts.split()
}
# These are keywords only before what their pattern matches, and names elsewhere.
_SOFT = {
    **dict.fromkeys(("param", "input", "output"), re.compile(r"[^\S\n]+(?!(?:in|and|or)\b)\w")),
    "import": re.compile(r"[^\S\n]*[\"'\w]"),
    "default": re.compile(r"\s*\{"),
    "reverse": re.compile(r"(?!\s*\.\.)"),
}
# The words that a program which is written for others to run does not use as names.
RESERVED = frozenset(
    "abs and break continue default else fn for if import in input max min mulhi not or output "  # noqa: SIM905
    "param print real require return reverse while word".split()
)
_HEADERS = frozenset({"if", "else", "while", "for", "fn", "default"})
_BETWEEN_STATEMENTS = frozenset({"", "{", "}"})


class Token(NamedTuple):
    type: str
    text: str
    at: int


class Scanner:
    """`terminals` names the grammar's terminal for each keyword and sign that it spells out."""

    def __init__(self, source: Source, terminals: dict[str, str]) -> None:
        self._source = source
        self._kinds = terminals | _KINDS
        self.brackets: list[Token] = []  # those that are open

    def __iter__(self) -> Iterator[Token]:
        kinds, brackets, start = self._kinds, self.brackets, self._source.start
        last = ""  # the text of the token before, within the statement
        awaits_block = False
        for match in _TOKEN.finditer(self._source.text):
            kind = str(match.lastgroup)
            text, at = match[kind], start + match.start(kind)
            if kind == "END":
                in_brackets = text != ";" and brackets and brackets[-1].text != "{"
                awaited = awaits_block and text == "\n" and self._block_follows(match.end())
                if not (last in _BETWEEN_STATEMENTS or last == "else" or in_brackets or awaited):
                    last = ""
                    yield Token(kind, text, at)
                continue
            if text not in _SOFT:
                kind = kinds.get(text, kind)
            elif self._is_keyword(text, last, match.end()):
                kind = kinds.get(text, "ROLE")
            token = Token(kind, text, at)
            if text == "}" and last not in _BETWEEN_STATEMENTS:
                yield Token("END", text, at)
            yield token
            if text in "([{":
                brackets.append(token)
                awaits_block &= text != "{"
                if len(brackets) > settings().max_nesting:
                    raise Mistake(too_deep(), at)
            elif text in ")]}":
                brackets.pop()
            elif text in _HEADERS and kind != "NAME":
                awaits_block = True
            last = text
        yield Token("$END", "", start + len(self._source.text.rstrip()))

    def _block_follows(self, offset: int) -> bool:
        return re.compile(r"\s*\{").match(self._source.text, offset) is not None

    def _is_keyword(self, word: str, last: str, end: int) -> bool:
        if word == "default":
            fits = last == "]" or (last.isidentifier() and last not in self._kinds)
        else:
            fits = last == "in" if word == "reverse" else last in _BETWEEN_STATEMENTS
        return fits and _SOFT[word].match(self._source.text, end) is not None


def too_deep() -> str:
    return past_limit("max_nesting", "the source is nested too deeply")


def unquoted(string: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", string[1:-1])


def quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
