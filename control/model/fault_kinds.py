"""The kinds of fault in the site report, the gravest first, and what to do about each."""

from enum import StrEnum
from typing import Literal, Self

type Severity = Literal["error", "warning", "notice"]


class FaultKind(StrEnum):
    severity: Severity
    summary: str
    advice: str

    def __new__(cls, name: str, severity: Severity, summary: str, advice: str) -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.severity, kind.summary, kind.advice = name, severity, summary, advice
        return kind

    PRICE_MISMATCH = (
        "price_mismatch",
        "error",
        "The offer's price is not the visible one",
        "Build the JSON-LD from the price that is shown: shopping engines suspend shops for this.",
    )
    RENDER_FAILING = (
        "render_failing",
        "error",
        "The last render failed",
        "Run `prerender preview URL` to see why; crawlers get an old page or the shell meanwhile.",
    )
    INVALID_JSON_LD = (
        "invalid_json_ld",
        "error",
        "JSON-LD does not parse",
        "Write the block with a JSON serialiser, since crawlers ignore all of it otherwise.",
    )
    INCOMPLETE_PRODUCT = (
        "incomplete_product",
        "error",
        "A Product has no price, currency or availability",
        "Give the Product an offer with price, priceCurrency and availability.",
    )
    SOFT_404 = (
        "soft_404",
        "error",
        "A page that says it is not found answers 200",
        "Answer 404, or declare it with a prerender-status-code meta tag.",
    )
    BROKEN_LINK = (
        "broken_link",
        "error",
        "Links lead to pages that are gone",
        "Remove these links, or point them at what replaced the page.",
    )
    SITEMAP_GONE = (
        "sitemap_gone",
        "error",
        "Sitemap entries are gone",
        "Take them out of the sitemap, or bring the pages back.",
    )
    SITEMAP_NOINDEX = (
        "sitemap_noindex",
        "error",
        "Sitemap entries are noindex",
        "Take them out of the sitemap, or remove the noindex if they should be found.",
    )
    MISSING_TITLE = (
        "missing_title",
        "error",
        "No title",
        "Set a title that names the page, since search results show it.",
    )
    SCRIPT_ERROR = (
        "script_error",
        "warning",
        "A script threw an error that nothing caught",
        "Fix the commonest error first, since it may keep part of the page from appearing.",
    )
    FAILED_REQUEST = (
        "failed_request",
        "warning",
        "A request of the page failed",
        "Repair the request, or list it in `page.block` if the page does not need it.",
    )
    NEAR_EMPTY = (
        "near_empty",
        "warning",
        "Almost no text",
        "Add content or mark the page noindex, since Google may take it for a soft 404.",
    )
    NEAR_SIZE_LIMIT = (
        "near_size_limit",
        "warning",
        "Near or over the 2 MB that Googlebot reads",
        "Move inline styles, data and pictures out of the HTML, or drop them with `page.remove`.",
    )
    DEVICE_MISMATCH = (
        "device_mismatch",
        "warning",
        "Mobile and desktop differ much",
        "Show the same content on both, since Google indexes the mobile page.",
    )
    SITEMAP_REDIRECT = (
        "sitemap_redirect",
        "warning",
        "Sitemap entries redirect",
        "List the URLs that they lead to instead.",
    )
    SITEMAP_CANONICAL = (
        "sitemap_canonical",
        "warning",
        "Sitemap entries have another canonical",
        "List the canonical URLs instead, or correct the canonical tags.",
    )
    HREFLANG_ONE_WAY = (
        "hreflang_one_way",
        "warning",
        "An hreflang alternate does not link back",
        "Give every language's page the same set of alternates, or Google ignores the pair.",
    )
    ORPHAN = (
        "orphan",
        "warning",
        "In a sitemap, but no rendered page links to it",
        "Link to it from a category or a related page, with a plain `a href`.",
    )
    DUPLICATE_TITLE = (
        "duplicate_title",
        "warning",
        "The same title as another page",
        "Give each page its own title, or make one of them the others' canonical.",
    )
    UNWATCHED = (
        "unwatched",
        "warning",
        "Only a render can tell that the page has changed",
        "Follow the advice beside each URL, or tell us of its changes with `prerender changed`.",
    )
    REDIRECTED_LINK = (
        "redirected_link",
        "notice",
        "Links lead to redirects",
        "Link straight to where they end, which saves crawlers a request for each.",
    )
    MISSING_DESCRIPTION = (
        "missing_description",
        "notice",
        "No meta description",
        "Add a sentence or two for search results and link previews to show.",
    )
    DUPLICATE_DESCRIPTION = (
        "duplicate_description",
        "notice",
        "The same description as another page",
        "Describe each page by itself, in place of the site's default text.",
    )
    MISSING_H1 = (
        "missing_h1",
        "notice",
        "No h1",
        "Mark the page's main heading as an h1.",
    )
    DUPLICATE_H1 = (
        "duplicate_h1",
        "notice",
        "The same h1 as another page",
        "Make the h1 name the page, not the site or the section.",
    )


FAULT_KINDS = {kind.value: kind for kind in FaultKind}
