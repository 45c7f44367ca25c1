"""A basis in which a branching program keeps its digits in floats.

A canonical basis takes the first independent states. They can be nearly dependent, and then the
others are differences of huge multiples of them. Here each cut takes the states whose matrix has
nearly the greatest volume. By Cramer's rule, every other state is then a combination of them with
small coefficients (Goreinov and Tyrtyshnikov, 2001), so rounding errors are not magnified.
"""

from collections.abc import Callable, Sequence

from flint import fmpq, fmpq_mat

from circuits.support.cost import Work
from extractor.roabp.gates import Layer

_LARGEST_COEFFICIENT = 2  # each exchange then doubles the volume, so there are few of them
# The exact states grow longer at every cut. They are rounded once they pass this many times the
# precision, which makes that one layer dense and keeps all constants short.
_GROWTH = 4


def maximal_volume_layers(
    layers: Sequence[Layer], precision: int, spend: Callable[[Work], None]
) -> list[Layer]:
    """Layers with exactly the same product, in a basis that is right to `precision` bits."""
    found = []
    states = fmpq_mat([[1]])  # the new states, in the old basis
    for index, layer in enumerate(layers):
        at_0, at_1 = fmpq_mat(layer.rows, layer.columns), fmpq_mat(layer.rows, layer.columns)
        for row, column, a, b in layer.entries:
            at_0[row, column], at_1[row, column] = a, a + b
        candidates = fmpq_mat((states * at_0).tolist() + (states * at_1).tolist())
        if index < len(layers) - 1:  # the last cut has one state, which is p itself
            states = _shortened(_dominant_rows(candidates, spend), precision)
            candidates *= states.inv()
        rows = candidates.tolist()
        entries = (
            (row, column, a, other - a)
            for row in range(layer.rows)
            for column, (a, other) in enumerate(zip(rows[row], rows[layer.rows + row], strict=True))
            if a or other
        )
        found.append(Layer(tuple(entries), layer.rows, layer.columns))
    return found


def _dominant_rows(matrix: fmpq_mat, spend: Callable[[Work], None]) -> fmpq_mat:
    """As many rows as there are columns, of which all rows are small combinations."""
    rows, width = matrix.tolist(), matrix.ncols()
    echelon = matrix.transpose().rref()[0].tolist()
    chosen = [next(index for index, value in enumerate(row) if value) for row in echelon]
    while True:
        spend(50 + 20 * width**2 + width**4 / 4)  # measured, on entries of a few hundred bits
        square = fmpq_mat([rows[index] for index in chosen])
        sizes = [abs(value) for value in (matrix * square.inv()).entries()]
        largest = max(sizes)
        if largest <= _LARGEST_COEFFICIENT:
            return square
        row, column = divmod(sizes.index(largest), width)
        chosen[column] = row


def _shortened(states: fmpq_mat, precision: int) -> fmpq_mat:
    """The matrix itself if it is short; else rounded, and scaled to a size near 1."""
    entries = states.entries()
    if max(value.height_bits() for value in entries) <= _GROWTH * precision:
        return states
    top = max(_exponent(value) for value in entries if value)
    while True:
        units = [fmpq(2) ** (_exponent(value) - precision) for value in entries]
        rounded = [
            (value / unit).round() * unit for value, unit in zip(entries, units, strict=True)
        ]
        result = fmpq_mat(states.nrows(), states.ncols(), rounded) / fmpq(2) ** top
        if result.det():
            return result
        precision *= 2


def _exponent(value: fmpq) -> int:
    return int(value.p.bit_length() - value.q.bit_length())
