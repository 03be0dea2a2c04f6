"""Whether a page's own offers disagree with the origin's."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from control.probe.watches.fields import number_of
from protos.render_pb2 import ProductOffer

WITHDRAWN = ProductOffer(availability="(withdrawn)")

_PRICE_NAME = re.compile(r"price|amount|cost", re.IGNORECASE)
_AVAILABILITY = {"true": "instock", "false": "outofstock"}
_NOT_LETTERS = re.compile(r"[^a-z]")


def disagreement(page: Sequence[ProductOffer], origin: Sequence[ProductOffer]) -> str:
    """Say how the offers differ, if they do. With no SKU in common, one that agrees is enough."""
    if not (page and origin):
        return ""
    if len(page) == len(origin) == 1 and _agree(page[0], origin[0]):
        return ""
    by_sku: dict[str, list[ProductOffer]] = {}
    for offer in origin:
        by_sku.setdefault(offer.sku, []).append(offer)
    paired = [([offer], by_sku[offer.sku]) for offer in page if offer.sku and offer.sku in by_sku]
    for ours, theirs in paired or [(list(page), list(origin))]:
        if not any(_agree(a, b) for a in ours for b in theirs):
            return f"the page offers {_in_words(ours[0])}, and the origin {_in_words(theirs[0])}"
    return ""


def prices_shown(page: Sequence[ProductOffer]) -> set[Decimal]:
    return {amount for offer in page for amount in _amounts(offer.price)}


def find_price_fields(fields: Mapping[str, list[Any]], shown: set[Decimal]) -> list[int]:
    """Return the fields of an answer that the page took a price from."""
    return [
        number_of(name)
        for name, values in fields.items()
        if shown
        and _PRICE_NAME.search(name)
        and any(not shown.isdisjoint(_amounts(str(value))) for value in values)
    ]


def offers_in(fields: Mapping[str, list[Any]], numbers: Collection[int]) -> list[ProductOffer]:
    """Return every price that those fields state now."""
    prices = [str(v) for name in fields if number_of(name) in numbers for v in fields[name]]
    return [ProductOffer(price=price) for price in dict.fromkeys(prices)]


def _agree(ours: ProductOffer, theirs: ProductOffer) -> bool:
    """Compare what both offers state."""
    if theirs.availability == WITHDRAWN.availability:
        return False
    if ours.price != theirs.price:
        shown, stated = _amounts(ours.price), _amounts(theirs.price)
        if shown and stated and shown[0] not in stated:
            return False
    if ours.currency and theirs.currency and ours.currency != theirs.currency:
        return False
    if ours.availability and theirs.availability:
        return _availability(ours.availability) == _availability(theirs.availability)
    return True


def _amounts(price: str) -> tuple[Decimal, ...]:
    """Return the amounts that a price may mean, since APIs often count in cents."""
    try:
        amount = Decimal(price)
        if not amount.is_finite() or abs(amount.adjusted()) > 20:
            return ()
    except InvalidOperation:
        return ()
    return (amount, amount / 100) if price.isdecimal() else (amount,)


def _availability(text: str) -> str:
    word = _NOT_LETTERS.sub("", text.rpartition("/")[2].lower())
    return _AVAILABILITY.get(word, word)


def _in_words(offer: ProductOffer) -> str:
    return " ".join(filter(None, (offer.price, offer.currency, offer.availability)))[:100]
