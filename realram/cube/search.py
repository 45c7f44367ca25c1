"""The kernel that explores every path of a program on bits, depth first.

Going forward, it lets the machine take one step at a time, and logs what each step read and
overwrote. At the first read of an input xᵢ it forks: it goes on with 1, and later with 0.

When a path halts or meets a finished state, the kernel undoes the log back to the last fork. On the
way it carries the result backwards, as an affine form in the real cells (this is reverse-mode
differentiation), and it marks the cells whose exact values were *needed* (a dynamic slice). A value
is needed if it was tested, used as an address or a divisor, or multiplied by another unknown, or if
a needed value was computed from it.

With the forms a and b of the two branches, the state at the fork has the result
(1 − xᵢ)·a + xᵢ·b. Any run that agrees on the needed cells takes the same steps, and does only
linear arithmetic on the other cells, so the same form gives its result too. The coefficients are
nodes of the circuit. They hold only inputs that are read after xᵢ, so the circuit is multilinear.

A program that reads its bits in several passes would have to remember them all. So the search can
also *forget*: it then forks again on a bit that it chose long ago. At a corner, every fork on xᵢ
selects the true value, so the circuit still equals f there. It need no longer be multilinear, and a
path may be one that no corner takes, so the caller must check the result.
"""

from typing import Any, NamedTuple

import numpy as np

from circuits.domains.residues import canonical, invert, multiply, reduce
from circuits.ir import builder
from circuits.ir.builder import ONE, ZERO, gate
from circuits.ir.operations import ADD, CONST, DIV, MUL, SUB
from circuits.support.kernels import Array, inlined, lean_kernel, subroutine
from realram.cube import states as table_of
from realram.cube.states import (
    CELL,
    COEFFICIENT,
    CONSTANT,
    DEEPEST,
    EARLIEST,
    LANES,
    LEAF,
    LENGTH,
    NEEDED,
    NEXT,
    OTHER_COEFFICIENT,
    PARENT,
    RUNS_END,
    STATE,
    STATES,
    TERMS_END,
    TRIE,
    VARIABLE,
    WRITER,
    States,
    is_unread_input,
    may_differ,
)
from realram.machine import kernel
from realram.machine.instructions import DIRECTIVES, LOADS, OPERANDS, STORES, WRITES, Op
from realram.machine.kernel import GATE_OF, execute, passes
from realram.machine.reals.store import INTEGER, SIZE, Store, rewind

# The columns of `log`: a step's row, the cell that it wrote, that cell's old content and WRITER,
# the two cells that it read (or NO_CELL), and the HISTORY of what it wrote (see `_history`).
ROW, TARGET, OLD, OLD_WRITER, FIRST, SECOND, HISTORY, LOG_COLUMNS = range(8)
# The columns of `forks`, after its ROW: the input's cell and its present bit; the lengths of the
# log, the tape and `reads` at the fork; and of the finished branch for 1, where its reads end, the
# constant of its form, and the state that it ended in.
INPUT, BIT, LOG_START, TAPE_START, READS_START, READS_SPLIT, ONE_CONSTANT, ONE_STATE = range(1, 9)
FORK_COLUMNS = 9
# The columns of `reads`: a cell, whether the branch needed it, and its coefficient in the form.
READ_CELL, READ_NEEDED, READ_COEFFICIENT, READ_COLUMNS = range(4)
# The cells of `status`. ENDING is the state that the path has met, or HALTED, or 0 while it runs.
# SHARED counts the tape's nodes that are in the circuit. SERVED says that Python took a step.
DEPTH, LOGGED, READS, ENDING, SHARED, SERVED, WORK, ROOM_WANTED, RESULT = range(9)
# A bit is old after MEMORY further forks, and is then forgotten if FORGETS. The last two say
# whether the program has read an old bit, and whether it has written over an input.
MEMORY, FORGETS, READ_OLD_BIT, WROTE_INPUT, STATUS_CELLS = range(9, 14)
HALTED = NO_CELL = -1
# Why `explore` returns.
PAUSED, FINISHED, NEEDS_ROOM, NEEDS_SERVICE, TESTS_A_PARAMETER = range(5)

STEP_ROOM = 128  # rows of any table for one step; an integer of 53 bits takes 106 gates
_LONGEST_HISTORY = 1 << 60  # so that a sum of two does not overflow
_signed: Any = np.int64
_unsigned: Any = np.uint64


def _members(ops: Any) -> Array:
    return np.array([op in ops for op in Op])


