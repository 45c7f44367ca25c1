"""A multilinear polynomial that can be evaluated, and every query on it."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from circuits.ir.graph import Graph
from circuits.ir.variables import DescribedGraph, States, VariableTable
from circuits.properties import nonaffine_variable
from circuits.properties.identity import identical
from circuits.queries.evidence import (
    ByName,
    Evidence,
    Weights,
    read_counted,
    read_evidence,
    read_integer,
    read_point,
)
from circuits.queries.literals import Literals
from circuits.queries.marginals import Marginals, restrictions
from circuits.queries.parameters import parameter_values, with_values
from circuits.queries.points import float_values, point_value, table_values
from circuits.queries.sampling import sample
from circuits.queries.semantics import multilinear_graph
from circuits.queries.sums import coefficient, mass, masses, nonzero, weight_polynomial
from circuits.support.errors import ComputationError, InputError
from circuits.support.kernels import Array
from circuits.support.rationals import to_fraction
from circuits.support.settings import configured, random_source

Names = Iterable[object] | None
_WEIGHT = "the Hamming weight k"


class Model:
    """The multilinear polynomial p of a function f on {0, 1}^n. Immutable.

    `stored` is the graph as given, with the inputs and the semantics that `table` states. `graph`
    computes p at the parameters' values. Either may divide: queries are right at poles too.
    `notes` are shown with each answer. `alternatives` are other graphs for `stored`.

    Evidence comes in any combination of three forms: `evidence`, such as "0**1"; `given`, such as
    {"x[0]": 1}; and virtual evidence `weights`, such as {"x[1]": (4, 1)}, which scales f by 4
    where x[1] is 1 and by 1 where it is 0.
    """

    stored: Graph
    table: VariableTable
    notes: tuple[str, ...]
    alternatives: tuple[Graph, ...]

    def __init__(
        self,
        graph: Graph,
        table: VariableTable | Sequence[str],
        notes: Sequence[str] = (),
        alternatives: Sequence[Graph] = (),
    ) -> None:
        if not isinstance(table, VariableTable):
            table = VariableTable(tuple(table))
        table.check_fits(graph)
        vars(self).update(
            stored=graph, table=table, notes=tuple(notes), alternatives=tuple(alternatives)
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable")

    def __repr__(self) -> str:
        size = f"{len(self.variables):,} variables, {self.stored.gates:,} gates"
        return f"<{type(self).__name__}: {size}>"

    @property
    def described(self) -> DescribedGraph:
        return DescribedGraph(self.stored, self.table, self.notes, self.alternatives)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.table.names

    @property
    def states(self) -> States:
        return MappingProxyType(self.table.states)

    @property
    def semantics(self) -> str:
        return self.table.semantics.value

    @property
    def indices(self) -> Mapping[str, int]:
        return self.table.indices

    @cached_property
    def graph(self) -> Graph:
        return multilinear_graph(self.stored, self.table)

    @property
    def parameters(self) -> dict[str, Any]:
        """The values of the free parameters, by name: Fractions, or nested lists of them."""
        return parameter_values(self.table.parameters)

    def bind(self, /, **values: Any) -> Self:
        """A copy with new values for some free parameters, which stay free."""
        model = copy(self)
        vars(model).pop("graph", None)
        vars(model)["table"] = with_values(self.table, values)
        model.graph  # noqa: B018 (a pole is reported here, and not by the first query)
        return model

    def mar(
        self, evidence: Evidence = None, *, given: ByName = None, weights: ByName = None
    ) -> Fraction:
        """MAR: the sum of f over the assignments that agree with the evidence (Definition 3.1)."""
        return to_fraction(mass(self.graph, Literals.of(self._weights(evidence, given, weights))))

    @overload
    def hmar(self, evidence: Evidence = None, k: None = None, **more: Any) -> list[Fraction]: ...
    @overload
    def hmar(self, evidence: Evidence = None, k: int = ..., **more: Any) -> Fraction: ...
    def hmar(  # type: ignore[misc]
        self,
        evidence: Evidence = None,
        k: int | None = None,
        *,
        given: ByName = None,
        weights: ByName = None,
        over: Names = None,
    ) -> Fraction | list[Fraction]:
        """HMAR: that sum over the assignments with k ones, or a list for all k (Definition 4.1).

        Fixed ones count. With `over`, only the ones among those variables do.
        """
        counted = read_counted(self.table, over)
        literals = Literals.of(self._weights(evidence, given, weights), counted)
        if k is not None:
            k = read_integer(k, _WEIGHT)
            return to_fraction(coefficient(weight_polynomial(self.graph, literals, k + 1), k))
        order = int(counted.sum()) + 1
        polynomial = weight_polynomial(self.graph, literals, order)
        return [to_fraction(polynomial[weight]) for weight in range(order)]

    def marginals(
        self, evidence: Evidence = None, *, given: ByName = None, weights: ByName = None
    ) -> Marginals:
        """P(variable = 1 | evidence) for every variable, and the evidence's mass as `.total`."""
        literals = Literals.of(self._weights(evidence, given, weights))
        total = nonzero(mass(self.graph, literals))
        scale = literals.factor / total
        values = masses(restrictions(self.graph), literals.tally(), literals.which, scale)
        result = Marginals(zip(self.variables, map(to_fraction, values), strict=True))
        result.total = to_fraction(total)
        return result

    def sample(
        self,
        count: int,
        evidence: Evidence = None,
        k: int | None = None,
        *,
        given: ByName = None,
        weights: ByName = None,
        over: Names = None,
        seed: int | None = None,
    ) -> list[str]:
        """Independent assignments, drawn in exact proportion to f; with `k`, of that weight."""
        if (count := read_integer(count, "the number of samples")) < 0:
            raise InputError(f"the number of samples cannot be negative: {count}")
        if k is None and over is not None:
            raise InputError("`over` says which ones k counts, so sampling with it needs k")
        counted = None if k is None else read_counted(self.table, over)
        literals = Literals.of(self._weights(evidence, given, weights), counted)
        with configured(seed=seed):
            source = random_source("samples")
        k = None if k is None else read_integer(k, _WEIGHT)
        bits = sample(self.graph, literals, k, count, source)
        return [row.tobytes().decode() for row in bits.view(np.uint8) + ord("0")]

    def vmar(self, point: Iterable[object]) -> Fraction:
        """VMAR: p at a rational point."""
        return to_fraction(point_value(self.graph, read_point(self.table, point)))

    def vmar_table(self, points: Iterable[Iterable[object]]) -> list[Fraction]:
        """`vmar` for each row."""
        if hasattr(points, "is_Matrix"):  # SymPy's iterates over its entries
            points = np.array(points)
        rows = [read_point(self.table, point) for point in points]
        return list(map(to_fraction, table_values(self.graph, rows)))

    def evaluate(self, points: ArrayLike) -> Array:
        """p at each row of a float64 array, to a relative 1e-9."""
        others = (multilinear_graph(other, self.table) for other in self.alternatives)
        return float_values([self.graph, *others], self.variables, points)

    def info(self) -> dict[str, Any]:
        """Size, depth, degrees, longest constant, and the kinds of multilinearity that hold."""
        from circuits.properties import describe

        return describe(self.stored)

    def require_multilinear(self) -> None:
        """Raise unless p is multilinear, as every sum needs."""
        if (index := self._nonaffine_variable) is not None:
            raise ComputationError(
                f"the circuit is not multilinear: it is not affine in {self.variables[index]}, "
                "so its values say nothing about sums of f"
            )

    @cached_property
    def _nonaffine_variable(self) -> int | None:
        if self.semantics == "network":
            return nonaffine_variable(self.graph)
        equal = [graph for graph in self.alternatives if identical(graph, self.stored)]
        return nonaffine_variable(min([self.stored, *equal], key=len))

    def _weights(self, evidence: Evidence, given: ByName, weights: ByName) -> Weights:
        found = read_evidence(self.table, evidence, given, weights)
        self.require_multilinear()
        return found
