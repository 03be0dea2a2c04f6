"""The values of an answer that are kept for a patch: prices, stock counts and availability."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any
from zlib import crc32

from prerender_core.inputs.prices import CURRENCY
from prerender_core.patching.numbers import NUMBER, read_number
from protos.inputs_pb2 import Input
from protos.patching_pb2 import FieldValues

type KeptValues = dict[int, FieldValues]
"""By field."""

AMOUNT, COUNT, AVAILABILITY = (
    FieldValues.KIND_AMOUNT,
    FieldValues.KIND_COUNT,
    FieldValues.KIND_AVAILABILITY,
)

DISCOUNT = re.compile(r"(?:(?<![0-9])[-\u2212]|save )([0-9]+)\s?%|([0-9]+)\s?% off", re.IGNORECASE)

_NUMBER = re.compile(NUMBER)
_CURRENCY_BEFORE = re.compile(rf"{CURRENCY}\s?\Z")
_CURRENCY_AFTER = re.compile(rf"\s?{CURRENCY}")
_TWO_DECIMALS = re.compile(r"[.,][0-9]{2}\Z")
_MARK = "\0"


def read_values(
    field: int, kind: "FieldValues.Kind.ValueType", values: Sequence[Any]
) -> FieldValues:
    """Split a field's values into what a patch can write and the rest, which has to stay."""
    if kind == AVAILABILITY:
        return FieldValues(field=field, kind=kind, values=map(repr, values))
    found: list[str] = []

    def take(text: str) -> str:
        found.append(text)
        return _MARK

    rest = [replace_numbers(value, take, is_count=kind == COUNT) for value in values]
    # A number that has become a string is added and compared in another way.
    types = [type(value) is str for value in values]
    return FieldValues(
        field=field,
        kind=kind,
        values=found,
        rest=crc32(repr((rest, types)).encode()),
        is_text=any(types),
    )


def replace_numbers(value: Any, replace: Callable[[str], str], *, is_count: bool = False) -> Any:
    """Return a value as text, with each amount replaced. Return it as it is if it has none.

    A price of zero is no amount: pages treat it as free, or as not set.
    """
    if type(value) not in (str, int, float):
        return value
    text = str(value)

    def one(found: re.Match[str]) -> str:
        number = read_number(found[0], type(value) is str)
        is_taken = number and (number[0] or is_count) and _is_amount(found)
        return replace(found[0]) if is_taken else found[0]

    if type(value) is not str and not _NUMBER.fullmatch(text):
        return value
    return _NUMBER.sub(one, text)


def _is_amount(found: re.Match[str]) -> bool:
    text, start, end = found.string, found.start(), found.end()
    discounts = DISCOUNT.finditer(text, max(start - len("save "), 0), end + len(" % off"))
    return bool(
        end - start == len(text)
        or _TWO_DECIMALS.search(found[0])
        or _CURRENCY_AFTER.match(text, end)
        or _CURRENCY_BEFORE.search(text, max(start - 5, 0), start)
        or any(start in (each.start(1), each.start(2)) for each in discounts)
    )


def numbers_of(kept: FieldValues) -> list[Decimal]:
    read = (read_number(text, kept.is_text) for text in kept.values[:])
    return [each[0] for each in read if each]


def kept_values(inputs: Iterable[Input]) -> KeptValues:
    return {each.field: each for made in inputs for each in made.kept[:]}


def shape_of(kept: KeptValues) -> int:
    """Return a checksum of which fields a page has values for, and which of them have several."""
    shape = sorted((field, each.kind, len(each.values) > 1) for field, each in kept.items())
    return crc32(repr(shape).encode()) if shape else 0