_BANKS = np.array([["wr".find(kind) for kind in OPERANDS[op].ljust(3)] for op in Op])
_LOADS, _STORES, _WRITES, _DIRECTIVES = map(_members, (LOADS, STORES, WRITES, DIRECTIVES))
_IGNORED = _members({Op.PRINT, Op.ENTER, Op.LEAVE, Op.PAUSE, Op.RESUME})  # no effect on a result
# What these do with their second cell decides where they act, or whether they fault.
_NEEDS_SECOND = _members({*LOADS, *STORES, Op.WORD_DIV, Op.WORD_MOD, Op.REAL_DIV})


class Search(NamedTuple):
    rows: Array
    guards: Array  # for each row, whether its test only decides whether the run fails
    log: Array
    forks: Array
    reads: Array  # int32: the cells that finished branches read
    marked: Array  # int32: scratch, for the cells that the backward pass has met
    status: Array
    circuit_nodes: Array  # int32: for each node of the tape, the same value in the circuit
    has_parameter: Array  # bool, for each node of the tape
    primes: Array
    apart: Array  # for each row, the states told apart by a value that it wrote; last, by inputs


@subroutine
def _share(search: Search, table: States, tape: Store, circuit: builder.Store, node: int) -> None:
    """Give a new node of the tape its node in the circuit and its fingerprint."""
    op, a, b = _signed(tape.op[node]), tape.left[node], tape.right[node]
    table.identities[node] = 0
    if op == CONST:
        return  # Python has done it
    mid, radius = tape.interval[node, 0], tape.interval[node, 1]
    has_parameter = op != INTEGER and (search.has_parameter[a] or search.has_parameter[b])
    if op == INTEGER or (not has_parameter and radius == 0 and mid * mid == mid):
        # A kernel cannot add a constant, so it doubles and adds 1. Such gates are folded later.
        shared, bit = _signed(ZERO), 1
        while 2 * bit <= mid:
            bit *= 2
        while bit:
            shared = _gate(circuit, ADD, shared, shared)
            shared = _gate(circuit, ADD, shared, ONE if _signed(mid) & bit else ZERO)
            bit >>= 1
    else:
        shared = _gate(circuit, op, search.circuit_nodes[a], search.circuit_nodes[b])
    search.circuit_nodes[node], search.has_parameter[node] = shared, has_parameter
    for lane in range(LANES):
        prime = search.primes[lane]
        x, y, reciprocal = table.fingerprints[a, lane], table.fingerprints[b, lane], 1 / prime
        if op == INTEGER:
            x = reduce(mid, prime, reciprocal)
        elif op == MUL:
            x = multiply(x, y, prime, reciprocal)
        elif op == DIV:
            x = multiply(x, invert(y, prime), prime, reciprocal) if y > 0 else np.nan
        else:
            x = x - y if op == SUB else x + y
        table.fingerprints[node, lane] = canonical(x, prime, reciprocal)


@inlined
def _gate(circuit: builder.Store, op: int, a: int, b: int) -> int:
    """`gate` with one signature, so that it is compiled once."""
    return _signed(gate(circuit, _signed(op), _signed(a), _signed(b)))


@inlined
def _value(search: Search, reals: Array, cell: int) -> int:
    return search.circuit_nodes[reals[cell >> 1]]


@inlined
def _history(search: Search, table: States, cell: int) -> int:
    """Roughly how many values from before the last fork have gone into a real, with repeats.

    A value with no history is a constant of this branch. Of two factors, the one with the longer
    history, such as a running product, stays unknown, and the other is fixed. Either choice gives
    the right circuit; this one lets more states merge.
    """
    depth = search.status[DEPTH]
    if cell == NO_CELL or not cell & 1 or not depth:
        return 0
    writer = table.cells[cell, WRITER]
    if not writer:
        return _signed(may_differ(table, cell, depth))
    return search.log[writer, HISTORY] + (writer < search.forks[depth, LOG_START])


@inlined
def _cell(row: Array, operand: int) -> int:
    bank = _BANKS[row[0], operand]
    return NO_CELL if bank < 0 else 2 * row[1 + operand] + bank


