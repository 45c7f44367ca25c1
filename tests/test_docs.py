"""Runs the examples of each page, in order, in an empty folder.

A `pycon` block is a doctest. In a `console` block, each `$` line is run, and what it writes to both
streams is compared with the lines below it; `...` stands for any output. Any other block whose
first line is `# name.ext` is saved under that name.
"""

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from realram_cli.app import invoke
from tests.realram_cli.calling import without_compiling

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def output_of(command):
    words = shlex.split(command, comments=True)
    if words[0] == "realram" and not any(re.fullmatch(r"\||&&|2?>.*|.*;", word) for word in words):
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            invoke(words[1:])
        return output.getvalue()
    script = f'realram() {{ {shlex.quote(sys.executable)} -m realram_cli "$@"; }}\n{command}'
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(script, shell=True, env=environment, encoding="utf-8", **pipes).stdout


def check_console(block, where):
    for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, expected = example.partition("\n")
        actual = without_compiling(output_of(command))
        matches = doctest.OutputChecker().check_output(expected, actual, FLAGS)
        assert matches, f"{where}: $ {command}\n{actual}"


def check_doctest(block, names, page, line):
    test = doctest.DocTestParser().get_doctest(block, names, f"{page.name}:{line}", str(page), line)
    report = []
    failed, _ = doctest.DocTestRunner(optionflags=FLAGS).run(
        test, out=report.append, clear_globs=False
    )
    assert not failed, "".join(report)
    names.update(test.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_give_the_output_shown(page, empty_folder):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for match in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.M | re.S):
        language, block = match.groups()
        line = text.count("\n", 0, match.start()) + 1
        if language == "console":
            check_console(block, f"{page.name}:{line}")
        elif language == "pycon":
            for extra in re.findall(r"\b(?:import |to_)(torch|jax)\b", block):
                pytest.importorskip(extra)
            check_doctest(block, names, page, line)
        elif name := re.match(r"# ([\w-]+\.\w+)\n", block):
            Path(name[1]).write_text(block, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
