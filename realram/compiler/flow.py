"""Passes over the control flow of rows that are not yet assembled."""

from collections.abc import Mapping, Sequence

from circuits.support.wording import counted, option
from realram.executable import Label, Row
from realram.language.sources import Mistake
from realram.machine.instructions import ENDS, OPERANDS, WRITES, Cell, Op, cells_of

_NAMES_ROW = frozenset(op for op in Op if "l" in OPERANDS[op])


def live_after(
    rows: Sequence[Row | Label], frame: Sequence[Cell], calls: Mapping[int, Sequence[Cell]]
) -> dict[int, list[Cell]]:
    """For each call, given by its index and its arguments, the cells that are read after it."""
    bits = {cell: 1 << i for i, cell in enumerate(frame)}
    at_label: dict[Label, int] = {}
    after: dict[int, int] = {}
    while True:
        before, live = dict(at_label), 0
        for i in reversed(range(len(rows))):
            row = rows[i]
            if isinstance(row, Label):
                at_label[row] = live
                continue
            op, _, *read = row
            if i in calls:
                after[i], read = live, list(calls[i])
            elif op in ENDS:
                live = 0
            elif op in WRITES:
                live &= ~bits.get(read.pop(0), 0)
            if op in _NAMES_ROW:
                live |= at_label.get(read.pop(), 0)
            elif OPERANDS[op].endswith("m"):
                read += cells_of(read.pop())
            for operand in read:
                live |= bits.get(operand, 0)
        if at_label == before:
            return {i: [cell for cell in frame if live & bits[cell]] for i, live in after.items()}


def tidied(rows: list[Row | Label]) -> list[Row | Label]:
    """Without jumps to jumps, rows that nothing reaches, and jumps to the next row."""
    index = {row: i for i, row in enumerate(rows) if isinstance(row, Label)}
    onward: dict[Label, Label] = {}
    jump = None
    for row in reversed(rows):
        if not isinstance(row, Label):
            jump = onward.get(row[2], row[2]) if row[0] is Op.JUMP else None
        elif jump:
            onward[row] = jump
    reached: dict[int, Row | Label] = {}
    pending = [0]
    while pending:
        i = pending.pop()
        while i not in reached:
            row = reached[i] = rows[i]
            if not isinstance(row, Label):
                if row[0] in _NAMES_ROW:
                    target = onward.get(row[-1], row[-1])
                    reached[i] = (*row[:-1], target)
                    pending.append(index[target])
                if row[0] in ENDS:
                    break
            i += 1
    kept: list[Row | Label] = []
    following: set[Label] = set()
    for i in sorted(reached, reverse=True):
        row = reached[i]
        if isinstance(row, Label):
            following.add(row)
        elif row[0] is Op.JUMP and row[2] in following:
            continue
        else:
            following.clear()
        kept.append(row)
    return kept[::-1]


def with_near_returns(rows: list[Row | Label], word_size: int) -> list[Row | Label]:
    """If a word cannot hold every row's number, calls return through jumps at the start."""
    calls = {
        i: row
        for i, row in enumerate(rows)
        if not isinstance(row, Label) and row[0] is Op.WORD_LABEL
    }
    if not calls or sum(not isinstance(row, Label) for row in rows) <= 2**word_size:
        return rows
    start = Label()
    table: list[Row | Label] = [(Op.JUMP, 0, start)]
    for number, (i, (op, at, cell, back)) in enumerate(calls.items(), 1):
        if number >> word_size:
            cause = f"a word of {counted(word_size, 'bit')} cannot tell this many calls apart"
            raise Mistake(f"{cause}; raise {option('word_size')}", at)
        near = Label()
        table += [near, (Op.JUMP, at, back)]
        rows[i] = (op, at, cell, near)
    return [*table, start, *rows]
