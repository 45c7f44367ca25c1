"""Circuits made from a model by substituting quotients and removing the divisions again."""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from circuits.circuit import Circuit
from circuits.ir.builder import ONE, ZERO, Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.ir.variables import Semantics, VariableTable
from circuits.model import Model
from circuits.properties.identity import identical
from circuits.queries.evidence import ByName, Evidence, Pair, literal_weights
from circuits.support.errors import ComputationError
from circuits.support.kernels import Array
from circuits.support.settings import settings
from extractor.divisions.choice import best_plan, too_large
from extractor.divisions.sharing import simplify

_MOST_COFACTORED = 8  # variables, each of which may double the circuit


def network(model: Model) -> Circuit:
    """Lemma 4.4: the network polynomial p̄(x, x̄) = Π(xᵢ + x̄ᵢ) · p(xᵢ / (xᵢ + x̄ᵢ)).

    Cancelling the divisions smooths a syntactically multilinear circuit, in O(s·n) gates. Others
    need series, and O(s·n²).
    """
    model.require_multilinear()
    count = len(model.variables)
    builder = Builder(2 * count)
    graph = _homogenised(builder, model.graph, *builder.variables.reshape(2, count))
    circuit = _without_divisions(graph, count)
    return Circuit(
        circuit, VariableTable(model.variables, model.table.states, Semantics.NETWORK), model.notes
    )


def updated(
    model: Model, evidence: Evidence = None, *, given: ByName = None, weights: ByName = None
) -> Circuit:
    """Appendix B: f times its evidence, not normalised. Its polynomial is p̄(α·x, ᾱ·(1 − x))."""
    pairs = literal_weights(model, evidence, given, weights)
    model.require_multilinear()
    soft = {i: pair for i, pair in enumerate(pairs) if all(pair) and pair[0] != pair[1]}
    rest = [(fmpq(1), fmpq(1)) if i in soft else pair for i, pair in enumerate(pairs)]
    if model.graph.divides:  # hard evidence may lie on a pole, so it comes last
        graph = _fixed(_reweighed(model.graph, soft), rest)
    else:
        graph = _reweighed(_fixed(model.graph, rest), soft)
    return Circuit(graph, VariableTable(model.variables, model.table.states), model.notes)


def _fixed(graph: Graph, pairs: Sequence[Pair]) -> Graph:
    """Apply weights of which one is zero or both are equal: these need no division."""
    builder = Builder(len(pairs))
    values, factors = builder.variables, []
    for index, (one, zero) in enumerate(pairs):
        factors.append(builder.constant(one or zero))
        if one != zero:
            factors.append(values[index] if one else builder.gate(SUB, ONE, values[index]))
            values[index] = ONE if one else ZERO
    rest = builder.include(graph, values)[graph.output]
    return simplify(builder.finish(builder.gate(MUL, builder.fold(MUL, factors), rest)))


def _reweighed(graph: Graph, soft: dict[int, Pair]) -> Graph:
    by_cofactors = None
    if len(soft) <= _MOST_COFACTORED and not graph.divides:
        by_cofactors = _by_cofactors(graph, soft)
    if by_cofactors is not None and by_cofactors.gates <= 2 * graph.gates + 5 * len(soft):
        return by_cofactors
    builder = Builder(graph.variable_count)
    pairs = (soft.get(index, (1, 1)) for index in range(graph.variable_count))
    weights = np.array([list(map(builder.constant, pair)) for pair in pairs]).reshape(-1, 2)
    ones = builder.gates(MUL, weights[:, 0], builder.variables)
    zeros = builder.gates(MUL, weights[:, 1], builder.gates(SUB, ONE, builder.variables))
    quotient = _homogenised(builder, graph, ones, zeros)
    return _without_divisions(quotient, graph.variable_count, by_cofactors)


def _by_cofactors(graph: Graph, soft: dict[int, Pair]) -> Graph | None:
    """α·x·p|ₓ₌₁ + ᾱ·(1 − x)·p|ₓ₌₀ for each variable in turn; None near the limit on gates."""
    for index, pair in soft.items():
        builder = Builder(graph.variable_count)
        values, terms = builder.variables, []
        literals = builder.variable(index), builder.gate(SUB, ONE, builder.variable(index))
        for weight, literal, value in zip(pair, literals, (ONE, ZERO), strict=True):
            values[index] = value
            cofactor = builder.include(graph, values)[graph.output]
            terms.append(builder.fold(MUL, [builder.constant(weight), literal, cofactor]))
        graph = builder.finish(builder.fold(ADD, terms))
        if graph.gates > settings().max_gates // 2:
            return None
    return simplify(graph)


def _homogenised(builder: Builder, graph: Graph, ones: Array, zeros: Array) -> Graph:
    """The network polynomial at these nodes, as a graph that divides."""
    totals = builder.gates(ADD, ones, zeros)
    value = builder.include(graph, builder.gates(DIV, ones, totals))[graph.output]
    return builder.finish(builder.gate(MUL, value, builder.fold(MUL, totals)))


def _without_divisions(graph: Graph, bound: int, rival: Graph | None = None) -> Graph:
    """A checked circuit for a polynomial of degree at most `bound`; `rival` if that is smaller."""
    budget = settings().max_gates if rival is None else rival.gates
    plan = best_plan(graph, bound, budget)
    if plan is None:
        if rival is None:
            raise too_large()
        return rival
    circuit = plan.build()
    if not identical(graph, circuit):
        raise ComputationError("an unlucky random choice spoiled the circuit; try another --seed")
    return circuit
