"""What a routine of NumPy, SciPy or math does when a traced function calls it.

`dispatch` picks one of four ways:

1. A stand-in from this file, for arithmetic and for routines that exist for floats only.
2. For a routine that only moves elements, the routine itself, on the two parts of a `RealArray`.
3. The routine itself, on arrays of objects. Most of NumPy's own Python code works on those.
4. The routine itself, on floats, if no argument holds a real.
"""

import math
import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from circuits.ir.operations import ADD, DIV, MUL, SUB
from extractor.functions import linear_algebra
from extractor.functions.arrays import (
    OBJECT,
    DenseForSparse,
    IntegerArray,
    RealArray,
    absolute,
    arithmetic,
    best_index,
    common_type,
    compared,
    joined,
    lifted,
    mapped,
    matrix_product,
    reduced,
    unwrapped,
)
from extractor.functions.constants import Exact, as_logarithm, exactly, is_infinite
from extractor.functions.reals import Logarithm, Traced, exp, log, sqrt
from extractor.functions.recording import Recording

# Exact arithmetic on a constant takes microseconds, and a function is called dozens of times. So
# NumPy does a larger operation on constants alone in floats. This covers a matrix of 256 by 256.
_MOST_EXACT_OPERATIONS = 1 << 16

_MOVING = """
    array_split atleast_1d atleast_2d atleast_3d block broadcast_to column_stack concatenate copy
    delete diag diagflat diagonal dstack expand_dims flip fliplr flipud hsplit hstack
    matrix_transpose moveaxis ravel repeat reshape roll rot90 split squeeze stack swapaxes take
    take_along_axis tile transpose tril triu vsplit vstack
"""
_RATIONAL = """
    append average convolve correlate cross cumprod cumsum diff einsum fill_diagonal inner insert
    kron max median min polyval sort tensordot var vdot where
"""
_MOVES = {getattr(np, name) for name in _MOVING.split()}
_EXACT_ON_OBJECTS = {getattr(np, name) for name in _RATIONAL.split()}
_EXACT_ON_OBJECTS |= {np.linalg.multi_dot, np.linalg.matrix_power}

_stand_ins: dict[str, list[tuple[str, Callable[..., Any]]]] = defaultdict(list)


def _stand_in(names: str, function: Callable[..., Any]) -> None:
    """Use `function(call, ...)` for each routine named. SciPy need not be imported for that."""
    for name in names.split():
        module, _, last = name.rpartition(".")
        _stand_ins[last].append((module, function))


def stand_in_for(routine: Any) -> Callable[..., Any] | None:
    name = getattr(routine, "__name__", "")
    for module, function in _stand_ins.get(name, ()):
        if getattr(sys.modules.get(module), name, None) is routine:
            return function
    return None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        if not set(map(type, value)) <= {int, float}:
            for each in value:
                yield from _leaves(each)
        else:
            yield from set(map(operator.call, map(type, value)))  # a zero of each type
    else:
        yield value


def holds_reals(value: Any) -> bool:
    """Whether a number, an array or nested lists of them hold a traced real."""
    return any(map(_is_traced, _leaves(value)))


def _is_traced(value: Any) -> bool:
    if isinstance(value, RealArray):
        return not value.is_constant
    if isinstance(value, np.ndarray) and value.dtype == OBJECT:
        return any(isinstance(each, Traced) for each in value.flat)
    return isinstance(value, Traced)


def _is_fractional(value: Any) -> bool:
    """Whether a leaf is a number or an array that is not of plain integers."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fO"
    return isinstance(value, float | np.floating | Traced)


def _is_foreign(value: Any) -> bool:
    """Whether a leaf has arithmetic of its own, as complex numbers and sparse matrices do."""
    if type(value) in (np.ndarray, IntegerArray) or isinstance(value, RealArray):
        return value.dtype.kind not in "biufO"
    return isinstance(value, complex) or hasattr(value, "__array_ufunc__")


def dispatch(call: Recording, routine: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a library's routine for a traced function. The arrays of its result can hold reals."""
    operands = (arguments, [value for name, value in options.items() if name != "out"])
    leaves = [*_leaves(operands)]
    traced = any(map(_is_traced, leaves))
    if traced and np.dtype(options.get("dtype") or object).kind == "f":
        del options["dtype"]
    if not any(map(_is_foreign, leaves)):
        exact = traced or _is_worth_exactness(routine, leaves)
        if (
            result := _special(call, routine, exact, leaves, arguments, options)
        ) is not NotImplemented:
            return result
        traced |= exact and routine in _EXACT_ON_OBJECTS
    return converted_call(call, routine, arguments, options, on_objects=traced)


