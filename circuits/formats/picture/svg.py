"""A sketch as a self-contained SVG image."""

from collections import Counter
from html import escape
from itertools import accumulate, chain, pairwise
from math import hypot
from unicodedata import east_asian_width

from circuits.formats.picture.layout import Layout
from circuits.formats.picture.sketch import INK, MUTED, Shape, Sketch

# All lengths are in pixels, and were chosen by eye.
_RADIUS, _BOX_HEIGHT, _LAYER_HEIGHT, _MARGIN = 15, 26, 62, 18
_FONT_SIZE, _SIGN_SIZE, _CAPTION_SIZE, _CAPTION_LINE = 14, 20, 12, 17

Point = tuple[float, float]


def svg_text(sketch: Sketch) -> str:
    layout = Layout([_width(shape) for shape in sketch.shapes], sketch.wires)
    caption_width = max(_text_width(line, _CAPTION_SIZE) for line in sketch.caption) * 0.85
    width = round(max(layout.width, caption_width)) + 2 * _MARGIN
    levels = _levels(layout)
    points = [
        (x + (width - layout.width) / 2, levels[depth])
        for x, depth in zip(layout.x, layout.depth, strict=True)
    ]
    bottom = levels[-1] + _RADIUS + _MARGIN
    height = bottom + len(sketch.caption) * _CAPTION_LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif"'
        ' text-anchor="middle" stroke-width="1.4" role="img">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    copies = Counter(wire[:2] for wire in sketch.wires)
    drawn: set[tuple[int, int]] = set()
    for wire, route in zip(sketch.wires, layout.routes, strict=True):
        bend = 0 if copies[wire[:2]] == 1 else 1 if wire[:2] in drawn else -1
        drawn.add(wire[:2])
        parts.append(_wire([points[item] for item in route], bend, dashed=wire.side > 0))
    parts += (_shape(shape, *point) for shape, point in zip(sketch.shapes, points, strict=False))
    for index, line in enumerate(sketch.caption):
        parts.append(_text(line, width / 2, bottom + index * _CAPTION_LINE, _CAPTION_SIZE, MUTED))
    return "\n".join([*parts, "</svg>\n"])


def _levels(layout: Layout) -> list[int]:
    """The height of each layer. Wires that run far sideways get more room."""
    gaps = [_LAYER_HEIGHT] * max(layout.depth)
    for upper, lower in chain.from_iterable(map(pairwise, layout.routes)):
        room = _LAYER_HEIGHT - 12 + round(abs(layout.x[upper] - layout.x[lower]) / 6)
        gaps[layout.depth[upper]] = max(gaps[layout.depth[upper]], room)
    return list(accumulate(gaps, initial=_MARGIN + _RADIUS))


def _text_width(text: str, size: float) -> float:
    """An estimate, from the widths of Helvetica's letters: SVG cannot measure text."""

    def ems(letter: str) -> float:
        if east_asian_width(letter) in "WF" or letter in "mwMW@%…":
            return 1
        return 0.35 if letter in "ijlt.,:[]/ " else 0.74 if letter.isupper() else 0.6

    return size * sum(map(ems, text))


def _width(shape: Shape) -> float:
    return max(2 * _RADIUS, 0 if shape.is_round else _text_width(shape.text, _FONT_SIZE) + 14)


def _text(text: str, x: float, y: float, size: float, colour: str) -> str:
    place = f'x="{x:.1f}" y="{y + 0.35 * size:.1f}"'
    return f'<text {place} font-size="{size}" fill="{colour}">{escape(text)}</text>'


def _shape(shape: Shape, x: float, y: float) -> str:
    width, height = _width(shape), 2 * _RADIUS if shape.is_round else _BOX_HEIGHT
    corner, size = (_RADIUS, _SIGN_SIZE) if shape.is_round else (6, _FONT_SIZE)
    return (
        f'<rect x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}"'
        f' height="{height}" rx="{corner}" fill="{shape.colours[0]}" stroke="{shape.colours[1]}"/>'
    ) + _text(shape.text, x, y, size, INK)


def _wire(route: list[Point], bend: int, dashed: bool) -> str:
    """From a gate's centre to its operand, straight down through each layer between them.

    `bend` parts two wires that have the same ends.
    """
    (x, y), (next_x, _) = route[:2]
    lean = max(-1.0, min(1.0, (next_x - x) / 40)) + bend
    reach = 32 / hypot(lean, 1)
    path, control = f"M{x:.1f} {y:.1f}", (x + lean * reach, y + reach)
    for (_, y), (x, next_y) in pairwise(route):
        x, middle = x + 4 * bend, (y + next_y) / 2
        start = f"{control[0]:.1f} {control[1]:.1f}"
        path += f"C{start} {x:.1f} {middle:.1f} {x:.1f} {next_y - _BOX_HEIGHT / 2}v{_BOX_HEIGHT}"
        control = x, next_y + _LAYER_HEIGHT / 2 + 6
    dashes = ' stroke-dasharray="5 3"' if dashed else ""
    return f'<path d="{path}" fill="none" stroke="{MUTED}"{dashes}/>'
