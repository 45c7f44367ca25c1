"""A model as a JAX function, which works under `jit`, `grad` and `vmap`."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from circuits.support.errors import InputError
from circuits.support.settings import in_force, settings
from circuits.training.differentiable import Differentiable


def as_jax(function: Differentiable) -> tuple[Callable[..., Any], dict[str, Any]]:
    """`apply(parameters, points)`, and the parameters' values by name.

    The work is done on the processor, in float64. Results have JAX's default type of float, which
    is float64 only if `jax_enable_x64` is set.
    """
    names = [name for name, _, _ in function.table.parameters]

    @jax.custom_jvp
    def evaluate(points: Any, numbers: Any) -> Any:
        shapes = [points.shape[:1]]
        return _on_host(lambda *given: [function.values(*given)], shapes, points, numbers)[0]

    def differentiate(arguments: Any, changes: Any) -> Any:
        (points, numbers), (of_points, of_numbers) = arguments, changes
        wanted = [not isinstance(each, SymbolicZero) for each in (of_numbers, of_points)]
        count, n = points.shape
        shapes = [(count,), (len(numbers) * wanted[0], count), (n * wanted[1], count)]
        values, in_numbers, in_points = _on_host(
            lambda *given: function.linearise(*given, *wanted), shapes, points, numbers
        )
        change = jnp.zeros_like(values)
        if wanted[0]:
            change += jnp.matmul(of_numbers, in_numbers, precision="highest")
        if wanted[1]:
            change += (of_points * in_points.T).sum(axis=1)
        return values, change

    evaluate.defjvp(differentiate, symbolic_zeros=True)

    def apply(parameters: Mapping[str, Any], points: Any) -> Any:
        if sorted(parameters) != sorted(names):
            raise InputError(f"the parameters are {names}, not {list(parameters)}")
        points, arrays = jnp.asarray(points), [jnp.asarray(parameters[name]) for name in names]
        function.check_shapes(points.shape, [each.shape for each in arrays])
        numbers = jnp.concatenate([jnp.zeros(0), *(each.ravel().astype(float) for each in arrays)])
        table = points.reshape(prod(points.shape[:-1]), points.shape[-1])
        return evaluate(table, numbers).reshape(points.shape[:-1])

    return apply, {name: jnp.asarray(values) for name, values in function.defaults().items()}


def _on_host(compute: Callable[..., Any], shapes: list[Any], points: Any, numbers: Any) -> Any:
    chosen, kind = settings(), numbers.dtype  # JAX may call back from a thread of its own

    def run(*given: Any) -> list[Any]:
        with in_force(chosen):
            return [each.astype(kind, copy=False) for each in compute(*map(np.asarray, given))]

    results = [jax.ShapeDtypeStruct(shape, kind) for shape in shapes]
    return jax.pure_callback(run, results, points, numbers, vmap_method="sequential")
