from fractions import Fraction
from math import comb, log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from circuits import InputError
from tests.circuits.formats.samples import C2D, D4, PSDD, SDD, VTREE, corners, truth_table

N = 4
LITERALS = st.integers(1, N).flatmap(lambda v: st.sampled_from([v, -v]))
OPERANDS = st.lists(st.integers(0, 99), max_size=3)
LINES = st.one_of(LITERALS, st.tuples(st.sampled_from("AO"), OPERANDS))


def pruned(nodes):
    """The nodes that lead to the last one, numbered afresh."""
    used = {len(nodes) - 1}
    for index in reversed(range(len(nodes))):
        if index in used and not isinstance(nodes[index], int):
            used.update(nodes[index][1])
    place = {index: new for new, index in enumerate(sorted(used))}
    kept = (nodes[index] for index in place)
    return [it if isinstance(it, int) else (it[0], [place[k] for k in it[1]]) for it in kept]


def c2d(nodes, count):
    """Each node is a literal, or a letter and its children."""
    nodes = pruned(nodes)
    lines = (
        f"L {node}"
        if isinstance(node, int)
        else " ".join(map(str, [node[0].replace("O", "O 0"), len(node[1]), *node[1]]))
        for node in nodes
    )
    return f"nnf {len(nodes)} 0 {count}\n" + "\n".join(lines)


def by_definition(nodes):
    """The models of the last node, and the properties that it lacks."""
    facts = []
    for node in nodes:
        if isinstance(node, int):
            models = {c for c in corners(N) if c[abs(node) - 1] == (node > 0)}
            facts.append((models, {abs(node)}, set()))
            continue
        models, scopes, faults = ([facts[child][k] for child in node[1]] for k in range(3))
        scope, fault = set().union(*scopes), set().union(*faults)
        joined = set().union(*models) if node[0] == "O" else set(corners(N)).intersection(*models)
        if node[0] == "A" and sum(map(len, scopes)) > len(scope):
            fault.add("decomposable")
        if node[0] == "O" and sum(map(len, models)) > len(joined):
            fault.add("deterministic")
        facts.append((joined, scope, fault))
    return facts[-1][0], facts[-1][2]


@given(LITERALS, st.lists(LINES, min_size=3, max_size=12))
def test_any_nnf_is_counted_exactly_or_refused_for_what_it_lacks(load, first, lines):
    nodes = [first]
    for line in lines:
        nodes.append(
            line if isinstance(line, int) else (line[0], [k % len(nodes) for k in line[1]])
        )
        models, faults = by_definition(nodes)
        if faults:
            with pytest.raises(InputError, match=f"not {min(faults)}"):
                load("a.nnf", c2d(nodes, N))
            nodes.pop()
        else:
            assert truth_table(load("a.nnf", c2d(nodes, N))) == [c in models for c in corners(N)]


