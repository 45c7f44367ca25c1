"""Strassen's truncation of a small trace, written out gate by gate."""

from collections.abc import Sequence

import numpy as np

from circuits.formats.symbolic import polynomial_text
from circuits.ir.builder import Builder
from circuits.ir.operations import SYMBOLS, is_gate
from circuits.support.rationals import Point, to_rational
from circuits.support.settings import settings
from extractor.divisions.layout import textbook_layout
from extractor.divisions.points import expansion_points, is_pole, residues_at
from extractor.divisions.truncation import plan_truncation
from realram.trace import Relation, Trace, node_names

_MOST_GATES = 80
_MOST_VARIABLES = 6
_HIGHEST_DEGREE = 8


def explain(trace: Trace, centre: Sequence[object] | None, degree: int | None) -> str:
    graph, names = trace.arithmetic, trace.variables
    degree = len(names) if degree is None else degree
    if graph.gates > _MOST_GATES or len(names) > _MOST_VARIABLES or degree > _HIGHEST_DEGREE:
        return (
            f"The parts are shown for up to {_MOST_GATES} gates, {_MOST_VARIABLES} variables and "
            f"degree {_HIGHEST_DEGREE}; this trace has {graph.gates:,} gates and {len(names):,} "
            "variables. Try a smaller instance."
        )
    point = None if centre is None else tuple(map(to_rational, centre))
    if point is None or is_pole(graph, point):
        point = expansion_points(graph)[0]
    layout = textbook_layout(graph, degree)
    truncation = plan_truncation(graph, layout, point, settings().max_gates, every_part=True)
    if truncation is None:
        return "The parts would pass the limit on gates."
    builder = Builder(len(names))
    parts, start = truncation.parts(builder, builder.variables), truncation.start
    shifted = [f"y{index}" for index in range(len(names))]

    lines = [f"Expand around a = ({', '.join(map(str, point))}), in y = x - a:"]
    lines += [f"  {y} = {_shift(x, a)}" for y, x, a in zip(shifted, names, point, strict=True)]
    lines += [
        "",
        f"H_k is a gate's part of degree k in y. Parts above degree {degree} are dropped.",
    ]
    labels = node_names(graph, names)
    for node in np.flatnonzero(is_gate(graph.op)).tolist():
        left, right = labels[graph.left[node]], labels[graph.right[node]]
        lines.append(f"  {labels[node]} = {left} {SYMBOLS[int(graph.op[node])]} {right}")
        texts = (
            polynomial_text(builder.finish(part), shifted)
            for part in parts[start[node] : start[node + 1]]
        )
        shown = [f"      H_{k} = {text}" for k, text in enumerate(texts) if text != "0"]
        lines += shown or ["      every part is 0"]
    lines += ["", f"The circuit is the sum of the parts of {labels[graph.output]}. In x, that is"]
    return "\n".join([*lines, "  " + polynomial_text(truncation.build(), names)])


def explain_pole(trace: Trace, centre: Point) -> str:
    """The message for an expansion point at which a divisor is zero, with its place."""
    point = (*centre, *trace.point[len(centre) :])
    vanishes = residues_at(trace.graph, point)[trace.tested] == 0
    site = trace.sites[np.argmax(vanishes & (trace.relations != Relation.ZERO))]
    cause = "a divisor is zero at the expansion point, as this value is; choose another point"
    return trace.places[site].explain(cause)


def _shift(name: str, centre: object) -> str:
    return name if centre == 0 else f"{name} - {centre}".replace("- -", "+ ")
