"""Batches of float64 points."""

import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import circuits
from benchmarks.harness import Quantity, Race, Row, best_times
from benchmarks.workloads import CNF_SIZES, sdd_file
from circuits.evaluation.fold import fold_outputs
from circuits.support.kernels import Array

POINTS = 1024
KLAY_CHUNKS = (8, 16, 64)


def batch(variables: int) -> Array:
    return np.random.default_rng(variables).random((POINTS, variables))


def close(ours: Array, theirs: Array) -> bool:
    return np.allclose(ours, theirs, rtol=1e-9, atol=0)


def race(variables: int, theirs: Callable[[Array], Array]) -> Race:
    circuit, points = circuits.load(sdd_file(variables)), batch(variables)
    return Race(partial(circuit.evaluate, points), partial(theirs, points), close, threaded=True)


def against_klay(variables: int) -> Race:
    import klay
    import torch

    torch.set_num_threads(1)
    layers = klay.Circuit()
    layers.add_sdd_from_file(str(sdd_file(variables)), (), ())
    module = layers.to_torch_module("real", compile=False)

    @torch.inference_mode()
    def in_chunks(size: int, points: Array) -> Array:
        return torch.cat([module(chunk) for chunk in torch.from_numpy(points).split(size)]).numpy()

    trial = batch(variables)[: max(KLAY_CHUNKS)]
    times = best_times([partial(in_chunks, size, trial) for size in KLAY_CHUNKS])
    return race(variables, lambda points: in_chunks(KLAY_CHUNKS[np.argmin(times)], points).ravel())


@cache
def compiled_by_symengine(variables: int) -> tuple[Callable[[Array], Array], float]:
    """Our graph, gate for gate, through LLVM; and the seconds that compiling took."""
    import symengine

    graph = circuits.load(sdd_file(variables)).graph
    symbols = symengine.symbols([f"v{index}" for index in range(variables)])
    [output] = fold_outputs(graph, symbols, [symengine.sympify(str(c)) for c in graph.constants])
    start = time.process_time()
    compiled = symengine.Lambdify(symbols, output, backend="llvm", cse=True)
    return compiled, time.process_time() - start


def against_symengine(variables: int) -> Race:
    return race(variables, compiled_by_symengine(variables)[0])


def set_up(variables: int) -> Quantity:
    """Ours is the whole first call on a circuit, in a process that has its kernels loaded."""
    warm, fresh = (circuits.load(sdd_file(variables)) for _ in range(2))
    warm.evaluate(batch(variables))
    start = time.process_time()
    fresh.evaluate(batch(variables))
    return Quantity(time.process_time() - start, "s", compiled_by_symengine(variables)[1])


def saved_dpp(n: int) -> Race:
    import extractor
    import realram

    program = realram.load("dpp").bind(n=n)
    with TemporaryDirectory() as folder:
        extractor.extract(program).save(path := Path(folder, "dpp.circuit"))
        circuit = circuits.load(path)
    ours, theirs = (
        partial(each.evaluate, batch(n)) for each in (circuit, extractor.model(program))
    )
    return Race(ours, theirs, close)


ROWS = [
    Row(f"{work}, 3-CNF on {variables} variables", partial(prepare, variables), peer, target)
    for work, prepare, peer, target in [
        ("1,024 float points", against_klay, "KLay", 10),
        ("1,024 float points", against_symengine, "SymEngine, LLVM", 2),
        ("Set-up for floats", set_up, "SymEngine, LLVM", 100),
    ]
    for variables in CNF_SIZES
] + [
    Row(
        "1,024 float points, saved DPP circuit, n = 20",
        partial(saved_dpp, 20),
        "the program as a model",
        0.5,
    )
]
