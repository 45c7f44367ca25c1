"""Powers in any ring."""

from collections.abc import Callable
from typing import TypeVar

Element = TypeVar("Element")


def power(
    base: Element, exponent: int, multiply: Callable[[Element, Element], Element], one: Element
) -> Element:
    """`base` to a non-negative power, by squaring and multiplying. It never multiplies by `one`.

    >>> power("ab", 3, str.__add__, "")
    'ababab'
    """
    if exponent == 0:
        return one
    result = base
    for bit in f"{exponent:b}"[1:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, base)
    return result
