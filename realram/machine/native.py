"""Machine code for programs that spend their time on words.

The interpreter takes about a nanosecond for a step. Once a program has spent as long on words alone
as translating it would take, LLVM translates its instructions on words, which then run several
times faster. The strategies of the job "words" are "interpreter" and "native".

The translation only does what is plain. At any other row, and before anything that would fault or
need more memory, it hands the run back to the interpreter, with the steps counted exactly.
"""

import ctypes
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

from circuits.support.cost import Work, ranked
from circuits.support.kernels import Array
from realram.machine.instructions import DIRECTIVES, ENDS, OPERANDS, Code, Op
from realram.machine.kernel import DEPTH, ROW

# Measured: an interpreted step, and translating a program and each of its rows.
_STEP: Work = 0.001
_PROGRAM: Work = 5000
_ROW: Work = 300

_WORD, _DOUBLE_WORD = ir.IntType(64), ir.IntType(128)
_BINARY = {
    Op.WORD_ADD: ir.IRBuilder.add,
    Op.WORD_SUB: ir.IRBuilder.sub,
    Op.WORD_MUL: ir.IRBuilder.mul,
    Op.WORD_DIV: ir.IRBuilder.udiv,
    Op.WORD_MOD: ir.IRBuilder.urem,
    Op.WORD_AND: ir.IRBuilder.and_,
    Op.WORD_OR: ir.IRBuilder.or_,
    Op.WORD_XOR: ir.IRBuilder.xor,
    Op.WORD_SHL: ir.IRBuilder.shl,
    Op.WORD_SHR: ir.IRBuilder.lshr,
}
_COMPARISONS = {Op.IF_EQUAL: "==", Op.IF_LESS: "<", Op.SHAPE: "==", Op.BOUND: "<"}
_UNTRANSLATED = {op for op in Op if "r" in OPERANDS[op]} | {
    *(Op.HALT, Op.RANDOM, Op.FAIL, Op.PRINT, Op.RESERVE_REALS, Op.PAUSE, Op.RESUME)
}

_word_steps: WeakKeyDictionary[Code, int] = WeakKeyDictionary()
_translations: WeakKeyDictionary[Code, "Native"] = WeakKeyDictionary()


def count_word_steps(code: Code, steps: int) -> None:
    """Note a long stretch of interpreted steps without arithmetic on reals."""
    _word_steps[code] = _word_steps.get(code, 0) + steps


def native_for(code: Code) -> "Native | None":
    """The translation, if it is worth having. What is still to run is taken to equal what has."""
    costs = {
        "interpreter": _STEP * _word_steps.get(code, 0),
        "native": _PROGRAM + _ROW * len(code.rows),
    }
    if ranked("words", costs)[0] == "interpreter":
        return None
    if code not in _translations:
        _translations[code] = Native(code)
    return _translations[code]


class Native:
    """A translation. It starts only at the first row of a basic block."""

    def __init__(self, code: Code) -> None:
        translation = _Translation(code)
        self.steps_to_block = translation.steps_to_block
        with global_compiler_lock:
            target = binding.Target.from_default_triple().create_target_machine(jit=True)
            module = binding.parse_assembly(str(translation.module))
            self._engine = binding.create_mcjit_compiler(module, target)  # it owns the code
            self._engine.finalize_object()
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        kind = ctypes.CFUNCTYPE(number, pointer, number, pointer, number, pointer, number)
        self._function = kind(self._engine.get_function_address("run"))

    def run(self, words: Array, calls: Array, state: Array, fuel: int) -> int:
        """Take up to `fuel` steps, as `kernel.execute` does, and return what is left."""
        memory = words.ctypes.data, len(words), calls.ctypes.data, len(calls)
        return int(self._function(*memory, state.ctypes.data, fuel))


