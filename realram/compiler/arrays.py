"""Arrays: row-major, on the stack of their type."""

from typing import NamedTuple

from realram.compiler.emitter import RESERVE, STORE, Emitter
from realram.executable import Label
from realram.machine.instructions import Cell, Op, named


class ArrayLayout(NamedTuple):
    """Cells that stay as they are while the array lives. The last stride, 1, is left out."""

    name: str
    base: Cell
    sizes: list[Cell]
    strides: list[Cell]

    def pointer(self, cell: Cell) -> Cell:
        """`cell`, named as one that holds the address of an element."""
        return named(cell, self.name, self.base, self.sizes)


def lay_out(code: Emitter, name: str, base: Cell, sizes: list[Cell], at: int) -> ArrayLayout:
    strides = sizes[1:][-1:]
    for size in reversed(sizes[1:-1]):
        strides.insert(0, _product(code, size, strides[0], at))
    return ArrayLayout(name, base, sizes, strides)


def allocate(code: Emitter, array: ArrayLayout, real: bool, clear: bool, at: int) -> None:
    mark, top = len(code.held), code.memory.top(real)
    count = array.sizes[0]
    if array.strides:
        count = _product(code, count, array.strides[0], at)
    code.emit(RESERVE[real], at, top, count)
    code.move(array.base, top, at)
    code.emit(Op.WORD_ADD, at, top, top, count)
    if clear:
        cursor = code.move(code.take(False), array.base, at)
        again, test = Label(), Label()
        code.emit(Op.JUMP, at, test)
        code.place(again)
        code.emit(STORE[real], at, array.pointer(cursor), code.memory.number(real, 0, at))
        code.step(cursor, at)
        code.place(test)
        code.emit(Op.IF_LESS, at, cursor, top, again)
    code.release(mark)


def _product(code: Emitter, left: Cell, right: Cell, at: int) -> Cell:
    code.emit(Op.FITS, at, left, right)
    return code.result(Op.WORD_MUL, at, False, None, len(code.held), left, right)
