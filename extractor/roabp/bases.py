"""Changes of basis at the cuts, which leave the polynomial as it is and change everything else.

The least widths fix a branching program up to an invertible matrix at each cut. That freedom
decides how many entries are 0 or 1, how long the others are, and how many digits floats keep.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat

from circuits.domains.matrices import PIVOT_WORK, STEP_WORK, matrix_product, row_reduce
from circuits.evaluation.modular import rational_residues
from circuits.support.cost import Work
from circuits.support.kernels import Array

Letter = tuple[fmpq, fmpq]  # (u, v) takes a layer A + x·B to the matrix u·A + v·B
_AT_0, _AT_1, _SLOPE = (fmpq(1), fmpq(0)), (fmpq(1), fmpq(1)), (fmpq(0), fmpq(1))
_AT_HALF = fmpq(1), fmpq(1, 2)


class Basis(NamedTuple):
    """A canonical basis: a rule that picks the states of each cut from those of the one before.

    Each state followed by each of two `letters` is a candidate, and the first independent
    candidates are the next states. Their rows of the layer are unit vectors, so at most half of the
    layer is dense. The result does not depend on the basis that the layers had, nor on the prime.
    """

    letters: tuple[Letter, Letter]
    backward: bool  # go from the last variable to the first
    by_letter: bool  # list the candidates letter by letter, and not state by state


# The most useful first. Slopes suit determinants and recurrences, and values suit automata and
# counting. The value at 1/2 sums a variable out, which keeps a chain model's constants short.
# Listing by letter helped in our trials only with the slope first, where it suits sums of products.
BASES = tuple(
    Basis(letters, backward, by_letter)
    for (letters, by_letter), backward in product(
        (
            ((_AT_0, _SLOPE), False),
            ((_AT_0, _AT_1), False),
            ((_AT_HALF, _SLOPE), False),
            ((_SLOPE, _AT_0), False),
            ((_AT_1, _SLOPE), False),
            ((_AT_1, _AT_0), False),
            ((_SLOPE, _AT_1), False),
            ((_SLOPE, _AT_0), True),
            ((_SLOPE, _AT_1), True),
        ),
        (True, False),
    )
)


def canonical_work(widths: Sequence[int], count: int) -> Work:
    """The work of `canonical_layers` for `count` pairs of a prime and a basis."""
    steps = sum(4 * width**3 * STEP_WORK + width * PIVOT_WORK + width**2 / 10 for width in widths)
    return 60 * len(widths) + count * steps  # measured: 60 µs of Python for each layer


def transposed(layers: Sequence[Array]) -> list[Array]:
    """The layers of the same polynomial in the reverse order of its variables."""
    return [layer.swapaxes(-1, -3) for layer in reversed(layers)]


def canonical_layers(
    layers: Sequence[Array], primes: Array, bases: Sequence[Basis]
) -> Iterator[Array]:
    """The layers in several bases of one direction, each as (primes, bases, rows, 2, columns).

    They come in that direction's order. Their two matrices are the layer's two letters.
    """
    shape = len(primes), len(bases)
    numbers = [part for basis in bases for letter in basis.letters for part in letter]
    letters = rational_residues(numbers, primes).T.reshape(-1, 2, 2)
    by_letter = np.tile([basis.by_letter for basis in bases], len(primes))[:, None]
    each = np.arange(len(letters))[:, None]
    states = np.ones((len(letters), 1, 1))  # the new states, in the old basis
    for index, layer in enumerate(transposed(layers) if bases[0].backward else layers):
        _, width, _, following = layer.shape
        rows = matrix_product(
            states.reshape(shape[0], -1, width), layer.reshape(shape[0], width, -1), primes
        )
        rows = matrix_product(letters.repeat(width, axis=0), rows.reshape(-1, 2, following), primes)
        rows = rows.reshape(-1, 2 * width, following)
        if index < len(layers) - 1:  # the last cut has one state, which is p itself
            plain = np.arange(2 * width)
            order = np.where(by_letter, plain.reshape(width, 2).T.ravel(), plain)
            listed = rows[each, order]
            reduced, pivots = row_reduce(listed.swapaxes(1, 2), primes)
            states = listed[each, pivots]
            rows[each, order] = reduced.swapaxes(1, 2)
        yield rows.reshape(*shape, width, 2, following)


def literals(letters: tuple[Letter, Letter]) -> list[Letter]:
    """The two polynomials u + v·x whose coefficients in a layer are its two letters.

    >>> literals((_AT_0, _AT_1))  # 1 − x and x
    [(1, -1), (0, 1)]
    """
    inverse = fmpq_mat([list(letter) for letter in letters]).inv()
    return [(inverse[0, index], inverse[1, index]) for index in range(2)]