class _Translation:
    def __init__(self, code: Code) -> None:
        rows = code.rows.view(np.uint64).tolist()
        self._width, self._mask = code.word_size, _WORD((1 << code.word_size) - 1)
        self.module = ir.Module()
        kind = ir.FunctionType(_WORD, [_WORD.as_pointer(), _WORD] * 3)
        self._function = function = ir.Function(self.module, kind, "run")
        self._words, self._size, self._calls, self._most_calls, self._state, fuel = function.args
        self._emit = emit = ir.IRBuilder(function.append_basic_block())
        self._fuel = emit.alloca(_WORD)
        emit.store(fuel, self._fuel)
        starts = _block_starts(rows)
        self._blocks = {start: function.append_basic_block() for start in starts}
        self._labels = sorted({b for op, _, b, _ in rows if op == Op.WORD_LABEL})
        declined = function.append_basic_block()
        ir.IRBuilder(declined).ret(fuel)
        self._switch(emit.load(self._at(self._state, ROW)), starts, declined)
        self.steps_to_block = [0] * len(rows)  # from each row to the start of a block
        for start, end in pairwise([*starts, len(rows)]):
            steps = 0
            for row in reversed(range(start, end)):
                steps += rows[row][0] not in DIRECTIVES
                self.steps_to_block[row] = steps
            emit.position_at_end(self._blocks[start])
            self._block(rows, start, end)
            self.steps_to_block[start] = 0

    def _block(self, rows: list[list[int]], start: int, end: int) -> None:
        """The block's steps are paid for at its start, and those not taken are given back."""
        emit, steps = self._emit, _WORD(self.steps_to_block[start])
        fuel = emit.load(self._fuel)
        emit.store(emit.sub(fuel, steps), self._fuel)
        self._row = start
        # A step must be left over: the interpreter runs no directive once the fuel is used up.
        self._require(emit.icmp_signed(">", fuel, steps))
        for self._row in range(start, end):
            self._translate(*rows[self._row])
        if not emit.block.is_terminated:
            emit.branch(self._blocks[end])

    def _translate(self, op: int, a: int, b: int, c: int) -> None:
        emit, load, compare = self._emit, self._load, self._emit.icmp_unsigned
        if op in _UNTRANSLATED:
            emit.branch(self._way_out())
        elif op in (Op.WORD_CONSTANT, Op.WORD_LABEL):
            self._store(a, _WORD(b))
        elif op == Op.WORD_MOVE:
            self._store(a, load(b))
        elif op == Op.WORD_NOT:
            self._store(a, emit.xor(load(b), self._mask))
        elif op in (Op.WORD_LOAD, Op.WORD_STORE):
            address = load(b if op == Op.WORD_LOAD else a)
            self._require(compare("<", address, self._size))
            target, source = (a, address) if op == Op.WORD_LOAD else (address, b)
            self._store(target, load(source))
        elif op in _BINARY:
            left, right = load(b), load(c)
            if op in (Op.WORD_DIV, Op.WORD_MOD):
                self._require(compare("!=", right, _WORD(0)))
            value = emit.and_(_BINARY[Op(op)](emit, left, right), self._mask)
            if op in (Op.WORD_SHL, Op.WORD_SHR):
                value = emit.select(compare("<", right, _WORD(self._width)), value, _WORD(0))
            self._store(a, value)
        elif op == Op.WORD_MULHI:
            self._store(a, self._high_product(b, c))
        elif op in (Op.IF_EQUAL, Op.IF_LESS):
            holds = compare(_COMPARISONS[Op(op)], load(a), load(b))
            emit.cbranch(holds, self._blocks[c], self._blocks[self._row + 1])
        elif op == Op.JUMP:
            emit.branch(self._blocks[a])
        elif op == Op.JUMP_THROUGH:
            self._switch(load(a), self._labels, self._way_out())
        else:
            self._directive(Op(op), a, b)

    def _directive(self, op: Op, a: int, b: int) -> None:
        emit, load, compare = self._emit, self._load, self._emit.icmp_unsigned
        if op in (Op.BOUND, Op.SHAPE):
            self._require(compare(_COMPARISONS[op], load(a), load(b)))
        elif op == Op.FITS:
            self._require(compare("==", self._high_product(a, b), _WORD(0)))
        elif op == Op.RESERVE_WORDS:
            end = emit.add(load(a), load(b))
            for low, high in (load(a), end), (end, self._mask), (end, self._size):
                self._require(compare("<=", low, high))
        else:
            assert op in (Op.ENTER, Op.LEAVE), op
            cell = self._at(self._state, DEPTH)
            depth = emit.load(cell)
            if op == Op.ENTER:
                self._require(compare("<", depth, self._most_calls))
                emit.store(_WORD(self._row), self._at(self._calls, depth))
            else:
                self._require(compare("!=", depth, _WORD(0)))
            emit.store(emit.add(depth, _WORD(1 if op == Op.ENTER else -1)), cell)

    def _high_product(self, a: int, b: int) -> Any:
        emit = self._emit
        product = emit.mul(*(emit.zext(self._load(cell), _DOUBLE_WORD) for cell in (a, b)))
        return emit.trunc(emit.lshr(product, _DOUBLE_WORD(self._width)), _WORD)

    def _require(self, holds: Any) -> None:
        """Go on if this holds, and otherwise leave the present row to the interpreter."""
        onward = self._function.append_basic_block()
        self._emit.cbranch(holds, onward, self._way_out()).set_weights(
            [1 << 20, 1]
        )  # nearly always
        self._emit.position_at_end(onward)

    def _way_out(self) -> Any:
        """A block that returns to the interpreter at the present row."""
        emit = ir.IRBuilder(self._function.append_basic_block())
        emit.store(_WORD(self._row), emit.gep(self._state, [_WORD(ROW)]))
        emit.ret(emit.add(emit.load(self._fuel), _WORD(self.steps_to_block[self._row])))
        return emit.block

    def _switch(self, row: Any, cases: list[int], otherwise: Any) -> None:
        switch = self._emit.switch(row, otherwise)
        for case in cases:
            switch.add_case(_WORD(case), self._blocks[case])

    def _at(self, array: Any, index: Any) -> Any:
        return self._emit.gep(array, [_WORD(index) if isinstance(index, int) else index])

    def _load(self, address: Any) -> Any:
        return self._emit.load(self._at(self._words, address))

    def _store(self, address: Any, value: Any) -> None:
        self._emit.store(value, self._at(self._words, address))


def _block_starts(rows: list[list[int]]) -> list[int]:
    """The first row, each row that another names, and each row after a jump or a way out."""
    starts = {0}
    for number, (op, *operands) in enumerate(rows):
        if "l" in (kinds := OPERANDS[Op(op)]):
            starts.add(operands[kinds.index("l")])
        if "l" in kinds or op in ENDS or op in _UNTRANSLATED:
            starts.add(number + 1)
    return sorted(starts - {len(rows)})
