"""Python functions, against the same algorithms as bundled programs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import extractor
import realram
from benchmarks.harness import Race, Row


def by_library(x: Any, kernel: Any) -> Any:
    identity = np.eye(len(x))
    return np.linalg.det(identity + np.diag(x) @ (kernel - identity))


def by_elimination(x: Any, kernel: Any) -> Any:
    rows = np.array(x)[:, None] * kernel + np.diag(1 - np.array(x))
    volume = 1.0
    for k in range(len(rows)):
        pivot = k + np.argmax(np.abs(rows[k:, k]))
        if rows[pivot, k] == 0:
            return 0.0
        if pivot != k:
            rows[[k, pivot]], volume = rows[[pivot, k]], -volume
        volume *= rows[k, k]
        rows[k + 1 :, k + 1 :] -= np.outer(rows[k + 1 :, k] / rows[k, k], rows[k, k + 1 :])
    return volume


def dpp_marginal(function: Callable[..., Any], n: int) -> Race:
    """Verification and one query, from the function and from `dpp.ram`, on the same kernel."""
    similarities = np.tril(np.random.default_rng(n).integers(1, 10, (n, n)), -1)
    similarities += similarities.T
    kernel = (similarities + np.diag(similarities.sum(axis=1) + 1)) / 10
    program = realram.load("dpp").bind(n=n, L=kernel)
    return Race(
        lambda: extractor.model(partial(function, kernel=kernel), n).mar(),
        lambda: extractor.model(program).mar(),
    )


ROWS = [
    Row(
        f"`mar` of a DPP on 50 items, in NumPy: {how}",
        partial(dpp_marginal, function, 50),
        "the bundled `dpp.ram`",
        target=1 / 2,
    )
    for how, function in (("`np.linalg.det`", by_library), ("elimination", by_elimination))
]
