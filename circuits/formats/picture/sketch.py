"""What a picture shows: every gate of a small graph, or the last gates of a large one."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq

from circuits.formats.expansion import operand_name
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB, VAR, is_gate
from circuits.support.wording import counted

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
_SUMMARY_GATES, _SUMMARY_OUTPUTS, _SUMMARY_DEPTH = 16, 4, 6
_LONGEST_NAME, _LONGEST_CONSTANT = 48, 11


class Shape(NamedTuple):
    text: str
    colours: tuple[str, str]
    is_gate: bool = False


class Wire(NamedTuple):
    source: int
    target: int
    side: int  # of the target: -1 or 1 if the order of its operands matters, and else 0


class Sketch:
    """Shapes, and wires from operands up to gates. A leaf is drawn again for each use."""

    def __init__(
        self, graph: Graph, variables: Sequence[str], labels: Sequence[str] | None, max_gates: int
    ) -> None:
        self._graph, self._variables = graph, variables
        self.shapes: list[Shape] = []
        self.wires: list[Wire] = []
        self._drawn: dict[int, int] = {}
        outputs = graph.outputs.tolist()
        is_summary = graph.gates + len(outputs) > max_gates
        if is_summary:
            outputs = outputs[:_SUMMARY_OUTPUTS]
        self._gates = self._nearest(outputs) if is_summary else self._all_used(outputs)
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
        name = self._variables[self._graph.left[node]]
        return _printable(operand_name(name) if name[:1].isdigit() else name)

    def _all_used(self, outputs: list[int]) -> set[int]:
        return set(filter(self._is_gate, np.flatnonzero(self._graph.used_by(outputs)).tolist()))

    def _nearest(self, outputs: list[int]) -> set[int]:
        gates: set[int] = set()
        queue = deque((output, 1) for output in outputs)
        while queue and len(gates) < _SUMMARY_GATES:
            node, depth = queue.popleft()
            if self._is_gate(node) and node not in gates and depth <= _SUMMARY_DEPTH:
                gates.add(node)
                queue += ((operand, depth + 1) for operand in self._operands(node))
        return gates

    def _shape(self, node: int) -> int:
        graph, op = self._graph, int(self._graph.op[node])
        if node in self._drawn:
            return self._drawn[node]
        if op == VAR:
            shape = Shape(self._name(node), _COLOURS[op])
        elif op == CONST:
            shape = Shape(_number(graph.constants[graph.left[node]]), _COLOURS[op])
        elif not self._is_gate(node):
            shape = Shape(f"1 − {self._name(graph.right[node])}", _COLOURS[VAR])
        elif node in self._gates:
            shape = Shape(SIGNS[op], _COLOURS[op], is_gate=True)
        else:
            below = np.count_nonzero(graph.used_by([node]) & is_gate(graph.op))
            shape = Shape(counted(int(below), "gate"), _HIDDEN)
        if self._is_gate(node):
            self._drawn[node] = len(self.shapes)
        self.shapes.append(shape)
        return len(self.shapes) - 1

    def _caption(self, outputs: int) -> list[str]:
        graph = self._graph
        counts = {sign: np.count_nonzero(graph.op == op) for op, sign in SIGNS.items()}
        kinds = ", ".join(f"{count:,} {sign}" for sign, count in counts.items() if count)
        size = f"{counted(graph.variable_count, 'variable')}, {counted(graph.gates, 'gate')}"
        lines = [f"{size} ({kinds})" if kinds else size]
        if outputs < len(graph.outputs):
            lines.append(f"{outputs} of {len(graph.outputs):,} outputs are shown")
        if any(shape.colours == _HIDDEN for shape in self.shapes):
            lines.append("a grey box stands for the gates under it; boxes may share gates")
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
