"""`.uai`: a Markov or Bayesian network, as a stream of numbers."""

import re
from itertools import islice
from math import prod

from circuits.formats.graphical.elimination import Network
from circuits.formats.request import Request
from circuits.ir.variables import DescribedGraph
from circuits.support.errors import InputError
from circuits.support.files import read_text
from circuits.support.wording import shown

_COMMENT = re.compile(r"^[ \t]*c\b.*|#.*", re.MULTILINE)


class _Words:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._text = _COMMENT.sub("", read_text(request.path))
        self._words = self._text.split()
        self.taken = 0

    def remain(self) -> bool:
        return self.taken < len(self._words)

    def take(self, count: int, what: str) -> list[str]:
        self.taken += count
        if self.taken > len(self._words):
            raise self.error(f"the file ends before {what}")
        return self._words[self.taken - count : self.taken]

    def count(self, what: str, least: int = 0) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and len(word) < 19 and int(word) >= least):
            raise self.error(f"expected {what}, not {shown(word)}")
        return int(word)

    def error(self, cause: str) -> InputError:
        """An error at the word that was taken last."""
        end = max(
            (word.end() for word in islice(re.finditer(r"\S+", self._text), self.taken)), default=0
        )
        return self._request.error(cause, self._text.count("\n", 0, end) + 1)


def read(request: Request) -> DescribedGraph:
    words = _Words(request)
    if words.take(1, "MARKOV or BAYES")[0].upper() not in ("MARKOV", "BAYES"):
        raise words.error("expected MARKOV or BAYES")
    count = words.count("the number of variables")
    request.check_variable_count(count)
    sizes = [words.count(f"the number of states of variable {v}", least=1) for v in range(count)]
    request.check_variable_count(sum(size - (size == 2) for size in sizes))
    network = Network(
        request, {str(v): list(map(str, range(size))) for v, size in enumerate(sizes)}
    )
    factors = words.count("the number of factors")
    request.check_size(factors, "factors")
    scopes = [_scope(words, factor, count) for factor in range(factors)]
    for factor, scope in enumerate(scopes):
        length = words.count(f"the size of the table of factor {factor}")
        if length != prod(sizes[variable] for variable in scope):
            raise words.error(
                f"a table of {length} entries does not fit the scope of factor {factor}"
            )
        texts, entries = words.take(length, f"the table of factor {factor} is complete"), []
        try:
            for text in texts:
                entries.append(network.entry(text))
        except InputError as error:
            words.taken -= length - len(entries) - 1
            raise words.error(str(error)) from None
        network.add_factor(scope, entries)
    if words.remain():
        raise words.error(f"{shown(words.take(1, '')[0])} follows the last table")
    return network.circuit()


def _scope(words: _Words, factor: int, count: int) -> list[int]:
    scope: dict[int, None] = {}
    for _ in range(words.count(f"the size of the scope of factor {factor}")):
        variable = words.count(f"a variable of factor {factor}")
        if variable >= count:
            raise words.error(f"there is no variable {variable}: they are 0 to {count - 1}")
        if variable in scope:
            raise words.error(f"factor {factor} names variable {variable} twice")
        scope[variable] = None
    return list(scope)


def read_evidence(request: Request) -> dict[str, str]:
    """`COUNT {VARIABLE STATE}`. Until 2010, the number of such samples came first."""
    words = _Words(request)
    if len(words._words) % 2 == 0 and words.count("the number of observed variables") != 1:
        raise words.error("expected one sample, `COUNT {VARIABLE STATE}`")
    given: dict[str, str] = {}
    for _ in range(words.count("the number of observed variables")):
        variable = str(words.count("an observed variable"))
        given[variable] = str(words.count(f"the state of variable {variable}"))
    if words.remain():
        raise words.error(f"{shown(words.take(1, '')[0])} follows the last observation")
    return given
