"""`.json`: the open form of a circuit."""

import gc
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from circuits.formats.description import describe, described_circuit, is_index, parse_object
from circuits.formats.listing import NAMES, batches
from circuits.formats.request import Request
from circuits.ir.builder import Builder
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, CONST, MUL, SUB, VAR, is_gate
from circuits.ir.variables import DescribedGraph
from circuits.support.errors import InputError
from circuits.support.files import read_text
from circuits.support.rationals import to_rational, to_text

FORMAT, VERSION = "realram-circuit", 1
_GATES = {NAMES[op]: op for op in (ADD, SUB, MUL)}


def write(circuit: DescribedGraph) -> Iterator[bytes]:
    graph = circuit.graph
    head = json.dumps(
        {"format": FORMAT, "version": VERSION} | describe(circuit), ensure_ascii=False
    )
    separator = head[:-1] + ',\n "nodes": [\n  '
    for batch in batches(graph):
        nodes = [
            f'["{NAMES[op]}", {a}, {b}]'
            if is_gate(op)
            else (f'["var", {a}]' if op == VAR else f'["const", "{to_text(graph.constants[a])}"]')
            for _, op, a, b in batch
        ]
        yield (separator + ",\n  ".join(nodes)).encode()
        separator = ",\n  "
    yield f'],\n "output": {graph.output}}}\n'.encode()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Searching a million fresh lists for cycles, again and again, takes longer than parsing."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


@_collector_paused()
def read(request: Request) -> DescribedGraph:
    fields = parse_object(request, read_text(request.path))
    if fields.get("format") != FORMAT:
        raise request.error(f'this is not a circuit: it lacks "format": "{FORMAT}"')
    if fields.get("version") != VERSION:
        raise request.error(f'"version" must be {VERSION} for this realram')
    return described_circuit(request, fields, lambda count: _graph(request, fields, count))


def _graph(request: Request, fields: dict[str, Any], variable_count: int) -> Graph:
    nodes, output = fields.get("nodes"), fields.get("output")
    if not isinstance(nodes, list):
        raise request.error('"nodes" must be a list')
    if not is_index(output, len(nodes)):
        raise request.error(f'"output" must be the index of one of the {len(nodes)} nodes')
    cells: list[int] = []  # op, left and right, of nodes with at most two operands
    image: list[int] = []
    constants: list[Any] = []
    try:
        for node in nodes:
            _append(node, cells, image, constants, variable_count)
            image.append(len(cells) // 3 - 1)
    except InputError as error:
        raise request.error(f"node {len(image)}: {error}") from None
    op, left, right = np.array(cells, np.int32).reshape(-1, 3).T.copy()
    outputs = np.array([image[fields["output"]]], np.int32)
    graph = Graph(op.astype(np.uint8), left, right, tuple(constants), variable_count, outputs)
    builder = Builder(variable_count)
    return builder.finish(builder.include(graph)[graph.output])


def _append(
    node: object, cells: list[int], image: list[int], constants: list[Any], variable_count: int
) -> None:
    if type(node) is not list or len(node) < 2 or type(node[0]) is not str:
        raise InputError('a node is a list such as ["mul", 0, 1]')
    kind, op = node[0], _GATES.get(node[0])
    if op is not None:
        if len(node) != 3 and (op == SUB or len(node) < 3):
            raise InputError(f'"{kind}" takes two {"" if op == SUB else "or more "}nodes')
        running = None
        for operand in node[1:]:
            if type(operand) is not int or not 0 <= operand < len(image):
                raise InputError(f'the operands of "{kind}" must be the indices of earlier nodes')
            if running is None:
                running = image[operand]
            else:
                cells += op, running, image[operand]
                running = len(cells) // 3 - 1
    elif kind == "var":
        if len(node) > 2 or not is_index(node[1], variable_count):
            raise InputError(f'"var" takes the index of one of the {variable_count} variables')
        cells += VAR, node[1], 0
    elif kind == "const":
        if len(node) > 2 or isinstance(node[1], bool | list | dict):
            raise InputError('"const" takes one number, such as "1/3"')
        cells += CONST, len(constants), 0
        constants.append(to_rational(node[1]))
    else:
        raise InputError("its kind must be var, const, add, sub or mul")
