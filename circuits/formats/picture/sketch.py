"""What a picture shows: every gate of a small graph, or the last gates of a large one."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq

from circuits.formats.symbolic import operand_name
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB, VAR, is_gate
from circuits.support.errors import InputError
from circuits.support.wording import counted, option

SIGNS = {ADD: "+", SUB: "−", MUL: "×", DIV: "÷"}
INK, MUTED = "#1f2933", "#66727f"
_COLOURS = {  # fill and outline
    ADD: ("#dbeafe", "#2563eb"),
    SUB: ("#dbeafe", "#2563eb"),
    MUL: ("#ffedd5", "#d9730d"),
    DIV: ("#fee2e2", "#dc2626"),
    VAR: ("#dcfce7", "#15803d"),
    CONST: ("#f8fafc", "#94a3b8"),
}
_HIDDEN, _OUTPUT = ("#e2e8f0", "#64748b"), ("#ede9fe", "#6d28d9")
_PARAMETER = ("#fef9c3", "#a16207")
# The summary of a large graph is meant to be taken in at a glance, so it fits half a screen.
_SUMMARY_GATES, _SUMMARY_DEPTH = 16, 6
_GATES_PER_OUTPUT = 4  # with fewer, each output would sit on a grey box
_LONGEST_NAME = 48  # characters; a longer box would push its neighbours off the screen
_LONGEST_CONSTANT = 11  # characters, as many as the rounded form ≈1.234e+100 takes


class Shape(NamedTuple):
    text: str
    colours: tuple[str, str]
    is_round: bool = False


class Wire(NamedTuple):
    source: int
    target: int
    side: int  # of the target: -1 or 1 if the order of its operands matters, and else 0


class Sketch:
    """Shapes, and wires from operands up to gates. A leaf is drawn again for each use."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[str],
        labels: Sequence[str] | None,
        node_names: Sequence[str] | None,
        gates: int | None,
        whole_up_to: int,
    ) -> None:
        """Draw at most `gates` gates. By default, draw all of a small graph, or else a summary."""
        if gates is not None and not (isinstance(gates, int | np.integer) and gates >= 0):
            raise InputError(f"{option('gates')} must be a count of gates, not {gates!r}")
        self._graph, self._inputs, self._node_names = graph, inputs, node_names
        self.shapes: list[Shape] = []
        self.wires: list[Wire] = []
        self._drawn: dict[int, int] = {}
        outputs = graph.outputs.tolist()
        if graph.gates + len(outputs) <= whole_up_to if gates is None else graph.gates <= gates:
            self._gates = self._all_used(outputs)
        else:
            most, deepest = (_SUMMARY_GATES, _SUMMARY_DEPTH) if gates is None else (gates, gates)
            outputs = outputs[: max(1, most // _GATES_PER_OUTPUT)]
            self._gates = self._nearest(outputs, most, deepest)
        tags: dict[int, list[str]] = {}
        for output, label in zip(outputs, labels or repeat("output"), strict=False):
            tags.setdefault(output, []).append(label)
        for output, texts in tags.items():
            self.shapes.append(Shape(_printable(", ".join(texts)), _OUTPUT))
            target = len(self.shapes) - 1
            self.wires.append(Wire(self._shape(output), target, 0))
        for node in sorted(self._gates, reverse=True):
            ordered = graph.op[node] in (SUB, DIV)
            for side, operand in zip((-1, 1), self._operands(node), strict=True):
                self.wires.append(Wire(self._shape(operand), self._shape(node), side * ordered))
        self.caption = self._caption(len(outputs))

    def _operands(self, node: int) -> tuple[int, int]:
        return int(self._graph.left[node]), int(self._graph.right[node])

    def _is_gate(self, node: int) -> bool:
        """1 − x is drawn as a leaf, for it is used as widely as x."""
        graph = self._graph
        if graph.op[node] != SUB:
            return is_gate(graph.op[node])
        one, x = self._operands(node)
        return (graph.op[one], graph.op[x]) != (CONST, VAR) or graph.constants[graph.left[one]] != 1

    def _name(self, node: int) -> str:
        name = self._inputs[self._graph.left[node]]
        return _printable(operand_name(name) if name[:1].isdigit() else name)

    def _input_colours(self, node: int) -> tuple[str, str]:
        return _COLOURS[VAR] if self._graph.left[node] < self._graph.variable_count else _PARAMETER

    def _all_used(self, outputs: list[int]) -> set[int]:
        return set(filter(self._is_gate, np.flatnonzero(self._graph.used_by(outputs)).tolist()))

    def _nearest(self, outputs: list[int], most: int, deepest: int) -> set[int]:
        gates: set[int] = set()
        queue = deque((output, 1) for output in outputs)
        while queue and len(gates) < most:
            node, depth = queue.popleft()
            if self._is_gate(node) and node not in gates and depth <= deepest:
                gates.add(node)
                queue += ((operand, depth + 1) for operand in self._operands(node))
        return gates

    def _shape(self, node: int) -> int:
        graph, op = self._graph, int(self._graph.op[node])
        if node in self._drawn:
            return self._drawn[node]
        name = f"{_printable(self._node_names[node])}: " if self._node_names else ""
        if op == VAR:
            shape = Shape(self._name(node), self._input_colours(node))
        elif op == CONST:
            shape = Shape(_number(graph.constants[graph.left[node]]), _COLOURS[op])
        elif not self._is_gate(node):
            leaf = graph.right[node]
            shape = Shape(f"{name}1 − {self._name(leaf)}", self._input_colours(leaf))
        elif node in self._gates:
            shape = Shape(name + SIGNS[op], _COLOURS[op], is_round=not name)
        else:
            below = np.count_nonzero(graph.used_by([node]) & is_gate(graph.op))
            shape = Shape(name + counted(int(below), "gate"), _HIDDEN)
        if self._is_gate(node):
            self._drawn[node] = len(self.shapes)
        self.shapes.append(shape)
        return len(self.shapes) - 1

    def _caption(self, outputs: int) -> list[str]:
        graph = self._graph
        counts = {sign: np.count_nonzero(graph.op == op) for op, sign in SIGNS.items()}
        kinds = ", ".join(f"{count:,} {sign}" for sign, count in counts.items() if count)
        free = f"{counted(graph.parameter_count, 'parameter')}, " if graph.parameter_count else ""
        size = f"{counted(graph.variable_count, 'variable')}, {free}{counted(graph.gates, 'gate')}"
        lines = [f"{size} ({kinds})" if kinds else size]
        if outputs < len(graph.outputs):
            lines.append(f"{outputs} of {len(graph.outputs):,} outputs are shown")
        if any(shape.colours == _HIDDEN for shape in self.shapes):
            lines.append("a grey box stands for the gates under it; boxes may share gates")
            lines.append(f"{option('gates')} draws more of them")
        if any(wire.side for wire in self.wires):
            lines.append("a dashed wire is subtracted" + (", or divides" if graph.divides else ""))
        return lines


def _number(value: fmpq) -> str:
    text = str(value) if value.height_bits() < 64 else ""
    if not 0 < len(text) <= _LONGEST_CONSTANT:
        text = "≈" + arb(value).str(4, radius=False)
    return text.replace("-", "−")


def _printable(name: str) -> str:
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
