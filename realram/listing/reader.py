"""From a listing to an executable."""

import re
from dataclasses import replace

from circuits.support.wording import suggestion
from realram.compiler.driver import compile_source
from realram.executable import Declaration, Executable, Location, Routine
from realram.language.sources import Mistake, Source, Sources
from realram.language.tokens import NAME, STRING
from realram.library import find_import
from realram.listing.rows import REAL_CELL, WORD_CELL, Rows, cell
from realram.machine.instructions import Cell, Code

_CODE = re.compile(rf'(?:[^"#]+|{STRING}|")*')
_HEADER = re.compile(r"(?:param|input|output|const|free)\s+[^\s:]")
_DECLARATION = re.compile(
    rf"""(?P<role>\w+) \s+ (?P<type>real|word) \s+ (?P<name>(?>{NAME})) (?P<rest>[^;{{"]*?)
    \s at \s+ (?P<location>{WORD_CELL}|{REAL_CELL}|[WR]\s*\[\s*(?P<pointer>{WORD_CELL})\s*\])
    (?P<default>\s+ default \s* \{{)?""",
    re.VERBOSE,
)
_FREE = re.compile(rf"free\s+(words|reals)\s+at\s+({WORD_CELL})")


def read_listing(sources: Sources, source: Source, word_size: int) -> Executable:
    with sources.explaining():
        return _Reader(sources, source, word_size).executable()


class _Reader:
    def __init__(self, sources: Sources, source: Source, word_size: int) -> None:
        self._sources, self._source, self._word_size = sources, source, word_size
        self._locations: dict[str, Location] = {}
        self._free: dict[bool, Cell] = {}
        self._defaults: dict[str, Code] = {}
        self._declared: dict[str, tuple[re.Match[str], int]] = {}

    def executable(self) -> Executable:
        rows = main = Rows(self._sources, self._word_size, is_default=False)
        name = ""
        for text, start in zip(self._source.lines, self._source.line_starts, strict=False):
            line = _CODE.findall(text)[0].strip()
            at = start + text.find(line)
            if rows is not main and line == "}":
                self._defaults[name], rows = rows.code(at, {}), main
            elif rows is not main or not _HEADER.match(line):
                rows.read(line, at)
            elif free := _FREE.fullmatch(line):
                self._free[free[1] == "reals"] = cell(free[2], at)
            elif (match := self._declare(line, at))["default"]:
                name, rows = match["name"], Rows(self._sources, self._word_size, is_default=True)
        if rows is not main:
            raise Mistake("this default block is never closed", self._declared[name][1])
        scalars = {
            self._locations[name].cell: name
            for name, (match, _) in self._declared.items()
            if not match["pointer"] and not match["rest"].lstrip().startswith("[")
        }
        code = main.code(len(self._source.text.rstrip()), scalars)
        return Executable(self._declarations(), Routine(code, self._locations, self._free))

    def _declare(self, line: str, at: int) -> re.Match[str]:
        match = _DECLARATION.fullmatch(line)
        if not match or match["role"] == "free":
            examples = "'param word n at W[0]', 'input real x[n] at R[8]' or 'free reals at W[1]'"
            raise Mistake(f"a line of the header looks like {examples}", at)
        name, where = match["name"], at + match.start("location")
        if name in self._declared:
            raise Mistake(f"'{name}' is already declared", at + match.start("name"))
        if (match["location"][0] == "R") != (match["type"] == "real"):
            raise Mistake("words lie in W, and reals in R", where)
        if match["default"] and (match["role"] == "output" or "=" in match["rest"]):
            raise Mistake(f"'{name}' cannot have this default", at + match.start("default") + 1)
        if match["role"] == "const" and not (match["default"] or "=" in match["rest"]):
            raise Mistake("a const needs a value or a default block", at)
        pointer = match["pointer"]
        self._locations[name] = Location(cell(pointer or match["location"], where), bool(pointer))
        self._declared[name] = match, at
        return match

    def _declarations(self) -> tuple[Declaration, ...]:
        found = []
        for each in self._compiled_header():
            if each.name in self._declared:
                each = replace(each, role=self._declared[each.name][0]["role"])
            found.append(each)
        words = [d.name for d in found if not (d.real or d.shape or d.role == "output")]
        loaded: dict[str, Location] = {}
        for i, each in enumerate(found):
            if each.role == "output":
                found[i] = replace(each, shape=_output_shape(*self._declared[each.name], words))
            elif each.name in self._locations:
                own = {each.name: self._locations[each.name]}
                if each.name in self._defaults:
                    default = Routine(self._defaults[each.name], loaded | own, self._free)
                    found[i] = replace(each, default=default)
                loaded |= {} if each.is_variable else own
        return tuple(found)

    def _compiled_header(self) -> tuple[Declaration, ...]:
        """Up to `at`, a declaration is in the structured language, so its compiler reads it."""
        lines = [""] * len(self._source.lines)
        for match, at in self._declared.values():
            _, line, column, _ = self._sources.place(at)
            text = match.string[: match.end("name" if match["role"] == "output" else "rest")]
            lines[line - 1] = " " * (column - 1) + re.sub("^const", "param", text)
        sources = Sources()
        header = sources.add(self._source.name, "\n".join(lines))
        return compile_source(sources, header, find_import, self._word_size).declarations


def _output_shape(match: re.Match[str], at: int, words: list[str]) -> tuple[int | str | Cell, ...]:
    rest, where = match["rest"].strip(), at + match.start("rest")
    if rest and (rest[0], rest[-1]) != ("[", "]"):
        raise Mistake("expected the sizes of the output in [ ], or 'at'", where)
    shape: list[int | str | Cell] = []
    for size in map(str.strip, rest[1:-1].split(",") if rest else ()):
        if re.fullmatch(WORD_CELL, size):
            shape.append(cell(size, where))
        elif re.fullmatch("[0-9]{1,18}", size):
            shape.append(int(size))
        elif size in words:
            shape.append(size)
        else:
            cause = "the size of an output is a number, a declared word or a cell of W"
            raise Mistake(cause + suggestion(size, words), where)
    return tuple(shape)
