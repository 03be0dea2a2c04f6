"""Figures and complaints as people read them."""

from collections.abc import Collection
from difflib import get_close_matches

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """The largest unit and the next, such as `3h 20m`."""
    left = round(seconds)
    parts: list[str] = []
    for unit, length in _UNITS:
        amount, left = divmod(left, length)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(parts[:2]).strip() or "0s"


def no_such(kind: str, name: str, known: Collection[str]) -> str:
    [nearest] = get_close_matches(name, known, n=1, cutoff=0)
    return f"there is no {kind} {name!r}; did you mean {nearest}?"


def one_line(text: str, most: int = 500) -> str:
    """Make a page's own words fit for a header, a log line and any database."""
    if text.isprintable():
        return text[:most].strip()
    return "".join(c if c.isprintable() else " " for c in text[:most]).strip()
