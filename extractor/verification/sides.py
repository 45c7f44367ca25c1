"""Programs, Python functions and circuits, all seen as algorithms on the same variables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from flint import fmpq

from circuits.ir.builder import Builder
from circuits.model import Model
from circuits.support.errors import InputError
from circuits.support.rationals import to_fraction, to_rational
from circuits.support.wording import counted
from extractor.verification.report import Reading
from realram.trace import Algorithm, Trace

Subject = Algorithm | Callable[..., Any]


Free = Sequence[str] | Mapping[str, Any]


def as_algorithm(program: Subject, n: int | None = None, free: Free = ()) -> Algorithm:
    algorithm = _as_algorithm(program, n)
    return algorithm.with_free(free) if free else algorithm


def _as_algorithm(program: Subject, n: int | None = None) -> Algorithm:
    """A program as it is, or a Python function of a list of `n` numbers."""
    if hasattr(program, "trace") and hasattr(program, "value"):
        algorithm = cast(Algorithm, program)
        if n is not None and n != len(algorithm.variables):
            has = counted(len(algorithm.variables), "variable")
            raise InputError(
                f"{algorithm.name} has {has}, but n is {n}; n is for Python functions, "
                "and a program takes its size from program.bind(...)"
            )
        return algorithm
    if not callable(program):
        kind = type(program).__name__
        raise InputError(f"expected a program, as from realram.load, or a function; not {kind}")
    if n is None:
        raise InputError("a Python function needs its number of variables: give n")
    from extractor.functions import Function

    return Function(program, n)


@dataclass(frozen=True)
class Side:
    """One of the models compared. Its variable i is `variables[order[i]]`."""

    name: str
    number: int | None
    source: Algorithm | Model
    variables: tuple[str, ...]
    order: tuple[int, ...] | None = None

    def _own(self, point: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(point if self.order is None else (point[i] for i in self.order))

    def trace(self, point: Sequence[Any], zeros: Sequence[int] = ()) -> Trace:
        if isinstance(self.source, Model):
            none = np.empty(0, np.int32)
            trace = Trace(self.source.graph, self.variables, tuple(point), none, none, (), 0, 0)
        else:
            trace = self.source.trace(self._own(point), zeros)
        if self.order is None:
            return trace
        builder = Builder(len(self.variables))
        image = builder.include(trace.graph, builder.variables[list(self.order)])
        graph = builder.finish(image[trace.graph.outputs])
        return replace(trace, graph=graph, variables=self.variables, point=tuple(point))

    def value(self, point: Sequence[Any]) -> fmpq:
        run = self.source.vmar if isinstance(self.source, Model) else self.source.value
        return to_rational(run(self._own(point)))

    def reading(self, point: Sequence[fmpq], value: fmpq | None) -> Reading:
        coordinates = tuple(map(to_fraction, self._own(point)))
        exact = None if value is None else to_fraction(value)
        return Reading(self.name, self.number, coordinates, exact)

    def read(self, point: Sequence[fmpq]) -> Reading:
        """Replay exactly. Raises ComputationError at a fault."""
        return self.reading(point, self.value(point))


def sides_of(
    subjects: Sequence[Subject | Model], n: int | None = None, names: Sequence[str] = ()
) -> list[Side]:
    """Variables are matched by name if both models have the same names, and else by position."""
    first_size = next((len(s.variables) for s in subjects if hasattr(s, "variables")), None)
    sizes = [n if n is not None or hasattr(s, "variables") else first_size for s in subjects]
    sources = [
        s if isinstance(s, Model) else as_algorithm(s, size)
        for s, size in zip(subjects, sizes, strict=True)
    ]
    labels = list(names) or ["the circuit" if isinstance(s, Model) else s.name for s in sources]
    if len(sources) > len(set(labels)):
        labels = [f"{labels[0]} (first)", f"{labels[1]} (second)"]
    variables = tuple(sources[0].variables)
    places = {name: place for place, name in enumerate(variables)}
    sides = []
    for number, source in enumerate(sources):
        own = tuple(source.variables)
        if len(own) != len(variables):
            raise InputError(
                f"{labels[0]} has {len(variables):,} variables, but {labels[1]} has {len(own):,}"
            )
        by_name = own != variables and set(own) == set(places)
        order = tuple(places[name] for name in own) if by_name else None
        sides.append(Side(labels[number], number, source, variables, order))
    return sides
