"""A branch, as text and as a picture."""

from collections.abc import Iterator
from dataclasses import replace

from circuits.ir.folding import fold_short_constants
from circuits.ir.operations import SYMBOLS, is_gate
from circuits.support.files import written
from realram.trace import Relation, Trace, node_names
from realram_cli.answers import Answer, aligned, exact, point_text, source_line
from realram_cli.terminal import on_terminal

_RELATIONS = {
    Relation.ZERO: "= 0",
    Relation.NONZERO: "≠ 0",
    Relation.POSITIVE: "> 0",
    Relation.NONPOSITIVE: "≤ 0",
    Relation.DIVISOR: "≠ 0 (a divisor)",
}
_LINES_ON_A_TERMINAL = 60  # about a screen


def answer(trace: Trace) -> Answer:
    graph = fold_short_constants(trace.graph)
    names = node_names(graph, _input_names(trace), exact)
    nodes = zip(names, *(array.tolist() for array in graph.arrays), strict=True)
    gates = [f"{g} = {names[a]} {SYMBOLS[op]} {names[b]}" for g, op, a, b in nodes if is_gate(op)]
    tested = zip(graph.outputs[1:], trace.relations, trace.sites, strict=True)
    conditions = [
        (f"{names[node]} {_RELATIONS[relation]}", trace.places[site])
        for node, relation, site in tested
    ]
    data = {
        "variables": len(trace.variables),
        "point": trace.point,
        "steps": trace.steps,
        "trace_gates": trace.arithmetic.gates,
        "arithmetic": gates,
        "result": names[graph.output] if trace.has_result else None,
        "conditions": [{"holds": text, "place": str(place)} for text, place in conditions],
    }
    lines = [*aligned([("point", point_text(trace.point)), *trace.summary()]), "", "arithmetic"]
    lines += [*_abridged(gates), *[f"  result = {data['result']}"] * trace.has_result]
    if conditions:
        rows = aligned((text, *source_line(place)) for text, place in conditions)
        lines += ["", "conditions", *_abridged(list(rows))]
    return Answer(data, lines)


def _input_names(trace: Trace) -> list[str]:
    return [*trace.variables, *(name for each in trace.parameters for name in each.element_names)]


def _abridged(lines: list[str]) -> Iterator[str]:
    shown = lines[:_LINES_ON_A_TERMINAL] if on_terminal() else lines
    yield from (f"  {line}" for line in shown)
    if len(shown) < len(lines):
        yield f"  … and {len(lines) - len(shown):,} more; a pipe gets them all"


def draw(trace: Trace, path: str, gates: int | None) -> None:
    from circuits.formats.picture import to_dot, to_svg

    labels = ["result", *(_RELATIONS[relation] for relation in trace.relations)]
    picture = to_svg if path.lower().endswith(".svg") else to_dot
    graph, inputs = fold_short_constants(trace.graph), _input_names(trace)
    names = node_names(graph, inputs, exact)
    if not trace.has_result:
        graph, labels = replace(graph, outputs=graph.outputs[1:]), labels[1:]
    text = picture(graph, inputs, labels, gates=gates, node_names=names)
    with written(path) as file:
        file.write(text.encode())