@given(st.lists(st.booleans(), min_size=2**N, max_size=2**N), st.randoms())
def test_d4_decision_trees_with_lines_in_any_order(load, table, random):
    lines = ["t 1 0" if any(table) else "c never true", "f 2 0"]

    def node(values, variable):
        if len(set(values)) == 1:
            return 2 - values[0]
        low, high = (
            node(half, variable + 1)
            for half in (values[: len(values) // 2], values[len(values) // 2 :])
        )
        name = 10**12 + len(lines)
        lines.extend([f"o {name} 0", f"{name} {low} {-variable} 0", f"{name} {high} {variable} 0"])
        return name

    lines += [f"3 {node(table, 1)} 0", "a 3 0"]
    random.shuffle(lines)
    assert truth_table(load("a.nnf", "\n".join(lines), variables=N)) == table


@pytest.mark.parametrize("name, text", [("a.nnf", C2D), ("a.NNF", D4), ("a.sdd", SDD)])
@pytest.mark.parametrize(
    "saved", [str, str.swapcase, lambda text: "\ufeff\n" + text.replace("\n", " \r\n\r\n\t")]
)
def test_variables_left_out_are_free(load, name, text, saved):
    assert load(name, saved(text), variables=3).hmar() == [0, 2, 3, 1]


@pytest.mark.parametrize(
    "name, text, count",
    [
        ("a.nnf", "nnf 1 0 2\nA 0", 4),
        ("a.nnf", "nnf 1 0 2\nO 0 0", 0),
        ("a.nnf", "nnf 3 2 2\nL 1\nL -1\nO 1 2 0 1", 4),
        ("a.nnf", "nnf 1 0 2\nL -2", 2),
        ("a.nnf", "nnf 0 0 2\n", 4),  # as dsharp writes a tautology, and then a smoothed one
        ("a.nnf", "nnf 7 0 2\nL 1\nL -1\nO 1 2 0 1\nL 2\nL -2\nO 2 2 3 4\nA 0\n", 4),
        ("a.nnf", "t 1 0", 4),
        ("a.nnf", "f 1 0", 0),
        ("a.sdd", "sdd 1\nT 0", 4),
        ("a.sdd", "sdd 1\nF 0", 0),
    ],
)
def test_trivial_circuits_keep_their_variables(load, name, text, count):
    circuit = load(name, text, variables=2)
    assert (circuit.variables, circuit.mar()) == (("1", "2"), count)


def test_an_inferred_count_of_variables_is_stated(load):
    assert "n = 2" in load("a.nnf", D4).notes[0]
    assert load("a.nnf", D4, variables=2).notes == ()


@pytest.mark.parametrize("header", ["nnf 1 1 3", "nnf 5 99 3"])
def test_a_header_may_miscount_edges_and_undercount_nodes(load, header):
    assert load("a.nnf", C2D.replace("nnf 5 4 3", header)).mar() == 6


def parity(count):
    """An OR of (odd, even) and (even, odd) halves implies no literal."""
    nodes = []

    def add(node):
        nodes.append(node)
        return len(nodes) - 1

    def even_and_odd(variables):
        if len(variables) == 1:
            return add(-variables[0]), add(variables[0])
        (a, b), (c, d) = even_and_odd(variables[0::2]), even_and_odd(variables[1::2])
        pairs = [(a, c), (b, d)], [(a, d), (b, c)]
        return [add(("O", [add(("A", pair)) for pair in branches])) for branches in pairs]

    even_and_odd(range(1, count + 1))
    return nodes


def test_small_scopes_are_enumerated_and_large_ones_need_an_assumption(load):
    assert load("a.nnf", c2d(parity(20), 20)).mar() == 2**19
    with pytest.raises(InputError, match=r"21 variables.*assume_deterministic"):
        load("a.nnf", c2d(parity(21), 21))
    assert load("a.nnf", c2d(parity(21), 21), assume_deterministic=True).mar() == 2**20


def test_implied_literals_settle_a_wide_or(load):
    n = 40
    nodes = [sign * v for v in range(1, n + 1) for sign in (1, -1)]
    nodes += [("A", [2 * v + (v != hot) for v in range(n)]) for hot in range(n)]
    one_hot = ("O", list(range(2 * n, 3 * n)))
    assert load("a.nnf", c2d([*nodes, one_hot], n)).hmar(k=1) == n
    with pytest.raises(InputError, match="deterministic"):
        load("a.nnf", c2d([*nodes, ("O", [*one_hot[1], 2 * n])], n))


def test_a_deep_chain(load):
    n = 5000
    lines = [f"o {v} 0\n{v} {n + 1} {v} 0\n{v} {v + 1 + (v == n)} -{v} 0" for v in range(1, n + 1)]
    assert load("a.nnf", "\n".join([*lines, f"t {n + 1} 0", f"f {n + 2} 0"])).mar() == 2**n - 1


def parity_sdd(count):
    nodes = pruned(parity(count))
    lines = [
        f"L {k} 0 {node}"
        if isinstance(node, int)
        else f"D {k} 0 2 " + " ".join(str(it) for element in node[1] for it in nodes[element][1])
        for k, node in enumerate(nodes)
        if isinstance(node, int) or node[0] == "O"
    ]
    return [f"sdd {len(lines)}", *lines]


def test_primes_of_any_scope_are_checked(load):
    lines = parity_sdd(64)
    assert load("a.sdd", "\n".join(lines)).hmar() == [comb(64, k) * (k % 2) for k in range(65)]
    words = lines[-1].split()
    words += words[4:6]
    words[3] = "3"
    with pytest.raises(InputError, match="deterministic"):
        load("a.sdd", "\n".join([*lines[:-1], " ".join(words)]))


def test_the_vtree_gives_the_variables(load, folder):
    (folder / "v.vtree").write_text(VTREE)
    assert load("v.sdd", SDD).mar() == 6
    (folder / "v.vtree").write_text(VTREE.replace("L 4 3", "L 4 9"))
    assert load("v.sdd", SDD).variables == ("1", "2", "9")
    (folder / "v.vtree").write_text(VTREE.replace("L 4 3", "L 4 2"))
    with pytest.raises(InputError, match=r"v\.vtree:4: '2': two leaves"):
        load("v.sdd", SDD)


@pytest.mark.parametrize(
    "coin", ["2 -1.3862943611198906", "2 -0.2876820724517809 -1.3862943611198906"]
)
def test_psdd(load, coin):
    circuit = load("a.psdd", PSDD.replace("2 -1.3862943611198906", coin))
    assert truth_table(circuit) == [0, Fraction(1, 2), Fraction(3, 8), Fraction(1, 8)]
    assert "nearest" in circuit.notes[-1]


JUICE = """psdd 8
L 0 0 1
L 1 0 -1
L 2 1 2
L 3 1 -2
T 4 1 2 -0.6931472
D 5 2 2 0 4 -1.3862944f0 1 4 -2.876821f-1
"""


@pytest.mark.parametrize("header", ["psdd 8", "psdd 7", "psdd 6", "psdd", "psdd 2 6"])
def test_a_whole_psdd_may_have_unused_literals_and_any_writers_header(load, header):
    table = truth_table(load("a.psdd", JUICE.replace("psdd 8", header)))
    assert table == pytest.approx([3 / 8, 3 / 8, 1 / 8, 1 / 8], rel=1e-6)


def test_a_psdd_with_all_its_variables_is_whole_whatever_its_header_says(load):
    with pytest.raises(InputError, match=r"cut short.*give the number of variables"):
        load("a.psdd", JUICE.replace("psdd 8", "psdd 50"))
    assert load("a.psdd", JUICE.replace("psdd 8", "psdd 50"), variables=2).mar() == pytest.approx(1)


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.nnf", c2d(parity(4), 4)),
        ("a.nnf", c2d(parity(4), 4).replace("nnf ", "nnf 22 0 4\nc ")),  # one node too few
        ("a.nnf", "o 1 0\no 2 0\no 3 0\nt 4 0\n3 4 2 0\n3 4 -2 3 0\n2 3 1 0\n2 4 -1 0\n1 2 0"),
        ("a.sdd", "\n".join(parity_sdd(4))),
        ("a.sdd", "sdd 7\nL 1 0 1\nL 2 0 -1\nT 3\nL 4 2 2\nL 5 2 -2\nL 35 4 3\nD 0 1 2 1 4 2 35"),
        ("a.psdd", JUICE.replace("-2.876821f-1", "-0.2877").replace("-1.3862944f0", "-1.3862")),
    ],
    ids=range(6),
)
def test_a_file_cut_at_any_character_is_refused(load, name, text):
    text = text.strip()
    assert load(name, text + "\n").mar() > 0
    for end in range(len(text)):
        with pytest.raises(InputError):
            load(name, text[:end])


