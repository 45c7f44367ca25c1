from fractions import Fraction
from itertools import product
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

import extractor
import realram
from circuits.properties import is_syntactically_multilinear
from tests.circuits.graphs import plain_nodes

weights = st.tuples(*[st.sampled_from([0, 1, 1, -1, 4, Fraction(2, 3)])] * 2)


def value(graph, point):
    return plain_nodes(graph, point)[graph.output]


@pytest.fixture(scope="module", params=["figure2", "hmm", "dpp", "spanning_trees"])
def models(request):
    program = realram.load(request.param)
    program = program if request.param == "figure2" else program.bind(n=4)
    circuit = extractor.extract(program)
    corners = product((0, 1), repeat=len(circuit.variables))
    table = {corner: value(circuit.graph, corner) for corner in corners}
    return table, (circuit, extractor.model(program))


def weighted_sum(table, pairs):
    return sum(
        f * prod(p[1 - bit] for p, bit in zip(pairs, x, strict=True)) for x, f in table.items()
    )


def test_the_network_polynomial_is_the_sum_over_all_assignments(models):
    table, sources = models
    for model in sources:
        network = extractor.network(model)
        pairs = [(Fraction(i + 2, 7), Fraction(3, i + 11)) for i in range(len(model.variables))]
        point = [pair[side] for side in (0, 1) for pair in pairs]
        assert value(network.stored, point) == weighted_sum(table, pairs)
        assert network.mar() == sum(table.values())


@given(pairs=st.lists(weights, min_size=6, max_size=6))
def test_evidence_scales_each_assignment(models, pairs):
    table, sources = models
    pairs = pairs[: len(sources[0].variables)]
    point = [Fraction(i + 2, 13) for i in range(len(pairs))]
    scaled = [(one * t, zero * (1 - t)) for (one, zero), t in zip(pairs, point, strict=True)]
    for model in sources:
        circuit = extractor.updated(model, weights=dict(zip(model.variables, pairs, strict=True)))
        assert value(circuit.graph, point) == weighted_sum(table, scaled)


def test_a_syntactically_multilinear_circuit_is_smoothed():
    circuit = extractor.extract(realram.load("hmm").bind(n=40))
    network = extractor.network(circuit)
    assert is_syntactically_multilinear(network.stored)
    assert network.gates <= 2 * circuit.gates


def test_the_network_of_an_extracted_circuit_is_as_small_as_that_of_its_program():
    program = realram.load("dpp").bind(n=12)
    of_circuit = extractor.network(extractor.extract(program))
    assert of_circuit.gates <= 1.1 * extractor.network(extractor.model(program)).gates


@pytest.mark.parametrize("semantics", ["multilinear", "generating"])
@pytest.mark.parametrize("make", [extractor.model, extractor.extract])
def test_parameters_stay_free_and_semantics_are_followed(semantics, make):
    source = """param real w = 2
        input real x[3]
        return (w + 1 / x[1] + w / x[0]) * x[0] * x[1] + x[2] / (1 + w) + 3"""
    w = 5
    terms = {(1, 1, 0): w, (1, 0, 0): 1, (0, 1, 0): w, (0, 0, 1): Fraction(1, 1 + w), (0, 0, 0): 3}
    table = {
        x: sum(c for m, c in terms.items() if all(map(int.__le__, m, x)))
        if semantics == "multilinear"
        else terms.get(x, 0)
        for x in product((0, 1), repeat=3)
    }
    model = make(realram.parse(source), free=["w"], semantics=semantics)
    network = extractor.network(model)
    for x, f in table.items():
        assert network.bind(w=w).mar("".join(map(str, x))) == f
    for pairs in ([(2, 3), (1, 0), (0, 1)], [(1, 0), (0, 2), (5, 1)], [(0, 0), (1, 1), (4, 4)]):
        for start in (model, network, extractor.network(network)):
            result = extractor.updated(
                start, weights=dict(zip(model.variables, pairs, strict=True))
            )
            for x, f in table.items():
                assert result.bind(w=w).mar("".join(map(str, x))) == weighted_sum({x: f}, pairs)
