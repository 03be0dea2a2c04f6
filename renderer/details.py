"""What the site report and a crawl need to know of a page: its links, description and faults."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, filterfalse, islice

from lxml.html import HtmlElement

from prerender_core.facts import body_text, count_words, remove_unseen
from prerender_core.link_lists import pack_links
from prerender_core.links import made_public, resolve
from prerender_core.markup import Html, parse_html
from prerender_core.redaction import redact_text
from prerender_core.sites import Sites
from prerender_core.urls import MAX_KEY_LENGTH, InvalidUrlError
from prerender_core.wording import one_line
from protos.details_pb2 import PageDetails
from protos.render_pb2 import Facts
from renderer.products import price_mismatch, product_gaps, read_structured_data

MAX_LINKS = 10_000
MAX_FAILED_REQUESTS = 5
MAX_DESCRIPTION = 320
MAX_FAULT = 250

_NOFOLLOW = re.compile(r"(?:^|,)\s*(?:googlebot\s*:\s*)?(?:\w+\s+)*(?:nofollow|none)\b", re.I)
_NOT_ENDORSED = frozenset({"nofollow", "sponsored", "ugc"})
_LANDMARKS = ("nav", "header", "footer", "aside")
_LANDMARK_ROLES = "//@role[.='navigation' or .='banner' or .='contentinfo']/.."
_STRUCK_OUT = ("del", "s", "strike")
# A site's menus have the same links on every page.
_REMEMBERED_LINKS = 5000


def read_details(
    html: Html,
    key: str,
    facts: Facts,
    sites: Sites,
    script_error: str = "",
    failed_requests: Iterable[str] = (),
) -> PageDetails:
    page = parse_html(html)
    data = read_structured_data(page)
    details = PageDetails(
        description=_description(page),
        has_h1=any(map(_says_something, page.iter("h1"))),
        links=_links(page, key, facts, sites),
        script_error=_presentable(script_error),
        failed_requests=list(map(_presentable, islice(failed_requests, MAX_FAILED_REQUESTS))),
        json_ld_errors=data.errors,
        product_gaps=product_gaps(data),
    )
    remove_unseen(page)
    # An offer that still has the struck-out price is the commonest mismatch of all.
    landmarks = [*page.iter(*_LANDMARKS), *page.xpath(_LANDMARK_ROLES)]
    for element in [*filterfalse(_is_in_content, landmarks), *page.iter(*_STRUCK_OUT)]:
        element.clear(keep_tail=True)
    text = " ".join(body_text(page).split())
    details.main_words = count_words(text)
    if mismatch := price_mismatch(data, text):
        details.price_mismatch.CopyFrom(mismatch)
    return details


def _is_in_content(element: HtmlElement) -> bool:
    around = element.iterancestors()
    return any(it.tag in ("main", "article") or it.get("role") == "main" for it in around)


def _description(page: HtmlElement) -> str:
    tags = (tag for tag in page.iter("meta") if tag.get("name", "").lower() == "description")
    texts = (" ".join(tag.get("content", "").split()) for tag in tags)
    return next(filter(None, texts), "")[:MAX_DESCRIPTION]


def _says_something(heading: HtmlElement) -> bool:
    pictures = (picture.get("alt", "") for picture in heading.iter("img"))
    return any(text.strip() for text in chain(heading.itertext(), pictures))


def _links(page: HtmlElement, key: str, facts: Facts, sites: Sites) -> bytes:
    base = next((resolve(key, href) for href in page.xpath("//base/@href")), None) or key
    # In a trial we are not told the site's public address, but its canonicals have it.
    public = "/".join(facts.canonical.split("/")[:3]) + "/" if sites.trial else None
    may_follow = not _NOFOLLOW.search(facts.robots)
    is_followed: dict[str, bool] = {}
    root = resolve(base, "/") or base
    for anchor in page.iter("a", "area"):
        if len(is_followed) >= MAX_LINKS:
            break
        href = anchor.get("href")
        if href is None or len(href) > MAX_KEY_LENGTH:
            continue
        is_rooted = href.startswith(("/", "https://", "http://"))
        if not (link := _key_of(sites, public, root if is_rooted else base, href)):
            continue
        is_endorsed = _NOT_ENDORSED.isdisjoint(anchor.get("rel", "").lower().split())
        is_followed[link] = is_followed.get(link) or (may_follow and is_endorsed)
    is_followed.pop(key, None)
    return pack_links(
        (link for link, followed in is_followed.items() if followed),
        (link for link, followed in is_followed.items() if not followed),
    )


@lru_cache(_REMEMBERED_LINKS)
def _key_of(sites: Sites, public: str | None, base: str, href: str) -> str | None:
    if not (url := resolve(base, href)):
        return None
    locate = sites.locate_claimed if public and url.startswith(public) else sites.locate
    try:
        return locate(made_public(sites, url)).key
    except InvalidUrlError:
        return None


def _presentable(fault: str) -> str:
    return one_line(redact_text(fault), MAX_FAULT)
