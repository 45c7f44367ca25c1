"""To and from SymPy, which is imported only when it is used."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from circuits.formats.description import stored_names
from circuits.formats.expansion import expand, polynomial_text
from circuits.formats.listing import nodes
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, CONST, MUL, SUB, VAR
from circuits.ir.variables import DescribedGraph, VariableTable
from circuits.support.errors import InputError, LimitError
from circuits.support.settings import configured
from circuits.support.wording import shown

__all__ = ["from_sympy", "polynomial_text", "to_sympy"]

_EXPANSION_CELLS = 10_000_000


def to_sympy(circuit: DescribedGraph) -> Any:
    """The polynomial: multiplied out if it is small, and else nested as in the circuit."""
    from sympy import Add, Mul, Rational, Symbol

    graph, symbols = circuit.graph, [Symbol(name) for name in stored_names(circuit)]

    def number(value: Any) -> Any:
        return Rational(int(value.p), int(value.q))

    try:
        with configured(max_memory=_EXPANSION_CELLS):
            terms = expand(graph)
    except LimitError:
        values: list[Any] = []
        for _, op, a, b in nodes(graph):
            if op in (VAR, CONST):
                values.append(symbols[a] if op == VAR else number(graph.constants[a]))
            else:
                right = Mul(-1, values[b], evaluate=False) if op == SUB else values[b]
                values.append((Mul if op == MUL else Add)(values[a], right, evaluate=False))
        return values[graph.output]
    return Add(*(Mul(number(c), *(symbols[v] ** k for v, k in powers)) for powers, c in terms))


def from_sympy(expression: Any, variables: Iterable[object] | None = None) -> DescribedGraph:
    """A circuit with the shape of a polynomial expression, whose coefficients are rational.

    `variables` are symbols or names. By default they are a Poly's generators, or else the symbols
    of the expression, sorted by name with x2 before x10.
    """
    from sympy import Basic, Poly, SympifyError, sympify

    try:
        root = sympify(expression, strict=True)
    except SympifyError:
        root = None
    if not isinstance(root, Basic):
        raise InputError(f"expected a SymPy expression, not a {type(expression).__name__}")
    if isinstance(root, Poly):
        root, variables = root.as_expr(), root.gens if variables is None else variables
    parts = list(_parts(root))
    symbols = {part for part in parts if part.is_symbol}
    names = sorted(map(_name, symbols), key=_natural)
    if variables is not None:
        names = [_name(variable) for variable in variables]
    indices = {name: index for index, name in enumerate(names)}
    if len(indices) < len(names) or len(set(map(_name, symbols))) < len(symbols):
        raise InputError("two variables have the same name")
    builder = Builder(len(names))
    image: dict[int, int] = {}
    for part in parts:
        if part.is_symbol:
            if _name(part) not in indices:
                raise InputError(f"{shown(_name(part))} is not among the variables")
            node = builder.variable(indices[_name(part)])
        elif part.is_Add or part.is_Mul:
            node = builder.fold(ADD if part.is_Add else MUL, [image[id(it)] for it in part.args])
        elif part.is_Pow and part.exp.is_Integer and part.exp >= 0:
            node = _power(builder, image[id(part.base)], int(part.exp))
        elif part.is_number and (value := part.doit()).is_Number:
            node = builder.constant(value)
        else:
            raise InputError(f"{shown(str(part))} is not a polynomial with rational coefficients")
        image[id(part)] = node
    return DescribedGraph(builder.finish(node), VariableTable(tuple(names)))


def _parts(root: Any) -> Iterator[Any]:
    """Each subexpression once, after its own parts, at any depth."""
    seen, stack = set(), [(root, False)]
    while stack:
        part, is_ready = stack.pop()
        if is_ready:
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            stack.append((part, True))
            if part.is_Add or part.is_Mul or part.is_Pow:
                stack += ((argument, False) for argument in part.args)


def _power(builder: Builder, base: int, exponent: int) -> int:
    result = ONE
    for bit in bin(exponent)[2:]:
        result = builder.gate(MUL, builder.gate(MUL, result, result), base if bit == "1" else ONE)
    return result


def _name(variable: object) -> str:
    is_indexed = getattr(variable, "is_Indexed", False)
    return str(variable).replace(", ", ",") if is_indexed else str(variable)


def _natural(name: str) -> list[Any]:
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))]
