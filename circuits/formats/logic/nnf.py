"""`.nnf`: d-DNNF as c2d writes it, with a header, or as d4 does, with literals on arcs."""

import numpy as np

from circuits.formats.logic.arithmetic import Polynomials
from circuits.formats.logic.formula import Draft, numbered_variables
from circuits.formats.logic.rows import Rows
from circuits.formats.request import Request
from circuits.ir.builder import ONE, Builder
from circuits.ir.variables import DescribedGraph, VariableTable
from circuits.support.kernels import Array


def read(request: Request) -> DescribedGraph:
    rows = Rows(request)
    return _read_c2d(rows) if rows.starts_with("nnf") else _read_d4(rows)


def _read_c2d(rows: Rows) -> DescribedGraph:
    """`L literal`, `A count children` and `O variable count children`; the last is the root."""
    header_line = rows.line(0)
    claimed, _, count = rows.take_header("nnf", "NODES", "EDGES", "VARIABLES")
    rows.request.check_variable_count(count, header_line)
    if claimed == len(rows) == 0 < count:
        # dsharp leaves out a root that is always true. It writes a false one as `O 0 0`.
        return _always_true(count)
    rows.require_nodes()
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
    rows.require_count(claimed)
    # When dsharp smooths a formula that is always true, it ends with `A 0` after unused gates.
    if is_literal[-1] or counts[-1] or claimed < len(rows):
        draft.require_last_is_root(counts > 0, np.arange(len(rows)))
    return Polynomials(draft.finish(len(rows) - 1, name=int)).circuit()


def _always_true(count: int) -> DescribedGraph:
    names = tuple(map(str, range(1, count + 1)))
    note = "the file has no node, which is how dsharp writes a formula that is always true"
    return DescribedGraph(Builder(count).finish(ONE), VariableTable(names), (note,))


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
    """The node that no arc enters.

    d4 declares a node, then writes all that lies below it, and then its arcs. So a file that is cut
    short has a gate without arcs, or falls into several pieces.
    """
    has_arcs = np.bincount(parents, minlength=len(rows)) > 0
    rows.require(~is_inner | has_arcs, "no arc leaves this node: the file is cut short")
    roots = np.flatnonzero(unused & ~rows.kind("f") if len(parents) else unused)
    if len(roots) > 1:
        cause = f"no arc leads to this node, nor to the one on line {rows.line(roots[0])}"
        raise rows.error(roots[1], f"{cause}: the file is cut short, or has several roots")
    if not len(roots):
        raise rows.request.error("it has no root: its arcs form a cycle")
    return int(roots[0])
