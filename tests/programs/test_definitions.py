"""Each program for VMAR against a brute-force definition of its f."""

import random
from fractions import Fraction
from itertools import combinations, pairwise, permutations, product
from math import comb, prod

import networkx as nx
import numpy as np
import pytest
from flint import fmpq_mat
from sympy.combinatorics import Permutation

import extractor
import realram
from circuits.support.rationals import to_fraction, to_rational
from realram.errors import Fault

HAVE_POLES = {"continuant", "generating_circuit", "kalman", "naive_bayes", "rank_one"}
DEFINITIONS = []


def defines(*names, sizes):
    """Registers a function of n that returns the values to bind and f, on a tuple of bits."""

    def register(define):
        DEFINITIONS.extend(
            pytest.param(name, n, define, id=f"{name}-{n}") for name in names for n in sizes
        )
        return define

    return register


def chances(*shape):
    tenths = [Fraction(random.randrange(1, 10), 10) for _ in range(prod(shape))]
    return np.array(tenths, object).reshape(shape)


def coin(chance, bit):
    return chance if bit else 1 - chance


def chosen(items, bits):
    return [item for item, bit in zip(items, bits, strict=True) if bit]


def minor(matrix, rows):
    entries = [to_rational(matrix[i, j]) for i in rows for j in rows]
    return to_fraction(fmpq_mat(len(rows), len(rows), entries).det())


def random_tree(n):
    return [random.randrange(max(i, 1)) for i in range(n)]


def tree_mass(parent, chance, x):
    return prod(coin(chance[i, x[parent[i]] if i else 0], x[i]) for i in range(len(x)))


@defines("figure2", sizes=(1, 2))
def figure2(n):
    hundredths = [5, 15, 10, 30, 6, 18, 4, 12]
    return {}, lambda x: prod(
        Fraction(hundredths[x[i] + 2 * x[i + 1] + 4 * x[i + 2]], 100) for i in range(0, 3 * n, 3)
    )


@defines("dpp", sizes=(1, 5))
def dpp(n):
    kernel = chances(n, n) - Fraction(1, 2)
    return {"L": kernel}, lambda x: minor(kernel, chosen(range(n), x))


@defines("dpp_marginal", sizes=(1, 4))
def dpp_marginal(n):
    kernel = chances(n, n)

    def f(x):
        """Inclusion and exclusion over the chances det(K_T) of containing each superset T."""
        supersets = product(*[(1,) if bit else (0, 1) for bit in x])
        return sum(
            (-1) ** (sum(t) - sum(x)) * minor(kernel, chosen(range(n), t)) for t in supersets
        )

    return {"K": kernel}, f


@defines("hmm", sizes=(1, 4))
def hmm(n):
    start, transition, emission = chances(3), chances(3, 3), chances(3)
    values = {"states": 3, "start": start, "transition": transition, "emission": emission}
    return values, lambda x: sum(
        start[path[0]]
        * prod(transition[step] for step in pairwise(path))
        * prod(map(coin, emission[list(path)], x))
        for path in product(range(3), repeat=n)
    )


@defines("chow_liu", sizes=(1, 6))
def chow_liu(n):
    parent, chance = random_tree(n), chances(n, 2)
    return {"parent": parent, "chance": chance}, lambda x: tree_mass(parent, chance, x)


@defines("markov_field", sizes=(1, 6))
def markov_field(n):
    coupling = 3 * chances(n, 2)
    pairs = [(i, d) for i in range(n) for d in range(min(i, 2))]
    return {"width": 2, "coupling": coupling}, lambda x: prod(
        coupling[i, d] for i, d in pairs if x[i] == x[i - 1 - d]
    )


@defines("sum_product", sizes=(1, 5))
def sum_product(n):
    leaf, weight = chances(n, 2), chances(n, 2, 4)

    def mass(x, unit=0, low=0, high=n):
        if high - low == 1:
            return coin(leaf[low, unit], x[low])
        middle = (low + high) // 2
        return sum(
            weight[middle, unit, 2 * a + b] * mass(x, a, low, middle) * mass(x, b, middle, high)
            for a, b in product(range(2), repeat=2)
        )

    return {"leaf": leaf, "weight": weight}, mass


@defines("cutset", sizes=(1, 4))
def cutset(n):
    cut, split = [0, 1, n, 0], chances(4)
    parent, chance = [random_tree(n) for _ in range(4)], chances(4, n, 2)

    def f(x):
        rest, decision, mass = list(x), 1, 1
        while decision < 4:
            bit = rest.pop(cut[decision])
            decision, mass = 2 * decision + bit, mass * coin(split[decision], bit)
        return mass * tree_mass(parent[decision - 4], chance[decision - 4], rest)

    return {"cut": cut, "split": split, "parent": parent, "chance": chance}, f


@defines("generating_circuit", sizes=(1, 4))
def generating_circuit(n):
    a, b = chances(n), chances(n)
    return {"a": a, "b": b}, lambda x: 2 * prod(chosen(a, x)) - prod(chosen(b, x))


@defines("naive_bayes", sizes=(1, 4))
def naive_bayes(n):
    prior, chance = Fraction(2, 7), chances(n, 2)
    return {"prior": prior, "chance": chance}, lambda x: sum(
        coin(prior, label) * prod(map(coin, chance[:, label], x)) for label in (0, 1)
    )


@defines("continuant", sizes=(1, 6))
def continuant(n):
    def f(x):
        covers = (
            [i + side for i in starts for side in (0, 1)]
            for size in range(n)
            for starts in combinations(range(n - 1), size)
        )
        absent = {i for i in range(n) if not x[i]}
        return sum(len(set(cover)) == len(cover) and absent <= set(cover) for cover in covers)

    return {}, f


