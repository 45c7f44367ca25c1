"""Try several ways to remove a graph's divisions, by predicted size, and keep the smallest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from circuits.ir.folding import has_constant_gates
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, DIV, MUL
from circuits.properties import degree as true_degree
from circuits.properties import formal_degrees
from circuits.support.errors import LimitError
from circuits.support.rationals import Point
from circuits.support.settings import past_limit
from extractor.divisions.cancelling import cancel_divisions
from extractor.divisions.layout import (
    UNKNOWN,
    Annotated,
    find_polynomials,
    lean_layout,
    textbook_layout,
    whole_degrees,
)
from extractor.divisions.points import expansion_points
from extractor.divisions.prelude import cut_prelude
from extractor.divisions.quotients import share_quotients
from extractor.divisions.sharing import fold_constants, simplify
from extractor.divisions.truncation import plan_truncation


class Plan(NamedTuple):
    """A circuit that is not yet built, and has at most `gates` gates."""

    method: str
    gates: int
    point: Point | None
    make: Callable[[], Graph]

    def build(self) -> Graph:
        graph = self.make()
        return fold_constants(graph) if has_constant_gates(graph) else graph


def degree_bound(variable_count: int) -> int:
    """The formal degree that no node of an extracted circuit exceeds (Definition 2.2)."""
    return variable_count**2 + 8


def degree_within(graph: Graph, limit: int) -> int:
    """The true degree; `limit` if there is none so low, which verification will then show."""
    found = true_degree(graph, limit)
    return limit if found is None else found


def textbook_size(graph: Graph, degree: int) -> int:
    """A·(d + 1) + M·(d + 1)², for A sums and differences and M products and quotients."""
    counts = np.bincount(graph.op[formal_degrees(graph) > 0], minlength=DIV + 1).tolist()
    return sum(counts[ADD:MUL]) * (degree + 1) + sum(counts[MUL:]) * (degree + 1) ** 2


def textbook_plan(graph: Graph, degree: int, point: Point, budget: int) -> Plan | None:
    """Truncate every node at `degree`, whatever the output's true degree is."""
    layout = textbook_layout(graph, degree)
    truncation = plan_truncation(graph, layout, point, budget, every_part=True)
    if truncation is None:
        return None
    return Plan(
        f"every node truncated at degree {degree}", truncation.gates, point, truncation.build
    )


def best_plan(
    graph: Graph, limit: int, budget: int, *, bound: int | None = None, series: bool = True
) -> Plan | None:
    """The smallest plan found within `budget` gates, for a polynomial of degree up to `limit`."""
    contest = _Contest(simplify(graph), limit, budget, bound or degree_bound(graph.variable_count))
    contest.try_without_series()
    if series and not contest.is_settled():
        contest.try_series()
    return contest.best


def too_large() -> LimitError:
    cause = past_limit("max_gates", "the circuit is predicted to have too many gates")
    return LimitError(
        f"{cause}. Or query the program directly, which builds no circuit: "
        "`realram hmar PROGRAM`, or `extractor.model(program)`"
    )


class _Contest:
    def __init__(self, graph: Graph, limit: int, budget: int, bound: int) -> None:
        self.graph, self.degree, self.budget, self.bound = graph, limit, budget, bound
        self.best: Plan | None = None

    def is_settled(self) -> bool:
        return self.best is not None and self.best.gates <= 2 * self.graph.gates

    def offer(self, plan: Plan) -> None:
        if plan.gates <= self.budget:
            self.best, self.budget = plan, plan.gates - 1

    def offer_whole(self, graph: Graph, method: str) -> bool:
        fits = bool(np.isfinite(whole_degrees(graph, bound=self.bound)[graph.output]))
        if fits:
            self.offer(Plan(method, graph.gates, None, lambda: graph))
        return fits

    def offer_series(self, source: Annotated, method: str) -> None:
        if self.offer_whole(source.graph, "divisions cancelled"):
            return
        layout = lean_layout(find_polynomials(source, self.bound), self.bound)
        for point in expansion_points(source.graph):
            if truncation := plan_truncation(source.graph, layout, point, self.budget):
                self.offer(Plan(method, truncation.gates, point, truncation.build))

    def cancelled(self, *, find_quotients: bool) -> Annotated | None:
        return cancel_divisions(
            self.graph, self.degree, self.bound, self.budget, find_quotients=find_quotients
        )

    def try_without_series(self) -> None:
        if self.offer_whole(self.graph, "the trace itself, simplified"):
            return
        if source := self.cancelled(find_quotients=False):
            self.offer_whole(source.graph, "divisions cancelled")

    def try_series(self) -> None:
        self.degree = degree_within(self.graph, self.degree)
        if source := self.cancelled(find_quotients=True):
            self.offer_series(share_quotients(source), "series for exact quotients only")
        if self.is_settled():
            return
        degrees = np.full(len(self.graph), UNKNOWN, np.int64)
        degrees[self.graph.output] = self.degree
        self.offer_series(Annotated(self.graph, degrees), "series truncated at the true degree")
        self.offer_cut(self.graph)
        if source is not None:
            self.offer_cut(source.graph)

    def offer_cut(self, graph: Graph) -> None:
        if not self.is_settled() and (cut := cut_prelude(graph, self.degree, self.bound)):
            budget, bound = self.budget - cut.inner.gates, self.bound // cut.inner_degree
            if outer := best_plan(cut.outer, cut.degree, budget, bound=bound):
                method = f"{outer.method}, in {len(cut.inner.outputs)} division-free values"
                gates = outer.gates + cut.inner.gates
                self.offer(Plan(method, gates, None, lambda: cut.joined(outer.build())))
