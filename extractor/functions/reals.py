"""The numbers that a traced function computes with."""

import math
import numbers
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from circuits.ir.builder import ONE, ZERO
from circuits.ir.operations import ADD, DIV, MUL, SUB
from realram.trace import Relation

if TYPE_CHECKING:
    from extractor.functions.calls import Call

RULE = "a real RAM has only +, -, *, / and comparisons on reals, and never turns one into a word"
ARRAY_HINT = "an array that holds reals needs dtype=object"
NUMBER_TYPES: Any = (int, float, numbers.Real, Decimal, np.bool_)


def _arithmetic(op: int, reflected: bool = False) -> Callable[["Real", object], Any]:
    def apply(self: "Real", other: object) -> Any:
        call = self.call
        if (node := call.node(other)) is None:
            return NotImplemented
        return Real(call, call.gate(op, *((node, self.node) if reflected else (self.node, node))))

    return apply


def _comparison(holds: Callable[[Any, Any], bool]) -> Callable[["Real", object], Any]:
    """One test decides each: of equality, of self > other, or of other > self."""
    if_less, if_equal, if_greater = (holds(side, 0) for side in (-1, 0, 1))

    def compare(self: "Real", other: object) -> Any:
        if isinstance(other, float | np.floating) and not math.isfinite(other):
            return bool(holds(0, other))
        call = self.call
        if (node := call.node(other)) is None:
            return NotImplemented
        if if_less == if_greater:
            return call.test(call.gate(SUB, self.node, node), Relation.ZERO) == if_equal
        a, b = (self.node, node) if if_less == if_equal else (node, self.node)
        return call.test(call.gate(SUB, a, b), Relation.POSITIVE) != if_equal

    return compare


def _refusal(what: str, hint: str = "") -> Callable[..., NoReturn]:
    def refuse(self: "Real", *arguments: object) -> NoReturn:
        self.call.refuse(f"cannot trace {what}: {RULE}{hint and '; '}{hint}")

    return refuse


class Real:
    """A node of one call's tape. Nothing but a recorded comparison reveals its value."""

    __slots__ = ("call", "node")
    imag = 0

    def __init__(self, call: "Call", node: int) -> None:
        self.call, self.node = call, node

    __add__, __radd__ = _arithmetic(ADD), _arithmetic(ADD, reflected=True)
    __sub__, __rsub__ = _arithmetic(SUB), _arithmetic(SUB, reflected=True)
    __mul__, __rmul__ = _arithmetic(MUL), _arithmetic(MUL, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(DIV), _arithmetic(DIV, reflected=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __bool__(self) -> bool:
        return not self.call.test(self.node, Relation.ZERO)

    def __neg__(self) -> "Real":
        return Real(self.call, self.call.gate(SUB, ZERO, self.node))

    def __abs__(self) -> "Real":
        return self if self > 0 else -self

    def __pow__(self, exponent: Any) -> Any:
        if not isinstance(exponent, NUMBER_TYPES):
            return NotImplemented
        if isinstance(exponent, Real) or exponent % 1 != 0:
            self.__rpow__()
        call, result = self.call, ONE
        for bit in bin(abs(int(exponent)))[2:]:
            result = result if result == ONE else call.gate(MUL, result, result)
            if bit == "1":
                result = self.node if result == ONE else call.gate(MUL, result, self.node)
        return Real(call, call.gate(DIV, ONE, result) if exponent < 0 else result)

    def _itself(self, *ignored: object) -> "Real":
        return self

    __pos__ = __copy__ = __deepcopy__ = conjugate = copy = item = _itself
    real = property(_itself)

    def __format__(self, specification: str = "") -> str:
        return "<real>"

    __repr__ = __format__

    def _sympy_(self) -> NoReturn:
        """SymPy's numbers then leave an operation to this class, and do not try `float`."""
        from sympy import SympifyError

        raise SympifyError(self)

    __float__ = __complex__ = _refusal("float() or a function of math", ARRAY_HINT)
    __int__ = _refusal("int()", ARRAY_HINT)
    __index__ = _refusal("a real as an index or a count")
    __round__ = __floor__ = __ceil__ = __trunc__ = rint = _refusal("rounding")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refusal("// or %")
    __divmod__ = __rdivmod__ = _refusal("divmod()")
    __rpow__ = _refusal("a power whose exponent is not a fixed integer")
    __hash__ = _refusal("a hash, as for a set, a dictionary's key or a cache", "use a list and ==")
    __reduce_ex__ = _refusal("pickling")
    as_integer_ratio = is_integer = _refusal("a real's digits")
    numerator = denominator = property(as_integer_ratio)


numbers.Real.register(Real)
