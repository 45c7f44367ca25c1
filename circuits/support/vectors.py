"""SIMD for kernels: a vector of WIDTH float64 values, with +, -, *, /, unary - and abs.

LLVM splits a vector to fit the processor, so this is portable. Its auto-vectoriser would stop at
256 bits, and would test for overlap before every short loop.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def whole_vectors(lanes: int) -> int:
    """`lanes`, rounded up to a multiple of WIDTH."""
    return -(-lanes // WIDTH) * WIDTH


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _LLVM_VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The vector at a flat offset in a C-contiguous float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _VECTOR(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, _VECTOR), generate


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_LLVM_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _VECTOR(types.float64), generate


def _call(name: str, operands: tuple[Any, ...]) -> Any:
    """An LLVM function of floats, or of vectors."""
    kind, suffix = (_VECTOR, f"v{WIDTH}f64") if operands[0] == _VECTOR else (types.float64, "f64")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(arguments[0].type, [value.type for value in arguments])
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
        return builder.call(function, arguments)

    return kind(*[kind] * len(operands)), generate


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once, on floats or vectors."""
    return _call("fma", (a, b, c))


@intrinsic
def rint(typing: Any, a: Any) -> Any:
    """The nearest integer, on floats or vectors."""
    return _call("rint", (a,))


@intrinsic
def _absolute(typing: Any, a: Any) -> Any:
    return _call("fabs", (a,))


@intrinsic
def _negative(typing: Any, a: Any) -> Any:
    return a(a), lambda context, builder, signature, arguments: builder.fneg(*arguments)


def _define_unary(function: Callable[..., Any], apply: Any) -> None:
    overload(function)(lambda a: (lambda a: apply(a)) if a == _VECTOR else None)


def _define_binary(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, _, pair: getattr(builder, instruction)(*pair)

    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _VECTOR else None)


_define_unary(abs, _absolute)
_define_unary(operator.neg, _negative)
_define_binary(operator.add, "fadd")
_define_binary(operator.sub, "fsub")
_define_binary(operator.mul, "fmul")
_define_binary(operator.truediv, "fdiv")
