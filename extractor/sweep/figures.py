"""The log-log plots of a sweep."""

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from extractor.sweep.growth import Family, Growth
from extractor.sweep.report import BOUND, QUANTITIES

_WIDTH = 6.75  # inches: both columns of a conference paper
# Okabe and Ito's colours, which colour-blind readers can tell apart, without their yellow.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_MARKERS = "os^DvP"
_GREY = "#888888"
_STYLE = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 0.8,
    "lines.markersize": 2.4,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "realram",
    "savefig.dpi": 300,
}
_PANELS = [
    ("variables", "steps"),
    ("variables", "real_operations"),
    ("variables", "gates"),
    ("bound", "gates"),
    ("variables", "width"),
    ("variables", "depth"),
    ("variables", "constant_bits"),
    ("variables", "extraction_seconds"),
]
_SIZES: dict[str, dict[str, Any]] = {
    "bound": {"label": f"bound {BOUND}", "color": _GREY, "linestyle": ":"},
    "textbook_gates": {"label": "textbook size", "color": _COLOURS[4], "marker": "^"},
    "trace_gates": {"label": "trace", "color": _COLOURS[2], "linewidth": 2.5, "alpha": 0.45},
    "gates": {"label": "circuit", "color": _COLOURS[0], "marker": "o"},
}
_LABELS = {
    **QUANTITIES,
    "variables": "variables n",
    "width": "least ROABP width",
    "bound": f"bound {BOUND}",
}
_lock = threading.Lock()  # Matplotlib's style is global


def overview(families: Sequence[Family], kind: str) -> bytes:
    """Eight panels with a line for each family, dashed if its time is exponential."""
    shown = [family for family in families if family.measured]
    with _figure(3.5 + 0.14 * ceil(len(shown) / 4)) as figure:
        panels = figure.subplots(2, 4).ravel()
        lines, names = [], []
        for index, (family, colour) in enumerate(zip(shown, cycle(_COLOURS))):
            is_exponential = family.growth("steps") == Growth.EXPONENTIAL
            look = {
                "color": colour,
                "marker": _MARKERS[index % len(_MARKERS)],
                "linestyle": "--" if is_exponential else "-",
                "zorder": 3 if is_exponential else 2,
            }
            for axes, (x, y) in zip(panels, _PANELS, strict=True):
                line = _plot(axes, family, x, y, look)
            lines.append(line)
            names.append(_literal(family.name) + " (exponential)" * is_exponential)
        for letter, axes, (x, y) in zip("abcdefgh", panels, _PANELS, strict=True):
            _finish(axes, f"({letter}) {_LABELS[y]}", _LABELS[x])
        if any(family.verified for family in shown):
            panels[3].set_title("(d) gates; dotted: the bound", loc="left")
            panels[3].axline((1, 1), (10, 10), color=_GREY, linestyle=":", zorder=0)
        if shown:
            legend = figure.legend(lines, ["."] * len(lines), loc="outside lower center", ncols=4)
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set_text(name)  # afterwards, since a legend drops labels that start with _
        return _saved(figure, kind)


def sizes_by_family(families: Sequence[Family], kind: str) -> bytes:
    """A panel for each verified family: its trace, circuit, textbook size and bound."""
    shown = [family for family in families if family.verified]
    columns = min(len(shown), 4)
    rows = ceil(len(shown) / columns)
    with _figure(0.3 + 1.45 * rows) as figure:
        for place, family in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place)
            lines = [_plot(axes, family, "variables", y, look) for y, look in _SIZES.items()]
            _finish(axes, _literal(family.name), _LABELS["variables"])
        figure.legend(handles=lines, loc="outside upper center", ncols=4)
        return _saved(figure, kind)


@contextmanager
def _figure(height: float) -> Iterator[Figure]:
    with _lock, style.context(["default", _STYLE]):
        yield Figure((_WIDTH, height), layout="constrained")


def _plot(axes: Axes, family: Family, x: str, y: str, look: dict[str, Any]) -> Line2D:
    pairs = zip(family.series(x), family.series(y), strict=True)
    points = [pair for pair in pairs if min(pair) > 0]
    return axes.plot([a for a, _ in points], [b for _, b in points], **look)[0]


def _finish(axes: Axes, title: str, label: str) -> None:
    axes.set_title(title, loc="left")
    axes.set_xlabel(label)
    if not any(np.size(line.get_xydata()) for line in axes.lines):
        axes.text(0.5, 0.5, "nothing to plot", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    axes.set(xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        if high < 50 * low:  # too short a range for powers of ten alone
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
    axes.grid(color="#e8e8e8", linewidth=0.5)


def _literal(name: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics, and lacks some letters."""
    font = get_font(findfont("DejaVu Sans"))
    name = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in name)
    return (name if len(name) <= 32 else f"{name[:15]}…{name[-16:]}").replace("$", r"\$")


def _saved(figure: Figure, kind: str) -> bytes:
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata=undated)
    return content.getvalue()
