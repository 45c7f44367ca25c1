"""The three kinds of multilinearity: syntactic, semantic, and of the output alone.

All are about the variables. Parameters may occur to any power, and in divisors.

The job "multilinearity" has two strategies. "differences" takes a second difference in each
repeated variable, which costs two evaluations for each. "hessian" finds all second derivatives at
once: in linear time on sums and chains, while on dense graphs it gives up.
"""

from functools import partial

import numpy as np

from circuits.evaluation.modular import lane_work, node_residues, residues
from circuits.evaluation.reconstruct import Pole
from circuits.ir.graph import Graph, cached_per_graph
from circuits.properties import hessian
from circuits.properties.scopes import Ranges, repeated_variables, scope_ranges
from circuits.properties.trials import TRIALS, Line, lanes_at_once, trials
from circuits.support.cost import SECOND, Work, ranked
from circuits.support.kernels import Array
from circuits.support.progress import progress

_HESSIAN_START: Work = SECOND / 20  # for its own kernels, which small graphs need not load
_COORDINATE_WORK: Work = 2e-3  # measured: copying one coordinate of one point into its lane


@cached_per_graph
def is_syntactically_multilinear(graph: Graph) -> bool:
    """Whether the operands of each product share no variable, and no divisor holds one."""
    return not any(map(len, repeated_variables(graph, scope_ranges(graph))))


def is_semantically_multilinear(graph: Graph) -> bool:
    """Whether every node is multilinear."""

    def bends(variables: Array, line: Line) -> bool:
        middle = node_residues(graph, line.prime, line.base)
        for variable in variables:
            points = _neighbours(line, np.array([variable])).T
            before, after = (node_residues(graph, line.prime, point) for point in points)
            if _second_differences(before, middle, after, line.prime).any():
                return True
        return False

    groups = filter(len, repeated_variables(graph, scope_ranges(graph)))
    return not any(any(trials(graph, partial(bends, group))) for group in groups)


@cached_per_graph
def nonaffine_variable(graph: Graph) -> int | None:
    """A variable in which the output is not affine, or None if the output is multilinear.

    A variable that is returned is certain. None errs with probability below 2^-64.

    >>> from circuits.ir.builder import Builder
    >>> from circuits.ir.operations import MUL
    >>> builder = Builder(2)
    >>> x, y = builder.variables
    >>> nonaffine_variable(builder.finish(builder.gate(MUL, x, builder.power(y, 2))))
    1
    """
    if is_syntactically_multilinear(graph):  # often known already, and quick to refute
        return None
    if len(graph.outputs) > 1:
        graph = graph.select(graph.output)
    ranges = scope_ranges(graph)
    groups = filter(len, repeated_variables(graph, ranges))
    repeated = np.empty(0, np.int64)
    # Finding every repeated variable is quadratic too, so stop once they are known to be many.
    for group in groups:
        repeated = np.concatenate((repeated, group))
        costs = {
            "differences": _differences_work(graph, len(repeated)),
            "hessian": _HESSIAN_START + TRIALS * hessian.NODE_WORK * len(graph),
        }
        if ranked("multilinearity", costs)[0] == "hessian":
            # Giving up then wastes a sixteenth of what the differences can take.
            allowed = _differences_work(graph, len(ranges.suspects)) / (4 * TRIALS)
            if (bent := _by_hessian(graph, ranges, max(allowed, costs["hessian"]))) is not None:
                return int(bent[0]) if len(bent) else None
            break
    repeated = np.sort(np.concatenate([repeated, *groups]))
    return _by_differences(graph, repeated) if len(repeated) else None


def multilinearity_work(graph: Graph) -> Work:
    """About the most that `nonaffine_variable` can take."""
    return _differences_work(graph, len(scope_ranges(graph).suspects))


def _differences_work(graph: Graph, variables: int) -> Work:
    return 2 * TRIALS * variables * (lane_work(graph) + _COORDINATE_WORK * graph.input_count)


def _by_hessian(graph: Graph, ranges: Ranges, work: Work) -> Array | None:
    """Some variables in which the output is not affine, if there are any; None on giving up."""

    def bent(line: Line) -> Array | None:
        diagonal = hessian.hessian_diagonal(graph, ranges, line.prime, line.base, work)
        return None if diagonal is None else np.flatnonzero(diagonal % line.prime)

    for found in trials(graph, bent):
        if found is None or len(found):
            break
    return found


def _by_differences(graph: Graph, variables: Array) -> int | None:
    step = lanes_at_once(graph.input_count) // 2 - 1  # one more lane holds the middle point

    def bent(line: Line) -> int | None:
        for group in np.split(variables, range(step, len(variables), step)):
            points = np.column_stack((_neighbours(line, group), line.base))
            values = residues(graph, np.full(points.shape[1], line.prime), points)[0][0]
            bends = _second_differences(values[:-1:2], values[-1], values[1::2], line.prime)
            if bends.any():
                return int(group[bends.argmax()])
            advance(len(group))
        return None

    with progress("Testing multilinearity", TRIALS * len(variables)) as advance:
        return next((found for found in trials(graph, bent) if found is not None), None)


def _neighbours(line: Line, variables: Array) -> Array:
    """Two columns for each variable: the base point, moved back and forth in that one alone."""
    points = np.repeat(line.base[:, None], 2 * len(variables), axis=1)
    for side, sign in enumerate((-1, 1)):
        moved = (line.base[variables] + sign * line.direction[variables]) % line.prime
        points[variables, 2 * np.arange(len(variables)) + side] = moved
    return points


def _second_differences(before: Array, middle: Array, after: Array, prime: float) -> Array:
    """Where they are not zero."""
    second = np.abs(before + after - 2 * middle)
    if np.isnan(second).any():
        raise Pole
    return (second > 0) & (second != prime)
