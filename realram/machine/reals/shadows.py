"""The residues and balls of a tape, set up when a test in the kernel first asks for them."""

from collections.abc import Callable

import numpy as np
from flint import fmpq

from circuits.evaluation import modular
from circuits.support.kernels import Array
from realram.machine.reals import balls, signs
from realram.machine.reals.nodes import Nodes
from realram.machine.reals.residues import PRIMES, residue_rows
from realram.machine.reals.store import BALLS, RESIDUES, resized


def shadow_sign(nodes: Nodes, node: int, signed: bool) -> int | None:
    """As `signs.sign`, or None if the longest balls are too short."""
    while (found := signs.sign(nodes.store, np.uint32(node), signed)) > 1:  # type: ignore[arg-type]
        length = nodes.store.balls.shape[1] - balls.HEAD
        if found == signs.NEEDS_RESIDUES:
            _supply_residues(nodes)
        elif found == signs.NEEDS_BALLS:
            _supply_balls(nodes, max(length, balls.LENGTHS[0]))
        elif length < balls.LENGTHS[-1]:
            _supply_balls(nodes, balls.LENGTHS[balls.LENGTHS.index(length) + 1])
        else:
            return None
    return found


def _supply_residues(nodes: Nodes) -> None:
    store = nodes.store
    if not len(store.primes):
        primes = modular.primes(PRIMES, nodes.draw())
        store = store._replace(
            residues=np.empty((0, 2 * PRIMES)), primes=np.array([primes, 1 / primes])
        )
    rows = _filled(nodes, store.residues, RESIDUES, lambda new: residue_rows(new, store.primes[0]))
    nodes.store = store._replace(residues=rows)


def _supply_balls(nodes: Nodes, length: int) -> None:
    store, width = nodes.store, balls.HEAD + length
    if store.balls.shape[1] != width:
        scratch = np.empty((balls.SCRATCH_ROWS, width))
        store = nodes.store = store._replace(balls=np.empty((0, width)), scratch=scratch)
        store.counts[BALLS : BALLS + 2] = 0
    rows = _filled(nodes, store.balls, BALLS, lambda new: balls.ball_rows(new, length))
    nodes.store = store._replace(balls=rows)


def _filled(nodes: Nodes, rows: Array, cell: int, convert: Callable[[list[fmpq]], Array]) -> Array:
    """A shadow with a row for every node, and those of the constants filled in."""
    counts = nodes.store.counts
    if len(rows) < len(nodes):
        rows, counts[cell + 1] = resized(rows[: counts[cell]], 2 * len(nodes.store.op)), 0
    filled = counts[cell + 1]
    if filled < len(nodes.constants):
        rows[nodes.constant_nodes[filled:]] = convert(nodes.constants[filled:])
        counts[cell + 1] = len(nodes.constants)
    return rows
