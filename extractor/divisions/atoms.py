"""Polynomial atoms: the gates that compute them, and what tells when two are related."""

from typing import NamedTuple

from flint import fmpq, nmod_poly

from circuits.domains.residues import random_prime
from circuits.evaluation.reconstruct import rational
from circuits.ir.builder import ONE, Builder
from circuits.ir.operations import ADD, DIV, MUL, SUB
from circuits.support.settings import random_source
from extractor.divisions.products import EMPTY, Products, Valuation

_FINGERPRINT_BITS = 127
_SHORT_RATIO_BITS = 28
_IMAGE_BITS = 62
UNIT = fmpq(1)


class Term(NamedTuple):
    """A scalar times a product of atoms, over another."""

    scalar: fmpq
    top: int
    bottom: int = EMPTY


class Summand(NamedTuple):
    """A scalar times two products, kept apart since each may already have its gate."""

    scalar: fmpq
    first: int
    second: int = EMPTY


class Gate(NamedTuple):
    """A node that computes `scale` times some product."""

    node: int
    scale: fmpq = UNIT


class Atoms:
    """Each atom has a gate, a bound on its degree, and its values at two random points.

    Up to degree `image_limit` it also has an image, its restriction to a random line modulo a
    prime, which shows when one atom divides another.
    """

    def __init__(self, variable_count: int, image_limit: int) -> None:
        self.products = Products()
        self.builder = Builder(variable_count)
        self.quotient_degrees: dict[int, int] = {}  # by node
        self.series_estimate = 0  # gates that the quotients will take
        self._image_limit = image_limit
        source = self._source = random_source("atoms")
        modulus = self._modulus = random_prime(source, _FINGERPRINT_BITS)
        self._prime = random_prime(source, _IMAGE_BITS)

        self.gates = Valuation(self.products, Gate(ONE), self._gate_product)
        self.degrees = Valuation(self.products, 0, int.__add__)
        self._prints: Valuation[tuple[int, ...]] = Valuation(
            self.products, (1, 1), lambda a, b: (a[0] * b[0] % modulus, a[1] * b[1] % modulus)
        )
        self._images = Valuation(self.products, nmod_poly([1], self._prime), nmod_poly.__mul__)
        self._by_ratio = {1: EMPTY}
        self._quotients: dict[tuple[int, int], Term | None] = {}

    def variable(self, index: int) -> Term:
        values = tuple(int.from_bytes(self._source.bytes(24)) % self._modulus for _ in range(2))
        line = nmod_poly(self._source.integers(self._prime, size=2).tolist(), self._prime)
        return self._add(values, Gate(self.builder.variable(index)), 1, line)

    def node(self, summand: Summand) -> int:
        node, scale = self._gate_product(self.gates[summand.first], self.gates[summand.second])
        if summand.scalar == scale:
            return node
        return self.builder.gate(MUL, self.builder.constant(summand.scalar / scale), node)

    def sum(self, a: Summand, b: Summand) -> Term:
        """a + b as a multiple of one atom."""
        scalar = a.scalar if abs(a.scalar) == abs(b.scalar) else UNIT
        a, b = (Summand(s.scalar / scalar, s.first, s.second) for s in (a, b))
        of_a, of_b = self._print(a), self._print(b)
        values = ((of_a[0] + of_b[0]) % self._modulus, (of_a[1] + of_b[1]) % self._modulus)
        total = self._known(values)
        if total is None:
            degree, image = (
                max(self.degrees[s.first] + self.degrees[s.second] for s in (a, b)),
                None,
            )
            if degree <= self._image_limit:
                image = self._image(a) + self._image(b)
                degree = image.degree()
            total = self._add(values, Gate(self._sum_node(a, b)), degree, image)
        return Term(total.scalar * scalar, total.top)

    def quotient(self, atom: int, divisor: int) -> Term | None:
        """atom / divisor as a multiple of one atom, if the quotient is a polynomial."""
        if (atom, divisor) not in self._quotients:
            self._quotients[atom, divisor] = self._find_quotient(atom, divisor)
        return self._quotients[atom, divisor]

    def _find_quotient(self, atom: int, divisor: int) -> Term | None:
        if not 0 < self.degrees[divisor] <= self.degrees[atom] <= self._image_limit:
            return None
        image, remainder = divmod(self._images[atom], self._images[divisor])
        if not remainder.is_zero():
            return None
        values = tuple(
            top * pow(bottom, -1, self._modulus) % self._modulus
            for top, bottom in zip(self._prints[atom], self._prints[divisor], strict=True)
        )
        known = self._known(values)
        if known is not None:
            return known
        (top, top_scale), (bottom, bottom_scale) = self.gates[atom], self.gates[divisor]
        node, degree = self.builder.gate(DIV, top, bottom), image.degree()
        self.quotient_degrees[node] = degree
        self.series_estimate += 2 * degree * min(degree, self.degrees[divisor])
        return self._add(values, Gate(node, top_scale / bottom_scale), degree, image)

    def _known(self, values: tuple[int, ...]) -> Term | None:
        """A short multiple of an earlier atom that has these values."""
        if not any(values):
            return Term(fmpq(0), EMPTY)
        atom = self._by_ratio.get(self._ratio(values))
        if atom is None:
            return None
        first = self._prints[atom][0]
        if values[0] == first:
            return Term(UNIT, atom)
        multiple = rational(self._ratio((values[0], first)), self._modulus)
        is_short = multiple is not None and multiple.height_bits() <= _SHORT_RATIO_BITS
        return Term(multiple, atom) if is_short else None

    def _add(
        self, values: tuple[int, ...], gate: Gate, degree: int, image: nmod_poly | None
    ) -> Term:
        atom = self.products.new_atom()
        self._by_ratio.setdefault(self._ratio(values), atom)
        self._prints[atom], self.gates[atom], self.degrees[atom] = values, gate, degree
        self._images[atom] = image
        return Term(UNIT, atom)

    def _sum_node(self, a: Summand, b: Summand) -> int:
        for kept, (scalar, first, second) in ((a, b), (b, a)):
            if scalar == -self.gates[first].scale * self.gates[second].scale:
                negated = self.node(Summand(-scalar, first, second))
                return self.builder.gate(SUB, self.node(kept), negated)
        return self.builder.gate(ADD, self.node(a), self.node(b))

    def _gate_product(self, a: Gate, b: Gate) -> Gate:
        if b.node == ONE:
            return Gate(a.node, a.scale * b.scale)
        return Gate(self.builder.gate(MUL, a.node, b.node), a.scale * b.scale)

    def _image(self, summand: Summand) -> nmod_poly:
        scalar, first, second = summand
        return self._images[first] * self._images[second] * _residue(scalar, self._prime)

    def _print(self, summand: Summand) -> tuple[int, int]:
        weight = _residue(summand.scalar, self._modulus)
        first, second = self._prints[summand.first], self._prints[summand.second]
        return weight * first[0] * second[0], weight * first[1] * second[1]

    def _ratio(self, values: tuple[int, ...]) -> int:
        return values[0] * pow(values[1], -1, self._modulus) % self._modulus


def _residue(scalar: fmpq, modulus: int) -> int:
    return int(scalar.p) * pow(int(scalar.q), -1, modulus) % modulus
