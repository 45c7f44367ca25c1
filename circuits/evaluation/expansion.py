"""A small graph's outputs, multiplied out into monomials."""

from collections.abc import Mapping

from flint import fmpq

from circuits.domains.rational_functions import RationalFunction, RationalFunctions
from circuits.evaluation.fold import fold_outputs
from circuits.ir.graph import Graph
from circuits.ir.operations import VAR
from circuits.support.cost import Budget
from circuits.support.errors import ComputationError

Monomial = tuple[tuple[int, int], ...]  # (input, exponent)

_CELLS_PER_TERM, _CELLS_PER_EXPONENT = 200, 20  # measured, for a term as Python objects


def expand(graph: Graph, budget: Budget | None = None) -> list[RationalFunction]:
    """Each output in lowest terms. Input i is generator i of the polynomials' ring.

    Raises LimitError past the limit on memory, or past `budget`.

    >>> from circuits.ir.builder import Builder
    >>> from circuits.ir.operations import ADD
    >>> builder = Builder(2)
    >>> graph = builder.finish(builder.power(builder.gate(ADD, *builder.variables), 2))
    >>> expand(graph)[0].numerator
    x0^2 + 2*x0*x1 + x1^2
    """
    field = RationalFunctions(graph.input_count, budget)
    return _expanded(graph, field, {index: index for index in _used_inputs(graph)})


def terms(graph: Graph) -> list[tuple[Monomial, fmpq]]:
    """The terms of the first output, by rising degree. It must be a polynomial."""
    graph = graph.select(graph.output)
    used = _used_inputs(graph)
    field = RationalFunctions(len(used))
    [(result, denominator)] = _expanded(graph, field, {i: place for place, i in enumerate(used)})
    if not denominator.is_one():
        raise ComputationError("the result is a quotient, which has no list of terms")
    field.spend(len(result) * (_CELLS_PER_TERM + _CELLS_PER_EXPONENT * len(used)))
    found = [
        (tuple((used[index], int(power)) for index, power in enumerate(powers) if power), factor)
        for powers, factor in result.terms()
    ]
    return sorted(found, key=lambda term: sum(power for _, power in term[0]))


def _used_inputs(graph: Graph) -> list[int]:
    return sorted(set(graph.left[graph.op == VAR].tolist()))


def _expanded(
    graph: Graph, field: RationalFunctions, generators: Mapping[int, int]
) -> list[RationalFunction]:
    inputs: list[RationalFunction | None] = [None] * graph.input_count
    for index, generator in generators.items():
        inputs[index] = field.variable(generator)
    return fold_outputs(graph, inputs, [*map(field.constant, graph.constants)], field.operations)
