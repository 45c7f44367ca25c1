"""`.c`: a model as one C99 function on doubles.

Graphs of one polynomial can differ by all their digits in floating point, so each graph that is
known is measured, and only one that keeps its digits is written.
"""

import re
from collections.abc import Iterator, Sequence
from math import isfinite

from flint import fmpq

from circuits.formats.listing import POLYNOMIALS, Target, input_names, nodes, quoted
from circuits.ir.analyses import live_gates
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, SYMBOLS, VAR, is_leaf
from circuits.ir.variables import DescribedGraph, default_values
from circuits.properties.digits import STABLE_DIGITS, float_digits
from circuits.properties.identity import identical
from circuits.support.errors import ComputationError, InputError
from circuits.support.rationals import nearest_float
from circuits.support.settings import random_source
from circuits.support.wording import counted, option

# Optimising one long function takes a compiler more than linear time: a second or so at this size.
# A larger graph becomes a table and a loop, which runs a few times slower and compiles at once.
_MOST_STATEMENTS = 4000
_MOST_ON_STACK = 8192  # doubles: 64 kB is safe even on the small stack of a thread
# A graph that divides may have a pole where no sample fell. That risk is worth this much speed.
_DIVISION_PENALTY = 10
_OTHER_SETTINGS = 3  # of the parameters: together they take less time than the defaults do
_SHARES = 997  # a prime, so that no share is a float
_PER_LINE = 4  # numbers or gates, which then fit in about 100 columns
_RESERVED = re.compile(
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if"
    "|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef"
    "|union|unsigned|void|volatile|while|asm|bool|true|false|main|linux|unix|malloc|free|abs|div"
    "|rand|random|exit|system|time|index|gamma|[jy][01n]"
    "|(?:a?(?:sin|cos|tan)h?|exp2?|expm1|log(?:2|10|1p|b)?|pow|sqrt|cbrt|erfc?|[lt]gamma|fabs"
    "|floor|ceil|round|trunc|nan)[fl]?"
)

# The digits were measured with one rounding for each gate, and a stable circuit may rely on that.
# GCC ignores the standard's pragma, and has its own.
_STRICT_ROUNDING = """
// Each operation must be rounded by itself, and in this order.
#ifdef __FAST_MATH__
#error "-ffast-math would lose this function's digits"
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif
"""
_LOOP = """\
    for (i = 0; i < {gates}; i++) {{
        const int *gate = gates + 4 * i;
        const double a = v[gate[2]], b = v[gate[3]];
        const double results[] = {{{results}}};
        v[gate[0]] = results[gate[1]];
    }}
"""


class Unstable(ComputationError):
    """No known graph of a model keeps enough digits in floating point."""


def write(described: DescribedGraph, target: Target) -> Iterator[bytes]:
    name = _function_name(target)
    graph, digits = _stable_graph(described)
    arguments = "const double *x" + ", const double *parameters" * bool(graph.parameter_count)
    body = _statements if graph.gates <= _MOST_STATEMENTS else _table
    yield from (
        f"// {line}".rstrip().encode() + b"\n" for line in _comment(described, graph, digits)
    )
    yield _STRICT_ROUNDING.encode()
    if body is _table:
        yield b"\n#include <math.h>\n#include <stdlib.h>\n"
    yield f"\ndouble {name}({arguments})\n{{\n".encode()
    yield from (text.encode() for text in body(graph))
    yield b"}\n"


def _function_name(target: Target) -> str:
    name = re.sub("[-. ]", "_", target.path.stem)
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        cause = "must start with a letter, and hold only letters, digits and underscores"
    elif _RESERVED.fullmatch(name):
        cause = f"cannot be {name}, which C or its library uses"
    else:
        return name
    raise InputError(f"cannot write {target.path}: its name is that of the function, so it {cause}")


def _stable_graph(described: DescribedGraph) -> tuple[Graph, int]:
    """The cheapest graph that keeps enough digits, and how many it keeps."""
    stored, defaults = described.graph, default_values(described.table.parameters)
    graphs = [stored, *(other for other in described.alternatives if identical(other, stored))]

    def cost(graph: Graph) -> tuple[bool, int]:
        # Other values of the parameters move the poles, so no sample can show that they are rare.
        has_moving_poles = graph is not stored and graph.divides and bool(defaults)
        return has_moving_poles, graph.gates * (_DIVISION_PENALTY if graph.divides else 1)

    best = 0
    for graph in sorted(graphs, key=cost):
        graph = graph.select(graph.output)
        if all(isfinite(nearest_float(constant)) for constant in graph.constants):
            digits = float_digits(graph, defaults, graphs, thorough=True)
            for values in _other_values(defaults) if digits >= STABLE_DIGITS else ():
                digits = min(digits, float_digits(graph, values, graphs))
            if digits >= STABLE_DIGITS:
                return graph, digits
            best = max(best, digits)
    raise Unstable(
        f"C code for this model would keep {counted(best, 'digit')} at the worst point sampled,"
        f" and {STABLE_DIGITS} are needed. Its values may be beyond the range of a double; if not,"
        f" extract its program with {option('stable', True)}"
    )


