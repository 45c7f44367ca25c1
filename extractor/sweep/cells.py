"""One cell of a sweep, and how it is measured."""

import sys
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from hashlib import sha256
from pathlib import Path

from numba.core.event import install_recorder

from circuits import properties
from circuits.support.errors import RealramError
from circuits.support.files import read_text
from circuits.support.settings import Settings, configured
from extractor.pipeline import Extraction, extraction
from extractor.sweep.enumeration import queries_agree
from extractor.sweep.rows import Row, Verdict, gate_bound
from extractor.sweep.subjects import Subject, is_limit
from extractor.verification import verify, verify_circuit
from realram.trace import Algorithm


@cache
def _code_version() -> str:
    """A digest of the code that measures cells."""
    packages = (sys.modules[name].__path__[0] for name in ("circuits", "realram", "extractor"))
    texts = (read_text(file) for package in packages for file in Path(package).rglob("*.py"))
    return sha256("".join(sorted(texts)).encode()).hexdigest()


@dataclass(frozen=True)
class Cell:
    """All that a worker needs: it reads no file."""

    subject: Subject
    sizes: dict[str, int]
    method: str
    settings: Settings
    version: str = field(default_factory=_code_version)

    def row(self, verdict: Verdict, note: str = "") -> Row:
        return Row(self.subject.name, self.sizes, self.settings.seed, verdict, note=note)


def measure(cell: Cell) -> Row:
    if cell.version != _code_version():
        return cell.row(Verdict.CRASHED, "its worker has another version of realram")
    variables = None
    with configured(**asdict(cell.settings)):
        try:
            algorithm = cell.subject.instance(cell.sizes)
            variables = len(algorithm.variables)
            return _measured(cell, algorithm)
        except RealramError as error:
            verdict = Verdict.OVERSIZED if is_limit(error) else Verdict.FAILED
            return replace(cell.row(verdict, str(error).partition("\n")[0]), variables=variables)


def _measured(cell: Cell, algorithm: Algorithm) -> Row:
    with install_recorder("numba:compiler_lock") as loading:
        result = extraction(algorithm, method=cell.method)
    if loading.buffer:  # the first use of a kernel is no part of the extraction's time
        result = extraction(algorithm, method=cell.method)
    trace, circuit, verification = result.trace, result.circuit, result.verification
    row = replace(
        cell.row(Verdict.TESTED),
        variables=len(trace.variables),
        steps=trace.steps,
        real_operations=trace.real_operations,
        trace_gates=result.trace_gates,
        textbook_gates=result.textbook_gates,
        branches=verification.branches,
    )
    if circuit is None or verification.verdict == "refuted":
        return replace(row, verdict=_blame(algorithm, result), note=verification.summary)
    verifying = result.seconds["verify"]
    return replace(
        row,
        gates=circuit.gates,
        bound=gate_bound(trace.real_operations, len(trace.variables)),
        depth=properties.depth(circuit.graph),
        degree=result.degree,
        formal_degree=int(properties.formal_degrees(circuit.graph).max()),
        constant_bits=properties.longest_constant(circuit.graph),
        extraction_seconds=round(sum(result.seconds.values()) - verifying, 6),
        verification_seconds=round(verifying, 6),
        queries_agree=queries_agree(algorithm, circuit),
        method=result.method,
        note="the program faults at some points" if verification.faults else "",
    )


def _blame(algorithm: Algorithm, result: Extraction) -> Verdict:
    """The circuit is at fault if it differs from a traced branch that is multilinear."""
    trace, circuit = result.trace, result.circuit
    if circuit is None or verify(algorithm, branch=trace.point).verdict == "refuted":
        return Verdict.REFUTED
    on_branch = verify_circuit(algorithm, trace, circuit, hunt=False)
    return Verdict.WRONG if on_branch.verdict == "refuted" else Verdict.REFUTED
