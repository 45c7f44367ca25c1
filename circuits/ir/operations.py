"""The operations of a graph's nodes, and their classes.

Nothing may depend on the order of the codes: ask for a class by its name. Each test of a class
takes one code or an array of codes, in Python and in kernels alike.

>>> is_gate(MUL), is_additive(MUL)
(True, False)
"""

import operator
from typing import Any

from numba.extending import register_jitable

VAR, CONST, ADD, SUB, MUL, DIV = range(6)
SYMBOLS = {ADD: "+", SUB: "-", MUL: "*", DIV: "/"}
OPERATIONS = {ADD: operator.add, SUB: operator.sub, MUL: operator.mul, DIV: operator.truediv}


@register_jitable
def is_leaf(op: Any) -> Any:
    """An input or a constant."""
    return (op == VAR) | (op == CONST)


@register_jitable
def is_gate(op: Any) -> Any:
    """An operation on two earlier nodes."""
    return (op != VAR) & (op != CONST)


@register_jitable
def is_additive(op: Any) -> Any:
    """A sum or a difference."""
    return (op == ADD) | (op == SUB)


@register_jitable
def is_multiplicative(op: Any) -> Any:
    """A product or a quotient."""
    return (op == MUL) | (op == DIV)
