"""Products of positive powers of atoms, as shared lists with the newest atom first.

A product is an int, and equal products are the same int. A running product grows at the head of
its list, so most operations touch a few cells and stop at a common tail.
"""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

EMPTY = 0
_FAR_LONGER = 16
Value = TypeVar("Value")


class Products:
    def __init__(self) -> None:
        self.cells = [(-1, 0, EMPTY)]  # atom, exponent, rest
        self.work = 0
        self._lengths, self._jumps = [0], [EMPTY]  # skew-binary jumps, to search a list quickly
        self._index: dict[tuple[int, int, int], int] = {}

    def new_atom(self) -> int:
        """An atom is named by the product that holds it alone."""
        return self._cell(len(self.cells), 1, EMPTY)

    def atoms(self, product: int) -> Iterator[int]:
        while product != EMPTY:
            atom, _, product = self.cells[product]
            yield atom

    def times(self, a: int, b: int) -> int:
        head = []
        while a != EMPTY and b != EMPTY:
            atom, of_a, of_b, a, b = self._next(a, b)
            head.append((atom, of_a + of_b))
        return self._joined(head, a or b)

    def split(self, a: int, b: int) -> tuple[int, int, int]:
        """The greatest common factor g, then a / g and b / g."""
        if a == EMPTY or b == EMPTY or self._plainly_disjoint(a, b):
            return EMPTY, a, b
        common, only_a, only_b = [], [], []
        result = (EMPTY, a, b)
        while a != b and a != EMPTY and b != EMPTY:
            atom, of_a, of_b, a, b = self._next(a, b)
            low = min(of_a, of_b)
            only_a.append((atom, of_a - low))
            only_b.append((atom, of_b - low))
            if low:
                common.append((atom, low))
        if a == b != EMPTY:
            return self._joined(common, a), self._joined(only_a, EMPTY), self._joined(only_b, EMPTY)
        if common:
            return self._joined(common, EMPTY), self._joined(only_a, a), self._joined(only_b, b)
        return result

    def _plainly_disjoint(self, a: int, b: int) -> bool:
        """Whether one list is far shorter than the other, and has none of its atoms."""
        short, long = (a, b) if self._lengths[a] < self._lengths[b] else (b, a)
        if self._lengths[long] < _FAR_LONGER * self._lengths[short]:
            return False
        for atom in self.atoms(short):
            while self.cells[long][0] > atom:
                jump = self._jumps[long]
                long = jump if self.cells[jump][0] >= atom else self.cells[long][2]
            if self.cells[long][0] == atom:
                return False
        return True

    def _next(self, a: int, b: int) -> tuple[int, int, int, int, int]:
        """The newest atom of either list, its exponent in each, and the rest of each."""
        self.work += 1
        (atom_a, of_a, rest_a), (atom_b, of_b, rest_b) = self.cells[a], self.cells[b]
        if atom_a > atom_b:
            return atom_a, of_a, 0, rest_a, b
        if atom_a < atom_b:
            return atom_b, 0, of_b, a, rest_b
        return atom_a, of_a, of_b, rest_a, rest_b

    def _joined(self, head: list[tuple[int, int]], rest: int) -> int:
        for atom, exponent in reversed(head):
            if exponent:
                rest = self._cell(atom, exponent, rest)
        return rest

    def _cell(self, atom: int, exponent: int, rest: int) -> int:
        cell = (atom, exponent, rest)
        product = self._index.setdefault(cell, len(self.cells))
        if product == len(self.cells):
            self.cells.append(cell)
            lengths, jump = self._lengths, self._jumps[rest]
            even = lengths[rest] - lengths[jump] == lengths[jump] - lengths[self._jumps[jump]]
            self._jumps.append(self._jumps[jump] if even else rest)
            lengths.append(lengths[rest] + 1)
        return product


class Valuation(dict[int, Value], Generic[Value]):
    """Values of products in some ring: set those of the atoms, and read any."""

    def __init__(self, products: Products, one: Value, times: Callable[[Value, Value], Value]):
        super().__init__({EMPTY: one})
        self._cells, self._times = products.cells, times

    def __missing__(self, product: int) -> Value:
        chain = []
        while product not in self:
            chain.append(product)
            product = self._cells[product][2]
        value = self[product]
        for product in reversed(chain):
            atom, exponent, _ = self._cells[product]
            power = base = self[atom]
            for bit in bin(exponent)[3:]:
                power = self._times(power, power)
                power = self._times(power, base) if bit == "1" else power
            self[product] = value = self._times(power, value)
        return value