def _is_worth_exactness(routine: Any, leaves: list[Any]) -> bool:
    """Whether to compute on these constants exactly: they are few, and floats would round."""
    sizes = [leaf.size for leaf in leaves if isinstance(leaf, np.ndarray)]
    count = max(sizes, default=1)
    module = getattr(routine, "__module__", None) or ""
    if "sparse" in module or routine in (np.linalg.pinv, np.linalg.lstsq):
        return False  # their stand-ins do less than they do
    is_linear_algebra = "linalg" in module
    if is_linear_algebra or routine in (np.matmul, np.dot, np.einsum, np.tensordot):
        count **= 1.5  # for square matrices
    elif routine in (np.outer, np.kron, np.convolve, np.correlate):
        count = math.prod(sizes)
    elif isinstance(routine, np.ufunc) and len(sizes) == 2:
        count = np.broadcast(
            *(np.empty(leaf.shape, "V0") for leaf in leaves if _has_axes(leaf)), 0
        ).size
    if count > _MOST_EXACT_OPERATIONS:
        return False
    if is_linear_algebra:
        arrays = (leaf for leaf in leaves if isinstance(leaf, RealArray))
        return all(map(linear_algebra.is_exact, arrays))
    return routine in _LEAVING_INTEGERS or any(map(_is_fractional, leaves))


def _has_axes(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray)


def _special(
    call: Recording, routine: Any, exact: bool, leaves: list[Any], arguments: Any, options: Any
) -> Any:
    """The result by the first two ways, or NotImplemented."""
    if routine in _CREATING:
        return _CREATING[routine](call, *arguments, **options)
    if routine in _MOVES and arguments and any(map(_is_fractional, _leaves(arguments[0]))):
        return (
            NotImplemented
            if options.keys() & {"out", "dtype"}
            else _moved(call, routine, arguments, options)
        )
    if not exact:
        return NotImplemented
    out = options.get("out")
    out = out[0] if isinstance(out, tuple) else out
    if isinstance(routine, np.ufunc) and len(arguments) > routine.nin:
        *arguments, out = arguments
    if (function := stand_in_for(routine) or _method_stand_in(routine)) is None:
        return NotImplemented
    rest = {name: value for name, value in options.items() if name != "out"}
    if isinstance(routine, np.ufunc):
        if rest.keys() - {"where"}:
            return NotImplemented
        if "where" in rest and out is not None:
            chosen = np.broadcast_to(rest["where"], out.shape)
            parts = (np.broadcast_to(RealArray.of(call, each), out.shape) for each in arguments)
            _store(call, out, chosen, function(call, *(part[chosen] for part in parts)))
            return out
        rest = {}
    result = call.unwatched(function, call, *arguments, **rest)
    if out is not None and result is not NotImplemented:
        _store(call, out, ..., result)
        return out
    return unwrapped(result) if isinstance(result, np.ndarray) else result


def _store(call: Recording, out: Any, index: Any, result: Any) -> None:
    if not isinstance(out, RealArray) and out.dtype != OBJECT and isinstance(result, RealArray):
        if out.dtype.kind != "f":
            raise TypeError(f"cannot store floats in an array of {out.dtype}")
        if not result.is_constant:
            call.refuse("cannot store reals in this array of floats: copy it with np.array first")
    out[index] = result


def _moved(call: Recording, routine: Any, arguments: Any, options: Any) -> Any:
    first, *rest = arguments
    if routine in _JOINING or (routine in _RAISING and rest):
        sources = first if routine in _JOINING else arguments
        arrays = _each_array(partial(RealArray.of, call), list(sources), routine is np.block)
        parts = [_each_array(operator.attrgetter(name), arrays, True) for name in _PARTS]
        if routine in _JOINING:
            results = [routine(part, *rest, **options) for part in parts]
        else:
            results = [routine(*part) for part in parts]
        return joined(call, results[0], results[1], common_type(*_leaves(arrays)))
    return RealArray.of(call, first).rearranged(lambda part: routine(part, *rest, **options))


