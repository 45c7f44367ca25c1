"""A model as a JAX function, which works under `jit`, `grad` and `vmap`."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from circuits.support.errors import InputError
from circuits.support.settings import in_force, settings
from circuits.training.differentiable import Differentiable


def as_jax(function: Differentiable) -> tuple[Callable[..., Any], dict[str, Any]]:
    """`apply(parameters, points)`, and the parameters' values by name.

    The work is done on the processor, in float64. Results have JAX's default type of float, which
    is float64 only if `jax_enable_x64` is set.
    """
    names = [name for name, _, _ in function.table.parameters]

    @jax.custom_vjp
    def evaluate(points: Any, numbers: Any) -> Any:
        shape = jax.ShapeDtypeStruct(points.shape[:1], numbers.dtype)
        return _on_host(lambda *arrays: [function.values(*arrays)], [shape], points, numbers)[0]

    def forward(points: Any, numbers: Any) -> Any:
        # What is wanted must be known while tracing, so it travels as the presence of a leaf.
        wanted = [each.value if each.perturbed else None for each in (numbers, points)]
        return evaluate(points.value, numbers.value), (points.value, numbers.value, wanted)

    def backward(saved: Any, weights: Any) -> Any:
        points, numbers, wanted = saved
        if isinstance(weights, jax.custom_derivatives.SymbolicZero):
            return None, None
        flags = [each is not None for each in wanted]

        def gradients(*arrays: Any) -> list[Any]:
            found = function.gradients(*arrays, *flags)
            return [each for each, is_wanted in zip(found, flags, strict=True) if is_wanted]

        shapes = [
            jax.ShapeDtypeStruct(each.shape, each.dtype) for each in wanted if each is not None
        ]
        found = iter(_on_host(gradients, shapes, points, numbers, weights))
        in_numbers, in_points = (next(found) if is_wanted else None for is_wanted in flags)
        return in_points, in_numbers

    evaluate.defvjp(forward, backward, symbolic_zeros=True)

    def apply(parameters: Mapping[str, Any], points: Any) -> Any:
        if sorted(parameters) != sorted(names):
            raise InputError(f"the parameters are {names}, not {list(parameters)}")
        points, arrays = jnp.asarray(points), [jnp.asarray(parameters[name]) for name in names]
        function.check_shapes(points.shape, [each.shape for each in arrays])
        numbers = jnp.concatenate([jnp.zeros(0), *(each.ravel().astype(float) for each in arrays)])
        table = points.reshape(prod(points.shape[:-1]), points.shape[-1])
        return evaluate(table, numbers).reshape(points.shape[:-1])

    return apply, {name: jnp.asarray(values) for name, values in function.defaults().items()}


def _on_host(compute: Callable[..., list[Any]], shapes: list[Any], *arrays: Any) -> Any:
    chosen = settings()  # JAX may call back from a thread of its own

    def run(*given: Any) -> list[Any]:
        with in_force(chosen):
            found = compute(*map(np.asarray, given))
        return [each.astype(shape.dtype) for each, shape in zip(found, shapes, strict=True)]

    return jax.pure_callback(run, shapes, *arrays, vmap_method="sequential")