def permutation_sum(n, sign):
    signs = {order: sign(order) for order in permutations(range(n))}
    return {}, lambda x: sum(
        signs[order] for order in signs if all(x[n * i + j] for i, j in enumerate(order))
    )


@defines("det_gauss", "det_bareiss", "det_berkowitz", sizes=(1, 2, 3))
def determinant(n):
    return permutation_sum(n, lambda order: Permutation(order).signature())


@defines("permanent", sizes=(1, 2, 3))
def permanent(n):
    return permutation_sum(n, lambda order: 1)


@defines("kalman", sizes=(1, 5))
def kalman(n):
    """The position at time t is a sum of independent terms: the start, and each step's noise."""

    def covariance(s, t):
        noise = sum(Fraction(1, 3) + Fraction((s - k) * (t - k), 4) for k in range(min(s, t) + 1))
        return 2 + (s + 1) * (t + 1) + noise

    matrix = np.array([[covariance(s, t) + (s == t) for t in range(n)] for s in range(n)])
    return {}, lambda x: minor(matrix, chosen(range(n), x))


@defines("rank_one", sizes=(1, 5))
def rank_one(n):
    v = chances(n, 3)
    gram = v @ v.T + np.eye(n, dtype=int)  # det(I + VᵀV) = det(I + VVᵀ)
    return {"v": v}, lambda x: minor(gram, chosen(range(n), x))


@defines("spanning_trees", sizes=(2, 4))
def spanning_trees(n):
    edges = [(u, v) for u in range(n) for v in range(u)]
    return {}, lambda x: sum(
        nx.is_tree(nx.Graph(tree)) for tree in combinations(chosen(edges, x), n - 1)
    )


def perfect_matchings(n):
    """Those of the grid, each as the indices of its edges."""
    columns, count = n + n % 2, n * (n + 1)
    pairs = [(v, v + step) for v in range(count) for step in (1, columns)]
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(count // columns, columns))
    edges = [pair for pair in dict.fromkeys(pairs) if grid.has_edge(*pair)]
    return [
        matching
        for matching in combinations(range(len(edges)), count // 2)
        if len({v for edge in matching for v in edges[edge]}) == count
    ]


@defines("planar_matchings", sizes=(1, 2))
def planar_matchings(n):
    matchings = perfect_matchings(n)
    return {}, lambda x: sum(all(x[edge] for edge in matching) for matching in matchings)


@defines("newton", sizes=(1, 6))
def newton(n):
    return {}, lambda x: comb(sum(x), (n + 1) // 2)


@defines("affine2", sizes=(1, 3, 4, 5, 6, 7))
def affine2(n):
    clauses = [[random.randint(0, n), random.randint(0, n), random.randrange(2)] for _ in range(4)]
    return {"clause": clauses}, lambda x: all(
        (*x, 0)[a] ^ (*x, 0)[b] == parity for a, b, parity in clauses
    )


def interpolated(table, point):
    """The multilinear polynomial of a table in lexicographic order."""
    for t in reversed(point):
        table = [zero + t * (one - zero) for zero, one in zip(table[::2], table[1::2], strict=True)]
    return table[0]


def special_points(count):
    """Small numbers, which make pivots vanish and tie."""
    for numbers in ([0, 1], [0, Fraction(1, 2), 1], [-1, 0, 1], [-2, Fraction(-1, 3), 2, 5]):
        yield from (random.choices(numbers, k=count) for _ in range(12))


@pytest.mark.parametrize(("name", "n", "define"), DEFINITIONS)
def test_program_and_circuit_compute_the_defined_function(name, n, define):
    random.seed(n)
    values, f = define(n)
    program = realram.load(name).bind(values, n=n)
    circuit = extractor.extract(program, total=name not in HAVE_POLES)
    table = [f(bits) for bits in product((0, 1), repeat=len(program.variables))]
    for point in special_points(len(program.variables)):
        expected = interpolated(table, point)
        assert circuit.vmar(point) == expected
        try:
            assert to_fraction(program.value(point)) == expected
        except Fault:
            assert name in HAVE_POLES


def test_hmm_is_right_where_the_belief_sums_to_zero_without_being_zero():
    values = {"start": [0.5, 0.5], "transition": [[1, 0], [0, 1]], "emission": [1, 0.5]}
    # At x[0] = -1/2 the belief is (-1/4, 1/4), and x[1] = 1 weighs it by (1, 1/2).
    assert realram.load("hmm").run(values, x=[-0.5, 1]).result == Fraction(-1, 8)


def test_pfaffian_counts_matchings_where_pivots_vanish():
    random.seed(0)
    program, matchings = realram.load("planar_matchings").bind(n=3), perfect_matchings(3)
    for x in special_points(17):
        assert program.run(x=x).result == sum(prod(x[e] for e in edges) for edges in matchings)


@pytest.mark.parametrize(("n", "tilings"), [(4, 95), (5, 1183), (6, 31529)])
def test_pfaffian_counts_domino_tilings(n, tilings):
    assert realram.load("planar_matchings").run(n=n, x=[1] * (2 * n * n - 1)).result == tilings


@pytest.mark.parametrize("name", ["det_gauss", "det_bareiss", "det_berkowitz"])
def test_larger_determinants_equal_flints(name):
    random.seed(0)
    program = realram.load(name).bind(n=6)
    for x in special_points(36):
        assert to_fraction(program.value(x)) == minor(np.reshape(x, (6, 6)), range(6))
