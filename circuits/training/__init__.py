"""Models as differentiable functions, for fitting their parameters with PyTorch or JAX."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from circuits.ir.graph import Graph
from circuits.ir.variables import VariableTable


def to_torch(graphs: Sequence[Graph], table: VariableTable, log: bool) -> Any:
    _require("torch")
    from circuits.training.differentiable import Differentiable
    from circuits.training.for_torch import ModelModule

    return ModelModule(Differentiable(graphs, table, log))


def to_jax(graphs: Sequence[Graph], table: VariableTable, log: bool) -> tuple[Any, dict[str, Any]]:
    _require("jax")
    from circuits.training.differentiable import Differentiable
    from circuits.training.for_jax import as_jax

    return as_jax(Differentiable(graphs, table, log))


def _require(extra: str) -> None:
    if find_spec(extra) is None:
        cause = f"to_{extra} needs the package {extra}; install realram with its extra [{extra}]"
        raise ModuleNotFoundError(cause, name=extra)
