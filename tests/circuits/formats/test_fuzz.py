"""Mutated files either load or get an InputError that names them."""

import re
from pathlib import Path
from random import Random

import pytest

from circuits import InputError
from tests.circuits.formats.samples import PYAGRUM, TEXTS, sealed

STORED = Path(__file__).with_name("stored")
SAMPLES = TEXTS | {"v2.json": (STORED / "version2.json").read_text(), "bayes.uai": PYAGRUM}
ROUNDS = 600
PRINTABLE = """0 1 2 3 -1 -2 7 1000000000000 -99999999999999999999 999999999999999999 0.5 1e999
L A O D T F o a t f c nan ; , | ( ) { } [ ] " /* // table default null true [] {} é ²"""
WORDS = [*PRINTABLE.split(), "", "\n", "\0", "9" * 5000]


def mutated(text, random):
    pieces = re.findall(r"[\w.-]+|\W", text)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(pieces) + 1)
        span = random.choice([0, 1, 1, 1, 1, 5, 999])
        pieces[at : at + span] = [random.choice(random.choice([WORDS, pieces or WORDS]))]
    lines = "".join(pieces).split("\n")
    if random.random() < 0.2:
        lines.insert(random.randrange(len(lines)), random.choice(lines))
    return "\n".join(lines)


def check(load, name, content):
    try:
        circuit = load(name, content)
    except InputError as error:
        assert name in str(error)
        assert len(str(error)) < 500
        return
    circuit.stored.check()
    if circuit.stored.divides:  # a mutation may have made a divisor zero
        return
    corner = [index % 2 for index in range(len(circuit.variables))]
    value = circuit.vmar(corner)
    assert value in (0, 1) or not name.endswith((".nnf", ".sdd"))


@pytest.mark.parametrize("name", SAMPLES)
def test_text_formats(load, name):
    random = Random(name)
    for _ in range(ROUNDS):
        check(load, name, mutated(SAMPLES[name], random))


@pytest.mark.parametrize("version", [1, 2])
def test_the_binary_format_behind_its_checksum(load, version):
    data, random = (STORED / f"version{version}.circuit").read_bytes(), Random(0)
    description, nodes = data[16:].split(b"\n", 1)
    for _ in range(ROUNDS):
        text, code = description, bytearray(nodes)
        if random.random() < 0.5:
            text = mutated(text.decode(), random).encode()
        else:
            code[random.randrange(len(code))] = random.randrange(random.choice([32, 256]))
        check(load, "c.circuit", sealed(text, code, version))
