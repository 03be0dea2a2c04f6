"""What is wrong with a page's JSON-LD: blocks that do not parse, and its Product's offers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import orjson
from lxml.html import HtmlElement

from prerender_core.markup import json_ld_blocks
from protos.details_pb2 import PriceMismatch

MAX_ERRORS = 5
MAX_NUMBERS = 5000

_PRODUCT = re.compile(r"\b(Product(Group|Model)?|IndividualProduct)\b")
_PROPERTIES = ("@type", "price", "lowPrice", "highPrice", "priceCurrency", "availability")
# Stands for an offer that is only named here, and stands elsewhere in the graph.
_ELSEWHERE = "@reference"
_PLAIN_PRICE = re.compile(r"\d{1,15}(\.\d{1,9})?")
_SYMBOLS = r"[$€£¥₹₩₽₺₪฿₫₴₱円元]|\b(?:zł|kr|Kč|Ft|lei)\b"
# Digits, with what shops put between thousands and before cents, which may be an element apart.
_NUMBER = re.compile(r"\d+(?:(?: ?[.,'\u2019] ?| )\d+){0,5}")
_CENTS = re.compile(r"(.*\d)\D+(\d{1,2})")


class StructuredData(NamedTuple):
    errors: list[str]
    stated: defaultdict[str, list[str]]
    """Some properties of the page's own Products, their variants and their offers, with values.

    The entries of a list and related products are left out. The rest is taken together, because a
    reviews widget may add a second Product that has no offers.
    """

    @property
    def prices(self) -> list[str]:
        return [price for name in ("price", "lowPrice", "highPrice") for price in self.stated[name]]


def read_structured_data(page: HtmlElement) -> StructuredData:
    found = StructuredData([], defaultdict(list))
    for block in filter(str.strip, json_ld_blocks(page)):
        try:
            data = orjson.loads(block)
        except orjson.JSONDecodeError as error:
            if len(found.errors) < MAX_ERRORS:
                found.errors.append(error.msg)
            continue
        subjects = _objects(data, ("@graph", "mainEntity"))
        products = [it for it in subjects if _PRODUCT.search(str(it.get("@type")))]
        for node in _objects(products, ("hasVariant", "offers", "priceSpecification")):
            if "@id" in node and node.keys() <= {"@id", "@type"}:
                found.stated[_ELSEWHERE].append(str(node["@id"]))
            for name in _PROPERTIES:
                if text := _text_of(node.get(name)):
                    found.stated[name].append(text)
    return found


def product_gaps(data: StructuredData) -> list[str]:
    """Name what none of a Product's offers states."""
    stated = data.stated
    if not stated["@type"] or stated[_ELSEWHERE]:
        return []
    needed = {
        "price": data.prices,
        "currency": stated["priceCurrency"],
        "availability": stated["availability"],
    }
    return [name for name, values in needed.items() if not values]


def price_mismatch(data: StructuredData, text: str) -> PriceMismatch | None:
    """Compare offers with a page's visible text. Any reading of any number there may agree."""
    prices = list(filter(_PLAIN_PRICE.fullmatch, data.prices))
    if not prices:
        return None
    offered = set(map(Decimal, prices))
    codes = [code for code in data.stated["priceCurrency"][:1] if re.fullmatch("[A-Z]{3}", code)]
    currency = "|".join([_SYMBOLS, *(rf"\b{code}\b" for code in codes)])
    before, after = re.compile(f"(?:{currency}) ?$"), re.compile(f" ?(?:{currency})")
    shown = ""
    for number in islice(_NUMBER.finditer(text), MAX_NUMBERS):
        if not offered.isdisjoint(_readings(number[0])):
            return None
        start, end = number.span()
        if not shown and (sign := before.search(text, max(0, start - 4), start)):
            shown = text[sign.start() : end]
        elif not shown and (sign := after.match(text, end)):
            shown = text[start : sign.end()]
    written = " ".join([prices[0], *codes])
    return PriceMismatch(offered=written, shown=shown[:40]) if shown else None


def _readings(number: str) -> Iterator[Decimal]:
    """Yield each amount that this may mean. A space may group thousands, or part two numbers."""
    words = re.sub(r" ?([.,]) ?", r"\1", number).split()
    runs = [words[start:end] for end in range(len(words) + 1) for start in range(end)]
    for written in (*map(" ".join, runs), *(word.strip(".,") for word in number.split())):
        if digits := re.sub(r"\D", "", written):
            if cents := _CENTS.fullmatch(written):
                yield Decimal(digits).scaleb(-len(cents[2]))
            else:
                yield Decimal(digits)
                if re.fullmatch(r"\d+[.,]\d{3}", written):  # dinars have three decimals
                    yield Decimal(digits).scaleb(-3)


def _objects(data: Any, inside: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield the objects in `data`, and those that they hold under these names, in order."""
    waiting = [data]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += reversed(node)
        elif isinstance(node, dict):
            yield node
            waiting += [node.get(name) for name in reversed(inside)]


def _text_of(value: object) -> str:
    return "" if value in (None, [], {}) else str(value).strip()
