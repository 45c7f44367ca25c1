"""Inputs that several rows share."""

import random
from fractions import Fraction
from functools import cache
from pathlib import Path

COMPILED = Path(__file__).parents[1] / "build" / "benchmarks"
_CNF_SEEDS = {42: 3, 36: 5}  # for circuits of about 40,000 and 170,000 gates
CNF_SIZES = tuple(_CNF_SEEDS)


def elimination_inputs(n: int) -> tuple[list[list[Fraction]], list[Fraction]]:
    """L and x for det(I + diag(x)(L − I)): tenths with a dominant diagonal, and sixteenths."""
    source = random.Random(n)
    matrix = [[Fraction(source.randint(-9, 9), 10) for _ in range(n)] for _ in range(n)]
    for index, row in enumerate(matrix):
        row[index] = sum(map(abs, row)) + 1
    return matrix, [Fraction(source.randint(1, 15), 16) for _ in range(n)]


def sdd_file(variables: int) -> Path:
    """PySDD's compilation of a random 3-CNF with 1.5 clauses a variable, beside its `.vtree`.

    Past 40 variables it is minimised, so the larger formula has the smaller circuit.
    """
    path = COMPILED / f"cnf{variables}.sdd"
    if path.exists():
        return path
    from pysdd.sdd import SddManager, Vtree

    manager = SddManager.from_vtree(Vtree(var_count=variables, vtree_type="balanced"))
    if variables > 40:
        manager.auto_gc_and_minimize_on()
    source, formula = random.Random(_CNF_SEEDS[variables]), manager.true()
    for _ in range(variables * 3 // 2):
        clause = manager.false()
        for variable in source.sample(range(1, variables + 1), 3):
            clause |= manager.literal(variable * source.choice((1, -1)))
        formula &= clause
    COMPILED.mkdir(parents=True, exist_ok=True)
    manager.vtree().save(bytes(path.with_suffix(".vtree")))
    formula.save(bytes(path))
    return path


def _leading_to_root(records: list[list[str]]) -> list[list[str]]:
    """The nodes of an SDD that its root needs, once the elements with a false sub are dropped."""
    nodes = {record[1]: record for record in records if record[0] in ("T", "L", "D")}
    needed = {records[-1][1]}
    for name, (kind, _, *fields) in reversed(nodes.items()):
        if name in needed and kind == "D":
            pairs = zip(fields[2::2], fields[3::2], strict=True)
            needed.update(node for pair in pairs if pair[1] in nodes for node in pair)
    return [record for name, record in nodes.items() if name in needed]


def nnf_file(variables: int) -> Path:
    """The same circuit in c2d's format, made smooth for the peers that need that."""
    lines: list[str] = []

    @cache
    def node(text: str) -> int:
        lines.append(text)
        return len(lines) - 1

    def gate(head: str, children: list[int]) -> int:
        return node(" ".join([head, *map(str, (len(children), *children))]))

    def smoothed(children: list[int], missing: frozenset[int]) -> int:
        free = [gate(f"O {v}", [node(f"L {v}"), node(f"L {-v}")]) for v in sorted(missing)]
        return gate("A", children + free)

    parts: dict[str, tuple[list[int], frozenset[int]]] = {}  # conjuncts and scope, unless false
    records = [line.split() for line in sdd_file(variables).read_text().splitlines()]
    for kind, name, *fields in _leading_to_root(records):
        if kind == "T":
            parts[name] = [], frozenset()
        elif kind == "L":
            parts[name] = [node(f"L {fields[1]}")], frozenset({abs(int(fields[1]))})
        elif kind == "D":
            pairs = zip(fields[2::2], fields[3::2], strict=True)
            live = [(parts[prime], parts[sub]) for prime, sub in pairs if sub in parts]
            elements = [(a + b, left | right) for (a, left), (b, right) in live]
            scope = frozenset().union(*(own for _, own in elements))
            choices = [smoothed(children, scope - own) for children, own in elements]
            parts[name] = [gate("O 0", choices) if len(choices) > 1 else choices[0]], scope
    root, scope = parts[name]
    smoothed(root, frozenset(range(1, variables + 1)) - scope)
    edges = sum(len(line.split()) - {"L": 2, "A": 2, "O": 3}[line[0]] for line in lines)
    path = COMPILED / f"cnf{variables}.nnf"
    path.write_text("\n".join([f"nnf {len(lines)} {edges} {variables}", *lines, ""]))
    return path
