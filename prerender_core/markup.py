"""HTML and the offers in its JSON-LD, read alike in a snapshot and in the origin's document."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import lxml.html
import orjson
from lxml.etree import ElementDefaultClassLookup, ParserError, strip_elements
from lxml.html import HtmlElement

from protos.render_pb2 import ProductOffer

MAX_TEXT = 500
MAX_ITEMS = 200

_NOT_CONTENT = ("head", "script", "style", "noscript", "template", "header", "nav", "footer")
_LONGEST_NOTICE = 24

# lxml.html would call Python to choose a class for each element that is looked at.
_ONE_CLASS = ElementDefaultClassLookup(element=HtmlElement)


type Html = bytes | HtmlElement
"""A page's bytes, or the page parsed, where it has several readers."""


def parse_html(html: Html) -> HtmlElement:
    """Return a tree that the caller may change. Copying one costs a quarter of parsing it."""
    if not isinstance(html, bytes | bytearray):
        return deepcopy(html)
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    parser.set_element_class_lookup(_ONE_CLASS)
    try:
        return lxml.html.document_fromstring(html, parser)
    except ParserError:
        return lxml.html.Element("html")


def is_empty_shell(html: bytes) -> bool:
    """Say whether a document has nothing to read without scripts, beyond a word like "Loading"."""
    page = parse_html(html)
    strip_elements(page, *_NOT_CONTENT, with_tail=False)
    text = " ".join(page.text_content().split())
    has_heading = any(heading.text_content().strip() for heading in page.iter("h1", "h2"))
    return len(text) <= _LONGEST_NOTICE and not (has_heading or re.search(r"\d", text))


def read_offers(page: HtmlElement) -> list[ProductOffer]:
    return [offer for data in _structured_data(page) for offer in _offers(data)][:MAX_ITEMS]


def json_ld_blocks(page: HtmlElement) -> Iterator[str]:
    for script in page.iter("script"):
        if script.get("type", "").lower().startswith("application/ld+json"):
            yield script.text or ""


def _structured_data(page: HtmlElement) -> Iterator[Any]:
    for block in json_ld_blocks(page):
        try:
            yield orjson.loads(block)
        except orjson.JSONDecodeError:
            continue


def _offers(data: Any) -> Iterator[ProductOffer]:
    """In document order. An offer without a SKU takes that of the product around it."""
    waiting = [(data, "", False)]
    while waiting:
        node, sku, is_offer = waiting.pop()
        if isinstance(node, list):
            waiting += [(item, sku, is_offer) for item in reversed(node)]
        elif isinstance(node, dict):
            sku = _scalar(node.get("sku")) or sku
            is_offer = is_offer or re.search(r"Offer\b", str(node.get("@type"))) is not None
            if is_offer and "offers" not in node and (offer := _offer(node, sku)):
                yield offer
            waiting += [(value, sku, name == "offers") for name, value in reversed(node.items())]


def _offer(node: dict[str, Any], sku: str) -> ProductOffer | None:
    details = node.get("priceSpecification")
    details = details[0] if isinstance(details, list) and details else details
    fields = (details if isinstance(details, dict) else {}) | node
    price = _scalar(fields.get("price", fields.get("lowPrice")))
    availability = _scalar(fields.get("availability")).rpartition("/")[2]
    if not (price or availability):
        return None
    currency = _scalar(fields.get("priceCurrency"))
    return ProductOffer(sku=sku, price=price, currency=currency, availability=availability)


def _scalar(value: object) -> str:
    return str(value).strip()[:MAX_TEXT] if isinstance(value, str | int | float) else ""
