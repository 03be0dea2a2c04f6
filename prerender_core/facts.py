"""What a plain HTML parser finds in a page: title, canonical, robots, offers and the like."""

import re
from collections.abc import Sequence

from lxml.html import HtmlElement

from prerender_core.links import resolve
from prerender_core.markup import MAX_ITEMS, MAX_TEXT, Html, parse_html, read_offers
from protos.render_pb2 import Facts

# A word, or a character of a script that is written without spaces.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_CANONICAL_LINK = re.compile(r"<([^>]*)>[^,]*;\s*rel=\"?canonical\b", re.IGNORECASE)
_FOR_ONE_CRAWLER = re.compile(r"\s*(?!max-|unavailable_after|googlebot\s*:)[\w-]+\s*:", re.I)


def read_facts(html: Html, url: str, headers: Sequence[tuple[str, str]] = ()) -> Facts:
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
    offers = read_offers(page)
    words = visible_words(page)
    return Facts(
        title=_text_of(page, "//title[not(ancestor::svg)]"),
        canonical=next(filter(None, canonicals), ""),
        robots=", ".join(filter(None, map(str.strip, robots)))[:MAX_TEXT],
        noindex=any(map(_forbids_indexing, robots)),
        lang=page.get("lang", "")[:MAX_TEXT],
        hreflang=alternates,
        h1=_text_of(page, "//h1"),
        offers=offers,
        words=len(words),
    )


def visible_words(page: HtmlElement) -> list[str]:
    """Empty the elements of a page that nobody sees, and return the words that are left."""
    remove_unseen(page)
    return _words(body_text(page))


def body_text(page: HtmlElement) -> str:
    return " ".join([text for body in page.iter("body") for text in body.itertext()])


def remove_unseen(page: HtmlElement) -> None:
    hidden = page.xpath("body/descendant::*/@hidden/..")
    for unseen in [*page.iter("script", "style", "noscript", "template"), *hidden]:
        unseen.clear(keep_tail=True)  # drop_tree refuses a tail with a control character in it


def count_words(text: str) -> int:
    return len(_words(text))


def _words(text: str) -> list[str]:
    return _WORD.findall(text) if _UNSPACED.search(text) else text.split()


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
