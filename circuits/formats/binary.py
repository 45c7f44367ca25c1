"""`.circuit`: a header, a line of JSON, and the nodes as variable-length integers."""

import json
import struct
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import numpy as np

from circuits.formats.description import describe, described_circuit, is_index, parse_object, texts
from circuits.formats.request import Request
from circuits.ir.graph import Graph
from circuits.ir.operations import ADD, MUL, SUB, VAR, is_gate, is_leaf
from circuits.ir.variables import DescribedGraph
from circuits.support.errors import InputError
from circuits.support.files import read_bytes
from circuits.support.kernels import Array, lean_kernel
from circuits.support.rationals import to_rational, to_text

VERSION = 1
_MAGIC = b"realram\x1a"
_HEADER = struct.Struct("<8sII")  # magic, version, CRC-32 of the rest
_MAX_INTEGER_BYTES = 5
_SLICE = 1 << 22


def write(circuit: DescribedGraph) -> Iterator[bytes]:
    graph = circuit.graph
    fields = describe(circuit) | {
        "constants": [to_text(constant) for constant in graph.constants],
        "nodes": len(graph),
        "output": graph.output,
    }
    parts = [json.dumps(fields, separators=(",", ":")).encode() + b"\n"]
    buffer = np.empty(2 * _MAX_INTEGER_BYTES * min(len(graph), _SLICE), np.uint8)
    checksum = crc32(parts[0])
    for start in range(0, len(graph), _SLICE):
        length = _encode(*graph.arrays, start, min(start + _SLICE, len(graph)), buffer)
        parts.append(buffer[:length].tobytes())
        checksum = crc32(parts[-1], checksum)
    yield _HEADER.pack(_MAGIC, VERSION, checksum)
    yield from parts


def read(request: Request) -> DescribedGraph:
    data = read_bytes(request.path)
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise request.error("this is not a .circuit file, or its header is damaged")
    _, version, checksum = _HEADER.unpack_from(data)
    if version != VERSION:
        raise request.error(f"it has format version {version}; this realram reads {VERSION}")
    line_end = data.find(b"\n", _HEADER.size)
    if crc32(memoryview(data)[_HEADER.size :]) != checksum or line_end < 0:
        raise request.error("it is damaged or cut short: its checksum does not match")
    fields = parse_object(request, data[_HEADER.size : line_end])
    code = np.frombuffer(data, np.uint8)[line_end + 1 :]
    return described_circuit(request, fields, lambda n: _graph(request, fields, code, n))


def _graph(request: Request, fields: dict[str, Any], code: Array, variable_count: int) -> Graph:
    count, output = fields.get("nodes", 0), fields.get("output")
    if not (is_index(count, min(len(code) + 1, 1 << 31)) and is_index(output, count)):
        raise request.error("it is damaged: its count of nodes or its output is impossible")
    spelled = texts(request, fields, "constants")
    request.check_size(count - variable_count - len(spelled), "gates")
    try:
        constants = tuple(map(to_rational, spelled))
    except InputError as error:
        raise request.error(str(error)) from None
    op, left, right = (np.zeros(count, kind) for kind in (np.uint8, np.int32, np.int32))
    bad = _decode(code, variable_count, len(constants), op, left, right)
    if bad >= 0:
        raise request.error(f"it is damaged at node {bad}")
    return Graph(op, left, right, constants, variable_count, np.array([output], np.int32))


@lean_kernel
def _encode(op: Array, left: Array, right: Array, start: int, stop: int, code: Array) -> int:
    """A leaf is 8·index + op. A gate is 8·(node − left) + op, then node − right. All in LEB128."""
    length = 0
    for node in range(start, stop):
        has_operands = is_gate(op[node])
        number = 8 * (node - left[node] if has_operands else left[node]) + np.int64(op[node])
        for _ in range(1 + has_operands):
            while number >= 128:
                code[length] = number & 127 | 128
                length, number = length + 1, number >> 7
            code[length] = number
            length, number = length + 1, node - right[node]
    return length


@lean_kernel
def _integer(code: Array, position: int) -> tuple[int, int]:
    """The integer at `position`, or -1 if it does not end in time; and the position after it."""
    number = 0
    for index in range(min(_MAX_INTEGER_BYTES, len(code) - position)):
        byte = np.int64(code[position + index])
        number |= (byte & 127) << 7 * index  # type: ignore[assignment]
        if byte < 128:
            return number, position + index + 1
    return -1, position


@lean_kernel
def _decode(
    code: Array, variables: int, constants: int, op: Array, left: Array, right: Array
) -> int:
    """Fill in the nodes. Return the first that is invalid, or -1."""
    position = np.int64(0)
    for node in range(len(op)):
        number, position = _integer(code, position)  # type: ignore[arg-type, assignment]
        op[node], first = number & 7, number >> 3
        if is_leaf(op[node]):
            if first >= (variables if op[node] == VAR else constants):
                return node
            left[node] = first
        else:
            second, position = _integer(code, position)  # type: ignore[arg-type, assignment]
            if (
                op[node] not in (ADD, SUB, MUL)
                or min(first, second) < 1
                or max(first, second) > node
            ):
                return node
            left[node], right[node] = node - first, node - second
    return -1 if position == len(code) else len(op)
