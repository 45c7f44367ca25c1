"""The hook by which a model or a program can be called on the reals of a traced function."""

from typing import Any


def traced_call(subject: object, point: Any) -> Any:
    """The value of `subject`, a graph or a program, at a point that holds traced reals.

    It is None if the point holds plain numbers only. A traced real, or an array of them, has the
    method `__traced_call__(subject, point)`, which records the subject's arithmetic in its trace.

    >>> traced_call(None, [1, 2]) is None
    True
    """
    is_plain_sequence = isinstance(point, list | tuple) or getattr(point, "dtype", None) == "O"
    for value in (point, *(getattr(point, "flat", point) if is_plain_sequence else ())):
        if hook := getattr(type(value), "__traced_call__", None):
            return hook(value, subject, point)
    return None
