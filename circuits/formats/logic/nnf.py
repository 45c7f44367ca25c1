"""`.nnf`: d-DNNF as c2d writes it, with a header, or as d4 does, with literals on arcs."""

import numpy as np

from circuits.formats.logic.arithmetic import Polynomials
from circuits.formats.logic.formula import Draft, check_complete, numbered_variables
from circuits.formats.logic.rows import Rows
from circuits.formats.request import Request
from circuits.ir.variables import DescribedGraph
from circuits.support.kernels import Array


def read(request: Request) -> DescribedGraph:
    rows = Rows(request)
    return _read_c2d(rows) if rows.starts_with("nnf") else _read_d4(rows)


def _read_c2d(rows: Rows) -> DescribedGraph:
    """`L literal`, `A count children` and `O variable count children`; the last is the root."""
    header_line = rows.line(0)
    claimed, _, count = rows.take_header("nnf", "NODES", "EDGES", "VARIABLES")
    rows.request.check_variable_count(count, header_line)
    is_literal, is_or = rows.kind("L"), rows.kind("O")
    rows.require(rows.kind("LAO"), "expected a line that starts with L, A or O")
    rows.require(~is_literal | (rows.lengths == 2), "expected `L LITERAL`")
    counts = rows.column(1 + is_or, ~is_literal)
    rows.require(rows.lengths == 2 + is_or + counts, "the count of children does not fit this line")
    parents, words = rows.runs(2 + is_or, counts)
    children = rows.integers(words)
    rows.require_words(words, (children >= 0) & (children < parents), "this is no earlier node")
    draft = Draft(rows, np.arange(1, count + 1), is_or)
    draft.join(parents, children)
    draft.join(np.flatnonzero(is_literal), draft.literals(rows.first[is_literal] + 1))
    notes = check_complete(rows, draft, claimed)
    return Polynomials(draft.finish(len(rows) - 1, name=int)).circuit(notes)


def _read_d4(rows: Rows) -> DescribedGraph:
    """Nodes `o|a|t|f id 0`, and arcs `parent child literals 0`, in any order."""
    is_node, is_arc = rows.kind("oatf"), rows.numbered()
    expected = "expected d4's `o|a|t|f ID 0` or `PARENT CHILD LITERALS 0`, or c2d's `nnf` header"
    rows.require((is_node & (rows.lengths == 3)) | (is_arc & (rows.lengths >= 3)), expected)
    rows.require(rows.values[rows.first + rows.lengths - 1] == 0, "this line does not end with 0")
    nodes, arcs = np.flatnonzero(is_node), np.flatnonzero(is_arc)
    ends = np.concatenate((rows.first[arcs], rows.first[arcs] + 1))
    parents, children = nodes[rows.resolve(rows.first[nodes] + 1, ends)].reshape(2, -1)
    is_inner = rows.kind("oa")
    rows.require_words(rows.first[arcs], is_inner[parents], "a t or f node cannot have children")
    owners, literals = rows.runs(2, rows.lengths - 3)
    variables, notes = numbered_variables(rows, literals)
    draft = Draft(rows, variables, rows.kind("of"))
    draft.join(parents, arcs)
    draft.join(arcs, children)
    draft.join(owners, draft.literals(literals))

    def name(row: int) -> int:
        node = parents[np.searchsorted(arcs, row)] if is_arc[row] else row
        return rows.values[rows.first[node] + 1]

    root = _root(rows, draft.unused(), is_inner, parents)
    return Polynomials(draft.finish(root, name)).circuit(notes)


def _root(rows: Rows, unused: Array, is_inner: Array, parents: Array) -> int:
    """d4 writes the root's arcs last, so a file that is cut short falls into several pieces."""
    roots = np.flatnonzero(unused & is_inner if len(parents) else unused)
    if len(roots) > 1:
        cause = f"no arc leads to this node, nor to the one on line {rows.line(roots[0])}"
        raise rows.error(roots[1], f"{cause}: the file is cut short, or has several roots")
    if not len(roots):
        raise rows.request.error("it has no root: its arcs form a cycle")
    return int(roots[0])