@inlined
def _prepare(search: Search, table: States, words: Array, reals: Array, number: int) -> bool:
    """Fill the next entry of the log for this row. False if it addresses memory not yet made."""
    row, entry = search.rows[number], search.log[search.status[LOGGED]]
    op, a, b = row[0], _cell(row, 0), _cell(row, 1)
    target, first, second = (a, b, _cell(row, 2)) if _WRITES[op] else (NO_CELL, a, b)
    if _LOADS[op] or _STORES[op]:
        moved, second = (a, b) if _LOADS[op] else (b, a)
        if words[second >> 1] >= _unsigned(len(reals) if moved & 1 else len(words)):
            return False
        addressed = 2 * _signed(words[second >> 1]) + (moved & 1)
        target, first = (moved, addressed) if _LOADS[op] else (addressed, moved)
    histories = _history(search, table, first), _history(search, table, second)
    if op == Op.REAL_MUL.value and histories[0] < histories[1] + (second == target):
        first, second = second, first  # the FIRST factor stays unknown; on a tie, the one updated
    entry[ROW], entry[TARGET], entry[FIRST], entry[SECOND] = number, target, first, second
    history = histories[0] + histories[1]
    # A product counts for more than a sum, since it tends to take more values.
    entry[HISTORY] = min(history + (history > 0 and op == Op.REAL_MUL.value), _LONGEST_HISTORY)
    if target != NO_CELL:
        entry[OLD] = _signed(reals[target >> 1]) if target & 1 else _signed(words[target >> 1])
    return True


@inlined
def _forks_on(search: Search, table: States, reals: Array, cell: int) -> bool:
    """Whether reading this cell means a fork: it is an input that is unread, or forgotten."""
    if not table.cells[cell, VARIABLE]:
        return False
    writer, oldest = table.cells[cell, WRITER], search.status[DEPTH] - search.status[MEMORY]
    if oldest > 0 and 0 < writer < search.forks[oldest, LOG_START]:
        search.status[READ_OLD_BIT] = 1
        return search.status[FORGETS] != 0
    return is_unread_input(table, reals[cell >> 1])


@subroutine
def _commit(search: Search, table: States) -> None:
    """Keep the prepared entry, whose step has been taken. Steps before any fork need no log."""
    index, depth = search.status[LOGGED], search.status[DEPTH]
    target = search.log[index, TARGET]
    if depth and (target != NO_CELL or search.log[index, FIRST] != NO_CELL):
        search.status[LOGGED] += 1
        if target != NO_CELL:
            cell = table.cells[target]
            if not cell[WRITER]:
                table_of.count_written(table, target, _signed(1))
            if cell[VARIABLE] and search.log[index, ROW] != len(search.rows):
                search.status[WROTE_INPUT] = 1
            search.log[index, OLD_WRITER], cell[WRITER] = cell[WRITER], index
            cell[EARLIEST] = max(cell[EARLIEST], DEEPEST - depth)


@subroutine
def _branch(search: Search, table: States, reals: Array, state: Array, bit: int) -> None:
    """Start a branch of the last fork. Giving the input its bit is the branch's first entry."""
    fork, entry = search.forks[search.status[DEPTH]], search.log[search.status[LOGGED]]
    entry[ROW], entry[TARGET], entry[OLD] = len(search.rows), fork[INPUT], reals[fork[INPUT] >> 1]
    entry[FIRST], entry[SECOND], entry[HISTORY] = NO_CELL, NO_CELL, 0
    _commit(search, table)
    reals[fork[INPUT] >> 1] = ONE if bit else ZERO
    fork[BIT], state[kernel.ROW], search.status[ENDING] = bit, fork[ROW], 0


@inlined
def _mark(search: Search, table: States, count: int, cell: int, needed: bool) -> int:
    """Note that a cell was read, and return the new count of marks."""
    if cell == NO_CELL:
        return count
    table.cells[cell, NEEDED] |= needed
    search.marked[count] = cell
    return count + 1


@inlined
def _add(table: States, circuit: builder.Store, cell: int, op: int, coefficient: int) -> None:
    table.cells[cell, COEFFICIENT] = _gate(circuit, op, table.cells[cell, COEFFICIENT], coefficient)


