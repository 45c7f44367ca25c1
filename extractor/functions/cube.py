"""From a function's values on plain bits to their multilinear extension."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import repeat
from math import inf
from typing import Any

import numpy as np
from flint import fmpq

from circuits.evaluation.exact import exact_values
from circuits.ir.builder import Builder
from circuits.properties.identity import identical
from circuits.support.cost import SECOND, Work
from circuits.support.errors import ComputationError, LimitError, RealramError
from circuits.support.rationals import to_rational
from circuits.support.settings import random_source
from extractor.functions.calls import Mode, TracedCalls
from extractor.functions.constants import is_rounded
from extractor.functions.diagrams import Bits, Diagram, Leaf, decision_diagram
from extractor.functions.places import Watch
from extractor.functions.plain import PlainCalls, differ, largest, sample_corners
from extractor.functions.signatures import AMBIGUOUS, NOT_DETERMINISTIC, BoundFunction, Form
from realram.errors import Fault, SourceError
from realram.trace import Extension, Relation, Trace

# Exact values in place of rounded floats are worth as long as the verifier takes, and a traced
# call takes this long before its first step. So they cover up to 12 variables.
_EXACT_WORK, _TRACED_CALL_WORK = 2 * SECOND, 300
# Free parameters are moved by random factors of about e to these powers: from next to the defaults,
# which may be a tie, to far away.
_SPREADS = 0.01, 0.3, 1, 5
_TRUNCATING = (
    "gives one result on the ints 0 and 1 and another on floats, as when an array of integers "
    "truncates or overflows: begin it with x = np.asarray(x, float), or with int if that is meant"
)


class Extended:
    """The multilinear extension of a function's values on the cube.

    Without free parameters, the function is called on plain numbers. With them it is traced, on
    plain bits and traced parameters, and all its calls share one tape.
    """

    def __init__(self, bound: BoundFunction, calls: TracedCalls) -> None:
        self._bound, self._calls = bound, calls
        self._scale: fmpq | None = None  # as in `PlainCalls`
        self.name, self.variables, self.parameters = bound.name, bound.variables, bound.parameters

    def extension(self, budget: Work | None = None) -> Extension:
        if not self.parameters:
            return self._of_plain_calls(budget)
        middle = [fmpq(1, 2)] * self._bound.n
        trace, states = self._traced([*middle, *self._bound.defaults], True, (), budget)
        if (trace.relations != Relation.DIVISOR).any():
            self._check_other_branches(trace)
        return Extension(trace.arithmetic, states)

    def trace(self, point: Sequence[object], zeros: Sequence[int] = ()) -> Trace:
        """The extension for the branches that the function takes at the parameters in `point`."""
        return self._traced(self._bound.read_point(point), True, zeros)[0]

    def value(self, point: Sequence[object]) -> fmpq:
        trace = self.trace(point)
        return exact_values(trace.arithmetic, trace.point)[0]

    @cached_property
    def _forms(self) -> tuple[list[Form], bool]:
        """The forms that suit the function on sampled corners, and whether `Bits` suits it too."""
        bound, samples = self._bound, sample_corners(self._bound)
        with PlainCalls(bound, bound.defaults, bound.forms) as plain:
            first, *others = plain.choose_forms(samples)
            if first != [*map(plain.outcome, samples)]:
                raise bound.refusal(NOT_DETERMINISTIC)
            if any(map(differ, others, repeat(first))):
                raise bound.refusal(AMBIGUOUS)
            if plain.uses_numpy and not plain.makes_text:
                on_floats = [plain.outcome([*map(float, sample)]) for sample in samples]
                if differ(first, on_floats):
                    raise bound.refusal(_TRUNCATING)
            self._scale = plain.scale
            if plain.forms[0] is not Form.LIST:
                return plain.forms, False
            with suppress(Exception):
                watched = (Bits(bound.n, dict(enumerate(sample))) for sample in samples)
                return plain.forms, first == [plain.call(Form.LIST, bits) for bits in watched]
            return plain.forms, False

    def _diagram(self, calls: Sequence[Leaf], watch: Watch, budget: Work | None) -> Diagram:
        """`calls` are the ways to call the function. The first that works gives a leaf."""
        most = inf if budget is None else budget

        def leaf(bits: Any) -> Hashable:
            if watch.work > most:
                raise LimitError(f"{self.name} takes too long on the cube")
            failures = []
            for call in [calls[0]] * (type(bits) is Bits) + [*calls]:
                try:
                    return call(bits if type(bits) is Bits else bits.copy())
                except Exception as error:
                    if getattr(error, "limit", None):
                        raise
                    failures += [error] * (type(bits) is not Bits)
                    bits = bits.read_all() if type(bits) is Bits else bits
            failure = failures[0]
            if isinstance(failure, SourceError):
                raise failure
            fault = failure if isinstance(failure, Fault) else watch.fault_of(failure)
            fault.corner = tuple(bits)
            raise fault from (None if fault is failure else failure)

        return decision_diagram(leaf, self._bound.n, self.name, self._forms[1], budget)

    def _of_plain_calls(self, budget: Work | None) -> Extension:
        bound, (forms, _) = self._bound, self._forms
        with PlainCalls(bound, (), forms) as plain:
            plain.scale = self._scale

            def call(bits: Any) -> Any:
                if type(bits) is not Bits:
                    return plain.value(bits)
                result = plain.call(Form.LIST, bits)
                is_doubtful = bits.uses and plain.scale is not None
                return plain.value(bits.read_all()) if is_doubtful else result

            diagram = self._diagram([call], plain, budget)
        if rounded := next(filter(is_rounded, diagram.leaves), None):
            if (exact := self._without_rounding(diagram)) is not None:
                diagram = exact
            else:
                self._calls.roundings = {plain.head: rounded}
        builder = Builder(bound.n)
        output = diagram.polynomial([*map(builder.constant, diagram.leaves)], builder.gates)
        return Extension(builder.finish(output), len(diagram))

    def _without_rounding(self, rounded: Diagram) -> Diagram | None:
        """The diagram again, by traced calls, which are exact where the plain ones rounded.

        It is None if that costs too much, or the function cannot be traced, or gives other values.
        """
        n, mode, works = self._bound.n, Mode(self._forms[0][0], True), []
        scale = largest(rounded.leaves)

        def leaf(bits: Sequence[int]) -> fmpq:
            call = self._calls.recording([*map(fmpq, bits)], tracing=False)
            value = call.tape.value(self._calls.call(call, mode))
            works.append(_TRACED_CALL_WORK + call.work)
            if sum(works) / len(works) * 2**n > _EXACT_WORK:
                raise LimitError("the traced calls take too long")
            if differ([value], [rounded.value(bits)], scale):
                raise ComputationError("the traced call gives another value")
            return value

        if 2**n * _TRACED_CALL_WORK <= _EXACT_WORK:
            with suppress(RealramError):
                return decision_diagram(leaf, n, self.name, reads_singly=False)
        return None

    def _traced(
        self, point: list[fmpq], tracing: bool, zeros: Sequence[int], budget: Work | None = None
    ) -> tuple[Trace, int]:
        call = self._calls.recording(point, tracing, zeros)
        ways = [partial(self._calls.call, call, Mode(form, True)) for form in self._forms[0]]
        diagram = self._diagram(ways, call, budget)
        output = call.run(partial(diagram.polynomial, [*diagram.leaves], call.gates))
        return call.trace(output, self.variables), len(diagram)

    def _check_other_branches(self, trace: Trace) -> None:
        """Refuse a function that gives another polynomial at other values of its parameters."""
        bound = self._bound
        source = random_source("parameters on the cube", bound.digest)
        for spread in _SPREADS:
            factors = np.exp(spread * source.standard_normal(len(bound.defaults))).tolist()
            moved = [
                (v or 1) * to_rational(k) for v, k in zip(bound.defaults, factors, strict=True)
            ]
            with suppress(Fault):
                other = self.trace([*trace.point[: bound.n], *moved])
                if not identical(trace.arithmetic, other.arithmetic):
                    raise bound.refusal("gives other polynomials at other values of its parameters")
