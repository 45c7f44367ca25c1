"""Evidence as users give it, turned into a pair of weights for each variable."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flint import fmpq

from circuits.support.errors import InputError
from circuits.support.kernels import Array
from circuits.support.rationals import to_rational
from circuits.support.wording import counted, suggestion

if TYPE_CHECKING:
    from circuits.model import Model

Evidence = str | Iterable[object] | None
ByName = Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None
Pair = tuple[fmpq, fmpq]

IS_ZERO, IS_ONE, FREE = range(3)
_HARD = [(fmpq(0), fmpq(1)), (fmpq(1), fmpq(0)), (fmpq(1), fmpq(1))]
_BITS = {"0": IS_ZERO, "1": IS_ONE, "false": IS_ZERO, "true": IS_ONE, "0.0": IS_ZERO, "1.0": IS_ONE}
_MARKS = _BITS | {"*": FREE, ".": FREE, "none": FREE}


class Weights(NamedTuple):
    """Variable i scales f by `pairs[which[i]]`: by the first where it is 1, else the second."""

    pairs: list[Pair]
    which: Array


def read_evidence(model: "Model", evidence: Evidence, given: ByName, weights: ByName) -> Weights:
    pairs, which = list(_HARD), _read_marks(evidence, len(model.variables))
    factors = [(index, _HARD[bit]) for index, bit in _read_given(model, given)]
    factors += [
        (_find(model, name, "the virtual evidence"), _read_pair(name, pair))
        for name, pair in _items(weights, "weights", "{name: (if_1, if_0)}")
    ]
    for index, (one, zero) in factors:
        earlier = pairs[which[index]]
        which[index] = len(pairs)
        pairs.append((earlier[0] * one, earlier[1] * zero))
    return Weights(pairs, which)


def literal_weights(
    model: "Model", evidence: Evidence = None, given: ByName = None, weights: ByName = None
) -> list[Pair]:
    """Each variable's weights: (if 1, if 0)."""
    pairs, which = read_evidence(model, evidence, given, weights)
    return [pairs[index] for index in which.tolist()]


def read_counted(model: "Model", over: Iterable[object] | None) -> Array:
    """A mask of the variables whose ones are counted."""
    mask = np.full(len(model.variables), over is None)
    if over is not None:
        names = over if isinstance(over, Iterable) and not isinstance(over, str) else [over]
        mask[[_find(model, name, "`over`") for name in names]] = True
    return mask


def read_integer(value: Any, what: str) -> int:
    try:
        number = to_rational(value)
    except InputError:
        number = None
    if number is None or number.q != 1:
        raise InputError(f"{what} must be an integer, not {value!r}")
    return int(number.p)


def read_point(model: "Model", point: Any) -> list[fmpq]:
    count = len(model.variables)
    if isinstance(point, Mapping):
        named = {_find(model, name, "the point"): value for name, value in point.items()}
        point = [named[index] for index in sorted(named)]
    elif 1 in getattr(point, "shape", ()):  # one row or one column, of NumPy or SymPy
        point = np.ravel(point)
    if isinstance(point, str | bytes | Set) or not isinstance(point, Iterable):
        raise InputError(f"a point is a sequence of {count} numbers, not {point!r}")
    values = [to_rational(value) for value in point]
    if len(values) != count:
        raise InputError(
            f"the point has {counted(len(values), 'value')}; expected {count}, one per variable"
        )
    return values


def _read_marks(evidence: Evidence, count: int) -> Array:
    if evidence is None:
        return np.full(count, FREE)
    if isinstance(evidence, Mapping) or not isinstance(evidence, Iterable):
        raise InputError("evidence is a string such as '0**1'; pass values by name as `given`")
    marks = list(evidence.strip() if isinstance(evidence, str) else map(str, evidence))
    codes = {mark: _MARKS.get(mark.lower()) for mark in dict.fromkeys(marks)}
    for mark, code in codes.items():
        if code is None:
            raise InputError(
                f"the evidence has {mark!r} at position {marks.index(mark) + 1}; "
                "expected 0, 1, or * or . for a free variable"
            )
    if len(marks) != count:
        raise InputError(
            f"the evidence has length {len(marks)}; expected {count}, a 0, 1 or * for each variable"
        )
    return np.fromiter(map(codes.get, marks), np.int64, count)


def _read_given(model: "Model", given: ByName) -> Iterator[tuple[int, int]]:
    for name, value in _items(given, "given", "{name: value}"):
        name, value = _recut(model, name, value)
        states, text = model.states.get(str(name), {}), str(value).strip()
        alike = [state for state in states if state.lower() == text.lower()]
        if text in states or len(alike) == 1:
            yield states[text if text in states else alike[0]]
            continue
        is_variable = not states or str(name) in model.indices
        index = _find(model, name, "the evidence") if is_variable else None
        if index is None or text.lower() not in _BITS:
            expected = ", ".join(dict.fromkeys([*states, *"01"] if is_variable else states))
            raise InputError(f"the evidence sets {name} to {text!r}; expected one of {expected}")
        yield index, _BITS[text.lower()]


def _recut(model: "Model", name: object, value: object) -> tuple[object, object]:
    """`Depth:>=5=1` cut at its first `=` names nothing, so a later one is meant."""
    longer, rest = str(name), str(value)
    while longer not in model.indices and longer not in model.states:
        more, equals, rest = rest.partition("=")
        if not equals:
            return name, value
        longer += equals + more
    return longer, rest


def _read_pair(name: object, pair: Any) -> Pair:
    try:
        one, zero = [pair] if isinstance(pair, str | set | Mapping) else pair
    except (TypeError, ValueError):
        raise InputError(
            f"the virtual evidence on {name} is {pair!r}; expected two weights, (if_1, if_0)"
        ) from None
    try:
        return to_rational(one), to_rational(zero)
    except InputError as error:
        raise InputError(f"the virtual evidence on {name}: {error}") from None


def _items(values: Any, keyword: str, form: str) -> list[tuple[Any, Any]]:
    if values is None:
        return []
    try:
        items = values.items() if hasattr(values, "items") else values
        return [(name, value) for name, value in ([i] if isinstance(i, str) else i for i in items)]
    except (TypeError, ValueError):
        raise InputError(f"the evidence in `{keyword}` must be {form}, or such pairs") from None


def _find(model: "Model", name: object, where: str) -> int:
    text = str(name)
    for spelling in (text, text.strip(), text.replace(" ", "")):
        if spelling in model.indices:
            return model.indices[spelling]
    if text in model.states:
        hint = ", ".join(model.variables[index] for index, _ in model.states[text].values())
        raise InputError(f"{where} names {text!r}, which has several states; use one of {hint}")
    first = [*model.variables[:5], "..."] if len(model.variables) > 5 else model.variables
    listed = f"; its variables are {', '.join(first)}" if first else "; it has none"
    hint = suggestion(text, (*model.variables, *model.states)) or listed
    raise InputError(f"{where} names {text!r}, which is not a variable of the model{hint}")
