"""The whole Markdown text of a page: front matter, main content and offers."""

import json
import re

from lxml.html import HtmlElement

from prerender_core.links import resolve
from prerender_core.markup import MAX_TEXT, Html, parse_html
from protos.render_pb2 import Facts
from renderer.markdown.blocks import Blocks, heading, table
from renderer.markdown.formulae import replace_formulae
from renderer.markdown.inline import HINT, escape, printable
from renderer.markdown.layout import follow_layout

# Anything deeper is read as plain text, which bounds the recursion of those who walk the tree.
MAX_DEPTH = 120

_UNREAD = frozenset(
    "audio canvas iframe input nav noscript script style svg template textarea video".split()  # noqa: SIM905
)
_TELLING_ATTRIBUTES = frozenset({"hidden", "role", "style", HINT})
_UNREAD_ROLES = frozenset({"navigation", "search", "banner", "contentinfo"})
_UNSEEN_STYLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_MAIN = "descendant::main | descendant::*/@role[.='main']/.."
# Within an article or a section, these belong to it and not to the site.
_BOILERPLATE = (
    "descendant::*[self::header or self::footer or self::aside or @role='complementary']"
    "[not(ancestor::article or ancestor::section)]"
)
_OFFER_COLUMNS = ("SKU", "Price", "Currency", "Availability")


def as_markdown(html: Html, url: str, facts: Facts) -> str:
    """Write a page as Markdown. An unchanged page gives the same text on every render."""
    page = parse_html(html)
    base = next((resolve(url, href) for href in page.xpath("//base/@href")), None) or url
    about = {
        "title": facts.title,
        "description": page.xpath("string(head/meta[@name='description']/@content)")[:MAX_TEXT],
        "canonical": facts.canonical or url,
        "lang": facts.lang,
    }
    # A JSON string is a YAML string.
    front_matter = [
        f"{name}: {json.dumps(printable(value).strip(), ensure_ascii=False)}"
        for name, value in about.items()
        if value
    ]
    content = main_content(page)
    follow_layout(content)
    blocks = Blocks(base).inside(content)
    if content.find(".//h1") is None:
        blocks.insert(0, heading("#", escape(facts.h1 or facts.title)))
    if offers := [(o.sku, o.price, o.currency, o.availability) for o in facts.offers]:
        blocks += "## Offers", table([_OFFER_COLUMNS, *([*map(escape, o)] for o in offers)])
    return "\n\n".join(filter(None, ("\n".join(["---", *front_matter, "---"]), *blocks))) + "\n"


def main_content(page: HtmlElement) -> HtmlElement:
    """Take what a reader would skip out of `page`, and return the element to read."""
    body = next(page.iter("body"), page)
    _prune(body, 0)
    replace_formulae(body)
    if mains := [main for main in body.xpath(_MAIN) if main.text_content().strip()]:
        return mains[0]  # type: ignore[no-any-return]
    for boilerplate in body.xpath(_BOILERPLATE):
        _blank(boilerplate)
    return body


def _prune(element: HtmlElement, depth: int) -> None:
    for child in element.iterchildren("*"):
        if _is_unread(child):
            _blank(child)
        elif depth < MAX_DEPTH:
            _prune(child, depth + 1)
        else:
            text = child.xpath("descendant::text()[not(parent::script or parent::style)]")
            _blank(child)
            child.text = printable(" ".join(text))


def _blank(element: HtmlElement) -> None:
    """Empty an element. `drop_tree` would refuse to move text with a control character in it."""
    element.clear(keep_tail=True)
    element.tag = "span"


def _is_unread(element: HtmlElement) -> bool:
    if element.tag in _UNREAD:
        return True
    if _TELLING_ATTRIBUTES.isdisjoint(element.keys()) and element.tag != "dialog":
        return False
    get = element.get
    return (
        get("hidden") not in (None, "until-found")
        or get(HINT) == "none"
        or get("role") in _UNREAD_ROLES
        or (element.tag == "dialog" and get("open") is None)
        or _UNSEEN_STYLE.search(get("style", "")) is not None
    )
