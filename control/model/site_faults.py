"""The rules of the site report: which faults one URL has, given what is known of the others."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

from control.model.coverage import GapCause
from control.model.fault_kinds import FaultKind
from control.model.site_url import SiteUrl
from prerender_core.freshness import Standing
from prerender_core.wording import count, one_line
from protos.details_pb2 import PageDetails

# Googlebot reads 2 MB.
NEAR_SIZE_LIMIT = 1_800_000
# One device differs much if it lacks this share of another's words, and this many.
MISSING_SHARE = 0.4
MISSING_WORDS = 30
MOST_CAUSES = 20

_URL = re.compile(r"(https?://[^/\s]+)([^\s?]*?)(?:\?\S*?)?(?=:?(?:\s|$))")
_IDENTIFIER = re.compile(r"(?<=/)(?!v\d+(?:/|$))[^/]*\d[^/]*")
_LATER_PAGE = re.compile(r"[?&](?:page|paged|offset|start)=\d+(?:&|$)|/page[/-]\d+/?$")
# These end by themselves, so there is nothing for the site's owner to do.
_PASSING_GAPS = frozenset(
    {
        GapCause.UNTRIED,
        GapCause.FAILED,
        GapCause.NEW_CODE,
        GapCause.OLD_BASELINE,
        GapCause.NOT_A_PAGE,
    }
)
_THREW = "; its script threw "


class SiteFault(NamedTuple):
    kind: FaultKind
    causes: tuple[str, ...] = ()
    """What it shares with other URLs that have this fault."""
    detail: str = ""


class SiteContext(NamedTuple):
    """What the rules need to know of the rest of the site."""

    repeated: Container[int]
    """The `text_digests` that more than one page has."""
    gone: frozenset[str] | set[str]
    redirected: frozenset[str] | set[str]
    is_orphan: Callable[[SiteUrl], bool]
    one_way_alternates: Mapping[int, list[str]]
    """By a URL's id, its hreflang alternates that are known not to name it."""


def faults_of(url: SiteUrl, site: SiteContext) -> dict[FaultKind, SiteFault]:
    """Return a URL's faults, with those of one kind on several devices merged into one."""
    found = [*_of_its_answer(url), *_of_its_links(url, site)]
    if url.facts and url.standing is Standing.ACTIVE and not url.soft_404:
        found += (*_of_its_render(url), *_between_devices(url))
    if url.is_indexable_page:
        found += _of_an_indexable_page(url, site)
    merged: dict[FaultKind, SiteFault] = {}
    for fault in found:
        first = merged.get(fault.kind, fault)
        causes = sorted({one_line(cause, 2048) for cause in (*first.causes, *fault.causes)})
        detail = one_line(first.detail or fault.detail)
        merged[fault.kind] = SiteFault(fault.kind, tuple(causes[:MOST_CAUSES]), detail)
    return merged


def faults_in(details: PageDetails, key: str) -> Iterator[SiteFault]:
    """Yield the faults of one render's scripts, requests and structured data."""
    if details.script_error:
        yield SiteFault(FaultKind.SCRIPT_ERROR, (common_cause(details.script_error, key),))
    for request in details.failed_requests:
        yield SiteFault(FaultKind.FAILED_REQUEST, (common_cause(request, key),))
    if details.json_ld_errors:
        yield SiteFault(FaultKind.INVALID_JSON_LD, tuple(details.json_ld_errors))
    if details.product_gaps:
        gaps = tuple(f"no {gap}" for gap in details.product_gaps)
        yield SiteFault(FaultKind.INCOMPLETE_PRODUCT, gaps)
    if details.HasField("price_mismatch"):
        prices = details.price_mismatch
        detail = f"offers {prices.offered}, shows {prices.shown}"
        yield SiteFault(FaultKind.PRICE_MISMATCH, detail=detail)


def text_digests(url: SiteUrl) -> Iterator[tuple[FaultKind, str, int]]:
    """Yield each text that should be a page's own, with a digest that only this process can use.

    Sites and languages may share a text, as a British page does with an American one. So may the
    pages of one list.
    """
    if _LATER_PAGE.search(url.key):
        return
    facts, details = next(iter(url.facts.values())), next(iter(url.details.values()), None)
    host = url.key.split("/", 3)[2]
    for kind, text in (
        (FaultKind.DUPLICATE_TITLE, facts.title),
        (FaultKind.DUPLICATE_H1, facts.h1),
        (FaultKind.DUPLICATE_DESCRIPTION, details.description if details else ""),
    ):
        if text:
            yield kind, text, hash((kind, host, facts.lang, text.casefold()))


