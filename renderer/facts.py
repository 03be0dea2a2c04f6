"""What a plain HTML parser finds in a page: title, canonical, robots, offers and the like."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import lxml.html
import orjson
from lxml.etree import ParserError
from lxml.html import HtmlElement

from protos.render_pb2 import Facts, ProductOffer
from renderer.links import resolve

MAX_TEXT = 500
MAX_ITEMS = 200

# A word, or a character of a script that is written without spaces.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_UNSEEN = "//script|//style|//noscript|//template|//body//*[@hidden]"
_CANONICAL_LINK = re.compile(r"<([^>]*)>[^,]*;\s*rel=\"?canonical\b", re.IGNORECASE)
_FOR_ONE_CRAWLER = re.compile(r"\s*(?!max-|unavailable_after|googlebot\s*:)[\w-]+\s*:", re.I)


def parse_html(html: bytes) -> HtmlElement:
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    try:
        return lxml.html.document_fromstring(html, parser)
    except ParserError:
        return lxml.html.Element("html")


def read_facts(html: bytes, url: str, headers: Sequence[tuple[str, str]] = ()) -> Facts:
    page = parse_html(html)
    base = next((resolve(url, href) for href in page.xpath("//base/@href")), None) or url
    robots = [
        tag.get("content", "")
        for tag in page.iter("meta")
        if tag.get("name", "").lower() in ("robots", "googlebot")
    ] + [value for name, value in headers if name == "X-Robots-Tag"]
    canonicals = [resolve(base, link.get("href", "")) for link in _links(page, "canonical")] + [
        resolve(url, found)
        for name, value in headers
        if name == "Link"
        for found in _CANONICAL_LINK.findall(value)
    ]
    alternates = {
        language[:MAX_TEXT]: target
        for link in _links(page, "alternate")[:MAX_ITEMS]
        if (language := link.get("hreflang")) and (target := resolve(base, link.get("href", "")))
    }
    offers = [offer for data in _structured_data(page) for offer in _offers(data)][:MAX_ITEMS]
    for unseen in page.xpath(_UNSEEN):
        unseen.drop_tree()
    return Facts(
        title=_text_of(page, "//title[not(ancestor::svg)]"),
        canonical=next(filter(None, canonicals), ""),
        robots=", ".join(filter(None, map(str.strip, robots)))[:MAX_TEXT],
        noindex=any(map(_forbids_indexing, robots)),
        lang=page.get("lang", "")[:MAX_TEXT],
        hreflang=alternates,
        h1=_text_of(page, "//h1"),
        offers=offers,
        words=sum(len(_WORD.findall(" ".join(body.itertext()))) for body in page.iter("body")),
    )


def _links(page: HtmlElement, relation: str) -> list[HtmlElement]:
    links = page.iterfind("head//link[@href]")
    return [link for link in links if relation in link.get("rel", "").lower().split()]


def _text_of(page: HtmlElement, path: str) -> str:
    return " ".join(page.xpath(f"string({path})").split())[:MAX_TEXT]


def _forbids_indexing(directives: str) -> bool:
    if _FOR_ONE_CRAWLER.match(directives):
        return False
    # "none" alone means noindex, but not as a value, as in "max-image-preview: none".
    text = re.sub(r"max-[\w-]+\s*:\s*\S+", "", directives.lower())
    return bool(re.search(r"\b(noindex|none)\b", text))


def _structured_data(page: HtmlElement) -> Iterator[Any]:
    for script in page.iter("script"):
        if script.get("type", "").lower().startswith("application/ld+json"):
            try:
                yield orjson.loads(script.text or "")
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
