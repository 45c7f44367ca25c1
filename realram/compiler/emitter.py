"""The cells of a routine, its constants, and the rows of each of its functions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal

from realram.executable import Label, Row
from realram.machine.instructions import Cell, Op, named

ARITHMETIC = {
    False: {
        "+": Op.WORD_ADD,
        "-": Op.WORD_SUB,
        "*": Op.WORD_MUL,
        "//": Op.WORD_DIV,
        "%": Op.WORD_MOD,
        "&": Op.WORD_AND,
        "|": Op.WORD_OR,
        "^": Op.WORD_XOR,
        "<<": Op.WORD_SHL,
        ">>": Op.WORD_SHR,
    },
    True: {"+": Op.REAL_ADD, "-": Op.REAL_SUB, "*": Op.REAL_MUL, "/": Op.REAL_DIV},
}
# Indexed by whether the value is real.
MOVE = (Op.WORD_MOVE, Op.REAL_MOVE)
LOAD = (Op.WORD_LOAD, Op.REAL_LOAD)
STORE = (Op.WORD_STORE, Op.REAL_STORE)
RESERVE = (Op.RESERVE_WORDS, Op.RESERVE_REALS)


class Memory:
    """The cells with fixed addresses. Arrays and saved frames lie above them, on two stacks."""

    def __init__(self, word_size: int, taken: tuple[int, int]) -> None:
        self.word_size = word_size
        self._taken = list(taken)
        self.tops: dict[bool, Cell] = {}
        self.prologue: list[Row] = []
        self.paused_prologue: list[Row] = []  # the constants that only prints need
        self.paused = False
        self._constants: dict[tuple[object, bool], Cell] = {}

    def fresh(self, real: bool) -> Cell:
        self._taken[real] += 1
        return Cell(real, self._taken[real] - 1)

    def top(self, real: bool) -> Cell:
        """The cell that holds the first free address of a stack."""
        return self.tops.setdefault(real, Cell(False, int(real)))

    def word(self, value: int, at: int) -> Cell:
        return named(
            self._constant(value, False, at, lambda: (Op.WORD_CONSTANT, value)), str(value)
        )

    def real(self, digits: int, at: int, exponent: int = 0) -> Cell:
        """digits × 10^exponent, from 0, 1 and casts of words."""
        cell = self._constant(
            (digits, exponent), True, at, lambda: self._recipe(digits, exponent, at)
        )
        if digits >> 64 or abs(exponent) > 20:  # a number longer than a word is no help as a name
            return cell
        return named(cell, f"{Decimal(digits).scaleb(exponent):f}")

    def number(self, real: bool, value: int, at: int) -> Cell:
        return self.real(value, at) if real else self.word(value, at)

    def _constant(self, key: object, real: bool, at: int, recipe: Callable[[], Row]) -> Cell:
        cell = self._constants.get((key, False)) or self._constants.get((key, self.paused))
        if cell is None:
            op, *operands = recipe()
            cell = self._constants[key, self.paused] = self.fresh(real)
            (self.paused_prologue if self.paused else self.prologue).append(
                (op, at, cell, *operands)
            )
        return cell

    def _recipe(self, digits: int, exponent: int, at: int) -> Row:
        if exponent and (digits != 1 or exponent < 0):
            op = Op.REAL_MUL if exponent > 0 else Op.REAL_DIV
            return op, self.real(digits, at), self.real(1, at, abs(exponent))
        if exponent > 18:
            half = exponent // 2
            return Op.REAL_MUL, self.real(1, at, half), self.real(1, at, exponent - half)
        value = digits * 10**exponent
        if value <= 1:
            return (Op.REAL_ONE if value else Op.REAL_ZERO,)
        if value.bit_length() <= self.word_size:
            return Op.REAL_CAST, self.word(value, at)
        # Split at the largest 2^(w·2^j) that fits; those powers are squares of one another.
        shift = self.word_size << ((value.bit_length() - 1) // self.word_size).bit_length() - 1
        high, low = value >> shift, value & (1 << shift) - 1
        if low:
            return Op.REAL_ADD, self.real(value - low, at), self.real(low, at)
        if high > 1:
            return Op.REAL_MUL, self.real(high, at), self.real(1 << shift, at)
        if shift == self.word_size:
            return Op.REAL_ADD, self.real(value - 1, at), self.real(1, at)
        root = self.real(1 << shift // 2, at)
        return Op.REAL_MUL, root, root


class Emitter:
    """The rows of one function, and its frame: cells that are taken and given back like a stack."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.rows: list[Row | Label] = []
        self.frame: list[Cell] = []
        self.held: list[Cell] = []
        self._spare: tuple[list[Cell], list[Cell]] = ([], [])

    def emit(self, *row: object) -> None:
        self.rows.append(row)

    def place(self, label: Label) -> None:
        self.rows.append(label)

    @contextmanager
    def paused(self, at: int) -> Iterator[None]:
        """Rows whose steps are not counted."""
        was_paused, self.memory.paused = self.memory.paused, True
        self.emit(Op.PAUSE, at)
        yield
        self.emit(Op.RESUME, at)
        self.memory.paused = was_paused

    def move(self, target: Cell | None, source: Cell, at: int) -> Cell:
        if target is None or target == source:
            return source
        self.emit(MOVE[source.real], at, target, source)
        return target

    def set(self, target: Cell, value: int, at: int) -> Cell:
        """Store a word constant, or the real 0 or 1."""
        if target.real:
            self.emit(Op.REAL_ONE if value else Op.REAL_ZERO, at, target)
        else:
            self.emit(Op.WORD_CONSTANT, at, target, value)
        return target

    def step(self, cell: Cell, at: int, op: Op = Op.WORD_ADD) -> None:
        self.emit(op, at, cell, cell, self.memory.word(1, at))

    def reserve(self, real: bool) -> Cell:
        """A cell of the frame that nothing has used, and that is never given back."""
        self.frame.append(self.memory.fresh(real))
        return self.frame[-1]

    def take(self, real: bool) -> Cell:
        spare = self._spare[real]
        self.held.append(spare.pop() if spare else self.reserve(real))
        return self.held[-1]

    def release(self, mark: int) -> None:
        """Give back all but the first `mark` cells that are held."""
        while len(self.held) > mark:
            cell = self.held.pop()
            self._spare[cell.real].append(cell)

    def result(self, op: Op, at: int, real: bool, into: Cell | None, mark: int, *of: Cell) -> Cell:
        """Emit one operation, whose result may reuse a cell of its operands."""
        self.release(mark)
        target = into or self.take(real)
        self.rows.append((op, at, target, *of))
        return target

    def branch(self, op: Op, at: int, sense: bool, label: Label, *operands: Cell) -> None:
        """Jump if the test's outcome is `sense`. The machine has no negated tests."""
        target = label if sense else Label()
        self.emit(op, at, *operands, target)
        if not sense:
            self.emit(Op.JUMP, at, label)
            self.place(target)
