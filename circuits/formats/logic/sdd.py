"""`.sdd` and `.psdd`: sentential decision diagrams, plain and probabilistic, with their vtree."""

import math
from dataclasses import replace

import numpy as np

from circuits.evaluation.modular import node_residues
from circuits.formats.logic.arithmetic import Polynomials
from circuits.formats.logic.formula import (
    Draft,
    Formula,
    check_complete,
    cut_short,
    numbered_variables,
)
from circuits.formats.logic.rows import Rows
from circuits.formats.request import Request
from circuits.ir.variables import DescribedGraph
from circuits.properties import formal_degrees
from circuits.properties.trials import random_lines
from circuits.support.kernels import Array
from circuits.support.rationals import to_rational

_ROUNDED = "each parameter is a logarithm, and became the float nearest to its exponential"
_ROUNDING_SLACK = 1e-9


def read_sdd(request: Request) -> DescribedGraph:
    """`F id`, `T id`, `L id vtree literal` and `D id vtree count {prime sub}`."""
    rows = Rows(request)
    (claimed,) = rows.take_header("sdd", "NODES")
    rows.require(rows.kind("FTLD"), "expected a line that starts with F, T, L or D")
    rows.require(~rows.kind("FT") | (rows.lengths == 2), "expected `T ID` or `F ID`")
    is_literal = rows.kind("L")
    rows.require(~is_literal | (rows.lengths == 4), "expected `L ID VTREE LITERAL`")
    if claimed > len(rows):
        raise cut_short(rows, claimed)
    literals = rows.first[is_literal] + 3
    variables, notes = _variables(rows, literals)
    draft = Draft(rows, variables, rows.kind("FD"))
    draft.join(np.flatnonzero(is_literal), draft.literals(literals))
    owners, _, primes, subs = _elements(rows, width=2)
    draft.join(owners, draft.conjunctions(owners, primes, subs))
    polynomials = Polynomials(_finish(rows, draft))
    return polynomials.circuit(notes, exclusive=_primes_partition(polynomials))


def read_psdd(request: Request) -> DescribedGraph:
    """`L id vtree literal`, `T id vtree variable log` and `D id vtree count {prime sub log}`."""
    rows = Rows(request)
    (claimed,) = rows.take_header("psdd", "NODES")
    rows.require(rows.kind("TLD"), "expected a line that starts with T, L or D")
    is_literal, is_coin = rows.kind("L"), rows.kind("T")
    rows.require(~is_literal | np.isin(rows.lengths, (3, 4)), "expected `L ID VTREE LITERAL`")
    rows.require(~is_coin | np.isin(rows.lengths, (5, 6)), "expected `T ID VTREE VARIABLE LOG`")
    last = rows.first + rows.lengths - 1
    variables, notes = _variables(rows, np.append(last[is_literal], rows.first[is_coin] + 3))
    draft = Draft(rows, variables, ~is_literal)
    draft.join(np.flatnonzero(is_literal), draft.literals(last[is_literal]))

    def weighted(owners: Array, weights: Array, *operands: Array) -> None:
        draft.join(owners, draft.conjunctions(owners, weights, *operands))

    for length in (5, 6):  # the longer form gives the logarithms for 0 and for 1
        coins = np.flatnonzero(is_coin & (rows.lengths == length))
        heads, chances = draft.literals(rows.first[coins] + 3), _probabilities(rows, last[coins])
        weighted(coins, draft.weights(chances), heads)
        if length == 5:
            weighted(coins, draft.weights(chances, lambda p: max(1 - to_rational(p), 0)), heads ^ 1)
        else:
            weighted(coins, draft.weights(_probabilities(rows, last[coins] - 1)), heads ^ 1)
    owners, words, primes, subs = _elements(rows, width=3)
    weighted(owners, draft.weights(_probabilities(rows, words + 2)), primes, subs)
    notes += check_complete(rows, draft, claimed)
    formula = _finish(rows, draft)
    polynomials = Polynomials(formula)
    _check_smooth(formula)
    # A mixture of distributions is one whether or not they overlap.
    return polynomials.circuit([*notes, _ROUNDED], exclusive=formula.is_or)


