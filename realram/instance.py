"""A program with its parameters settled: defaults run once, and one machine serves every point."""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from math import prod

from flint import fmpq

from circuits.formats.request import variable_count_fault
from circuits.support.errors import InputError, LimitError
from circuits.support.settings import configured, random_source
from realram import loader
from realram.executable import Declaration, Executable
from realram.machine.interpreter import Machine, Outcome
from realram.shapes import Given, fitted
from realram.values import Data

Printer = Callable[[str], None]


class Instance:
    def __init__(
        self, executable: Executable, given: Given, seed: int, on_print: Printer | None
    ) -> None:
        declarations, self._main = executable
        self._seed = seed
        self._words: dict[str, int] = {}  # the scalars, which sizes name
        self._defaults: dict[Declaration, tuple[Data, int]] = {}  # each with its steps
        self._outputs = [each for each in declarations if each.role == "output"]
        self._values: dict[Declaration, Data] = {}
        fixed = [each for each in declarations if each.role != "output" and not each.is_variable]
        _check_complete(fixed, given)
        for each in fixed:
            self._values[each] = self._value(each, given, on_print)
            if not (each.real or each.shape):
                self._words[each.name] = self._values[each].entries[0]
        self.inputs = {d: loader.shape_of(d, self._words) for d in declarations if d.is_variable}
        rooms = {each: self._room(each) for each in [*self.inputs, *self._outputs]}
        self.machine = Machine(self._main.code, loader.image(self._main, self._values | rooms))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        if cause := variable_count_fault(sum(map(prod, self.inputs.values()))):
            raise LimitError(cause)
        return tuple(
            f"{each.name}[{','.join(map(str, index))}]" if shape else each.name
            for each, shape in self.inputs.items()
            if all(shape)
            for index in product(*map(range, shape))
        )

    def point(self, given: Given, on_print: Printer | None) -> list[fmpq]:
        """The values of the real inputs."""
        _check_complete(list(self.inputs), given)
        return [x for each in self.inputs for x in self._value(each, given, on_print).entries]

    def default_steps(self, given: Given) -> int:
        used = [each for each in list(self._defaults) if each.is_given and each.name not in given]
        return sum(self._defaults[each][1] for each in used)

    def outputs(self, outcome: Outcome) -> dict[Declaration, Data]:
        return {each: loader.read(self._main, outcome, each, self._words) for each in self._outputs}

    def _room(self, declaration: Declaration) -> Data:
        return Data(loader.shape_of(declaration, self._words), ())

    def _value(self, declaration: Declaration, given: Given, on_print: Printer | None) -> Data:
        if declaration.name in given:
            word_size = self._main.code.word_size
            return fitted(declaration, given[declaration.name], self._words, word_size)
        if declaration not in self._defaults:
            self._defaults[declaration] = self._default(declaration, on_print)
        return self._defaults[declaration][0]

    def _default(self, declaration: Declaration, on_print: Printer | None) -> tuple[Data, int]:
        routine = declaration.default
        assert routine
        with configured(seed=self._seed):
            random = random_source(f"default of {declaration.name}")
        image = loader.image(routine, self._values | {declaration: self._room(declaration)})
        outcome = Machine(routine.code, image).run((), on_print=on_print, random=random)
        return loader.read(routine, outcome, declaration, self._words), outcome.steps


def _check_complete(declarations: list[Declaration], given: Given) -> None:
    missing = [each for each in declarations if each.name not in given and not each.default]
    if missing:
        names = ", ".join(each.name for each in missing[:10]) + ", ..." * (len(missing) > 10)
        cause = f"no value was given for {names}; give one as in --set {missing[0].name}=VALUE"
        raise InputError(missing[0].place.explain(cause))