@subroutine
def _undo(search: Search, table: States, circuit: builder.Store, words: Array, reals: Array) -> int:
    """Undo the branch of the last fork, and carry its result back to there.

    The cells that it read go on `reads`, in the order of reading. Returns the form's constant.
    """
    status, cells, ending = search.status, table.cells, search.status[ENDING]
    # Start from the form at the branch's end: the returned cell, or that of the state that it met.
    count, constant = 0, _signed(ZERO)
    if ending == HALTED:
        result = search.log[status[LOGGED], FIRST]
        cells[result, COEFFICIENT], count = ONE, _mark(search, table, count, result, False)
    else:
        constant, node = table.states[ending, CONSTANT], table.states[ending, LEAF]
        for term in range(table.states[ending - 1, TERMS_END], table.states[ending, TERMS_END]):
            cells[table.terms[term, 0], COEFFICIENT] = table.terms[term, 1]
            count = _mark(search, table, count, table.terms[term, 0], False)
        for _ in range(table.states[ending, LENGTH]):
            count = _mark(search, table, count, table.trie[node, CELL], True)
            node = table.trie[node, PARENT]
    # Undo each step, and pass the coefficient and the need of what it wrote on to what it read.
    while status[LOGGED] > search.forks[status[DEPTH], LOG_START]:
        status[LOGGED] -= 1
        entry = search.log[status[LOGGED]]
        target, first, second = entry[TARGET], entry[FIRST], entry[SECOND]
        needed, coefficient = True, _signed(ZERO)
        if target != NO_CELL:
            cell = cells[target]
            needed, coefficient = cell[NEEDED] != 0, _signed(cell[COEFFICIENT])
            if coefficient != ZERO and (needed or not entry[HISTORY]):
                term = _gate(circuit, MUL, coefficient, _value(search, reals, target))
                constant, needed, coefficient = _gate(circuit, ADD, constant, term), True, ZERO
            cell[NEEDED], cell[COEFFICIENT], cell[WRITER] = 0, ZERO, entry[OLD_WRITER]
            if not cell[WRITER]:
                table_of.count_written(table, target, _signed(-1))
            if target & 1:
                reals[target >> 1] = entry[OLD]
            else:
                words[target >> 1] = _unsigned(entry[OLD])
        if first == NO_CELL:
            continue
        op = search.rows[entry[ROW], 0]
        fixes_second = needed or _NEEDS_SECOND[op]
        if coefficient != ZERO:
            if op == Op.REAL_MUL.value:
                if cells[first, NEEDED] and not cells[second, NEEDED]:  # it is fixed in any case
                    first, second = second, first
                coefficient = _gate(circuit, MUL, coefficient, _value(search, reals, second))
                fixes_second = True
            elif op == Op.REAL_DIV.value:
                inverse = _gate(circuit, DIV, ONE, _value(search, reals, second))
                coefficient = _gate(circuit, MUL, coefficient, inverse)
            elif GATE_OF[op] >= 0:
                _add(table, circuit, second, GATE_OF[op], coefficient)
            _add(table, circuit, first, _signed(ADD), coefficient)
        count = _mark(search, table, count, first, needed)
        count = _mark(search, table, count, second, fixes_second)
    # The marks were made backwards. Move them to `reads`, and leave the scratch columns clear.
    for index in range(count - 1, -1, -1):
        cell, read = cells[search.marked[index]], search.reads[status[READS]]
        if cell[NEEDED] or cell[COEFFICIENT] != ZERO:
            read[READ_CELL], read[READ_NEEDED] = search.marked[index], cell[NEEDED]
            read[READ_COEFFICIENT] = cell[COEFFICIENT]
            cell[NEEDED], cell[COEFFICIENT] = 0, ZERO
            status[READS] += 1
    status[WORK] += count // 4  # a mark costs about a quarter of a step
    return constant


@inlined
def _choice(circuit: builder.Store, variable: int, at_zero: int, at_one: int) -> int:
    """(1 − x)·a + x·b, which unlike a + x·(b − a) cancels no digits in floats."""
    if at_zero == at_one:
        return _signed(at_one)
    low = _gate(circuit, MUL, _gate(circuit, SUB, ONE, variable), at_zero)
    return _gate(circuit, ADD, low, _gate(circuit, MUL, variable, at_one))


