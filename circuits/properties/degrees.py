"""The true degree of a graph's output, in its variables."""

from math import inf

import numpy as np

from circuits.domains.residues import multiply, reduce
from circuits.evaluation.interpolation import least_degree
from circuits.evaluation.modular import lane_work, rational_residues, residues
from circuits.evaluation.reconstruct import Pole
from circuits.ir.analyses import formal_degrees
from circuits.ir.graph import Graph
from circuits.ir.operations import CONST, SUB, VAR, is_additive
from circuits.properties.trials import Line, lanes_at_once, trials
from circuits.support.cost import Work, ranked
from circuits.support.kernels import Array, kernel, lean_kernel

# Measured.
_TERM_WORK: Work = 0.02  # a node, with one leading term
_VALUE_WORK: Work = 1  # a value's share of interpolation
_LEADING_START: Work = 2000  # loading a kernel that small graphs can do without

_MAX_TERMS_HELD = 1 << 25  # 256 MB
_FIRST_VALUES = 32  # fewer take no less time


def degree(graph: Graph, bound: int) -> int | None:
    """The output's total degree, or None if it is no polynomial of degree at most `bound`.

    The zero polynomial has degree 0. This is the greatest degree on a few random lines, where it
    is found by a strategy of the job "degree". "leading_terms" carries each node's highest terms,
    and gives up if too many of them cancel. "interpolation" takes a value for each degree.

    >>> from circuits.ir.builder import Builder
    >>> from circuits.ir.operations import DIV, MUL
    >>> builder = Builder(2)
    >>> x, y = builder.variables
    >>> degree(builder.finish(builder.gate(DIV, builder.power(builder.gate(MUL, x, y), 2), y)), 10)
    3
    """
    degrees = formal_degrees(graph)
    formal, greatest = degrees[graph.output], 0
    most = int(min(bound, formal))
    can_lead = not graph.divides and degrees.max() < 2**62  # degrees must fit an int64
    costs = {
        "leading_terms": _LEADING_START + _TERM_WORK * len(graph) if can_lead else inf,
        "interpolation": (most + 2) * (lane_work(graph) + _VALUE_WORK),
    }
    strategies = ranked("degree", costs)

    def on_line(line: Line) -> int:
        if strategies[0] == "leading_terms":
            if (found := _by_leading_terms(graph, line, most)) is not None:
                return found
            del strategies[0]
        return _by_interpolation(graph, line, most)

    for found in trials(graph, on_line):
        if found > most:
            return None
        greatest = max(greatest, found)
        if greatest == formal and not graph.divides:
            break
    return greatest


def _by_leading_terms(graph: Graph, line: Line, bound: float) -> int | None:
    """The degree on the line, unless so many terms cancel that interpolation is cheaper."""
    constants = rational_residues(graph.constants, np.array([line.prime])).flatten()
    if np.isnan(constants).any():
        raise Pole
    # A product takes terms² steps, where interpolation takes `bound` values. Each try has four
    # times the terms, so the failed ones add little.
    terms = 1
    while terms == 1 or (terms**2 <= bound and terms * len(graph) <= _MAX_TERMS_HELD):
        top, floor = _leading_terms(*graph.arrays, constants, *line, terms)
        if top[graph.output] > floor[graph.output] or top[graph.output] <= 0:
            return max(0, int(top[graph.output]))
        terms *= 4
    return None


@kernel
def _leading_terms(
    op: Array,
    left: Array,
    right: Array,
    constants: Array,
    prime: float,
    base: Array,
    direction: Array,
    terms: int,
) -> tuple[Array, Array]:
    """Each node as a polynomial in t, of which only the `terms` highest coefficients are kept.

    This is like floating point: when leading terms cancel in a sum, fewer remain known.
    A node's coefficients are zero above t^top, and known above t^floor. Both are -1 for zero.
    """
    top, floor = np.empty(len(op), np.int64), np.empty(len(op), np.int64)
    held, reciprocal = np.zeros((len(op), terms)), 1 / prime
    for node in range(len(op)):
        a, b, high, low = left[node], right[node], 0, -1
        if op[node] == CONST:
            held[node, 0] = constants[a]
        elif op[node] == VAR and direction[a] == 0:
            held[node, 0] = base[a]
        elif op[node] == VAR:
            high, held[node, 0] = 1, direction[a]
            if terms > 1:
                held[node, 1] = base[a]
        elif is_additive(op[node]):
            high, low = max(top[a], top[b]), max(floor[a], floor[b])
            for side, sign in ((a, 1.0), (b, -1.0 if op[node] == SUB else 1.0)):
                for k in range(high - top[side], terms):
                    held[node, k] += sign * held[side, k - high + top[side]]
        elif min(top[a], top[b]) >= 0:
            high = top[a] + top[b]
            for one, other in ((a, b), (b, a)):
                if floor[one] >= 0:
                    low = max(low, floor[one] + top[other])
            for j in range(min(terms, top[a] + 1)):
                for k in range(min(terms - j, top[b] + 1)):
                    product = multiply(held[a, j], held[b, k], prime, reciprocal)
                    held[node, j + k] = reduce(held[node, j + k] + product, prime, reciprocal)
        low, zeros = max(low, high - terms), 0
        while high - zeros > low and reduce(held[node, zeros], prime, reciprocal) == 0:
            zeros += 1
        for k in range(terms):
            known = high - zeros - k > low
            held[node, k] = reduce(held[node, k + zeros], prime, reciprocal) if known else 0
        top[node], floor[node] = high - zeros, low
    return top, floor


def _by_interpolation(graph: Graph, line: Line, bound: int) -> int:
    """The degree on the line, or `bound + 1` if the values at t = 0, 1, ... fit no lower one."""
    values: list[int] = []
    step = lanes_at_once(graph.input_count)
    while True:
        wanted = min(max(_FIRST_VALUES, 2 * len(values)), bound + 2)
        for start in range(len(values), wanted, step):
            points = np.empty((graph.input_count, min(step, wanted - start)))
            _fill_points(points, *line, start)
            outputs, defined = residues(graph, np.full(points.shape[1], line.prime), points)
            if not defined.all():
                raise Pole
            values += outputs[0].astype(np.int64).tolist()
        found = least_degree(values, int(line.prime))
        if found < wanted - 1 or found > bound:
            return found


@lean_kernel
def _fill_points(points: Array, prime: float, base: Array, direction: Array, start: int) -> None:
    for variable in range(points.shape[0]):
        for lane in range(points.shape[1]):
            offset = multiply(float(start + lane), direction[variable], prime, 1 / prime)
            residue = reduce(base[variable] + offset, prime, 1 / prime)
            points[variable, lane] = residue + prime * (residue < 0)
