"""The values that a field is given in an experiment."""

import re
from collections.abc import Collection
from enum import Enum, auto
from typing import Any

from prerender_core.inputs.answers import field_number
from prerender_core.inputs.data import LENGTH, Visitor

_NUMERIC = re.compile(r"-?\d{1,15}(\.\d+)?")
_DATE = re.compile(r"(\$D)?\d{4}(?=-\d\d-\d\d)")
_NEXT_DIGIT = str.maketrans("0123456789abcxyzABCXYZ", "1234567890bcayzxBCAYZX")


class Alteration(Enum):
    """In the order that they are tried. Those that usually move the most come first."""

    HUGE = auto()
    ONE = auto()
    ZERO = auto()
    NEGATED = auto()
    TENFOLD = auto()
    NULL = auto()


def altering(kind: str, fields: Collection[int], alteration: Alteration) -> Visitor:
    """Return a visitor that alters these fields of one kind of input."""

    def visit(name: str, value: Any, _: int) -> Any:
        number = field_number(kind, name)
        if number not in fields or value is None:
            return value
        if name.endswith(LENGTH):
            return {Alteration.NULL: 0, Alteration.TENFOLD: 2 * value}.get(alteration, value)
        return altered(value, alteration, salt=number % 89)

    return visit


def altered(value: Any, alteration: Alteration, salt: int) -> Any:
    """Return another value of the same type. The salt keeps two equal fields from staying equal."""
    if alteration is Alteration.NULL:
        return None
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return _altered_number(value, alteration, salt)
    if found := _NUMERIC.fullmatch(value):
        if not found[1]:
            return str(_altered_number(int(value), alteration, salt))
        return f"{_altered_number(float(value), alteration, salt):.{len(found[1]) - 1}f}"
    if alteration is Alteration.ZERO:
        return ""
    if date := _DATE.match(value):
        year = "2096" if alteration in (Alteration.HUGE, Alteration.TENFOLD) else "1996"
        return (date[1] or "") + year + value[date.end() :]
    return value.translate(_NEXT_DIGIT) + "q"


def _altered_number(number: float, alteration: Alteration, salt: int) -> float:
    match alteration:
        case Alteration.HUGE:
            new = abs(number) * 3 + 1_000_003 * (salt + 1)
        case Alteration.ONE:
            new = 2 if number == 1 else 1
        case Alteration.ZERO:
            new = 0
        case Alteration.NEGATED:
            new = -number or -1
        case _:
            new = number * 10 or 10
    # JSON has no room for more, and a script would round it anyway.
    return type(number)(max(-(2**53), min(new, 2**53)))
