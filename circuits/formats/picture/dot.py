"""A sketch in Graphviz's language."""

from collections.abc import Sequence

from circuits.formats.picture.sketch import INK, MUTED, Sketch
from circuits.ir.graph import Graph

_MAX_GATES = 1000
# Graphviz reads escapes and HTML entities even in quoted strings.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})


def to_dot(
    graph: Graph, variables: Sequence[str], output_labels: Sequence[str] | None = None
) -> str:
    sketch = Sketch(graph, variables, output_labels, _MAX_GATES)
    caption = _quoted("\n".join(["", *sketch.caption]))
    lines = [
        f'graph [rankdir=BT, ranksep=0.35, fontname=Helvetica, fontsize=11, fontcolor="{MUTED}",'
        f" label={caption}]",
        f'node [shape=box, style="filled,rounded", width=0.4, height=0.35, fontname=Helvetica,'
        f' fontcolor="{INK}"]',
        f'edge [arrowsize=0.6, color="{MUTED}"]',
    ]
    for index, (text, (fill, outline), is_gate) in enumerate(sketch.shapes):
        gate = ", shape=circle, fixedsize=true, fontsize=18" if is_gate else ""
        lines.append(
            f'{index} [label={_quoted(text)}, fillcolor="{fill}", color="{outline}"{gate}]'
        )
    for source, target, side in sketch.wires:
        lines.append(f"{source} -> {target}{' [style=dashed]' if side > 0 else ''}")
    return "digraph circuit {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
