"""Weigh every way to turn a graph into a circuit, and choose one."""

from collections.abc import Sequence
from typing import NamedTuple

from circuits.ir.graph import Graph
from circuits.ir.variables import Parameter
from circuits.properties import degree as true_degree
from circuits.support.errors import InputError
from circuits.support.rationals import Point
from circuits.support.settings import settings
from extractor.divisions.choice import best_plan, textbook_plan, textbook_size, too_large
from extractor.divisions.points import expansion_points, is_pole
from extractor.plan import Plan

__all__ = ["METHODS", "Choice", "ExpansionAtPole", "check_method", "choose_plan", "textbook_size"]

METHODS = ("best", "textbook", "roabp")


class ExpansionAtPole(InputError):
    """A divisor is zero at the expansion point that the user chose."""


class Choice(NamedTuple):
    """The chosen `plan`, and the index of the graph that it was made from."""

    plan: Plan
    source: int
    degree: int  # the true degree of that graph in its variables


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"the method is one of {', '.join(METHODS)}, not {method!r}")


def choose_plan(
    graphs: Sequence[Graph],
    *,
    method: str = "best",
    expand_at: Point | None = None,
    degree: int | None = None,
    stable: bool = False,
    parameters: Sequence[Parameter] = (),
) -> Choice:
    """The smallest plan for the multilinear polynomial that each of `graphs` computes."""
    check_method(method)
    budget, count = settings().max_gates, graphs[0].variable_count
    best, source = None, 0
    if method == "textbook" or expand_at is not None or degree is not None:
        if expand_at is not None and is_pole(graphs[0], expand_at):
            raise ExpansionAtPole("a divisor is zero at the expansion point")
        point = expansion_points(graphs[0])[0] if expand_at is None else expand_at
        best = textbook_plan(graphs[0], count if degree is None else degree, point, budget)
    else:
        for index, graph in enumerate(graphs):
            if plan := best_plan(graph, count, budget, series=index == 0):
                best, source, budget = plan, index, plan.gates - 1
                if plan.gates <= graph.gates:
                    break
    if best is None:
        raise too_large()
    found = true_degree(graphs[source], count)
    plan = Plan(best.method, best.gates, best.build, best.point)
    return Choice(plan, source, count if found is None else found)
