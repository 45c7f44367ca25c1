"""A circuit whose size is known before it is built."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from circuits.ir.graph import Graph
from circuits.support.rationals import Point

# A gate is stored as one byte and two 32-bit operands.
BITS_PER_GATE = 72


@dataclass(frozen=True, eq=False)
class Plan:
    """A way to build a circuit of at most `gates` gates. `method` describes it to the user.

    A plan that expands in series names its expansion `point`. A plan that makes long constants
    predicts their total length in `constant_bits`.
    """

    method: str
    gates: int
    make: Callable[[], Graph]
    point: Point | None = None
    constant_bits: int = 0

    @property
    def size(self) -> int:
        """What plans are compared by: the gates, and the room of the constants counted in gates."""
        return self.gates + self.constant_bits // BITS_PER_GATE

    @cached_property
    def graph(self) -> Graph:
        """The circuit, which is built on first use."""
        return self.make()