_PARTS = "nodes", "others"
_JOINING = {np.block, np.column_stack, np.concatenate, np.dstack, np.hstack, np.stack, np.vstack}
_RAISING = {np.atleast_1d, np.atleast_2d, np.atleast_3d}


def _each_array(convert: Callable[[Any], Any], items: list[Any], nested: bool) -> list[Any]:
    return [
        _each_array(convert, each, True) if nested and type(each) is list else convert(each)
        for each in items
    ]


def converted_call(
    call: Recording, routine: Any, arguments: Any, options: Any, on_objects: bool
) -> Any:
    """Call the routine itself, on plain copies of our arrays. What it changes is copied back."""
    copies: list[tuple[Any, Any, Any]] = []

    def plain(value: Any) -> Any:
        if isinstance(value, RealArray):
            array = value.objects() if on_objects else value.__array__()
            copies.append((value, array, array.copy()))
            return array
        if type(value) is IntegerArray:
            return np.asarray(value)
        if type(value) in (list, tuple) and any(_has_axes(each) for each in _leaves(value)):
            return type(value)(map(plain, value))
        return value

    result = routine(*map(plain, arguments), **{name: plain(options[name]) for name in options})
    for original, array, before in copies:
        if array.tobytes() != before.tobytes():  # for objects, these are their addresses
            original[...] = array
    for original, array, _ in copies:
        if result is array:
            return original
    dtype = common_type(*(original for original, _, _ in copies)) if on_objects else None
    ours = lifted(call, result, dtype)
    if isinstance(ours, RealArray) and any(np.may_share_memory(result, each[1]) for each in copies):
        ours.nodes.flags.writeable = False  # a view of a copy: a write would be lost
    return ours


# Making arrays


def _array(
    call: Recording, object: Any, dtype: Any = None, *rest: Any, copy: Any = True, **options: Any
) -> Any:
    copy = copy is True  # NumPy's third value, if needed, has no truth value
    leaves = [*_leaves(object)]
    is_ours = any(isinstance(each, Exact | RealArray) or _is_traced(each) for each in leaves)
    kind = np.dtype(dtype or common_type(*leaves))
    if not is_ours or kind.kind not in "fO":
        if type(object) is IntegerArray and dtype is None and not copy:
            return object
        plain = partial(np.array, dtype=dtype, copy=copy or None, ndmin=options.get("ndmin", 0))
        return converted_call(call, plain, [object], {}, on_objects=False)
    array = RealArray.of(call, object)
    if kind.kind == "f" and any(isinstance(each, list | tuple) for each in array.others.flat):
        raise ValueError("setting an array element with a sequence: the shape is inhomogeneous")
    if array is not object or copy or kind.kind != array.dtype.kind:
        array = array.astype(kind, copy=array is object)
    missing = max(options.get("ndmin", 0) - array.ndim, 0)
    return array[(None,) * missing] if missing else array


def _full(call: Recording, shape: Any, fill_value: Any, dtype: Any = None, **ignored: Any) -> Any:
    if dtype is None and not any(map(_is_fractional, _leaves(fill_value))):
        dtype = np.asarray(fill_value).dtype
    array = lifted(call, np.zeros(shape, dtype))
    array[...] = fill_value
    return array


def _empty(call: Recording, shape: Any, dtype: Any = None, *rest: Any, **ignored: Any) -> Any:
    """Zeros, so that nothing depends on what the memory held."""
    return lifted(call, (np.empty if dtype == OBJECT else np.zeros)(shape, dtype))