@pytest.mark.parametrize("small", [-1e-20, -3e-9, -1e-300])
def test_a_logarithm_near_zero_keeps_the_digits_of_its_complement(load, small):
    zero, one = truth_table(load("a.psdd", f"psdd 1\nT 0 0 1 {small}"))
    assert (zero + one, zero / Fraction(-small)) == (1, pytest.approx(1 + small / 2, rel=1e-15))


def test_a_logarithm_below_the_range_of_floats_is_not_zero(load):
    zero, one = truth_table(load("a.psdd", "psdd 1\nT 0 0 1 -2000.5"))
    assert zero + one == 1
    assert log(one.numerator) - log(one.denominator) == pytest.approx(-2000.5, rel=1e-15)


def test_a_logarithm_that_float32_rounded_above_zero_is_zero(load):
    assert truth_table(load("a.psdd", "psdd 1\nT 0 0 1 1.1920929e-7")) == [0, 1]


def test_a_psdd_parameter_of_minus_infinity_is_zero(load):
    assert truth_table(load("a.psdd", "psdd 1\nT 0 0 1 -Infinity")) == [1, 0]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.nnf", "c nothing\n", "a.nnf: it is empty"),
        ("a.nnf", "nnf 1000000000000 0 1\nL 1", "a.nnf:1: .*max_gates"),
        ("a.nnf", "nnf 1 0 1000000000000\nL 1", "a.nnf:1: .*max_memory"),
        ("a.nnf", "o 1 0\nt 2 0\n1 2 1000000000000 0", "max_memory"),
        ("a.nnf", "nnf 1 0 1\n\nL 2", "a.nnf:3: '2': this is none of the 1 variables"),
        ("a.nnf", "nnf 1 0 1\nL 0", "a.nnf:2: '0'"),
        ("a.nnf", "nnf 1 0 1\nL x1", "a.nnf:2: 'x1': expected an integer"),
        ("a.nnf", "nnf 2 1 1\nL 1\nA 1 1", "a.nnf:3: '1': this is no earlier node"),
        ("a.nnf", "nnf 2 1 1\nL 1\nA 2 0", "a.nnf:3: the count of children"),
        ("a.nnf", "nnf 2 2 1\nL 1\nA 2 0 0", "a.nnf:3: node 1 is not decomposable.*variable 1"),
        ("a.nnf", "nnf 3 2 2\nL 1\nL 2\nO 0 2 0 1", "a.nnf:4: node 2 is not deterministic"),
        ("a.nnf", C2D[: C2D.index("O")], "a.nnf:5: the file is cut short"),
        ("a.nnf", "o 7 0\nt 2 0\n7 2 3 -3 0", "a.nnf:3: node 7 is not decomposable.*variable 3"),
        ("a.nnf", "o 1 0\n1 5 0", "a.nnf:2: '5': no node has this id"),
        ("a.nnf", "o 1 0\nt 1 0", "a.nnf:2: '1': two nodes"),
        ("a.nnf", "o 1 0\nt 2 0\n1 2 3", "a.nnf:3: this line does not end with 0"),
        ("a.nnf", "o 1 0\no 2 0\n1 2 0\n2 2 1 0", "node 2 is part of a cycle"),
        ("a.nnf", "o 1 0\no 2 0\nt 3 0\n2 3 1 0", "a.nnf:1: .*cut short"),
        ("a.nnf", "o 1 0\nt 2 0", "a.nnf:1: .*cut short"),
        ("a.nnf", "o 1 0\no 2 0\nt 3 0\n2 3 1 0\n1 3 -1 0", "a.nnf:2: .*several roots"),
        ("a.nnf", "nnf 0 0 0\n", "no node follows"),
        ("a.psdd", "psdd 1\nT 0 0 1 -1e30", "max_bits"),
        ("a.cnf", "p cnf 1 0", "compiled first.*dsharp"),
        ("a.sdd", SDD[: SDD.index("D")], "cut short"),
        ("a.sdd", SDD.replace("3 0 -1", "3 0 1"), "a.sdd:7: node 0 is not deterministic"),
        ("a.sdd", SDD.replace("4 2 2", "4 2 1"), "a.sdd:7: node 0 is not decomposable"),
        ("a.psdd", PSDD.replace("-1.38", "1.38"), "a.psdd:4: .*logarithm"),
        ("a.psdd", PSDD.replace("-1.3862943611198906", "nan"), "a.psdd:4: .*logarithm"),
        ("a.psdd", PSDD.replace("L 3 2 2", "L 3 2 3"), "a.psdd:6: node 4 .*not a distribution"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(load, name, text, message):
    with pytest.raises(InputError, match=message):
        load(name, text)


def test_vars_must_agree_with_a_header(load):
    with pytest.raises(InputError, match="3 variables, but variables=4"):
        load("a.nnf", C2D, variables=4)
