"""What a crawler reads in a snapshot, and which of an answer's values it quotes."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from zlib import crc32

from prerender_core.inputs.answers import ParsedAnswer, is_text
from prerender_core.inputs.data import CODE
from prerender_core.inputs.documents import STRUCTURE
from prerender_core.inputs.prices import is_price_name, prices_in
from prerender_core.patching.values import DISCOUNT

# Fewer digits than this, or fewer letters, could stand in a page by chance.
DISTINCTIVE_DIGITS = 3
DISTINCTIVE_LETTERS = 4
# Looking for a text inside another is slow, so only a field's first values get that.
VALUES_SEARCHED = 2

_NUMBER = re.compile(r"\d+(?:[.,\u00a0\u202f']\d+)*")
_NOT_DIGITS = re.compile(r"\D+")
_NUMERIC = re.compile(r"-?\d+(?:\.\d+)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?")
_GENERATED = re.compile(r"(?=\D*\d)[\w+/=:.-]{12,}")
_READ_ATTRIBUTES = ("@href", "@src", "@srcset", "@alt", "@datetime")
_READ_META = re.compile(r"meta\.(?:description|robots|keywords|\w+:).*@content|.*price.*@content")


class SnapshotContent:
    """A snapshot's fields. An empty one stands for a render that made no page."""

    def __init__(self, html: bytes) -> None:
        self._page = ParsedAnswer(200, [("content-type", "text/html")], html, is_document=True)
        self._fields = {name: values for name, values in self._page.fields.items() if name != CODE}

    @cached_property
    def prices(self) -> list[str]:
        """The prices in the text, and in fields that are named like one."""
        named = (
            str(value)
            for name, values in self._fields.items()
            if not is_text(name) and is_price_name(name)
            for value in values
        )
        return [*self._page.prices, *filter(_NUMERIC.fullmatch, named)]

    @property
    def priced_elements(self) -> dict[str, int]:
        """Count the prices and percentages in the text of each kind of element that has any."""
        texts = {n: " | ".join(map(str, v)) for n, v in self._fields.items() if is_text(n)}
        counts = {
            n: len(prices_in(text)) + len(DISCOUNT.findall(text)) for n, text in texts.items()
        }
        return {name: count for name, count in counts.items() if count}

    @property
    def elements(self) -> set[str]:
        return set(self._fields.get(STRUCTURE, [""])[0].split(" "))

    @cached_property
    def checksum(self) -> int:
        """A checksum of the text, links and structured data. A new build's classes do not count."""
        read = (values for name, values in self._fields.items() if _is_read(name))
        texts = sorted(str(value) for values in read for value in values)
        return crc32(_TIME_OF_DAY.sub("", "\n".join(texts)).encode())

    def is_like(self, other: "SnapshotContent") -> bool:
        """Compare every field but those that only hold a generated id or the time of day."""
        ours, theirs = self._fields, other._fields
        return all(
            name in self._generated or _timeless(ours.get(name)) == _timeless(theirs.get(name))
            for name in ours.keys() | theirs.keys()
            if ours.get(name) != theirs.get(name)
        )

    def has(self, name: str, values: Sequence[Any]) -> bool:
        """Return whether a field of the document has passed into the snapshot as it was."""
        return self._fields.get(name) == values and name not in self._generated

    def quotes(self, values: Sequence[Any]) -> bool:
        """Return whether any of a field's values is distinctive and stands in the snapshot."""
        for index, value in enumerate(values):
            if digits := digits_of(value):
                if len(digits) >= DISTINCTIVE_DIGITS and digits in self._numbers:
                    return True
            elif (
                isinstance(value, str)
                and len(value) >= DISTINCTIVE_LETTERS
                and (value in self._texts or (index < VALUES_SEARCHED and value in self._text))
            ):
                return True
        return False

    def quoted_prices(self, name: str, values: Sequence[Any]) -> list[str]:
        """Return those of a field's values that stand in the snapshot as a price."""
        shortest = 1 if is_price_name(name) else DISTINCTIVE_DIGITS
        found = ((value, digits_of(value)) for value in values)
        return [str(v) for v, digits in found if len(digits) >= shortest and digits in self._prices]

    @cached_property
    def _generated(self) -> set[str]:
        """Attributes such as `data-request-id`, which pass into a snapshot and tell nothing."""
        return {
            name
            for name, values in self._fields.items()
            if "@" in name
            and not _is_read(name)
            and all(_GENERATED.fullmatch(str(value)) for value in values)
        }

    @cached_property
    def _texts(self) -> set[str]:
        shown = (values for name, values in self._fields.items() if name not in self._generated)
        return {str(value) for values in shown for value in values}

    @cached_property
    def _text(self) -> str:
        read = (values for name, values in self._fields.items() if _is_read(name))
        return "\n".join(str(value) for values in read for value in values)

    @cached_property
    def _numbers(self) -> set[str]:
        return set(map(significant_digits, set(_NUMBER.findall(self._text))))

    @cached_property
    def _prices(self) -> set[str]:
        return set(map(significant_digits, self.prices))


def digits_of(value: Any) -> str:
    """Return the significant digits of a number or a numeric string, and nothing of the rest."""
    is_number = type(value) in (int, float) or (type(value) is str and _NUMERIC.fullmatch(value))
    return significant_digits(str(value)) if is_number else ""


def significant_digits(number: str) -> str:
    """Return the same digits for 121.5, 12150 cents and "121,50"."""
    return (number if number.isdigit() else _NOT_DIGITS.sub("", number)).strip("0")


def _is_read(name: str) -> bool:
    is_read_attribute = name.endswith(_READ_ATTRIBUTES) or _READ_META.fullmatch(name) is not None
    return is_text(name) or is_read_attribute or name.startswith("json-ld")


def _timeless(values: list[Any] | None) -> str:
    return _TIME_OF_DAY.sub("", repr(values))
