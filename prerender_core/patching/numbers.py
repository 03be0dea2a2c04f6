"""How a page writes a number, and how one is read from a text."""

import re
from decimal import ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import lru_cache
from itertools import product
from typing import NamedTuple

AS_SENT = "as sent"
"""The name of the format that copies the answer's own spelling."""

NUMBER = r"[0-9]+(?:(?:[.,'’]|\u00a0|\u202f)[0-9]+| [0-9]{3}(?![0-9]))*"  # noqa: RUF001
_PLAIN = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,20})?")
_WRITTEN = re.compile(
    r"([0-9]{1,15}|[1-9][0-9]{0,2}([^0-9])(?:[0-9]{2,3}\2){0,4}[0-9]{3})(?:([.,])([0-9]{1,4}))?"
)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SEPARATORS = (",", ".", " ", "\u00a0", "\u202f", "'", "\u2019")


class NumberFormat(NamedTuple):
    """One way to write a number. It yields only digits and separators, which need no escaping."""

    decimals: str = "2"
    """A count; `trimmed` of zeros; two `if any`; or a part alone, which
    is `whole` or `cents`."""
    point: str = "."
    separator: str = ""
    grouping: str = "threes"
    """Or `from five` digits on, as in Spanish, or `indian`."""
    shift: int = 0
    """2 if the field counts in cents."""

    @property
    def name(self) -> str:
        return "|".join(map(str, self))

    def write(self, number: Decimal) -> str:
        number = number.scaleb(-self.shift)
        if self.decimals in ("0", "whole"):
            rounding = ROUND_HALF_UP if self.decimals == "0" else ROUND_FLOOR
            return self._grouped(f"{number.to_integral_value(rounding):f}")
        whole, _, fraction = f"{number:f}".partition(".")
        fraction = fraction.rstrip("0")
        match self.decimals:
            case "cents":
                return fraction.ljust(2, "0")
            case "if any":
                fraction = fraction and fraction.ljust(2, "0")
            case "1" | "2" | "3" | "4":
                fraction = fraction.ljust(int(self.decimals), "0")
        return self._grouped(whole) + (self.point + fraction if fraction else "")

    def _grouped(self, digits: str) -> str:
        if not self.separator or len(digits) < (5 if self.grouping == "from five" else 4):
            return digits
        size = 2 if self.grouping == "indian" else 3
        groups = [digits[max(end - size, 0) : end] for end in range(len(digits) - 3, 0, -size)]
        return self.separator.join([*reversed(groups), digits[-3:]])


def _every_format() -> dict[str, NumberFormat]:
    groupings = [("", "threes"), *product(_SEPARATORS, ("threes", "from five")), (",", "indian")]
    formats = [
        NumberFormat(decimals, point, separator, grouping, shift)
        for shift, decimals, point, (separator, grouping) in product(
            (0, 2), ("trimmed", "2", "if any", "3", "4", "0", "whole"), ".,", groupings
        )
        if (point == "." if decimals in ("0", "whole") else point != separator)
    ]
    formats += [NumberFormat("cents", shift=shift) for shift in (0, 2)]
    return {each.name: each for each in formats}


FORMATS = _every_format()
"""By name. Of those that fit a trial's numbers, the first is taken."""


@lru_cache(maxsize=4096)
def read_number(text: str, is_text: bool) -> tuple[Decimal, NumberFormat] | None:
    """Return the number that a text spells, and the format that it is probably in."""
    if _PLAIN.fullmatch(text) and not (is_text and _THOUSANDS.fullmatch(text)):
        return Decimal(text), NumberFormat(_decimals_like(text.partition(".")[2]))
    if (found := _WRITTEN.fullmatch(text)) is None:
        return None
    whole, separator, point, fraction = found.groups("")
    if _THOUSANDS.fullmatch(text):
        whole, separator, point, fraction = text, point, "", ""
    if point and point == separator:
        return None
    number = Decimal(whole.replace(separator, "") + (f".{fraction}" if fraction else ""))
    point = point or ("," if separator == "." else ".")
    return number, NumberFormat(_decimals_like(fraction), point, separator)


def _decimals_like(fraction: str) -> str:
    return {0: "if any", 1: "trimmed"}.get(len(fraction), str(min(len(fraction), 4)))
