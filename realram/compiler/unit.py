"""What the functions of one routine share."""

from collections.abc import Mapping

from realram.compiler.arrays import ArrayLayout
from realram.compiler.calls import Signature
from realram.compiler.emitter import Memory
from realram.executable import Label, Location
from realram.language.effects import CallGraph
from realram.language.syntax import Function, Variable
from realram.machine.instructions import Cell, named


class Unit:
    def __init__(
        self, memory: Memory, calls: CallGraph, locations: Mapping[Variable, Location]
    ) -> None:
        self.memory, self.calls, self.locations = memory, calls, locations
        self.cells: dict[Variable, Cell] = {}  # each `named` after its variable
        self.required: set[int] = set()  # the positions of the rows that test a `require`
        self.arrays: dict[Variable, ArrayLayout] = {}
        self.signatures: dict[Function, Signature] = {}
        self.counted: dict[Function, None] = {}  # those called outside a print, in order

    def signature(self, function: Function) -> Signature:
        if not self.memory.paused:
            self.counted[function] = None
        if function not in self.signatures:
            fresh = self.memory.fresh
            parameters = [
                [
                    named(fresh(each.real and not each.sizes), each.name),
                    *(fresh(False) for _ in each.sizes),
                ]
                for each in function.parameters
            ]
            result = None
            if function.result:
                result = named(fresh(function.result == "real"), f"{function.name}()")
            self.signatures[function] = Signature(Label(), fresh(False), parameters, result)
        return self.signatures[function]
