"""A graph as a formula in text, and as the objects of SymPy and NetworkX.

Both libraries are slow to import, so they are imported only when they are used.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import Any

import numpy as np
from flint import fmpq

from circuits.evaluation.expansion import terms
from circuits.evaluation.fold import fold_outputs
from circuits.formats.listing import KINDS, LETTERS, input_names, nodes
from circuits.ir.builder import Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB, VAR, is_additive, is_gate
from circuits.ir.reverse import gradient
from circuits.ir.variables import DescribedGraph, VariableTable, default_values
from circuits.support.errors import InputError, LimitError
from circuits.support.rationals import nearest_float, to_fraction
from circuits.support.settings import configured
from circuits.support.wording import shown

_PLAIN_NAME = re.compile(r"[^\W\d]\w*(\[[\d,]+\])?|\(.*\)")
_EXPANSION_CELLS = 10_000_000  # some 20,000 terms, which SymPy takes a few seconds to build
# SymPy prints and substitutes by recursion, with up to ten of Python's 1,000 frames for each level.
_DEEPEST_NESTING = 50
# It also visits a shared part once for each use. That is bearable up to this many visits, or while
# it at most triples the size of the graph.
_MOST_VISITS, _MOST_REPEATS = 10_000, 3


def operand_name(name: str) -> str:
    """A name such as `7` or `Age:0-3` goes in brackets, so that it is not read as arithmetic."""
    return name if _PLAIN_NAME.fullmatch(name) else f"[{name}]"


def polynomial_text(graph: Graph, names: Sequence[str]) -> str:
    """The output multiplied out, such as `1/3 - x[0] + 2*x[0]*x[1]`. Each input has a name."""
    text: list[str] = []
    for monomial, factor in terms(graph):
        parts = [operand_name(names[v]) + (f"^{k}" if k > 1 else "") for v, k in monomial]
        if abs(factor) != 1 or not parts:
            parts.insert(0, str(abs(factor)))
        sign = (" + ", " - ") if text else ("", "-")
        text.append(sign[factor < 0] + "*".join(parts))
    return "".join(text) or "0"


def to_sympy(described: DescribedGraph) -> Any:
    """The polynomial, with a symbol for each input, in the plainest form that SymPy can handle.

    That is multiplied out, or else nested as in the circuit, or else a function of the symbols.
    """
    from sympy import Add, Mul, Symbol

    graph = described.graph.select(described.graph.output)
    symbols = [Symbol(name) for name in input_names(described.table)]
    if not graph.divides:
        with suppress(LimitError), configured(max_memory=_EXPANSION_CELLS):
            found = terms(graph)
            return Add(*(Mul(_number(c), *(symbols[v] ** k for v, k in ks)) for ks, c in found))
    visits = max(_MOST_VISITS, _MOST_REPEATS * len(graph))
    if (nested := _nested(graph, symbols, _DEEPEST_NESTING, visits)) is not None:
        return nested
    return _function(graph, LETTERS[described.table.semantics])(*symbols)


def _number(value: fmpq) -> Any:
    from sympy import Rational

    return Rational(int(value.p), int(value.q))


def _nested(graph: Graph, inputs: Sequence[Any], deepest: float = inf, largest: float = inf) -> Any:
    """The output as unevaluated sums and products, or None if as a tree it passes these bounds.

    A chain of sums, or of products, becomes one long sum or product.
    """
    from sympy import Add, Mul, Pow

    gates = is_gate(graph.op)
    operands = np.concatenate((graph.left[gates], graph.right[gates]))
    uses = np.bincount(operands, minlength=len(graph)).tolist()
    values: list[Any] = []  # for a gate that nothing has used yet, the list of its operands
    kinds: list[Any] = []
    depths: list[int] = []
    sizes: list[float] = []

    def value(node: int) -> Any:
        if isinstance(values[node], list):
            values[node] = kinds[node](*values[node], evaluate=False)
        return values[node]

    def inverse(op: int, part: Any) -> Any:
        return Mul(-1, part, evaluate=False) if op == SUB else Pow(part, -1, evaluate=False)

    for _, op, a, b in nodes(graph):
        kind = None if op in (VAR, CONST) else Add if is_additive(op) else Mul
        parts: list[Any] = []
        depth = 0
        for operand, is_inverse in ((a, False), (b, op in (SUB, DIV))) if kind else ():
            if kinds[operand] is kind and uses[operand] == 1 and not is_inverse:
                more, below = values[operand], depths[operand]
            elif is_inverse:
                more, below = [inverse(op, value(operand))], depths[operand] + 2
            else:
                more, below = [value(operand)], depths[operand] + 1
            parts, more = sorted((parts, more), key=len, reverse=True)  # long chains stay linear
            parts += more
            depth = max(depth, below)
        values.append(parts if kind else inputs[a] if op == VAR else _number(graph.constants[a]))
        kinds.append(kind)
        depths.append(depth)
        sizes.append(1 + sizes[a] + sizes[b] if kind else 1.0)
        if depth > deepest or sizes[-1] > largest:
            return None
    return value(graph.output)


def _function(graph: Graph, name: str) -> Any:
    """A SymPy function that the graph computes: it takes numbers, `diff` and `lambdify`."""
    from sympy import Function

    def evaluate(_: Any, *arguments: Any) -> Any:
        if not all(argument.is_number for argument in arguments):
            return None
        return fold_outputs(graph, arguments, list(map(_number, graph.constants)))[0]

    def derivative(applied: Any, position: int = 1) -> Any:
        slopes = gradient(graph, [position - 1])
        return _function(slopes.select(slopes.outputs[1]), f"{name}_{position}")(*applied.args)

    def on_floats(*arguments: Any) -> Any:
        return fold_outputs(graph, arguments, list(map(nearest_float, graph.constants)))[0]

    members = {
        "graph": graph,
        "eval": classmethod(evaluate),
        "fdiff": derivative,
        "_imp_": staticmethod(on_floats),
        "_eval_expand_func": lambda applied, **_: _nested(graph, applied.args),
    }
    return type(Function)(name, (Function,), members)


def from_sympy(expression: Any, variables: Iterable[object] | None) -> DescribedGraph:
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
        elif _is_ours(part):
            node = builder.include(part.graph, [image[id(it)] for it in part.args])[
                part.graph.output
            ]
        elif part.is_Pow and part.exp.is_Integer and part.exp >= 0:
            node = builder.power(image[id(part.base)], int(part.exp))
        elif part.is_number and (value := part.doit()).is_Number:
            node = builder.constant(value)
        else:
            raise InputError(f"{shown(str(part))} is not a polynomial with rational coefficients")
        image[id(part)] = node
    return DescribedGraph(builder.finish(node), VariableTable(tuple(names)))


def _is_ours(part: Any) -> bool:
    """Whether this applies a function that `to_sympy` made."""
    return isinstance(getattr(part, "graph", None), Graph)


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
            if part.is_Add or part.is_Mul or part.is_Pow or _is_ours(part):
                stack += ((argument, False) for argument in part.args)


def _name(variable: object) -> str:
    is_indexed = getattr(variable, "is_Indexed", False)
    return str(variable).replace(", ", ",") if is_indexed else str(variable)


def _natural(name: str) -> list[Any]:
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))]


def to_networkx(described: DescribedGraph) -> Any:
    from networkx import MultiDiGraph

    graph, table = described.graph, described.table
    names, defaults = input_names(table), default_values(table.parameters)
    count = graph.variable_count
    result = MultiDiGraph(
        output=graph.output,
        variables=names[:count],
        parameters=names[count:],
        semantics=table.semantics.value,
    )
    for node, op, a, b in nodes(graph):
        if op == VAR and a >= count:
            result.add_node(
                node, kind="param", name=names[a], value=to_fraction(defaults[a - count])
            )
        elif op == VAR:
            result.add_node(node, kind=KINDS[op], name=names[a])
        elif op == CONST:
            result.add_node(node, kind=KINDS[op], value=to_fraction(graph.constants[a]))
        else:
            result.add_node(node, kind=KINDS[op])
            result.add_edge(a, node, key=0)
            result.add_edge(b, node, key=1)
    return result
