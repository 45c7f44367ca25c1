"""How a circuit shows in a notebook: its size, its polynomial if that is short, and its picture."""

from contextlib import suppress
from html import escape

from circuits.formats.description import stored_names
from circuits.formats.expansion import polynomial_text
from circuits.formats.picture import to_svg
from circuits.ir.variables import DescribedGraph
from circuits.support.errors import LimitError
from circuits.support.settings import configured

_EXPANSION_CELLS = 1_000_000
_LONGEST_POLYNOMIAL = 1500


def to_html(circuit: DescribedGraph) -> str:
    graph, names = circuit.graph, stored_names(circuit)
    kind, letter = (
        ("Network circuit", "p̄") if circuit.table.semantics == "network" else ("Circuit", "p")
    )
    lines = [f"<b>{kind}</b>", *map(escape, circuit.notes)]
    with suppress(LimitError), configured(max_memory=_EXPANSION_CELLS):
        if len(text := polynomial_text(graph, names)) <= _LONGEST_POLYNOMIAL:
            lines.append(f"<code>{letter} = {escape(text)}</code>")
    body = "".join(f"<div>{line}</div>" for line in [*lines, to_svg(graph, names, [letter])])
    # The classes keep MathJax from reading names with dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">{body}</div>'
