from fractions import Fraction
from itertools import pairwise, product
from math import comb, prod

import pytest

import extractor
import realram
from circuits.support.cost import using
from circuits.support.errors import InputError

# Right on {0, 1/2, 1}^n only: the parity of the ones.
PARITY = realram.parse("""input real x[4]
word ones
for i in 0..4 { if 2 * x[i] == 1 { return 1 / 2 }; ones += x[i] == 1 }
return ones % 2
""")


def test_a_model_answers_at_its_poles():
    model = extractor.model(realram.load("spanning_trees").bind(n=4))
    assert model.hmar() == [0, 0, 0] + [16 * comb(3, k) for k in range(4)]
    assert model.vmar([0] * 6) == 0


def test_a_long_recurrence_loses_its_poles():
    def odds(x):
        return prod(1 + 2 * t / (1 - t) for t in x) * prod(1 - t for t in x)

    with using(query_graph="cancel"):
        model = extractor.model(odds, n=60)
    assert not model.graph.divides
    assert model.hmar("1" * 10 + "*" * 50)[10:] == [comb(50, k) << 10 + k for k in range(51)]


def test_floats_use_the_divisions_that_keep_them_accurate():
    def continuant(x):
        ratio = whole = 1 + 2 * x[0]
        for a, b in pairwise(x):
            ratio = 1 + 2 * b - a * b / ratio
            whole *= ratio
        return whole

    with using(query_graph="cancel"):
        model, point = extractor.model(continuant, n=900), [0.6] * 900
    assert [graph.divides for graph in (model.graph, *model.alternatives)] == [False, True]
    assert model.evaluate([point]) == pytest.approx([continuant(point)], rel=1e-9)


@pytest.mark.parametrize("free", [[], ["emission"]])
def test_floats_get_a_short_recurrence_without_its_divisions(free):
    model = extractor.model(realram.load("hmm").bind(n=12), free=free)
    assert [graph.divides for graph in model.graphs] == [True, False]


def test_a_function_is_a_model():
    assert extractor.model(lambda x: x[0] * x[1] / x[0], n=2).mar("0*") == 1


@pytest.mark.parametrize("entry", [extractor.model, extractor.verify, extractor.extract])
def test_n_does_not_resize_a_program(entry):
    with pytest.raises(InputError, match="has 4 variables, but n is 3"):
        entry(PARITY, n=3)


def test_a_refuted_program_is_no_model():
    with pytest.raises(extractor.Refuted) as refuted:
        extractor.model(PARITY)
    assert refuted.value.verification.verdict == "refuted"


@pytest.mark.parametrize("evidence", ["****", "1*0*", "1101", "1100"])
def test_mar_on_the_half_domain(evidence):
    corners = product(*([0, 1] if mark == "*" else [int(mark)] for mark in evidence))
    expected = sum(sum(corner) % 2 for corner in corners)
    assert extractor.half_domain_mar(PARITY, evidence) == Fraction(expected)


def test_the_half_domain_takes_hard_evidence_only():
    assert extractor.half_domain_mar(PARITY, "1***", {"x[0]": 0}) == 0
    with pytest.raises(InputError, match="virtual evidence"):
        extractor.half_domain_mar(PARITY, weights={"x[0]": (2, 1)})
