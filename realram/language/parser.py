"""From a source to its statements, or to a syntax error in the user's terms."""

import os
import sys
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from zlib import crc32

from lark import Lark, UnexpectedToken
from lark import __version__ as lark_version

from circuits.support.wording import suggestion
from realram.language.builder import Builder
from realram.language.sources import Mistake, Source
from realram.language.syntax import TopLevel
from realram.language.tokens import Scanner, Token

_FOREIGN = {
    "&&": "write 'and'",
    "||": "write 'or'",
    "!": "write 'not'",
    "elif": "write 'else if'",
    "def": "a function starts with 'fn'",
    "'": "text stands in double quotes",
    '"': "this text has no closing quote",
    **dict.fromkeys(("int", "float", "double", "let", "var"), "the types are 'word' and 'real'"),
}
_EXPECTED = {"TYPE": "'word' or 'real'", "STRING": "text in double quotes"}
_KEYWORDS = "param input output real word while for return require import fn else"


def parse_source(source: Source) -> list[TopLevel]:
    grammar = _grammar()
    spelled = {terminal.pattern.value: terminal.name for terminal in grammar.terminals}
    scanner = Scanner(source, spelled)
    parser = grammar.parse_interactive()
    before = token = Token("END", "", source.start)
    try:
        for token in scanner:
            statements = parser.feed_token(token)  # type: ignore[arg-type]
            before = token
    except UnexpectedToken as error:
        names = _EXPECTED | {name: f"'{text}'" for text, name in spelled.items()}
        expected = _expectation(error.expected, names, scanner.brackets)
        raise _syntax_error(source, token, before, expected, scanner.brackets) from None
    return statements


@cache
def _grammar() -> Lark:
    text = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    build = partial(Lark, text, parser="lalr", lexer="basic", transformer=Builder())
    # Lark's saved table is a pickle, so it goes only where compiled code does.
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = f"grammar-{crc32((text + lark_version + sys.version).encode()):08x}.lalr"
    for folder in Path(__file__).with_name("__pycache__"), Path(user_cache, "realram"):
        with suppress(OSError):
            if (folder / name).exists():
                return build(cache=str(folder / name))
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"{name}.{os.urandom(6).hex()}"  # no process sees half a table
            draft.touch()
            grammar = build(cache=str(draft))
            draft.replace(folder / name)
            return grammar
    return build()


def _expectation(terminals: set[str], names: dict[str, str], brackets: list[Token]) -> str:
    if "WHILE" in terminals:
        return "a statement"
    if "NUMBER" in terminals:
        return "an expression"
    if len(terminals) > 6:  # after an operand, where the table cannot tell what may follow
        closing = {"(": "')'", "[": "']'"}.get(brackets[-1].text if brackets else "")
        return f"an operator or {closing}" if closing else "an operator, '{' or the end of the line"
    if "NAME" in terminals and "TYPE" not in terminals:
        return "a name"
    terminals = terminals if brackets else terminals - {"RPAR", "RSQB", "COMMA"}
    wanted = sorted(names[terminal] for terminal in terminals if terminal in names)
    return " or ".join(wanted + ["the end of the line"] * ("END" in terminals))


def _syntax_error(
    source: Source, token: Token, before: Token, expected: str, brackets: list[Token]
) -> Mistake:
    if brackets:
        opening = brackets[-1]
        between = source.text[before.at - source.start : token.at - source.start]
        runs_on = opening.text != "{" and "\n" in between and not _is_closed(source, opening)
        if runs_on or token.type == "$END":
            return Mistake(f"syntax error: this '{opening.text}' is never closed", opening.at)
    for culprit in token, before:
        if culprit.text in _FOREIGN:
            return Mistake(f"syntax error: {_FOREIGN[culprit.text]}", culprit.at)
    found = {"\n": "the end of the line", "": "the end of the file"}.get(token.text)
    cause = f"syntax error: expected {expected}, but found {found or repr(token.text[:40])}"
    if token.text in ("fn", "import") and brackets:
        cause = f"syntax error: '{token.text}' stands at the top level only"
    elif token.text == "=" and before.type != "END":
        cause += "; to compare, write '=='"
    elif (before.text, token.text) == ("]", "["):
        cause += "; sizes stand in one pair of brackets, as in a[2, 3]"
    elif token.text in ("//", "/") and expected == "a statement":
        cause += "; a comment starts with '#'"
    elif (
        before.type == "NAME" and token.type in ("NAME", "TYPE", "NUMBER") and len(before.text) > 2
    ):
        cause += suggestion(before.text, _KEYWORDS.split())
    return Mistake(cause, token.at)


def _is_closed(source: Source, opening: Token) -> bool:
    rest = source.text[opening.at - source.start :]
    return rest.count(opening.text) <= rest.count(")" if opening.text == "(" else "]")
