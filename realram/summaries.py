"""Short summaries, as tables for a notebook."""

from collections.abc import Iterable, Iterator
from html import escape
from itertools import islice
from typing import Any

from flint import arb

from circuits.support.rationals import to_rational

SHOWN = 12  # entries of a list, or rows of a kind: a summary should fit a notebook's cell
_LONGEST_NUMBER = 60  # characters; a longer fraction is of no use to the eye


def html_table(rows: Iterable[tuple[str, str]]) -> str:
    """A table of headings and their texts.

    >>> "a &lt; b" in html_table([("test", "a < b")])
    True
    """
    cell = '<{0} style="text-align: left; white-space: pre-wrap">{1}</{0}>'.format
    body = (f"<tr>{cell('th', escape(head))}{cell('td', escape(text))}</tr>" for head, text in rows)
    # The classes keep MathJax from reading dollar signs as formulas.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(body)}</table>'


def abridged(value: Any) -> str:
    """A number, or nested lists of numbers, with what is long cut short.

    >>> from fractions import Fraction
    >>> abridged([Fraction(1, 3), Fraction(1, 3**200)])
    '[1/3, ≈ 3.76486e-96]'
    """
    if isinstance(value, list | tuple):
        separator = ",\n " if value and isinstance(value[0], list) else ", "
        return f"[{separator.join(first_few(map(abridged, value), len(value)))}]"
    number = to_rational(value)
    if 0.3 * (number.p.bit_length() + number.q.bit_length()) < _LONGEST_NUMBER:  # digits in a bit
        return str(number)
    return f"≈ {arb(number).str(6, radius=False)}"


def first_few(texts: Iterable[str], count: int) -> Iterator[str]:
    """The first of `count` texts, and then how many are left out."""
    yield from islice(texts, SHOWN)
    if count > SHOWN:
        yield f"… and {count - SHOWN:,} more"