def _variables(rows: Rows, literals: Array) -> tuple[Array, list[str]]:
    """Those of the vtree beside the file, whose lines are `L id variable` and `I id left right`."""
    beside = (rows.request.path.with_suffix(suffix) for suffix in (".vtree", ".VTREE"))
    path = next((path for path in beside if path.exists()), None)
    if path is None:
        return numbered_variables(rows, literals)
    vtree = Rows(replace(rows.request, path=path))
    (claimed,) = vtree.take_header("vtree", "NODES")
    is_leaf, is_inner = vtree.kind("L"), vtree.kind("I")
    fits = (is_leaf & (vtree.lengths == 3)) | (is_inner & (vtree.lengths == 4))
    vtree.require(fits, "expected `L ID VARIABLE` or `I ID LEFT RIGHT`")
    if claimed > len(vtree):
        raise cut_short(vtree, claimed)
    vtree.resolve(vtree.first + 1, vtree.runs(2, 2 * is_inner)[1])
    words = vtree.first[is_leaf] + 2
    vtree.require_words(words, vtree.integers(words) > 0, "variables are numbered from 1")
    return vtree.distinct(words, "two leaves have this variable")[0], []


def _elements(rows: Rows, width: int) -> tuple[Array, Array, Array, Array]:
    """For each element of each D line: its row, its first word, its prime and its sub."""
    is_decision = rows.kind("D")
    counts = rows.column(3, is_decision)
    fits = ~is_decision | (rows.lengths == 4 + width * counts)
    rows.require(fits, "the count of elements does not fit this line")
    owners, words = rows.runs(4, counts, step=width)
    primes, subs = rows.resolve(rows.first + 1, np.append(words, words + 1)).reshape(2, -1)
    return owners, words, primes, subs


def _finish(rows: Rows, draft: Draft) -> Formula:
    return draft.finish(len(rows) - 1, name=lambda row: rows.values[rows.first[row] + 1])


def _probabilities(rows: Rows, words: Array) -> Array:
    def probability(text: str) -> float:
        try:
            return math.exp(float(text))
        except (ValueError, OverflowError):
            return math.nan

    values = np.array([probability(text) for text in rows.texts(words)])
    cause = "expected the logarithm of a probability: a number that is not above 0"
    rows.require_words(words, values <= 1 + _ROUNDING_SLACK, cause)
    return values


def _primes_partition(polynomials: Polynomials) -> Array:
    """A mask of the decisions whose primes sum to 1: exactly one of them holds at each corner."""
    formula, graph = polynomials.formula, polynomials.builder.snapshot()
    is_element = formula.is_or[formula.parents]
    primes = polynomials.image[formula.children[formula.starts[formula.children[is_element]]]]
    decisions, bounds = np.unique(formula.parents[is_element], return_index=True)
    partitions = formula.is_or.copy()
    for line in random_lines(graph.variable_count):
        terms = node_residues(graph, line.prime, line.base)[primes]
        # Floats find the multiple of the prime; integers, which may wrap, find what is left.
        multiple = np.rint(np.add.reduceat(terms, bounds) / line.prime).astype(np.int64)
        rest = np.add.reduceat(terms.astype(np.int64), bounds) - multiple * int(line.prime)
        partitions[decisions] &= rest == 1
    return partitions


def _check_smooth(formula: Formula) -> None:
    """Each term must hold each variable, or the probabilities would add up to more than 1."""
    skeleton = formula.skeleton
    degrees = formal_degrees(skeleton)[skeleton.outputs]
    parents = formula.parents
    uneven = parents[formula.is_or[parents] & (degrees[formula.children] != degrees[parents])]
    cause = "is not a distribution: its elements do not all have the same variables"
    if len(uneven):
        raise formula.error(uneven[0], cause)
    if degrees[-1] < len(np.unique(formula.children[formula.children < formula.literals] // 2)):
        raise formula.error(len(formula) - 1, f"or one below it {cause}")
