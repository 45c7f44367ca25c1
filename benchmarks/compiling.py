"""How the time to compile and start a program grows with its length."""

from collections.abc import Callable
from functools import partial

import realram
from benchmarks.harness import Quantity, Row, best_times


def _chain(n: int) -> str:
    calls = (f"fn f{i + 1}(real t) -> real {{ return f{i}(t) + 1 }}" for i in range(n))
    return "\n".join(["fn f0(real t) -> real { return t }", *calls, f"return f{n}(1)"])


def _defaults(n: int) -> str:
    return "\n".join([*(f"param real a{i} = {i}" for i in range(n)), "return a0"])


def _growth(source: Callable[[int], str]) -> Quantity:
    texts = [source(n) for n in (1_000, 10_000)]
    small, large = best_times([lambda text=text: realram.parse(text).run() for text in texts])
    return Quantity(large / small, "×")


ROWS = [
    Row(f"Compile and run {what}: 10,000 over 1,000", partial(_growth, source), limit=20)
    for what, source in (("a chain of functions", _chain), ("params with defaults", _defaults))
]
