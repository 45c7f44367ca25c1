"""How the time and memory of a query grow when the model has ten times the variables."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from time import process_time

import numpy as np

import extractor
import realram
from benchmarks.harness import Quantity, Row, best_times
from circuits import Model

PRODUCT = "input real x[{n}]\nreal p = 1\nfor i in 0..{n} {{ p *= 1 + x[i] }}\nreturn p"
ANY = "input real x[{n}]\nreal p = 1\nfor i in 0..{n} {{ p *= 1 - x[i] }}\nreturn 1 - p"
PEAK_SCRIPT = """
import sys, extractor, realram
model = extractor.model(realram.parse(sys.argv[1]))
eval(sys.argv[2])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
_LINEAR = 20  # ten times the work, with room for logarithms and for caches that no longer fit


@cache
def _model(source: str, n: int) -> Model:
    is_bundled = source.isidentifier()
    program = realram.load(source).bind(n=n) if is_bundled else realram.parse(source.format(n=n))
    return extractor.model(program)


def _growth(source: str, n: int, query: Callable[[Model], object]) -> Quantity:
    def first_query(model: Model) -> None:
        query(Model(replace(model.graph), model.table))  # a copy, for which nothing is cached

    works = [partial(first_query, _model(source, size)) for size in (n // 10, n)]
    small, large = best_times(works, process_time)
    return Quantity(large / small, "×")


def _peak(query: str) -> Quantity:
    command = [sys.executable, "-c", PEAK_SCRIPT, PRODUCT.format(n=100_000), query]
    peaks = [int(subprocess.check_output(command)) for _ in range(2)]  # the first may compile
    return Quantity(min(peaks) / 1024, "MB")


def _distinct_weights(model: Model) -> object:
    return model.mar(weights={name: (i + 1, i + 2) for i, name in enumerate(model.variables)})


def _fixed_weight_sample(k: int) -> Quantity:
    """The number of rejected attempts varies with the seed, so this is a mean."""
    model, seeds = _model("dpp", 150), range(10)
    [hmar] = best_times([model.hmar], process_time)
    model.sample(1, k=k)
    start = process_time()
    for seed in seeds:
        model.sample(1, k=k, seed=seed)
    return Quantity((process_time() - start) / len(seeds), "s", hmar)


def _in_floats(query: Callable[[Model], object]) -> Quantity:
    """Parameters with all the digits of a float, as after training, make exact answers long."""
    source = np.random.default_rng(0)
    model = extractor.model(realram.load("hmm").bind(n=2000), free=["emission", "transition"])
    model = model.bind(emission=source.random(4), transition=source.dirichlet(np.ones(4), 4))
    query(model)
    return Quantity(best_times([partial(query, model)], process_time)[0], "s")


_QUERIES: list[tuple[str, str, int, Callable[[Model], object]]] = [
    ("`hmar -k n/2` of Π(1 + xᵢ)", PRODUCT, 100_000, lambda m: m.hmar(k=len(m.variables) // 2)),
    ("`marginals` of Π(1 + xᵢ)", PRODUCT, 100_000, Model.marginals),
    ("`mar` with distinct weights", PRODUCT, 100_000, _distinct_weights),
    ("One sample of `hmm`", "hmm", 10_000, lambda m: m.sample(1)),
    ("One sample of 1 − Π(1 − xᵢ)", ANY, 10_000, lambda m: m.sample(1)),
]
ROWS = [
    *(
        Row(
            f"{name}: n = {n:,} over {n // 10:,}", partial(_growth, source, n, query), limit=_LINEAR
        )
        for name, source, n, query in _QUERIES
    ),
    *(
        Row(f"`{name}` of Π(1 + xᵢ), n = 100,000: peak memory", partial(_peak, query), limit=400)
        for name, query in (
            ("hmar -k n/2", "model.hmar(k=50_000)"),
            ("marginals", "model.marginals()"),
        )
    ),
    *(
        Row(
            f"One k-DPP sample, {k} of 150 items", partial(_fixed_weight_sample, k), "our `hmar`", 1
        )
        for k in (10, 75)
    ),
    *(
        Row(f"`{name} --float` of a fitted HMM, n = 2,000", partial(_in_floats, query))
        for name, query in (
            ("marginals -k n/2", partial(Model.marginals, k=1000, float=True)),
            ("shapley", partial(Model.shapley, float=True)),
        )
    ),
]
