from fractions import Fraction

import pytest

import realram
from circuits.support.settings import configured

PRODUCT = """
param word n at W[0]            # inferred from x
param real scale = 1 / 2 at R[1]
input real x[n] at R[10]
output real seen[n] at R[10]

        W[1] <- 1
        W[2] <- 10
        W[3] <- W[2] + W[0]
        goto 7
again:  R[2] ← R[W[2]]
        r[1] := R[1] × R[2]
        W[2]<-W[2]+W[1]
7:      IF W[2] < W[3] GOTO again
        .print "# of factors:", W[0]
        halt R[1]
"""


def parse(text, word_size=64):
    return realram.parse(text, "p.rasm", word_size)


def test_a_listing_written_by_hand():
    printed = []
    run = parse(PRODUCT).run(x=[3, 5, "1/7"], on_print=printed.append)
    assert (run.result, run.steps) == (Fraction(15, 14), 4 + 3 * 4 + 2)
    assert run.outputs == {"seen": [3, 5, Fraction(1, 7)]}
    assert printed == ["# of factors: 3"]


def test_sizes_in_the_header_may_be_expressions():
    text = "param word n at W[0]\ninput real x[2 * n] at R[W[1]]\nR[0] <- R[W[1]]\nhalt R[0]"
    assert parse(text).bind(n=2).value([5, 6, 7, 8]) == 5


@pytest.mark.parametrize("name", realram.bundled())
def test_a_bundled_program_and_its_listing_agree(name):
    program = realram.load(name)
    point = [Fraction(1, 2)] * len(program.variables)
    assert parse(program.listing()).run(program.inputs_at(point)) == program.run(
        program.inputs_at(point)
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("W[0] <- R[1]", "nothing turns a real into a word"),
        ("W[0] <- W[0] + 1", "load a constant first"),
        ("if R[0] < R[1] goto a", "the tests are"),
        ("hallt", "did you mean 'halt'"),
        ("loop: goto lop", "did you mean 'loop'"),
        ("a:\na:", "already defined"),
        ("W[0] <- 256", "8 bits"),
        ("W[0] <- far\n" + "halt\n" * 300 + "far:", "8 bits"),
        ("W[99999999999999999999] <- 1", "max_memory"),
        ("W[0] <- random(W[1])", "default blocks only"),
        ("input real x", "the header looks like"),
        ("input real x at W[0]", "reals in R"),
        ("input real x[m] at R[0]", "unknown name 'm'"),
        ("output real y[m] at R[0]", "the size of an output"),
        ("param word n at W[0] default {", "never closed"),
        ("param real a[2] default {\n}", "the header looks like"),
        ("param real a[2] = [1, 2] at R[0]\nparam real b = 3 at R[1]", "overlap"),
    ],
)
def test_errors(text, says):
    with pytest.raises(realram.SourceError, match=rf"p\.rasm:\d+:\d+: .*{says}"):
        parse(text, word_size=8).run()


@pytest.mark.parametrize(
    "rest",
    [
        "W[1] <- W[W[0]]",
        "W[W[0]] <- W[1]",
        "R[1] <- R[W[0]]",
        "R[W[0]] <- R[1]",
        "goto W[0]",
        "a: .enter\ngoto a",
        "a: .leave\n.resume\n.pause\ngoto a",
        "output word a[2] at W[W[0]]",
        "output real a[W[0], 0] at R[0]",
    ],
)
def test_a_wild_listing_is_a_fault(rest):
    with configured(max_steps=10_000), pytest.raises(realram.Fault):
        parse(f"W[0] <- {2**64 - 1}\n{rest}").run()


def test_a_listing_prints_an_array():
    text = """param real a[2, 2] = [[1, 2], [3, 1 / 2]] at R[4]
        W[0] <- 4
        W[1] <- 2
        .print "a is", R[W[0]][W[1], W[1]], w[w[1]][ W[1] ]"""
    printed = []
    realram.parse(text, "p.rasm").run(on_print=printed.append)
    assert printed == ["a is [[1, 2], [3, 1/2]] [0, 0]"]
