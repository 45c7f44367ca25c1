"""What to tell the user when a row cannot be executed."""

from collections.abc import Callable

from circuits.support.settings import past_limit, settings
from realram.machine.instructions import Op

Cause = tuple[str, str | None]  # the words, and the limit that was passed


def limit_passed(limit: str, cause: str) -> Cause:
    return past_limit(limit, cause), limit


def memory_needed(cells: int, word_size: int) -> Cause:
    cause = f"the program needs at least {cells:,} cells of memory"
    if 1 << word_size <= settings().max_memory:
        return f"{cause}, more than {word_size}-bit words can address; raise --word-size", None
    return limit_passed("max_memory", cause)


def failed_check(op: Op, a: int, b: int, word_size: int, message: Callable[[], str]) -> Cause:
    """`a` and `b` are the words that the row names."""
    if op in (Op.SHAPE, Op.FAIL):
        return message(), None
    if op == Op.BOUND:
        cause = f"index {a} is out of bounds for {message()}, of size {b}"
        if a >> (word_size - 1) and word_size > 1:
            cause += f" (words wrap below 0, so this may be {a - (1 << word_size)})"
        return cause, None
    if op == Op.JUMP_THROUGH:
        return f"cannot jump to {a}: there is no such instruction", None
    if op == Op.RANDOM:
        return "random(0) has no word to choose: its bound is zero", None
    if op in (Op.WORD_DIV, Op.WORD_MOD):
        return "division by zero", None
    return memory_needed(a * b, word_size)
