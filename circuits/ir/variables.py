"""The table that gives each input of a graph its name and its role."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import product
from typing import NamedTuple

from flint import fmpq

from circuits.ir.graph import Graph
from circuits.support.errors import InputError

# A network's variable, then one of its states, then (index of a binary variable, 0 or 1).
States = Mapping[str, Mapping[str, tuple[int, int]]]


class Role(StrEnum):
    VARIABLE = "variable"
    COMPLEMENT = "complement"  # the x̄ of a network polynomial
    PARAMETER = "parameter"


class Semantics(StrEnum):
    """Which polynomial of f a graph computes."""

    MULTILINEAR = "multilinear"  # p(x), which equals f on {0, 1}ⁿ
    NETWORK = "network"  # p̄(x, x̄) = Σ_S f(S) Π_{i∈S} xᵢ Π_{i∉S} x̄ᵢ
    GENERATING = "generating"  # g(z) = Σ_S f(S) Π_{i∈S} zᵢ


class Parameter(NamedTuple):
    """A free parameter: one number or an array, with its default values in row-major order.

    >>> Parameter("L", (1, 2), (fmpq(3), fmpq(4))).element_names
    ('L[0,0]', 'L[0,1]')
    """

    name: str
    shape: tuple[int, ...]
    values: tuple[fmpq, ...]

    @property
    def element_names(self) -> tuple[str, ...]:
        if not self.shape:
            return (self.name,)
        indices = product(*map(range, self.shape))
        return tuple(f"{self.name}[{','.join(map(str, index))}]" for index in indices)


def default_values(parameters: Sequence[Parameter]) -> tuple[fmpq, ...]:
    """The values of all elements, in the order of a graph's inputs."""
    return tuple(value for parameter in parameters for value in parameter.values)


@dataclass(frozen=True)
class VariableTable:
    """The inputs of a graph are the variables, then any complements, then the parameters."""

    names: tuple[str, ...]
    states: States = field(default_factory=dict)
    semantics: Semantics = Semantics.MULTILINEAR
    parameters: tuple[Parameter, ...] = ()

    @cached_property
    def indices(self) -> Mapping[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @property
    def complement_names(self) -> tuple[str, ...]:
        """`~x` for each variable x, with enough tildes to differ from every variable's name."""
        if self.semantics != Semantics.NETWORK:
            return ()
        tildes = max((len(name) - len(name.lstrip("~")) for name in self.names), default=0)
        return tuple("~" * (tildes + 1) + name for name in self.names)

    def inputs(self) -> Iterator[tuple[str, Role]]:
        """The name and role of each input, in order."""
        yield from ((name, Role.VARIABLE) for name in self.names)
        yield from ((name, Role.COMPLEMENT) for name in self.complement_names)
        for parameter in self.parameters:
            yield from ((name, Role.PARAMETER) for name in parameter.element_names)

    def check_fits(self, graph: Graph) -> None:
        count = len(self.names) * (2 if self.semantics == Semantics.NETWORK else 1)
        free = sum(len(parameter.values) for parameter in self.parameters)
        if (count, free) != (graph.variable_count, graph.parameter_count):
            raise InputError(
                f"{count} variables and {free} parameters are named, but the graph has "
                f"{graph.variable_count} and {graph.parameter_count}"
            )


class DescribedGraph(NamedTuple):
    """A graph with all that is said about it: what a model is made from, and what a file holds.

    `alternatives` are other graphs on the same inputs that are said to compute the same function,
    such as the trace that a circuit came from. They may divide. That claim is checked before use.
    """

    graph: Graph
    table: VariableTable
    notes: tuple[str, ...] = ()
    alternatives: tuple[Graph, ...] = ()
