"""What a graph is like: its true degree, and the kinds of multilinearity that hold."""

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
    "describe",
    "is_semantically_multilinear",
    "is_syntactically_multilinear",
    "multilinearity_work",
    "nonaffine_variable",
]
