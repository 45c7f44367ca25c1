"""A small graph's output, multiplied out into monomials."""

import re
from collections.abc import Sequence

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from circuits.formats.listing import nodes
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, MUL, OPERATIONS, VAR
from circuits.support.errors import LimitError
from circuits.support.settings import past_limit, settings

Monomial = tuple[tuple[int, int], ...]  # (variable, exponent)
_CELLS_PER_NODE = 200
_PLAIN_NAME = re.compile(r"[^\W\d]\w*(\[[\d,]+\])?|\(.*\)")


def expand(graph: Graph) -> list[tuple[Monomial, fmpq]]:
    """The terms of the output of a graph without division, by rising degree."""
    graph = graph.select(graph.output)
    used = sorted(set(graph.left[graph.op == VAR].tolist()))
    spent = 0

    def spend(cells: int) -> None:
        nonlocal spent
        spent += cells
        if spent > settings().max_memory:
            raise LimitError(
                past_limit("max_memory", "the polynomial is too large to multiply out")
            )

    spend(len(graph) * (_CELLS_PER_NODE + len(used)))
    ring = fmpq_mpoly_ctx.get(("x", len(used)), "lex")
    generators = dict(zip(used, ring.gens(), strict=True))
    values: list[fmpq_mpoly] = []
    for _, op, a, b in nodes(graph):
        if op in (VAR, CONST):
            values.append(generators[a] if op == VAR else ring.constant(graph.constants[a]))
            continue
        p, q = values[a], values[b]
        bits = p.leading_coefficient().height_bits() + q.leading_coefficient().height_bits()
        pairs = len(p) * len(q) if op == MUL else len(p) + len(q)
        spend(pairs * (1 + len(used) // 8 + bits // 32))
        values.append(OPERATIONS[op](p, q))
    result = values[graph.output]
    spend(len(result) * (_CELLS_PER_NODE + 20 * len(used)))
    terms = [
        (tuple((used[index], int(power)) for index, power in enumerate(powers) if power), factor)
        for powers, factor in result.terms()
    ]
    return sorted(terms, key=lambda term: sum(power for _, power in term[0]))


def operand_name(name: str) -> str:
    """A name such as `7` or `Age:0-3` goes in brackets, so that it is not read as arithmetic."""
    return name if _PLAIN_NAME.fullmatch(name) else f"[{name}]"


def polynomial_text(graph: Graph, variables: Sequence[str]) -> str:
    """Such as `1/3 - x[0] + 2*x[0]*x[1]`."""
    text: list[str] = []
    for monomial, factor in expand(graph):
        parts = [operand_name(variables[v]) + (f"^{k}" if k > 1 else "") for v, k in monomial]
        if abs(factor) != 1 or not parts:
            parts.insert(0, str(abs(factor)))
        sign = (" + ", " - ") if text else ("", "-")
        text.append(sign[factor < 0] + "*".join(parts))
    return "".join(text) or "0"
