"""Pictures of circuits and traces, as DOT and SVG."""

from collections.abc import Iterator

from circuits.formats.description import stored_names
from circuits.formats.picture.dot import to_dot
from circuits.formats.picture.svg import to_svg
from circuits.ir.variables import DescribedGraph

__all__ = ["to_dot", "to_svg"]


def write_dot(circuit: DescribedGraph) -> Iterator[bytes]:
    yield to_dot(circuit.graph, stored_names(circuit), _labels(circuit)).encode()


def write_svg(circuit: DescribedGraph) -> Iterator[bytes]:
    yield to_svg(circuit.graph, stored_names(circuit), _labels(circuit)).encode()


def _labels(circuit: DescribedGraph) -> list[str]:
    return ["network polynomial" if circuit.table.semantics == "network" else "p"]
