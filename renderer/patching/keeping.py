"""Which of a render's values are kept, so that a patch can find them in the page later."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from prerender_core.inputs.answers import ParsedAnswer, field_number
from prerender_core.inputs.prices import CURRENCY, is_price_name
from prerender_core.patching.numbers import read_number
from prerender_core.patching.places import is_read
from prerender_core.patching.values import (
    AMOUNT,
    AVAILABILITY,
    COUNT,
    DISCOUNT,
    numbers_of,
    read_values,
)
from protos.inputs_pb2 import Input
from protos.patching_pb2 import FieldValues

# A page with more keeps its shortest fields, and a move of any other field needs a render.
MAX_FIELDS = 40
MAX_VALUES = 400

_STOCK = re.compile(r"stock|inventory|availab|quantity|qty|sold_?out|purchasable|buyable", re.I)
_NO_PRICE = re.compile(
    r"(?:\bid|_id|Id|\)|[Cc]ount|[Ww]idth|[Hh]eight|[Ww]eight|class|className|style|\.d|points)$"
    r"|[Rr]ating|[Ss]core|[Vv]ersion"
)
# It spares reading every date, id and URL of an answer.
_MAY_HOLD_AN_AMOUNT = re.compile(rf"\A-?[^A-Za-z/-]+\Z|[.,][0-9]{{2}}|%|{CURRENCY}")
_DIGIT = re.compile(r"[0-9]")
_MONEY = re.compile(r"[0-9]+\.[0-9]{2}")
_PAIRS = (
    ("in_stock", "out_of_stock"),
    ("in-stock", "out-of-stock"),
    ("in stock", "out of stock"),
    ("instock", "outofstock"),
    ("available", "unavailable"),
)
_SPELLINGS = (str.lower, str.upper, str.capitalize, str.title)
KEYWORDS = [
    *((spell(yes), spell(no)) for yes, no in _PAIRS for spell in _SPELLINGS),
    *(
        (f"{prefix}InStock", f"{prefix}OutOfStock")
        for prefix in ("", "http://schema.org/", "https://schema.org/")
    ),
    ("inStock", "outOfStock"),
]
"""The words for a product that is available, each with the word for one that is not."""
_IS_KEYWORD = frozenset(word for pair in KEYWORDS for word in pair)


def keep_values(inputs: Sequence[tuple[Input, ParsedAnswer]], prices: Collection[str]) -> None:
    """Add the kept values to a render's inputs. `prices` are those of its snapshot."""
    shown = {number[0] for price in prices if (number := read_number(price, True))}
    shown |= {number.scaleb(2) for number in shown if number >= 1}
    # Two inputs of one kind share their fields, so a slot could not tell which of them it shows.
    kinds = Counter(made.kind for made, answer in inputs if answer.fields)
    named = [
        (made, name, kept)
        for made, answer in inputs
        if made.repeat != Input.REPEAT_NEVER and kinds[made.kind] == 1
        for name, values in answer.fields.items()
        if (kept := _kept(field_number(made.kind, name), name, values, shown)) and kept.values
    ]
    # A whole number may equal a price by chance, so it counts only where nothing else could be one.
    has_names = any(is_price_name(name) for _, name, _ in named)
    found = [
        (made, kept)
        for made, name, kept in named
        if not (has_names and _is_bare_integer(name, kept))
    ]
    room = MAX_VALUES
    for made, kept in sorted(found, key=lambda pair: len(pair[1].values))[:MAX_FIELDS]:
        if (room := room - len(kept.values)) >= 0:
            made.kept.append(kept)


def _kept(field: int, name: str, values: list[Any], shown: set[Decimal]) -> FieldValues | None:
    is_stock = _STOCK.search(name.rpartition(".")[2]) is not None
    if len(values) == 1 and (values[0] in _IS_KEYWORD or (is_stock and type(values[0]) is bool)):
        return read_values(field, AVAILABILITY, values)
    if is_stock and all(str(value).isdecimal() for value in values):
        return read_values(field, COUNT, values)
    is_price = is_price_name(name) or all(_is_money(value) for value in values)
    if not is_read(name) or (_NO_PRICE.search(name) and not name.endswith("iscount")):
        return None
    if not any(map(_MAY_HOLD_AN_AMOUNT.search, filter(_DIGIT.search, map(str, values)))):
        return None
    kept = read_values(field, AMOUNT, values)
    is_discount = kept.is_text and any(DISCOUNT.search(str(value)) for value in values)
    return kept if is_price or is_discount or not shown.isdisjoint(numbers_of(kept)) else None


def _is_bare_integer(name: str, kept: FieldValues) -> bool:
    is_whole = all(text.isdecimal() for text in kept.values)
    return kept.kind == AMOUNT and is_whole and not (kept.is_text or is_price_name(name))


def _is_money(value: Any) -> bool:
    return type(value) is str and _MONEY.fullmatch(value) is not None
