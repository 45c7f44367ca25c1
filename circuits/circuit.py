"""A model without division, which can be saved and drawn."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from circuits.ir.graph import Graph
from circuits.ir.variables import VariableTable
from circuits.model import Model
from circuits.support.errors import InputError


class Circuit(Model):
    """A circuit of +, − and ×. It divides only between values that hold no variable."""

    def __init__(
        self,
        graph: Graph,
        table: VariableTable | Sequence[str],
        notes: Sequence[str] = (),
        alternatives: Sequence[Graph] = (),
    ) -> None:
        if graph.divides and not graph.parameter_count:
            raise InputError("a circuit cannot divide; `extractor.extract` removes divisions")
        super().__init__(graph, table, notes, alternatives)

    @property
    def gates(self) -> int:
        return self.stored.gates

    def save(self, path: str | PathLike[str]) -> None:
        """Write the format of the path's extension, whole or not at all."""
        from circuits.formats import save

        save(self, path)

    def to_sympy(self) -> Any:
        from circuits.formats.symbolic import to_sympy

        return to_sympy(self)

    def to_networkx(self) -> Any:
        from circuits.formats.digraph import to_networkx

        return to_networkx(self)

    def _repr_html_(self) -> str:
        from circuits.formats.notebook import to_html

        return to_html(self)