def _other_values(defaults: Sequence[fmpq]) -> Iterator[list[fmpq]]:
    """Values of the parameters within half of their defaults, and below ½ for a default of 0.

    Defaults are often round, like an identity matrix, and then floats make no error to be seen.
    """
    source = random_source("other values of the parameters")
    for _ in range(_OTHER_SETTINGS if defaults else 0):
        shares = (
            fmpq(share, _SHARES) for share in source.integers(1, _SHARES, len(defaults)).tolist()
        )
        pairs = zip(defaults, shares, strict=True)
        yield [value * (share + fmpq(1, 2)) if value else share / 2 for value, share in pairs]


def _comment(described: DescribedGraph, graph: Graph, digits: int) -> Iterator[str]:
    table = described.table
    yield f"The {POLYNOMIALS[table.semantics]} of a model, in {counted(graph.gates, 'gate')}."
    where = ", near the parameters' defaults" if table.parameters else ""
    yield f"It kept {digits} digits at the worst point of [0, 1]^n that was sampled{where}."
    if graph.divides:
        yield "It divides, so it loses digits near any other point at which a divisor is 0."
    yield from map(quoted, described.notes)
    yield ""
    defaults = default_values(table.parameters)
    for index, name in enumerate(input_names(table)):
        element = index - graph.variable_count
        default = f", by default {nearest_float(defaults[element])!r}" if element >= 0 else ""
        yield f"{_leaf(graph, VAR, index)} is {quoted(name)}{default}"


def _leaf(graph: Graph, op: int, index: int) -> str:
    if op == CONST:
        return repr(nearest_float(graph.constants[index]))  # it reads back as the same double
    element = index - graph.variable_count
    return f"x[{index}]" if element < 0 else f"parameters[{element}]"


def _statements(graph: Graph) -> Iterator[str]:
    """A statement for each gate."""
    is_variable = graph.left[graph.op == VAR] < graph.variable_count
    if not is_variable.any():  # compilers warn of an argument that is never used
        yield "    (void)x;\n"
    if graph.parameter_count and is_variable.all():
        yield "    (void)parameters;\n"
    values: list[str] = []
    for node, op, a, b in nodes(graph):
        values.append(_leaf(graph, op, a) if is_leaf(op) else f"g{node}")
        if not is_leaf(op):
            yield f"    const double g{node} = {values[a]} {SYMBOLS[op]} {values[b]};\n"
    yield f"    return {values[graph.output]};\n"


def _table(graph: Graph) -> Iterator[str]:
    """A loop over a table of the gates, on an array `v` of inputs, constants and live values.

    The loop computes every operation that the graph uses and picks one, which is faster than a
    branch that the processor cannot predict.
    """
    used = [op for op in SYMBOLS if (graph.op == op).any()]
    rows, output, slots = _allocated(graph, used)
    constants = [_leaf(graph, CONST, index) for index in range(len(graph.constants))]
    yield from _array("double constants", constants or ["0"])
    yield "    // Four numbers for each gate: its place in v, its operation, and its operands.\n"
    yield from _array("int gates", rows)
    on_heap = slots > _MOST_ON_STACK
    yield "    double result;\n    long i;\n"
    if on_heap:
        yield f"    double *v = (double *)malloc({slots} * sizeof(double));\n"
        yield "    if (!v) return NAN;\n"
    else:
        yield f"    double v[{slots}];\n"
    sources = {"x": graph.variable_count, "parameters": graph.parameter_count}
    start = 0
    for source, count in (sources | {"constants": len(constants)}).items():
        if count or source != "parameters":
            yield f"    for (i = 0; i < {count}; i++) v[{start} + i] = {source}[i];\n"
        start += count
    yield _LOOP.format(gates=len(rows), results=", ".join(f"a {SYMBOLS[op]} b" for op in used))
    yield f"    result = v[{output}];\n" + "    free(v);\n" * on_heap + "    return result;\n"


def _allocated(graph: Graph, used: list[int]) -> tuple[list[str], int, int]:
    """Each gate's row, the output's place, and the number of places. A dead value's is reused."""
    places = (graph.left + graph.input_count * (graph.op == CONST)).tolist()
    count, is_gate = graph.input_count + len(graph.constants), (~is_leaf(graph.op)).tolist()
    rows: list[str] = []
    spare: list[int] = []
    for node, op, a, b, *dead in live_gates(graph).tolist():
        spare += [places[it] for it in dict.fromkeys(dead) if it >= 0 and is_gate[it]]
        places[node], count = (spare.pop(), count) if spare else (count, count + 1)
        rows.append(f"{places[node]},{used.index(op)},{places[a]},{places[b]}")
    return rows, places[graph.output], count


def _array(declaration: str, items: Sequence[str]) -> Iterator[str]:
    yield f"    static const {declaration}[] = {{\n"
    for start in range(0, len(items), _PER_LINE):
        yield f"        {', '.join(items[start : start + _PER_LINE])},\n"
    yield "    };\n"
