"""From the names on a command line to programs and models, and back to commands that run them."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from realram_cli.answers import Answer, counted, exact
from realram_cli.options import count, pairs
from realram_cli.terminal import say

if TYPE_CHECKING:
    from extractor import Verification


@dataclass(frozen=True)
class Values:
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="A program's value: 3, 1/3, 0.25, 1,2,3, [[1,2],[3,4]] or @FILE.",
        ),
    ] = None
    params: Annotated[
        list[str] | None, Option(metavar="FILE.json", help="Values by name; --set wins over them.")
    ] = None

    def read(self) -> dict[str, Any]:
        from realram.tables import parse_value, read_params

        values = {key: v for path in self.params or () for key, v in read_params(path).items()}
        for name, text in pairs(self.assignments, "NAME=VALUE"):
            values[name] = parse_value(text, f"--set {name}")
        return values

    def options_for(self, names: set[str]) -> Iterator[str]:
        """These options again, without the values that are for another program."""
        from realram.tables import read_params

        if all(read_params(path).keys() <= names for path in self.params or ()):
            yield from (word for path in self.params or () for word in ("--params", path))
            texts = {}
        else:
            texts = {name: str(value) for name, value in Values(params=self.params).read().items()}
        for name, text in (texts | dict(pairs(self.assignments, "NAME=VALUE"))).items():
            if name in names:
                yield from ("--set", f"{name}={text}")

    def check_output(self, path: str, extensions: Collection[str], *sources: str) -> None:
        from circuits.support.files import check_output

        tables = [
            expanduser(text[1:])
            for _, text in pairs(self.assignments, "NAME=VALUE")
            if text[:1] == "@"
        ]
        programs = [name + ending for name in sources for ending in ("", ".ram")]
        check_output(path, extensions, [*programs, *(self.params or ()), *tables])


@dataclass(frozen=True)
class Sources(Values):
    """The options that say how a PROGRAM or MODEL is read."""

    variables: Annotated[
        int | None,
        count("The number of variables of a function, or of a file without it.", "--vars", least=0),
    ] = None
    word_size: Annotated[int, Option(metavar="BITS", min=1, max=64, help="Bits in a word.")] = 64
    assume_deterministic: Annotated[
        bool, Option("--assume-deterministic", help="Trust the ORs of an .nnf file.")
    ] = False

    def open(self, name: str) -> Any:
        """A Program without its values, a Python function, or a Circuit."""
        if is_function(name):
            from extractor.functions import load_function

            if self.variables is None:
                raise BadParameter(f"{name} needs --vars N, its number of variables")
            return load_function(name, self.variables)
        if is_model_file(name):
            from circuits.formats import READABLE, load

            if Path(name).suffix.lower() not in READABLE:
                endings = ", ".join([".ram", ".rasm", ".py", *READABLE])
                raise BadParameter(f"cannot read {name}: its name must end in {endings}")
            trusted = self.assume_deterministic
            return load(name, variables=self.variables, assume_deterministic=trusted)
        import realram

        return realram.load(name, word_size=self.word_size)

    def bound(self, *names: str, to_run: bool = False) -> list[Any]:
        """Each one opened, and given the values that it declares."""
        import realram

        sources, values = [self.open(name) for name in names], self.read()
        programs = [source for source in sources if isinstance(source, realram.Program)]
        if values and not (programs or to_run):
            raise BadParameter(f"{names[0]} has no parameters for --set or --params to give")
        known = set().union(*map(_declared, programs))

        def bind(program: realram.Program) -> realram.Program:
            """A name that nobody declares is passed on, for the program to refuse."""
            foreign = known - _declared(program)
            program = program.bind({key: values[key] for key in values if key not in foreign})
            if self.variables is not None and self.variables != len(program.variables):
                has = counted(len(program.variables), "variable")
                raise BadParameter(f"{program.name} has {has}; --set gives its size, not --vars")
            for each in program.declarations:
                if each.is_variable and each.name in values and not to_run:
                    say(f"note: {each.name} is an input, and only `run` uses a value given for it")
            return program

        return [bind(source) if source in programs else source for source in sources]

    def algorithm(self, name: str, *, to_run: bool = False) -> Any:
        if is_model_file(name):
            raise BadParameter(f"{name} is not a .ram or .rasm program, or FILE.py:FUNCTION")
        return self.bound(name, to_run=to_run)[0]

    def model(self, name: str, *, as_circuit: bool = False) -> Any:
        """A file's Circuit, or a verified program's Model or Circuit."""
        [source] = self.bound(name)
        if is_model_file(name):
            return source
        import extractor

        try:
            return extractor.extract(source) if as_circuit else extractor.model(source)
        except extractor.Refuted as error:
            raise Refusal(self.report(error.verification, [name])) from None

    def report(self, verification: "Verification", names: Sequence[str]) -> Answer:
        """The verdict, with the commands that replay a refutation."""

        def replay(side: int, point: Sequence[object]) -> str | None:
            return self._command(names[side], point) if side < len(names) else None

        data, text = verification.to_json(replay), verification.describe(replay)
        return Answer(data, [text], 1, text) if verification.witness else Answer(data, [text])

    def _command(self, name: str, point: Sequence[object]) -> str:
        from circuits.support.settings import settings

        words = ["realram", "vmar" if is_model_file(name) else "run", name]
        if is_model_file(name) or is_function(name):
            words += ["--vars", str(self.variables)] * (self.variables is not None)
            words += ["--assume-deterministic"] * self.assume_deterministic
        else:
            words += self.options_for(_declared(self.open(name)))
            words += ["--word-size", str(self.word_size)] * (self.word_size != 64)
            words += ["--seed", str(settings().seed)] * (settings().seed != 0)
        return shlex.join([*words, "--at=" + ",".join(map(exact, point))])


class Refusal(Exception):
    """Ends a command with the answer that says why."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


def _declared(program: Any) -> set[str]:
    return {declaration.name for declaration in program.declarations}


def is_function(name: str) -> bool:
    return bool(re.search(r"\.py(:[\w.]*)?$", name, re.IGNORECASE))


def is_model_file(name: str) -> bool:
    return Path(name).suffix.lower() not in ("", ".ram", ".rasm") and not is_function(name)
