"""What a graph is like: its depth, its degrees, and the kinds of multilinearity that hold."""

from circuits.ir.analyses import depth, formal_degrees, longest_constant
from circuits.properties.degrees import degree
from circuits.properties.multilinearity import (
    is_semantically_multilinear,
    is_syntactically_multilinear,
    multilinearity_work,
    nonaffine_variable,
)
from circuits.properties.summary import describe

__all__ = [
    "degree",
    "depth",
    "describe",
    "formal_degrees",
    "is_semantically_multilinear",
    "is_syntactically_multilinear",
    "longest_constant",
    "multilinearity_work",
    "nonaffine_variable",
]