def common_cause(message: str, key: str) -> str:
    """Take out of a message what differs from page to page: ids in URLs, and the page's slug."""
    slug = key.partition("?")[0].rstrip("/").rpartition("/")[2].partition(".")[0]

    def generalised(url: re.Match[str]) -> str:
        if url[2].endswith((".js", ".mjs", ".css")):
            return url[1] + url[2]
        parts = ("*" if slug and it.partition(".")[0] == slug else it for it in url[2].split("/"))
        return url[1] + _IDENTIFIER.sub("*", "/".join(parts))

    return _URL.sub(generalised, message)


def _of_its_answer(url: SiteUrl) -> Iterator[SiteFault]:
    if url.soft_404 and not url.is_noindex:
        yield SiteFault(FaultKind.SOFT_404, detail=url.soft_404)
    if url.is_failing:
        yield from _of_a_failed_render(url)
    if not url.in_sitemap or url.may_be_indexed:
        return
    if url.standing is Standing.REDIRECTED:
        yield SiteFault(FaultKind.SITEMAP_REDIRECT, detail=url.destination)
    elif url.is_gone:
        yield SiteFault(
            FaultKind.SITEMAP_GONE, detail=url.soft_404 or url.reason.partition(": ")[2]
        )
    elif url.is_noindex:
        yield SiteFault(FaultKind.SITEMAP_NOINDEX)
    elif url.destination:
        yield SiteFault(FaultKind.SITEMAP_CANONICAL, (url.destination,))


def _of_a_failed_render(url: SiteUrl) -> Iterator[SiteFault]:
    reason, _, error = url.reason.partition(_THREW)
    name, _, detail = reason.partition(": ")
    yield SiteFault(FaultKind.RENDER_FAILING, (name,), detail)
    if error:
        yield SiteFault(FaultKind.SCRIPT_ERROR, (common_cause(error, url.key),))
    if name == "request_failed":
        yield SiteFault(FaultKind.FAILED_REQUEST, (common_cause(detail, url.key),))
    if name == "empty_shell":
        yield SiteFault(FaultKind.NEAR_EMPTY, detail=detail)


def _of_its_links(url: SiteUrl, site: SiteContext) -> Iterator[SiteFault]:
    followed, nofollow = url.links
    if gone := site.gone.intersection(followed + nofollow):
        yield SiteFault(FaultKind.BROKEN_LINK, tuple(gone))
    # A link that is nofollow often leads through a sign-in page on purpose.
    if redirected := site.redirected.intersection(followed):
        yield SiteFault(FaultKind.REDIRECTED_LINK, tuple(redirected))


def _of_its_render(url: SiteUrl) -> Iterator[SiteFault]:
    if url.size > NEAR_SIZE_LIMIT:
        yield SiteFault(FaultKind.NEAR_SIZE_LIMIT, detail=count(url.size, "byte"))
    if url.gap and url.gap not in _PASSING_GAPS:
        yield SiteFault(FaultKind.UNWATCHED, (url.gap.description,), url.gap.advice)
    for details in url.details.values():
        yield from faults_in(details, url.key)


def _between_devices(url: SiteUrl) -> Iterator[SiteFault]:
    first, *others = url.facts.values()
    for other in others:
        if other.offers != first.offers:
            yield SiteFault(FaultKind.DEVICE_MISMATCH, ("offers",))
        if other.noindex != first.noindex:
            yield SiteFault(FaultKind.DEVICE_MISMATCH, ("noindex",))
    if len(url.details) > 1:
        words = {device: details.main_words for device, details in url.details.items()}
        most, fewest = max(words.values()), min(words.values())
        if most - fewest >= max(MISSING_WORDS, most * MISSING_SHARE):
            detail = ", ".join(f"{count(n, 'word')} on {device}" for device, n in words.items())
            yield SiteFault(FaultKind.DEVICE_MISMATCH, ("text",), detail)


def _of_an_indexable_page(url: SiteUrl, site: SiteContext) -> Iterator[SiteFault]:
    if not all(facts.title for facts in url.facts.values()):
        yield SiteFault(FaultKind.MISSING_TITLE)
    for kind, text, digest in text_digests(url):
        if digest in site.repeated:
            yield SiteFault(kind, (text,))
    if alternates := site.one_way_alternates.get(url.id):
        yield SiteFault(FaultKind.HREFLANG_ONE_WAY, tuple(alternates))
    is_home_page = url.key.count("/") == 3 and url.key.endswith("/")
    if url.in_sitemap and not is_home_page and site.is_orphan(url):
        yield SiteFault(FaultKind.ORPHAN)
    yield from _of_its_content(url)


def _of_its_content(url: SiteUrl) -> Iterator[SiteFault]:
    for details in url.details.values():
        if not details.description:
            yield SiteFault(FaultKind.MISSING_DESCRIPTION)
        if not details.has_h1:
            yield SiteFault(FaultKind.MISSING_H1)
    if url.is_near_empty:
        yield SiteFault(FaultKind.NEAR_EMPTY, detail=count(url.main_words, "word"))