@subroutine
def _finish_state(
    search: Search, table: States, circuit: builder.Store, words: Array, reals: Array, at_zero: int
) -> int:
    """Join the two branches of the last fork, and store its state. `at_zero` is a constant."""
    status, cells, states = search.status, table.cells, table.states
    fork, depth = search.forks[status[DEPTH]], status[DEPTH] - 1
    reads, at_one = search.reads[fork[READS_START] : status[READS]], fork[ONE_CONSTANT]
    # A cell is fixed if either branch needed it, or if no path so far could have changed it.
    for read in reads:
        is_fixed = read[READ_NEEDED] or not may_differ(table, read[READ_CELL], depth)
        cells[read[READ_CELL], NEEDED] |= is_fixed
    # The term of a fixed cell joins its branch's constant. Other cells keep both coefficients.
    for index in range(len(reads)):
        cell, coefficient = _signed(reads[index, READ_CELL]), reads[index, READ_COEFFICIENT]
        is_one = fork[READS_START] + index < fork[READS_SPLIT]
        if not cells[cell, NEEDED]:
            cells[cell, OTHER_COEFFICIENT if is_one else COEFFICIENT] = coefficient
        elif coefficient != ZERO:
            term = _gate(circuit, MUL, coefficient, _value(search, reals, cell))
            total = _gate(circuit, ADD, at_one if is_one else at_zero, term)
            at_zero, at_one = (at_zero, total) if is_one else (total, at_one)
    new, variable = table.sizes[STATES], _signed(cells[fork[INPUT], VARIABLE])
    terms, runs = states[new - 1, TERMS_END], states[new - 1, RUNS_END]
    node, length = table_of.root_of(table, fork[ROW], fork[INPUT]), 0
    if not status[FORGETS]:
        table.runs[runs], runs = table_of.run_of(table, fork[INPUT]), runs + 1
    # Each cell becomes an edge of the trie, a run that must stay unwritten, or a term of the form.
    for read in reads:
        cell, marks = _signed(read[READ_CELL]), cells[read[READ_CELL]]
        if marks[NEEDED] and may_differ(table, cell, depth):
            (node, differs), length = table_of.descend(table, words, reals, node, cell), length + 1
            if differs and marks[WRITER]:
                search.apart[search.log[marks[WRITER], ROW]] += 1
        elif marks[NEEDED]:
            table.runs[runs], runs = table_of.run_of(table, cell), runs + 1
        elif marks[COEFFICIENT] != ZERO or marks[OTHER_COEFFICIENT] != ZERO:
            coefficient = _choice(circuit, variable, marks[COEFFICIENT], marks[OTHER_COEFFICIENT])
            table.terms[terms, 0], table.terms[terms, 1], terms = cell, coefficient, terms + 1
        marks[NEEDED], marks[COEFFICIENT], marks[OTHER_COEFFICIENT] = 0, ZERO, ZERO
    # What the states at the ends of the branches need unwritten, this one needs too.
    for child in fork[ONE_STATE], status[ENDING]:
        if child != HALTED:
            for index in range(states[child - 1, RUNS_END], states[child, RUNS_END]):
                table.runs[runs], runs = table.runs[index], runs + 1
    # A read costs about a step, and a run a quarter of one.
    status[WORK] += len(reads) + (runs - states[new - 1, RUNS_END]) // 4
    state = states[new]
    state[RUNS_END] = table_of.join_runs(table.runs, states[new - 1, RUNS_END], runs)
    state[CONSTANT], state[TERMS_END] = _choice(circuit, variable, at_zero, at_one), terms
    state[LEAF], state[LENGTH], state[NEXT] = node, length, table.trie[node, STATE]
    table.trie[node, STATE], table.sizes[STATES] = new, new + 1
    status[READS], status[DEPTH] = fork[READS_START], depth
    return new


@inlined
def _bulk(table: States, state: int) -> int:
    """The cells, terms and runs that a state holds."""
    if state <= 0:
        return 0
    now, before = table.states[state], table.states[state - 1]
    return now[LENGTH] + now[TERMS_END] - before[TERMS_END] + now[RUNS_END] - before[RUNS_END]


@inlined
def _has_room(search: Search, table: States, circuit: builder.Store, rows: int) -> bool:
    """Whether every table that grows has this many free rows. If not, ask for them."""
    status, last = search.status, table.states[table.sizes[STATES] - 1]
    status[ROOM_WANTED] = rows
    return (
        rows
        <= min(
            len(circuit.op) - circuit.size[0],
            len(table.trie) - table.sizes[TRIE],
            len(table.terms) - last[TERMS_END],
            len(table.runs) - last[RUNS_END],
            len(search.reads) - status[READS],
            len(search.marked),
        )
        and min(
            len(table.states) - table.sizes[STATES],
            len(search.log) - status[LOGGED],
            len(search.forks) - status[DEPTH],
        )
        >= STEP_ROOM
    )


