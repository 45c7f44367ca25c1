"""Code and its starting memory, converted once for any number of runs."""

import numpy as np
from flint import fmpq

from circuits.ir.builder import FIRST_VARIABLE
from circuits.support.kernels import Array
from realram.machine.instructions import Code, Image
from realram.machine.kernel import flattened
from realram.machine.reals.store import enclosure
from realram.machine.reals.tape import Tape


class Loaded:
    def __init__(self, code: Code, image: Image) -> None:
        self.code, self.flat, self._image = code, flattened(code.rows), image
        self.word_cells = max([code.word_cells, *(at + len(block) for at, block in image.words)])
        ends = [at + len(block) for at, block in image.reals]
        self.real_cells = max([code.real_cells, int(image.inputs.max(initial=-1)) + 1, *ends])
        self._variables = FIRST_VARIABLE + np.arange(len(image.inputs), dtype=np.uint32)
        self._constants: list[fmpq] = []
        leaves: dict[tuple[int, int], int] = {}  # such keys hash far faster than fractions

        def leaf(value: fmpq) -> int:
            key = int(value.p), int(value.q)
            if key not in leaves:
                leaves[key] = FIRST_VARIABLE + len(image.inputs) + len(leaves)
                self._constants.append(value)
            return leaves[key]

        self._blocks = [(at, np.array([*map(leaf, block)], np.uint32)) for at, block in image.reals]
        self._intervals = np.array([*map(enclosure, self._constants)])

    def fill(self, words: Array, reals: Array, tape: Tape) -> None:
        """Lay the image in empty memory, on a tape that holds only its point."""
        tape.constants(self._constants, self._intervals)
        for memory, blocks in ((words, self._image.words), (reals, self._blocks)):
            for at, block in blocks:
                memory[at : at + len(block)] = block
        reals[self._image.inputs] = self._variables
