"""A model as a PyTorch module."""

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from circuits.support.kernels import Array
from circuits.training.differentiable import Differentiable


class ModelModule(torch.nn.Module):
    """From points (m, n) to the m values of p, or of ln p. Its parameters are the free ones.

    The work is done on the processor, in float64. Results go back to their tensors' devices.
    """

    def __init__(self, function: Differentiable) -> None:
        super().__init__()
        self._function = function
        for name, values in function.defaults().items():
            # `register_parameter` would refuse the names of a module's methods, such as `train`.
            self._parameters[name] = torch.nn.Parameter(torch.from_numpy(values))

    def forward(self, points: Any) -> Any:
        if not torch.is_tensor(points):
            points = torch.tensor(np.asarray(points))  # PyTorch itself would round to float32
        # A parametrisation, such as a softmax, replaces the parameter by a computed attribute.
        parameters = [
            self._parameters[name] if name in self._parameters else getattr(self, name)
            for name, _, _ in self._function.table.parameters
        ]
        self._function.check_shapes(points.shape, [each.shape for each in parameters])
        return _Evaluation.apply(self._function, points, *parameters)

    def extra_repr(self) -> str:
        return f"{len(self._function.table.names)} variables, log={self._function.log}"


class _Evaluation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Differentiable, points: Any, *parameters: Any) -> Any:
        context.function = function
        context.save_for_backward(points, *parameters)
        values = function.values(*_arrays(points, parameters))
        kind = torch.float32 if points.device.type == "mps" else torch.float64  # all that it has
        return torch.from_numpy(values).reshape(points.shape[:-1]).to(points.device, kind)

    @staticmethod
    @once_differentiable
    def backward(context: Any, weights: Any) -> tuple[Any, ...]:
        points, *parameters = context.saved_tensors
        _, in_points, *in_parameters = context.needs_input_grad
        found = context.function.gradients(
            *_arrays(points, parameters), _array(weights).ravel(), any(in_parameters), in_points
        )
        results, start = [None, _like(points, found.points) if in_points else None], 0
        for parameter, is_wanted in zip(parameters, in_parameters, strict=True):
            part = found.parameters[start : (start := start + parameter.numel())]
            results.append(_like(parameter, part) if is_wanted else None)
        return tuple(results)


def _array(tensor: Any) -> Array:
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def _arrays(points: Any, parameters: Any) -> tuple[Array, Array]:
    table = _array(points).reshape(points.shape[:-1].numel(), points.shape[-1])
    return table, np.concatenate([np.empty(0), *(_array(each).ravel() for each in parameters)])


def _like(tensor: Any, values: Array) -> Any:
    return torch.from_numpy(values).reshape(tensor.shape).to(tensor.device, tensor.dtype)
