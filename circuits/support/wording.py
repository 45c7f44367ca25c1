"""Phrases that many messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


def shown(text: str) -> str:
    """A user's text, short and quoted."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    folded = {other.casefold(): other for other in known}
    near = get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return f"; did you mean '{folded[near[0]]}'?" if near else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
