"""Polynomial identity testing."""

from itertools import count

from circuits.evaluation.modular import primes, random_residues, residues
from circuits.ir.graph import Graph
from circuits.properties.trials import TRIALS
from circuits.support.settings import digest_of, random_source
from circuits.support.vectors import WIDTH


def identical(first: Graph, second: Graph) -> bool:
    """Whether two graphs compute the same rational function (Schwartz, 1980; Zippel, 1979).

    They are compared at random points modulo random primes. A difference is certain, and agreement
    errs with probability below 2^-64.
    """
    agreed = 0
    for attempt in count():
        draw = digest_of(first.digest, second.digest, attempt)
        moduli = primes(WIDTH, draw)
        points = random_residues(first.input_count, moduli, random_source("identity", draw))
        (a, a_defined), (b, b_defined) = (residues(g, moduli, points) for g in (first, second))
        defined = a_defined & b_defined
        if (a[0] != b[0])[defined].any():
            return False
        agreed += defined.sum()
        if agreed > TRIALS:
            break
    return True