def _like(call: Recording, a: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    a = _array(call, a, copy=None)
    return _full(call, options.get("shape", a.shape), fill_value, dtype or a.dtype)


def _fromiter(call: Recording, iter: Any, dtype: Any, count: int = -1) -> Any:
    objects = np.fromiter(iter, object, count)
    return lifted(call, objects) if dtype == OBJECT else _array(call, objects.tolist(), dtype)


def _constant_like(value: int) -> Callable[..., Any]:
    return lambda call, a, *arguments, **options: _like(call, a, value, *arguments, **options)


_CREATING: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    **dict.fromkeys([np.asarray, np.asanyarray, np.ascontiguousarray], partial(_array, copy=None)),
    np.full: _full,
    np.empty: _empty,
    np.full_like: _like,
    **dict.fromkeys([np.zeros_like, np.empty_like], _constant_like(0)),
    np.ones_like: _constant_like(1),
    np.fromiter: _fromiter,
}


# Arithmetic on whole arrays


def _on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, *operands: function(*(RealArray.of(call, each) for each in operands))


def _reduction(op: int) -> Callable[..., Any]:
    def apply(call: Recording, a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        if options.keys() - {"keepdims"}:
            return NotImplemented
        return reduced(op, RealArray.of(call, a), axis, **options)

    return apply


def _mean(call: Recording, a: Any, *arguments: Any, **options: Any) -> Any:
    a = RealArray.of(call, a)
    total = _reduction(ADD)(call, a, *arguments, **options)
    return total if total is NotImplemented else total / (a.size // max(total.size, 1))


def _dot(a: RealArray, b: RealArray) -> Any:
    if not (a.ndim and b.ndim):
        return a * b
    return (
        matrix_product(a, b) if b.ndim <= 2 else RealArray.of(a.call, a.objects().dot(b.objects()))
    )


def _outer(routine: Any, a: RealArray, b: RealArray) -> Any:
    return routine(a.reshape(a.shape + (1,) * b.ndim), b)


def _power(a: RealArray, b: RealArray) -> Any:
    if not b.shape and b.is_constant and b.item() == 2:
        return a * a
    return mapped(operator.pow, a, b)


def _method_stand_in(routine: Any) -> Callable[..., Any] | None:
    """For a method of a ufunc, such as `np.logaddexp.reduce`."""
    ufunc = getattr(routine, "__self__", None)
    if not isinstance(ufunc, np.ufunc) or stand_in_for(ufunc) is None:
        return None
    if routine.__name__ == "outer":
        return _on_arrays(partial(_outer, ufunc))

    def apply(call: Recording, *arguments: Any, **options: Any) -> Any:
        on_objects = np.frompyfunc(lambda *each: dispatch(call, ufunc, *each), ufunc.nin, 1)
        if ufunc.identity is not None:  # only then may it reduce over several axes, or nothing
            on_objects = np.frompyfunc(on_objects, ufunc.nin, 1, identity=ufunc.identity)
        method = getattr(on_objects if ufunc in _FOR_FLOATS else ufunc, routine.__name__)
        arguments = (RealArray.of(call, arguments[0]), *arguments[1:])
        return converted_call(call, method, arguments, options, on_objects=True)

    return apply if routine.__name__ != "at" else None


for _name, _op in {"add": ADD, "subtract": SUB, "multiply": MUL, "divide": DIV}.items():
    _stand_in(f"numpy.{_name}", _on_arrays(partial(arithmetic, _op)))
_stand_in("numpy.negative", _on_arrays(lambda a: 0 - a))
_stand_in("numpy.absolute numpy.fabs", _on_arrays(absolute))
_stand_in("numpy.square", _on_arrays(lambda a: a * a))
_stand_in("numpy.reciprocal", _on_arrays(lambda a: 1 / a))
_stand_in("numpy.power numpy.float_power", _on_arrays(_power))
_stand_in("numpy.matmul", _on_arrays(matrix_product))
_stand_in("numpy.dot", _on_arrays(_dot))
_stand_in("numpy.outer", _on_arrays(lambda a, b: a.reshape(-1, 1) * b.ravel()))
_stand_in("numpy.sum", _reduction(ADD))
_stand_in("numpy.prod", _reduction(MUL))
_stand_in("numpy.mean", _mean)
_stand_in(
    "numpy.trace",
    lambda call, a, *rest, **options: RealArray.of(call, a).diagonal(*rest, **options).sum(-1),
)


# Functions of single numbers


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(call: Recording, *operands: Any) -> Any:
        if not any(isinstance(each, list | tuple | np.ndarray) for each in operands):
            return function(*map(_as_float, operands))
        return mapped(function, *(RealArray.of(call, each) for each in operands))

    return apply


def _as_float(value: Any) -> Any:
    return exactly(value) * exactly(1.0) if not isinstance(value, Traced) else value


def _predicate(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(call: Recording, *operands: Any) -> Any:
        arrays = [RealArray.of(call, each).objects() for each in operands]
        return np.array(np.frompyfunc(function, len(arrays), 1)(*arrays), bool)[()]

    return apply


def _as_limit(value: Any) -> float:
    """A float that is infinite or NaN just if the value is."""
    if isinstance(value, Logarithm):
        return 0.0 if value.argument else -math.inf
    return float(value) if is_infinite(value) else 0.0


def _is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(a == b if is_infinite(a) or is_infinite(b) else abs(a - b) <= atol + rtol * abs(b))


def _are_close(call: Recording, a: Any, b: Any, *rest: Any, **options: Any) -> Any:
    options.pop("equal_nan", None)
    return _predicate(lambda *pair: _is_close(*pair, *rest, **options))(call, a, b)


def _math_log(call: Recording, value: Any, *base: Any) -> Any:
    if value <= 0:
        raise ValueError("math domain error")
    return log(value) / log(*base) if base else log(value)


def _math_sqrt(call: Recording, value: Any) -> Any:
    if value < 0:
        raise ValueError("math domain error")
    return sqrt(value)


def _xlogy(a: Any, b: Any) -> Any:
    return exactly(0.0) if a == 0 else a * log(b)


_NUMBER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "numpy.sqrt": sqrt,
    "numpy.log": log,
    "numpy.exp math.exp": exp,
    "numpy.log1p math.log1p scipy.special.log1p": lambda a: log(1 + a),
    "numpy.expm1 math.expm1 scipy.special.expm1": lambda a: exp(a) - 1,
    "math.fabs": abs,
    "numpy.hypot math.hypot": lambda *sides: sqrt(sum(side * side for side in sides)),
    "numpy.logaddexp": lambda a, b: log(exp(a) + exp(b)),
    "math.pow": operator.pow,
    "scipy.special.expit": lambda a: exp(a) / (1 + exp(a)),
    "scipy.special.logit": lambda a: log(a) - log(1 - a),
    "scipy.special.log_expit": lambda a: a - log(1 + exp(a)),
    "scipy.special.xlogy": _xlogy,
    "scipy.special.xlog1py": lambda a, b: _xlogy(a, 1 + b),
}
_FOR_FLOATS = {np.logaddexp, np.hypot}  # the binary ufuncs that have no loop over objects
_LEAVING_INTEGERS = {np.divide, np.sqrt, np.log, np.log1p, np.mean, math.log, math.sqrt}

for _names, _function in _NUMBER_FUNCTIONS.items():
    _stand_in(_names, _elementwise(_function))
for _name, _test in {"isfinite": math.isfinite, "isinf": math.isinf, "isnan": math.isnan}.items():
    _stand_in(f"numpy.{_name} math.{_name}", _predicate(lambda a, test=_test: test(_as_limit(a))))
_stand_in("numpy.isneginf", _predicate(lambda a: _as_limit(a) == -math.inf))
_stand_in("numpy.isposinf", _predicate(lambda a: _as_limit(a) == math.inf))
for _name, _test in {
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt,
    "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
}.items():  # fmt: skip
    _stand_in(f"numpy.{_name}", _on_arrays(partial(compared, _test)))
_stand_in("numpy.isclose", _are_close)
_stand_in("numpy.allclose", lambda *given, **options: bool(_are_close(*given, **options).all()))
_stand_in("math.log", _math_log)
_stand_in("math.sqrt", _math_sqrt)
_stand_in("math.fsum", lambda call, terms: reduce(operator.add, terms, exactly(0.0)))


def _variance(lost: int) -> Callable[..., Any]:
    def apply(call: Recording, data: Any, center: Any = None) -> Any:
        data = RealArray.of(call, data)
        return np.sum((data - (data.mean() if center is None else center)) ** 2) / (
            len(data) - lost
        )

    return apply


# The module `statistics` adds exactly, by reading each number's digits.
_stand_in("statistics.mean", _mean)
_stand_in("statistics.variance", _variance(1))
_stand_in("statistics.pvariance", _variance(0))
_stand_in("statistics.harmonic_mean", _on_arrays(lambda data: 1 / np.mean(1 / data)))
_stand_in("math.dist", _on_arrays(lambda p, q: np.linalg.norm(p - q)))


# Sparse arrays, such as NetworkX makes of a graph


def _from_coordinates(call: Recording, source: Any, shape: Any = None, **ignored: Any) -> Any:
    if type(source) is not tuple or len(source) != 2 or shape is None:
        return NotImplemented
    matrix = RealArray.of(call, np.zeros(shape))
    for value, i, j in zip(source[0], *source[1], strict=True):
        matrix[i, j] += value
    return DenseForSparse(call, matrix.nodes, matrix.others)


def _from_diagonal(call: Recording, source: Any, shape: Any = None, **ignored: Any) -> Any:
    if type(source) is not tuple or np.any(source[1]):
        return NotImplemented
    places = range(np.size(source[0]))
    return _from_coordinates(call, (np.ravel(source[0]), (places, places)), shape)


_stand_in("scipy.sparse.coo_array scipy.sparse.csr_array", _from_coordinates)
_stand_in("scipy.sparse.dia_array", _from_diagonal)


# Log space


def _extreme(routine: Any) -> Callable[..., Any]:
    """A constant that is picked from among logarithms becomes one first.

    Code subtracts the largest logarithm from the others, constants too. Each constant must then be
    rounded by itself, or the rounding would depend on which is largest.
    """

    def apply(call: Recording, a: Any, *arguments: Any, **options: Any) -> Any:
        a = RealArray.of(call, a)
        if a.holds(Logarithm):
            a = mapped(lambda each: as_logarithm(each, exp(each)), a)
        return converted_call(call, routine, (a, *arguments), options, on_objects=True)

    return apply


def _best(beats: Any) -> Callable[..., Any]:
    def apply(call: Recording, a: Any, *arguments: Any, **options: Any) -> Any:
        index = None if arguments or options else best_index(beats, RealArray.of(call, a).ravel())
        return NotImplemented if index is None else np.intp(index)

    return apply


def _logsumexp(
    call: Recording, a: Any, axis: Any = None, b: Any = 1, keepdims: bool = False,
    return_sign: bool = False,
) -> Any:  # fmt: skip
    terms = mapped(exp, RealArray.of(call, a))
    total = reduced(ADD, terms if b is None else RealArray.of(call, terms * b), axis, keepdims)
    if return_sign:
        return np.log(abs(total)), np.sign(total)
    return mapped(log, total)


def _softmax(call: Recording, x: Any, axis: Any = None) -> Any:
    terms = mapped(exp, RealArray.of(call, x))
    return terms / reduced(ADD, terms, axis, keepdims=True)


for _name in ("max", "amax", "min", "amin"):
    _stand_in(f"numpy.{_name}", _extreme(getattr(np, _name)))
_stand_in("numpy.argmax", _best(operator.gt))
_stand_in("numpy.argmin", _best(operator.lt))
_stand_in("scipy.special.logsumexp", _logsumexp)
_stand_in("scipy.special.softmax", _softmax)
_stand_in(
    "scipy.special.log_softmax", lambda *given, **options: np.log(_softmax(*given, **options))
)


# Linear algebra

for _name in ("det", "inv", "norm"):
    _stand_in(f"numpy.linalg.{_name} scipy.linalg.{_name}", getattr(linear_algebra, _name))
for _name in ("slogdet", "solve", "cholesky", "pinv", "lstsq"):
    _stand_in(f"numpy.linalg.{_name}", getattr(linear_algebra, _name))
for _name in ("solve_triangular", "cho_factor", "cho_solve"):
    _stand_in(f"scipy.linalg.{_name}", getattr(linear_algebra, _name))
_stand_in("scipy.linalg.solve", linear_algebra.scipy_solve)
_stand_in("scipy.linalg.cholesky", linear_algebra.scipy_cholesky)
