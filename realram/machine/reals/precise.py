"""The last resort for a sign: Arb at rising precision, and exact values while they are shorter."""

from collections.abc import Callable
from itertools import islice
from threading import Lock
from typing import Any

from flint import arb, ctx, fmpq

from circuits.evaluation.reconstruct import too_many_bits
from circuits.ir.operations import CONST, OPERATIONS, is_gate
from circuits.support.settings import settings
from realram.machine.reals.nodes import Nodes
from realram.machine.reals.store import OVERHEAD

# Each rise computes all values again, so a large factor keeps the failed rounds under a third of
# the work of the last.
_RISE = 4
_FIRST_PRECISION = _RISE << 10  # one rise above the longest balls, which have failed
_LEAST_PRECISION = 2  # Arb accepts no fewer bits
_KEPT_BITS = 1 << 30  # of values kept for later tests: 128 MB
# Half of the kept values stay when room is made. The newest two always should, or a loop's next
# test would start again from the leaves.
_FEWEST_KEPT = 4
# Beside a value whose magnitude alone passes the limit on bits, a sign is unlikely ever to appear.
# Precision then stops this far short of the limit, which takes a second in place of minutes.
_PATIENCE = 128
_BITS_A_STEP = 16  # measured: so many bits of precision cost a node as much as a machine step
_PRECISION_LOCK = Lock()  # Arb's precision is one setting for the whole process


class Precise:
    """Values of nodes, each an `fmpq` or an `arb`, kept from one test to the next."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._values: dict[int, Any] = {}
        self._precision = max(_LEAST_PRECISION, min(_FIRST_PRECISION, settings().max_bits))

    def forget(self) -> None:
        self._values.clear()

    def sign(self, node: int, short_value: Callable[[int], fmpq | None]) -> int:
        """The sign of a value that is known not to be zero, at rising precision.

        `short_value` gives the exact value if that is short. It is the way past an intermediate
        value that is too large for any precision, but cancels.
        """
        limit, hopeless = settings().max_bits, False
        value = self.value(node)
        while not (isinstance(value, fmpq) or value > 0 or value < 0):
            if not hopeless and (self._precision >= limit or self._exceeds(limit)):
                value, hopeless = short_value(node), True
                if value is not None:
                    break
            if hopeless and self._precision > limit // _PATIENCE:
                raise too_many_bits()
            self._precision = max(_LEAST_PRECISION, min(_RISE * self._precision, limit))
            self._values = {n: v for n, v in self._values.items() if isinstance(v, fmpq)}
            value = self.value(node)
        return (value > 0) - (value < 0)

    def _exceeds(self, bits: int) -> bool:
        """Whether the magnitude of some value alone takes more than `bits` to write."""
        balls = (value for value in self._values.values() if isinstance(value, arb))
        return any(not ball.contains(0) and abs(abs(ball).log()) > bits for ball in balls)

    def value(self, node: int, most_nodes: float = float("inf")) -> Any:
        """The node's exact value if all on the way is short, and otherwise its Arb ball.

        None if that needs more than `most_nodes` values that are not yet known.
        """
        store = self._nodes.store
        ops, lefts, rights = store.op.data, store.left.data, store.right.data
        intervals, values, precision = store.interval.data, self._values, self._precision
        # Walk back to the known values and the leaves. A node of radius 0 is its own midpoint.
        last_use, missing = {node: node}, [] if node in values else [node]
        for user in missing:
            if len(missing) > most_nodes:
                return None
            for operand in (
                (lefts[user], rights[user]) if is_gate(ops[user]) and intervals[user, 1] else ()
            ):
                if operand not in last_use and operand not in values:
                    missing.append(operand)
                last_use[operand] = max(user, last_use.get(operand, 0))
        store.counts[OVERHEAD] += len(missing) * precision // _BITS_A_STEP
        capacity = room = max(_KEPT_BITS // precision, _FEWEST_KEPT)
        with _PRECISION_LOCK, ctx.workprec(precision):
            for each in sorted(missing):
                op = ops[each]
                if intervals[each, 1] == 0:
                    value = fmpq(*intervals[each, 0].as_integer_ratio())
                elif op == CONST:
                    value = self._nodes.constants[lefts[each]]
                else:
                    value = OPERATIONS[op](values[lefts[each]], values[rights[each]])
                    if isinstance(value, fmpq) and value.height_bits() > precision:
                        value = arb(value)
                if len(values) > room:  # drop the oldest, unless a node still to come needs them
                    for old in list(islice(values, len(values) - capacity // 2)):
                        if last_use.get(old, 0) <= each:
                            del values[old]
                    room = max(capacity, 2 * len(values))  # if few went, scan again only later
                values[each] = value
        return values[node]