@lean_kernel
def explore(
    search: Search,
    table: States,
    circuit: builder.Store,
    code: Array,
    words: Array,
    reals: Array,
    calls: Array,
    profile: Array,
    state: Array,
    tape: Store,
    until: int,
) -> int:
    """Go on until WORK reaches `until`, or until Python is needed, and say why it stopped.

    Each turn does the first of these that applies: put a new node of the tape in the circuit;
    finish, if a path has ended with no fork left; undo an ended branch, and then start its sibling
    or store its state; or go forward, by a fork or by one step of the machine.
    """
    status, width = search.status, _unsigned(state[kernel.WORD_SIZE])
    if status[SERVED]:
        _commit(search, table)
        status[SERVED] = 0
    while status[WORK] < until:
        status[WORK] += 1
        fork, ending, room = search.forks[status[DEPTH]], status[ENDING], STEP_ROOM
        if ending and status[DEPTH]:
            # An entry marks two cells, and a cell makes at most 4 gates or nodes of the trie.
            entries, pending = status[LOGGED] - fork[LOG_START], status[READS] - fork[READS_START]
            room += 8 * (2 * entries + pending + _bulk(table, ending))
            room += _bulk(table, fork[ONE_STATE])
        if not _has_room(search, table, circuit, room):
            return NEEDS_ROOM
        if status[SHARED] < tape.counts[SIZE]:
            _share(search, table, tape, circuit, status[SHARED])
            status[SHARED] += 1
        elif ending and not status[DEPTH]:
            if ending == HALTED:  # before reading any input
                status[RESULT] = _value(search, reals, search.log[status[LOGGED], FIRST])
            else:  # nothing is written before the first fork, so there are no terms
                status[RESULT] = table.states[ending, CONSTANT]
            return FINISHED
        elif ending:
            constant = _undo(search, table, circuit, words, reals)
            rewind(tape, fork[TAPE_START])
            status[SHARED] = fork[TAPE_START]
            if fork[BIT]:
                fork[READS_SPLIT], fork[ONE_CONSTANT] = status[READS], constant
                fork[ONE_STATE] = ending
                _branch(search, table, reals, state, _signed(0))
            else:
                status[ENDING] = _finish_state(search, table, circuit, words, reals, constant)
        else:
            number = state[kernel.ROW]
            row, entry = search.rows[number], search.log[status[LOGGED]]
            op = row[0]
            if _IGNORED[op]:
                state[kernel.ROW] += 1
                continue
            if not _prepare(search, table, words, reals, number):
                return NEEDS_SERVICE
            unread = NO_CELL
            for cell in entry[SECOND], entry[FIRST]:
                if cell != NO_CELL and _forks_on(search, table, reals, cell):
                    unread = cell
            if unread != NO_CELL:
                # The search may give each real an identity, which takes a node for two lanes.
                identities = min(len(reals), tape.counts[SIZE])
                if not _has_room(search, table, circuit, room + LANES // 2 * identities):
                    return NEEDS_ROOM
                root = table_of.root_of(table, number, unread)
                status[ENDING], work = table_of.find(table, words, reals, root)
                status[WORK] += work // 2  # an edge costs about half a step
                if not status[ENDING]:
                    status[DEPTH] += 1
                    fork = search.forks[status[DEPTH]]
                    fork[ROW], fork[INPUT], fork[LOG_START] = number, unread, status[LOGGED]
                    fork[TAPE_START], fork[READS_START] = tape.counts[SIZE], status[READS]
                    # Programs mostly write when a bit is 1. With that branch first, those cells
                    # are known to differ, and the states of the other branch merge with its own.
                    fork[ONE_STATE] = 0
                    _branch(search, table, reals, state, _signed(1))
            elif op == Op.HALT_WITH.value:
                status[ENDING] = HALTED
            elif _DIRECTIVES[op]:
                mask = ~_unsigned(0) >> (_unsigned(64) - width)
                if not passes(op, _unsigned(row[1]), _unsigned(row[2]), words, reals, mask, state):
                    return NEEDS_SERVICE
                state[kernel.ROW] += 1
                _commit(search, table)
            else:
                is_test = op == Op.IF_ZERO.value or op == Op.IF_POSITIVE.value
                if is_test and search.has_parameter[reals[row[1]]] and not search.guards[number]:
                    return TESTS_A_PARAMETER
                if execute(code, words, reals, calls, profile, state, tape, _signed(1)):
                    return NEEDS_SERVICE
                _commit(search, table)
    return PAUSED


@lean_kernel
def index_trie(trie: Array, slots: Array, size: int) -> None:
    """Fill new, empty slots."""
    for node in range(1, size):
        row = trie[node]
        slots[table_of.slot_of(trie, slots, row[PARENT], row[CELL], row[table_of.VALUE])] = node
