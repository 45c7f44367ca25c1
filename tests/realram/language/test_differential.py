"""The machine against a plain evaluator. REALRAM_CASES sets the number of programs."""

import os

from hypothesis import assume, event, given, note, settings

import realram
from circuits.support.errors import RealramError
from circuits.support.settings import configured
from tests.realram.language.random_programs import cases, text_of
from tests.realram.language.reference import Reference, Stop, TooLong

CASES = int(os.environ.get("REALRAM_CASES", "200"))


def outcome(program, values):
    """What it prints, and its run or the cause of its fault."""
    printed = []
    try:
        with configured(max_steps=50_000, max_bits=50_000):
            return printed, program.run(values, on_print=printed.append)
    except realram.Fault as fault:
        return printed, fault.cause


@settings(max_examples=CASES)
@given(cases())
def test_the_machine_agrees_with_the_reference(case):
    note(repr(case))
    reference = Reference(case.values, case.word_size)
    try:
        expected = reference.run(case.statements)
    except Stop as stop:
        expected = str(stop)
    except TooLong:
        assume(False)
    try:
        program = realram.parse(text_of(case.statements), word_size=case.word_size)
        printed, run = outcome(program, case.values)
    except RealramError as error:
        printed, run = [], str(error)
    if isinstance(run, str) and "word_size" in run:
        event("the words are too short for its addresses")
        assert case.word_size <= 8
        assert printed == reference.printed[: len(printed)]
        return
    if isinstance(expected, str):
        event(f"a fault: {expected}")
        assert isinstance(run, str) and expected in run
    else:
        event("a result")
        assert not isinstance(run, str) and (run.result, run.outputs) == expected
    assert printed == reference.printed


@settings(max_examples=CASES // 5)
@given(cases())
def test_a_listing_runs_as_its_program_does(case):
    note(repr(case))
    assume(case.word_size > 7)
    program = realram.parse(text_of(case.statements), word_size=case.word_size)
    listed = realram.parse(program.listing(), "listed.rasm", case.word_size)
    assert outcome(listed, case.values) == outcome(program, case.values)
