"""The search for the smallest branching program: first an order, then a basis, then the gates.

1. Find the layers modulo one prime in each order that a probe shows to be narrow. Keep the best.
2. Put them in every canonical basis, and estimate the size of each from its zeros and ones.
3. Add primes until the constants of the most promising bases are known, and build their gates.
   From exact layers, also try the basis of hidden states, and for stability an orthonormal one.
4. Compare the circuit with the graph at random points. Nothing before this step needs to be right.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from math import inf, isqrt
from typing import NamedTuple

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.evaluation.modular import primes
from circuits.ir.builder import ZERO, Builder
from circuits.ir.graph import Graph
from circuits.properties.digits import STABLE_DIGITS, float_digits
from circuits.properties.identity import identical
from circuits.properties.layers import Cuts, OutOfWork, layers, least_work, reordered
from circuits.properties.multilinearity import nonaffine_variable
from circuits.support.cost import SECOND, Budget, Work
from circuits.support.errors import ComputationError, InputError
from circuits.support.kernels import Array
from circuits.support.settings import Settings, limit_error, settings
from extractor.plan import Plan
from extractor.roabp.bases import bases_for, canonical_work
from extractor.roabp.candidates import Candidate, constant_bits, entries_in
from extractor.roabp.eigenbasis import eigenbasis_layers, eigenbasis_work, may_have_hidden_states
from extractor.roabp.gates import Layer, circuit, circuit_work
from extractor.roabp.orders import orders
from extractor.roabp.stable import orthonormal_layers

# Another plan takes about half a microsecond for each gate. The probe, which is all that a wide
# polynomial costs, gets a fortieth of that. A polynomial that passes it is likely to win by far.
_PROBE_PER_GATE: Work = 0.0125
_SEARCH_PER_GATE: Work = 30
_LEAST_PROBE: Work = 1_500
# Widths that do not double from the start often level off, so they get a longer probe: up to a
# quarter of the other plan's work, which reaches three times the width.
_PATIENCE = 10
_LEAST_SEARCH: Work = 0.1 * SECOND  # less than the command takes to start
_MOST_SEARCH: Work = 200 * SECOND  # under the default limit on gates; it grows with that limit

_FIRST_WIDTH = 16  # its 256 values cost about as much as the calls that ask for them
_SPARSE = 3  # gates for each state of a layer that no change of basis would shrink much
# A search that is not quick is skipped if a close rival has few gates for each state: no more than
# a dense layer, or than four sparse ones.
_QUICK: Work = 10_000
_GATES_PER_STATE = 4 * _SPARSE
_SHARING = 0.6  # the least part of the estimated gates that remained after sharing, in our trials
_BUILT_AT_ONCE = 3  # the estimates rank the bases well, but not exactly
# Constants that pass 8 primes grow with n, and do so in most bases: follow only the best of them.
_MANY_PRIMES, _FOLLOWED = 8, 2
_PRECISIONS = (256, 2048)  # bits of a stable basis: ample for most, then the whole range of floats


class _Ordering(NamedTuple):
    """An order of the inputs, with the layers in that order modulo one prime."""

    name: str
    order: Array
    cuts: Cuts
    layers: list[Array]

    @property
    def cells(self) -> int:
        return sum(layer.size for layer in self.layers)


def roabp_plan(
    graph: Graph,
    budget: int,
    stable: bool = False,
    *,
    work: Work = inf,
    required: bool = False,
    parameters: Sequence[fmpq] = (),
) -> Plan | None:
    """The read-once branching program of least width for a multilinear polynomial.

    The result is None if no plan of a size up to `budget` is found within `work`, or within the
    work that a saving on `budget` gates is worth. If the plan is `required`, the search goes on up
    to the limits, and an error says why it failed. A `stable` plan keeps 8 digits in float64.

    Free parameters are read like variables, so the polynomial must be multilinear in them too.
    Their values, `parameters`, are needed only to count digits.

    >>> from circuits.ir.operations import ADD, DIV, MUL
    >>> builder = Builder(2)
    >>> x, y = builder.variables
    >>> clumsy = builder.gate(MUL, x, builder.gate(ADD, y, builder.gate(DIV, y, x)))
    >>> roabp_plan(builder.finish(clumsy), budget=100).gates  # (x + 1)·y
    2
    """
    most = _MOST_SEARCH * max(settings().max_gates / Settings.max_gates, 1)
    work = min(work, most, inf if required else _LEAST_SEARCH + _SEARCH_PER_GATE * budget)
    search = _Search(graph, budget, Budget(work), required, stable, parameters)
    try:
        return search.run()
    except ComputationError:  # a limit on the way, such as that on gates
        if required:
            raise
        return None


class _Search:
    def __init__(
        self,
        graph: Graph,
        budget: int,
        work: Budget,
        required: bool,
        stable: bool,
        parameters: Sequence[fmpq],
    ) -> None:
        self.graph, self.budget, self.work = graph, budget, work
        self.required, self.stable, self.parameters = required, stable, parameters
        self.prime = primes(1, graph.digest)
        self.best: Plan | None = None
        self.unstable: list[tuple[list[Layer], Array]] = []  # exact layers, and their order
        self.eigenbasis_is_due = False
        # A rival about as small as the graph is hard to beat, so only a quick search tries hard.
        self.has_close_rival = not required and budget <= 2 * graph.gates
        # What a refusal reports: the greatest width seen, and the least size predicted.
        self.width, self.least_size = 1, inf

    def run(self) -> Plan | None:
        if self.graph.parameter_count and not self._is_multilinear_in_parameters():
            return None
        with suppress(OutOfWork):
            if ordering := self._narrowest_order():
                self._try_canonical_bases(ordering)
                if self.best is None and self.unstable:
                    self._try_orthonormal_bases(ordering)
        if self.best is None and self.required:
            raise self._refusal()
        return self.best

    def _is_multilinear_in_parameters(self) -> bool:
        affine = nonaffine_variable(self.graph.with_parameters_as_variables()) is None
        if self.required and not affine:
            raise InputError(
                "a read-once branching program needs a polynomial that is multilinear in its free "
                "parameters too, and this one is not; choose another method, or free fewer of them"
            )
        return affine

    def _narrowest_order(self) -> _Ordering | None:
        """All orders are tried up to one width, then a greater, so a bad one costs little."""
        options = []
        for name, order in orders(self.graph).items():
            # The declared order needs no copy, and so keeps what is cached for the graph.
            is_plain = not self.graph.parameter_count and (np.diff(order) == 1).all()
            cuts = Cuts(self.graph if is_plain else reordered(self.graph, order), self.work)
            options.append(_Ordering(name, order, cuts, []))
        best, most = None, self._widest(options[0].cuts, len(options))
        usual, widest = most, min(most, _FIRST_WIDTH) if len(options) > 1 else most
        while True:
            for option in options:
                if (found := self._layers_within(option.cuts, widest)) is not None:
                    option = option._replace(layers=found)
                    if best is None or option.cells < best.cells:
                        best, widest = option, max((layer.shape[3] for layer in found), default=1)
            if best is not None:
                return best
            if widest == usual and not self.has_close_rival and not self.required:
                slow = [option for option in options if not self._doubles(option.cuts, usual)]
                if options := slow:
                    most = self._widest(slow[0].cuts, len(slow), _PATIENCE)
            if widest >= most:
                return None
            widest = min(most, 4 * widest)

    def _doubles(self, cuts: Cuts, width: int) -> bool:
        """Whether the widths double at every cut up to half this width, as a DPP's do."""
        cut = min(max(width.bit_length() - 2, 0), cuts.count // 2)
        return cuts.rank(self.prime, cut, cut, width, guess=width) == 1 << cut

    def _widest(self, cuts: Cuts, order_count: int, patience: int = 1) -> int:
        """The greatest width worth looking for. A width w takes w² values at each cut."""
        probe = self.work.left / max(cuts.count, 1)
        if not self.required:
            probe = min(
                self.work.left / 4, patience * (_LEAST_PROBE + _PROBE_PER_GATE * self.budget)
            )
        return min(isqrt(int(probe / order_count / cuts.value_work)), self.budget) + 2

    def _layers_within(self, cuts: Cuts, widest: int) -> list[Array] | None:
        """The layers modulo one prime, unless they are too wide or too costly to be worthwhile."""
        middle = cuts.count // 2
        width = cuts.rank(self.prime, middle, middle, widest)
        self.width = max(self.width, width)
        if width == 0 or cuts.count == 0:
            return []
        needed = least_work(cuts, width)
        if width > widest or needed > self.work.left:
            return None
        self.has_close_rival &= needed > _QUICK
        if self.has_close_rival:
            dense = 2 * width + 1
            if self.budget < min(dense, _GATES_PER_STATE) * width * cuts.count:
                return None
        found = list(layers(cuts, self.prime, widest))
        self.width = max(self.width, *(layer.shape[3] for layer in found))
        return found if found[-1].shape[3] <= widest else None

    def _try_canonical_bases(self, ordering: _Ordering) -> None:
        if not ordering.layers:
            self._offer(_constant(self.graph), ordering, 0)
            return
        widths = [1, *(layer.shape[3] for layer in ordering.layers)]
        spend = ordering.cuts.spend
        bases = bases_for(ordering.layers)[: self._affordable(widths, 1)]
        spend(canonical_work(widths, len(bases)))
        candidates = [
            Candidate(basis, widths, self.prime[0], entries[0])
            for basis, entries in entries_in(bases, ordering.layers, self.prime)
        ]
        count = 1
        is_sparse = min(candidate.gates for candidate in candidates) <= _SPARSE * sum(widths)
        self.eigenbasis_is_due = not is_sparse and may_have_hidden_states(
            ordering.layers, self.prime
        )
        while candidates := self._build_known(candidates, ordering):
            if count >= _MANY_PRIMES:
                if self.unstable:  # an orthonormal basis is the better hope
                    return
                candidates = candidates[:_FOLLOWED]
            # A round has a fixed cost in Python, so each at least doubles the primes.
            fresh = primes(max(2 * count, 4), self.graph.digest)[count:]
            count += len(fresh)
            if len(fresh) * ordering.cells > settings().max_memory:
                raise limit_error("max_memory", "the branching program's constants are too long")
            candidates = candidates[: self._affordable(widths, len(fresh))]
            spend(canonical_work(widths, len(fresh) * len(candidates)))
            by_basis = {candidate.basis: candidate for candidate in candidates}
            more = list(layers(ordering.cuts, fresh))
            for basis, entries in entries_in(list(by_basis), more, fresh):
                by_basis[basis].add(fresh, entries)

    def _affordable(self, widths: Sequence[int], prime_count: int) -> int:
        """How many bases to follow: as many as a tenth of the work pays for, and at least one."""
        return max(int(self.work.left / 10 / canonical_work(widths, prime_count)), 1)

    def _build_known(self, candidates: list[Candidate], ordering: _Ordering) -> list[Candidate]:
        """Build the best of those whose constants are known, and return those worth more primes."""
        waiting, built, quick_end = [], 0, self.work.left - _QUICK
        for candidate in sorted(candidates, key=lambda candidate: candidate.size):
            if self._hope(candidate, ordering) > self.budget:
                self.least_size = min(self.least_size, candidate.size)
            elif not candidate.looks_complete:
                waiting.append(candidate)
            elif (
                built < _BUILT_AT_ONCE
                or self.work.left > quick_end
                or (self.stable and not self.best)
            ):
                gates = self._build_candidate(candidate, ordering)
                if gates is None:
                    waiting.append(candidate)
                else:  # where sharing saved under a tenth, the estimates are good enough to rank by
                    built += 1 if gates < 0.9 * candidate.gates else _BUILT_AT_ONCE
        if self.best is not None:  # more primes cost as much again: they must promise a tenth less
            waiting = [candidate for candidate in waiting if candidate.size < 0.9 * self.budget]
        return waiting

    def _build_candidate(self, candidate: Candidate, ordering: _Ordering) -> int | None:
        """Offer what comes of a candidate, and return its gates; None if it needs more primes."""
        if (exact := candidate.exact_layers(ordering.cuts.spend)) is None:
            return None
        order = ordering.order[:: candidate.step]
        if self.eigenbasis_is_due:  # any exact layers lead to the same hidden states
            self.eigenbasis_is_due = False
            # It may fail, so it must leave enough work to build the candidate itself.
            if eigenbasis_work(exact) + 2 * circuit_work(exact) < self.work.left:
                self.work.spend(eigenbasis_work(exact))
                if hidden := eigenbasis_layers(exact, balanced=self.stable):
                    self._build(hidden, order, ordering)
            if self._hope(candidate, ordering) > self.budget:
                self.least_size = min(self.least_size, candidate.size)
                return candidate.gates
        return self._build(exact, order, ordering)

    def _hope(self, candidate: Candidate, ordering: _Ordering) -> float:
        """The least size that may come of a candidate."""
        if self.has_close_rival:
            return candidate.size
        if self.eigenbasis_is_due:
            return sum(layer.shape[3] for layer in ordering.layers)
        return candidate.size - (1 - _SHARING) * candidate.gates

    def _build(self, exact: list[Layer], order: Array, ordering: _Ordering) -> int | None:
        """Offer the circuit of these layers, and return its gates; None if it is not p's."""
        ordering.cuts.spend(circuit_work(exact))
        graph = circuit(exact, order)
        graph = replace(
            graph,
            variable_count=self.graph.variable_count,
            parameter_count=self.graph.parameter_count,
        )
        if not identical(graph, self.graph):
            return None
        if not self._offer(graph, ordering, max(layer.columns for layer in exact)):
            self.unstable.append((exact, order))
        return graph.gates

    def _offer(self, graph: Graph, ordering: _Ordering, width: int) -> bool:
        """Keep the circuit if it is the best so far. False if only its digits stand in the way."""
        method = f"read-once branching program of width {width}, in {ordering.name}"
        bits = sum(map(constant_bits, graph.constants))
        plan = Plan(method, graph.gates, lambda: graph, constant_bits=bits)
        if plan.size > self.budget:
            self.least_size = min(self.least_size, plan.size)
        elif self.stable and float_digits(graph, self.parameters, [self.graph]) < STABLE_DIGITS:
            return False
        else:
            self.best, self.budget = plan, plan.size - 1
        return True

    def _try_orthonormal_bases(self, ordering: _Ordering) -> None:
        exact, order = self.unstable[0]
        mirrored = [layer.transposed() for layer in reversed(exact)], order[::-1]
        for precision in _PRECISIONS:
            for source, its_order in ((exact, order), mirrored):
                if found := orthonormal_layers(source, precision, ordering.cuts.spend):
                    self._build(found, its_order, ordering)
                if self.best is not None:
                    return

    def _refusal(self) -> Exception:
        if self.unstable:
            return ComputationError(
                f"no basis was found in which the branching program keeps {STABLE_DIGITS} digits"
            )
        if self.least_size < inf:
            cause = f"the branching program is predicted to have {self.least_size:,.0f} gates"
            return limit_error("max_gates", f"{cause}, counting the room of its constants")
        count = self.graph.input_count
        return limit_error(
            "max_gates",
            f"the branching program has a width of at least {self.width:,}, and would take too "
            f"long to find. If it is dense, it is predicted to have between "
            f"{_dense_gates(count, self.width):,} and 2^{count + 1} gates",
        )


def _dense_gates(count: int, width: int) -> int:
    """The gates of a canonical program whose widths double up to `width`, and stay there."""
    widths = [
        min(width, 1 << min(cut, count - cut, width.bit_length())) for cut in range(count + 1)
    ]
    return sum(2 * (2 * rows - columns) * columns + columns for rows, columns in pairwise(widths))


def _constant(graph: Graph) -> Graph:
    """The circuit of a polynomial that is 0, or has no inputs."""
    builder = Builder.like(graph)
    return builder.finish(
        ZERO if graph.input_count else builder.constant(exact_values(graph, [])[0])
    )
