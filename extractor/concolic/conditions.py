"""What path conditions say about the way that a program looks at its variables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.ir.analyses import holds_variable
from circuits.ir.operations import DIV, SUB, VAR, is_gate
from circuits.support.kernels import Array
from extractor.concolic.points import BITS
from realram.errors import Place
from realram.trace import Relation, Trace

# A test of one variable has a few operations with constants around it, as in 2·(1 − x) − 1 > 0.
_MOST_WRAPPINGS = 4


def holds(relation: int, value: fmpq) -> bool:
    if relation in (Relation.POSITIVE, Relation.NONPOSITIVE):
        return bool(value > 0) == (relation == Relation.POSITIVE)
    return bool(value == 0) == (relation == Relation.ZERO)


def place_of(trace: Trace, condition: int) -> Place:
    return trace.places[int(trace.sites[condition])]


def has_comparisons(trace: Trace) -> bool:
    """Whether another point can do anything but follow this branch or divide by zero."""
    return bool((trace.relations != Relation.DIVISOR).any())


def has_inequalities(trace: Trace) -> bool:
    """Whether another branch may have interior. Equalities come out alike on all that do."""
    return bool(np.isin(trace.relations, (Relation.POSITIVE, Relation.NONPOSITIVE)).any())


@dataclass(frozen=True)
class CornerConditions:
    """The comparisons of a trace, sorted by what they do at the corners of the cube."""

    trace: Trace

    @cached_property
    def bit_tests(self) -> Array:
        """The comparisons of one variable with a constant that fail at 0 or at 1.

        `x[i] == 1` and `x[i] > 0.5` are such tests, and `x[i] >= 0` is not.
        """
        trace, conditions = self.trace, self._of_one_variable
        kept = np.ones(len(conditions), np.bool_)
        if len(conditions):
            count, graph = len(trace.variables), trace.graph.select(trace.tested[conditions])
            for bit in BITS:
                values = exact_values(graph, (bit,) * count + trace.point[count:])
                kept &= [*map(holds, trace.relations[conditions].tolist(), values)]
        return np.asarray(conditions[~kept])

    @property
    def has_only_bit_tests(self) -> bool:
        return len(self.bit_tests) > 0 and not len(self.others)

    @property
    def reads_bits(self) -> bool:
        """Whether the program seems to take its variables for bits.

        Among other comparisons, a few inequalities do not count, as they may come from `abs`.
        """
        has_equality = (self.trace.relations[self.bit_tests] == Relation.NONZERO).any()
        return self.has_only_bit_tests or bool(has_equality) or self.tests_most_bits

    @property
    def tests_most_bits(self) -> bool:
        """Whether most variables are themselves tested as bits, as by `x[i] > 0` in a loop.

        The search for a pivot is different: its candidates are scaled, or lie in one column.
        """
        trace = self.trace
        is_unscaled = np.isin(trace.graph.op[trace.tested[self.bit_tests]], (VAR, SUB))
        return bool(2 * is_unscaled.sum() > len(trace.variables))

    @cached_property
    def others(self) -> Array:
        """The comparisons that involve variables in any other way."""
        return np.setdiff1d(self._comparisons, self._of_one_variable, assume_unique=True)

    @property
    def hold_everywhere(self) -> bool:
        """Whether every corner is certain to follow this branch, unless it divides by zero."""
        return not len(self.others) and not len(self.bit_tests)

    @cached_property
    def ignored_variable(self) -> int | None:
        """A variable that decides a comparison and takes no part in the result, if any does.

        A definition of f on bits shows this sign: its branches hold all that it knows.
        """
        if self.hold_everywhere:
            return None
        tested = self._variables_under(self.trace.tested[np.append(self.bit_tests, self.others)])
        ignored = tested & ~self._variables_under(self.trace.graph.outputs[:1])
        return int(ignored.argmax()) if ignored.any() else None

    def _variables_under(self, nodes: Array) -> Array:
        graph = self.trace.graph
        mask = np.zeros(graph.input_count, np.bool_)
        mask[graph.left[graph.used_by(nodes) & (graph.op == VAR)]] = True
        return mask[: graph.variable_count]

    @cached_property
    def _holds_variable(self) -> Array:
        return holds_variable(self.trace.graph)

    @cached_property
    def _comparisons(self) -> Array:
        found = np.flatnonzero(self.trace.relations != Relation.DIVISOR)
        return found[self._holds_variable[self.trace.tested[found]]] if len(found) else found

    @cached_property
    def _of_one_variable(self) -> Array:
        """The comparisons that lead down to a variable through operations with constants."""
        op, left, right = self.trace.graph.arrays
        nodes = self.trace.tested[self._comparisons].copy()
        for _ in range(_MOST_WRAPPINGS if len(nodes) else 0):
            gates = np.flatnonzero(is_gate(op[nodes]))
            a, b = left[nodes[gates]], right[nodes[gates]]
            in_a, in_b = self._holds_variable[a], self._holds_variable[b]
            goes_right = ~in_a & (op[nodes[gates]] != DIV)
            nodes[gates] = np.select([~in_b, goes_right], [a, b], nodes[gates])
        return np.asarray(self._comparisons[op[nodes] == VAR])


class Reached:
    """The branches that the runs of one program have reached, and how they differ from `base`."""

    def __init__(self, base: Trace) -> None:
        self.paths: set[int] = set()
        self.has_other_results = False  # whether any run computed its result in another way
        self._result = base.graph.select(base.graph.output).digest
        self._relations: dict[int, Array] = {}  # of the first run with each graph
        self._stored: set[Place] = set()
        self._outcomes: set[tuple[Place, int]] = _outcomes(base)  # of the base, and at corners
        self._runs: list[tuple[Sequence[Place], Array, Array, int]] = []
        self.add(base)

    def add(self, trace: Trace) -> None:
        self.paths.add(hash(trace.relations.tobytes()))
        graph = trace.graph
        self.has_other_results = (
            self.has_other_results or graph.select(graph.output).digest != self._result
        )
        self._runs.append((trace.places, trace.sites, trace.relations, graph.digest))
        first = self._relations.setdefault(graph.digest, trace.relations)
        changed = np.unique(trace.sites[first != trace.relations])
        self._stored.update(trace.places[site] for site in changed.tolist())
        if all(t in BITS for t in trace.point[: len(trace.variables)]):
            self._outcomes |= _outcomes(trace)

    @property
    def stores_outcomes(self) -> bool:
        """Whether a comparison that matters at the corners had two outcomes with the same graph.

        Its outcome changed no arithmetic and no later comparison, so it was only noted somewhere,
        as in a counter. A branch that depends on that note does not show in any trace.
        """
        counts = Counter(place for place, _ in self._outcomes)
        return any(counts[place] > 1 for place in self._stored)

    @property
    def uses_stored_outcomes(self) -> bool:
        """Whether two runs computed differently, though only stored outcomes set them apart."""
        paths = set()
        for places, sites, relations, digest in self._runs:
            stored = [site for site in np.unique(sites).tolist() if places[site] in self._stored]
            paths.add((relations[~np.isin(sites, stored)].tobytes(), digest))
        # In sorted order, a path that begins any other also begins the next one.
        return any(b.startswith(a) and p != q for (a, p), (b, q) in pairwise(sorted(paths)))


def _outcomes(trace: Trace) -> set[tuple[Place, int]]:
    kinds = np.unique(trace.sites.astype(np.int64) * len(Relation) + trace.relations).tolist()
    return {(trace.places[kind // len(Relation)], kind % len(Relation)) for kind in kinds}
