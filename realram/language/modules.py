"""A program's files, and the functions that each of them can call."""

from collections.abc import Callable
from dataclasses import dataclass, field

from circuits.support.errors import InputError
from realram.language.parser import parse_source
from realram.language.sources import Mistake, Source, Sources
from realram.language.syntax import Function, Import, TopLevel

# Given the importing file and what it asks for: the name and the text of the file that is meant.
Finder = Callable[[tuple[str, str]], tuple[str, str]]


@dataclass(eq=False)
class Module:
    source: Source
    statements: list[TopLevel]
    functions: dict[str, Function]
    imports: list["Module"] = field(default_factory=list)

    def layers(self) -> list[list["Module"]]:
        """This file, then those that it imports, then those that they import, and so on."""
        layers, seen = [[self]], {self}
        while layer := [new for old in layers[-1] for new in old.imports if new not in seen]:
            layers.append(list(dict.fromkeys(layer)))
            seen.update(layer)
        return layers

    def find(self, name: str, at: int) -> tuple[Function, "Module"] | None:
        """The function of that name in the nearest layer that has one."""
        for layer in self.layers():
            owners = [module for module in layer if name in module.functions]
            if len(owners) > 1:
                first, second = (owner.source.name for owner in owners[:2])
                raise Mistake(f"both {first} and {second} define the function '{name}'", at)
            if owners:
                return owners[0].functions[name], owners[0]
        return None


def load_modules(sources: Sources, main: Source, find: Finder) -> Module:
    modules = {main.name: _module(main)}
    pending = list(modules.values())
    for module in pending:
        for statement in module.statements:
            if not isinstance(statement, Import):
                continue
            try:
                name, text = find((module.source.name, statement.file))
            except InputError as error:
                raise Mistake(str(error), statement.at) from None
            if name not in modules:
                modules[name] = _module(sources.add(name, text))
                pending.append(modules[name])
            module.imports.append(modules[name])
    return modules[main.name]


def _module(source: Source) -> Module:
    statements = parse_source(source)
    functions: dict[str, Function] = {}
    for function in statements:
        if isinstance(function, Function):
            if function.name in functions:
                raise Mistake(f"the function '{function.name}' is already defined", function.at)
            functions[function.name] = function
    return Module(source, statements, functions)
