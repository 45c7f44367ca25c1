"""Pictures of circuits and traces: as SVG, as Graphviz's DOT, and in a notebook.

A `Sketch` decides what is shown. Graphviz lays out a DOT file itself, and `Layout` lays out SVG.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from html import escape

from circuits.formats.listing import LETTERS, POLYNOMIALS, Target, input_names
from circuits.formats.picture.sketch import INK, MUTED, Sketch
from circuits.formats.picture.svg import svg_text
from circuits.formats.symbolic import polynomial_text
from circuits.ir.graph import Graph
from circuits.ir.variables import DescribedGraph, Semantics
from circuits.support.errors import ComputationError
from circuits.support.settings import configured

# By default, a graph is drawn whole up to these sizes. The first fills a screen, and Graphviz takes
# a few seconds for the second.
_WHOLE_IN_SVG, _WHOLE_IN_DOT = 64, 1000
_EXPANSION_CELLS = 1_000_000  # a notebook must not wait: this is about 10 ms of work
_LONGEST_POLYNOMIAL = 1500  # characters, or about 15 lines
# Graphviz reads escapes and HTML entities even in quoted strings.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})


def write(described: DescribedGraph, target: Target) -> Iterator[bytes]:
    draw = to_svg if target.path.suffix.lower() == ".svg" else to_dot
    table = described.table
    label = "p" if table.semantics == Semantics.MULTILINEAR else POLYNOMIALS[table.semantics]
    yield draw(described.graph, input_names(table), [label], gates=target.gates).encode()


def to_svg(
    graph: Graph,
    inputs: Sequence[str],
    labels: Sequence[str] | None = None,
    *,
    gates: int | None = None,
    node_names: Sequence[str] | None = None,
) -> str:
    """A self-contained image of a graph, given the names of its inputs and labels of its outputs.

    At most `gates` gates are drawn, those nearest to the outputs. If `node_names` has a name for
    each node, the gates show theirs.
    """
    return svg_text(Sketch(graph, inputs, labels, node_names, gates, _WHOLE_IN_SVG))


def to_dot(
    graph: Graph,
    inputs: Sequence[str],
    labels: Sequence[str] | None = None,
    *,
    gates: int | None = None,
    node_names: Sequence[str] | None = None,
) -> str:
    """The picture of `to_svg`, in Graphviz's language."""
    sketch = Sketch(graph, inputs, labels, node_names, gates, _WHOLE_IN_DOT)
    caption = _quoted("\n".join(["", *sketch.caption]))
    lines = [
        f'graph [rankdir=BT, ranksep=0.35, fontname=Helvetica, fontsize=11, fontcolor="{MUTED}",'
        f" label={caption}]",
        f'node [shape=box, style="filled,rounded", width=0.4, height=0.35, fontname=Helvetica,'
        f' fontcolor="{INK}"]',
        f'edge [arrowsize=0.6, color="{MUTED}"]',
    ]
    for index, (text, (fill, outline), is_round) in enumerate(sketch.shapes):
        form = ", shape=circle, fixedsize=true, fontsize=18" if is_round else ""
        lines.append(
            f'{index} [label={_quoted(text)}, fillcolor="{fill}", color="{outline}"{form}]'
        )
    for source, target, side in sketch.wires:
        lines.append(f"{source} -> {target}{' [style=dashed]' if side > 0 else ''}")
    return "digraph circuit {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return f'"{text.translate(_DOT_ESCAPES)}"'


def to_html(described: DescribedGraph) -> str:
    """For a notebook: the notes, the polynomial if it is short, and the picture."""
    graph, semantics = described.graph, described.table.semantics
    names, letter = input_names(described.table), LETTERS[semantics]
    title = "Circuit" if semantics == Semantics.MULTILINEAR else f"{semantics.title()} circuit"
    lines = [f"<b>{title}</b>", *map(escape, described.notes)]
    with suppress(ComputationError), configured(max_memory=_EXPANSION_CELLS):
        if len(text := polynomial_text(graph, names)) <= _LONGEST_POLYNOMIAL:
            lines.append(f"<code>{letter} = {escape(text)}</code>")
    body = "".join(f"<div>{line}</div>" for line in [*lines, to_svg(graph, names, [letter])])
    # The classes keep MathJax from reading names with dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">{body}</div>'
