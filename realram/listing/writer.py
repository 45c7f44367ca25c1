"""From an executable to its listing."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from realram.executable import Declaration, Executable
from realram.language.tokens import quoted
from realram.machine.instructions import FORMS, LOADS, OPERANDS, Cell, Code, Message, Op

_TEMPLATES = {op: re.sub(r"\{\w\}", "{}", form) for op, form in FORMS.items()}
_QUOTED_COLUMNS = 80  # of a source line, so that its comment fits a terminal


def listing(executable: Executable) -> str:
    declarations, main = executable
    lines = []
    free = dict(main.free)
    for each in declarations:
        if each.name in main.locations:
            lines += _declaration(each, main.locations[each.name].text(each.real))
        free |= each.default.free if each.default and each.formula is None else {}
    lines += [f"free {'reals' if real else 'words'} at {free[real]}" for real in sorted(free)]
    return "\n".join([*lines, *[""] * bool(lines), *_instructions(main.code), ""])


def _declaration(declaration: Declaration, location: str) -> list[str]:
    if declaration.formula is not None:
        return [f"{declaration} = {declaration.formula} at {location}"]
    if declaration.default:
        block = _instructions(declaration.default.code)
        return [f"{declaration} at {location} default {{", *(f"  {line}" for line in block), "}"]
    return [f"{declaration} at {location}"]


def _instructions(code: Code) -> Iterator[str]:
    """With labels, and above each run of rows the source line that it comes from."""
    rows = code.rows.tolist()
    targets = {row[len(OPERANDS[row[0]])] for row in rows if "l" in OPERANDS[row[0]]}
    last = None
    for number, site in enumerate(code.sites.tolist()):
        if number in targets:
            yield f"L{number}:"
        file, line, _, text = code.places[site]
        if last != (file, line):
            last = file, line
            quote = f"{PurePath(file).name}:{line}: {text[: 4 * _QUOTED_COLUMNS]}"
            yield f"    # {' '.join(quote.split())[:_QUOTED_COLUMNS]}"
        yield f"    {instruction(code, number)}"


def instruction(code: Code, number: int, names: Mapping[int, str] | None = None) -> str:
    """The text of a row. `names` replace the operands at those positions."""
    op, *operands = code.rows[number].tolist()
    texts = []
    for kind, operand in zip(OPERANDS[Op(op)], operands, strict=False):
        match kind:
            case "k":
                texts.append(str(operand % 2**64))
            case "l":
                texts.append(f"L{operand}")
            case "m":
                texts.append(_message(code.messages[operand]))
            case _:
                texts.append(str(Cell(kind == "r", operand)))
    template = _TEMPLATES[op]
    if names:
        texts = [names.get(index, text) for index, text in enumerate(texts)]
        if int(op in LOADS) in names:  # a named address stands for the whole element
            template = re.sub(r"[WR]\[{}]", "{}", template)
    return template.format(*texts).rstrip()


def _message(message: Message) -> str:
    return ", ".join(quoted(part) if isinstance(part, str) else str(part) for part in message)
