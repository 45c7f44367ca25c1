"""Loading files: beside the tools that read the same files, and our own formats by themselves."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import circuits
from benchmarks.harness import Quantity, Race, Row, best_times, data_file
from benchmarks.workloads import sdd_file
from circuits.ir.builder import Builder
from circuits.ir.operations import ADD, MUL

_LAYER = 1000


def _against_ddnnife(name: str, variables: int) -> Race:
    from ddnnife import Ddnnf

    path = data_file(name)
    return Race(
        lambda: circuits.load(path, variables=variables),
        lambda: Ddnnf.from_file(str(path), variables),
        agree=lambda ours, theirs: ours.mar() == theirs.rc(),
    )


def _against_pysdd(variables: int) -> Race:
    from pysdd.sdd import SddManager, Vtree

    path = sdd_file(variables)

    def theirs() -> object:
        manager = SddManager.from_vtree(Vtree.from_file(bytes(path.with_suffix(".vtree"))))
        return manager.read_sdd_file(bytes(path))

    return Race(
        lambda: circuits.load(path),
        theirs,
        agree=lambda ours, theirs: ours.mar() == theirs.global_model_count(),
    )


def _seconds(work: Callable[[], object]) -> Quantity:
    work()
    return Quantity(best_times([work])[0], "s")


def _compiling(name: str) -> Quantity:
    return _seconds(partial(circuits.load, data_file(name)))


def _layered(gates: int) -> circuits.Circuit:
    """Each gate joins its neighbour in the layer below with a random one."""
    builder, source = Builder(_LAYER), np.random.default_rng(0)
    layer = builder.variables
    for depth in range(gates // _LAYER):
        layer = builder.gates((ADD, MUL)[depth % 2], layer, source.permutation(layer))
    graph = builder.finish(builder.fold(ADD, layer))
    return circuits.Circuit(graph, [f"x[{index}]" for index in range(_LAYER)])


def _round_trip(suffix: str, gates: int) -> Quantity:
    circuit = _layered(gates)
    with TemporaryDirectory() as folder:
        path = Path(folder, "layers" + suffix)
        return _seconds(lambda: (circuit.save(path), circuits.load(path)))


ROWS = [
    *(
        Row(f"Load {name}", partial(_against_ddnnife, name, variables), peer="ddnnife")
        for name, variables in [
            ("auto1_c2d.nnf", 2513),
            ("auto1_d4.nnf", 2513),
            ("aim711_d4_1277.nnf", 1277),
        ]
    ),
    Row("Load an SDD of 36 variables", partial(_against_pysdd, 36), peer="PySDD"),
    *(Row(f"Load {name}", partial(_compiling, name)) for name in ("win95pts.bif", "Grids_12.uai")),
    Row("Save and load 10^7 gates as .circuit", partial(_round_trip, ".circuit", 10**7)),
    Row("Save and load 10^6 gates as .json", partial(_round_trip, ".json", 10**6)),
]
