"""Polynomial identity testing."""

from circuits.evaluation.modular import primes, random_residues, residues
from circuits.ir.graph import Graph
from circuits.properties.trials import TRIALS
from circuits.support.settings import digest_of, random_source
from circuits.support.vectors import WIDTH


def identical(first: Graph, second: Graph) -> bool:
    """Whether two graphs compute the same rational function (Schwartz, 1980; Zippel, 1979).

    They are compared at random points modulo random primes. A difference is certain, and agreement
    errs with probability below 2^-64. A graph that always divides by zero equals no other.

    >>> from circuits.ir.builder import Builder
    >>> from circuits.ir.operations import DIV, MUL
    >>> builder = Builder(2)
    >>> x, y = builder.variables
    >>> detour = builder.gate(DIV, builder.gate(MUL, x, y), y)
    >>> identical(builder.finish(detour), builder.finish(x))
    True
    """
    agreed = 0
    for attempt in range(TRIALS):  # the first all but always has enough points that are defined
        draw = digest_of(first.digest, second.digest, attempt)
        moduli = primes(WIDTH, draw)
        inputs = max(first.input_count, second.input_count)
        points = random_residues(inputs, moduli, random_source("identity", draw))
        (a, a_defined), (b, b_defined) = (residues(g, moduli, points) for g in (first, second))
        defined = a_defined & b_defined
        if (a[0] != b[0])[defined].any():
            return False
        agreed += defined.sum()
        if agreed > TRIALS:
            return True
    return False
