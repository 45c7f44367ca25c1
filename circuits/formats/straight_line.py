"""`.ram`: a circuit as a straight-line program for p (Proposition 5.2)."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count, groupby, product
from math import prod

from circuits.formats.listing import batches
from circuits.ir.graph import Graph
from circuits.ir.operations import SYMBOLS, VAR, is_gate
from circuits.ir.variables import DescribedGraph
from circuits.queries.semantics import multilinear_graph

_RESERVED = (
    "abs and break continue default else fn for if import in input max min mulhi not or output"
    " param print real require return reverse while word"
)
_ELEMENT = re.compile(r"([^\W\d]\w*)(?:\[([0-9]{1,9}(?:,[0-9]{1,9})*)\])?")


def write(circuit: DescribedGraph) -> Iterator[bytes]:
    taken = {_stem(name) for name in circuit.table.names}
    declarations, inputs = _inputs(circuit.table.names, taken)
    notes = (f"# {_quoted(note)}" for note in circuit.notes)
    head = ["# A straight-line program for the polynomial of a circuit.", *notes, *declarations]
    yield "".join(f"{line}\n" for line in head).encode()
    prefix = "g"
    while any(stem.startswith(prefix) and stem[len(prefix) :].isdigit() for stem in taken):
        prefix += "_"
    yield from _statements(multilinear_graph(circuit.graph, circuit.table), inputs, prefix)


def _statements(graph: Graph, inputs: Sequence[str], prefix: str) -> Iterator[bytes]:
    leaves: dict[int, str] = {}

    def operand(node: int) -> str:
        return leaves.get(node) or f"{prefix}{node}"

    for batch in batches(graph):
        lines = []
        for node, op, a, b in batch:
            if is_gate(op):
                lines.append(f"real {prefix}{node} = {operand(a)} {SYMBOLS[op]} {operand(b)}\n")
            elif op == VAR:
                leaves[node] = inputs[a]
            else:
                lines.append(f"real {prefix}{node} = {graph.constants[a]}\n")
        yield "".join(lines).encode()
    yield f"return {operand(graph.output)}\n".encode()


def _inputs(names: Sequence[str], taken: set[str]) -> tuple[list[str], list[str]]:
    """The declarations, and how the program spells each variable.

    Scalars and whole arrays keep their names. Each run of other variables becomes a new array.
    """
    runs, declared = [], set()
    for stem, group in groupby(names, _stem):
        members = list(group)
        declaration = None if stem in declared else _declaration(stem, members)
        runs.append((declaration, members))
        declared.add(stem)
    fresh = (stem for number in count() if (stem := f"x{number or ''}") not in taken)
    lines, spellings = [], []
    for declaration, adjacent in groupby(runs, lambda run: run[0]):
        members = [name for _, run in adjacent for name in run]
        if declaration:
            lines.append(f"input real {declaration}")
            spellings += members
            continue
        stem = next(fresh)
        lines.append(f"input real {stem}[{len(members)}]")
        for index, name in enumerate(members):
            lines.append(f"# {stem}[{index}] is {_quoted(name)}")
            spellings.append(f"{stem}[{index}]")
    return lines, spellings


def _stem(name: str) -> str:
    return name.partition("[")[0]


def _declaration(stem: str, members: list[str]) -> str | None:
    """The declaration that gives exactly these names, in this order, if there is one."""
    last = _ELEMENT.fullmatch(members[-1])
    if not last or stem in _RESERVED.split() or not unicodedata.is_normalized("NFKC", stem):
        return None
    if not last[2]:
        return stem if members == [stem] else None
    shape = [int(index) + 1 for index in last[2].split(",")]
    if prod(shape) != len(members):
        return None
    elements = [f"{stem}[{','.join(map(str, at))}]" for at in product(*map(range, shape))]
    return f"{stem}{shape}" if members == elements else None


def _quoted(text: str) -> str:
    """On one line, whatever it holds."""
    return json.dumps(text, ensure_ascii=not text.isprintable())
