"""Recognises a page whose subject has gone from its API, although the page declares no status."""

import gzip
import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from protos.render_pb2 import Snapshot
from renderer.calls import Call, Importance
from renderer.guard import Fault
from renderer.settling import PageState

_EXTENSION = re.compile(r"\.(?:html?|json|php|aspx?)$")
# The number at either end of a slug, as in /products/blue-mug-71, is often all that the API gets.
_ID_IN_SLUG = re.compile(r"^\d+(?=[-_])|(?<=[-_])\d+$")
_ADDRESS = re.compile(r"\]\([^)]*\)")
_PRICE = re.compile(r"[$€£¥₹]\s*\d|\d\s*[$€£¥₹]|\d[.,]\d\d\b")


def soft_404_status(
    url: str, state: PageState, calls: Sequence[Call], failed: Sequence[Fault], page: Snapshot
) -> int | None:
    """Return 404 or 410 if the API says so of the page's subject, and the page does not show it.

    The subject is what the end of the page's URL names.
    """
    names = _names_of_subject(url)
    missing = [
        fault for fault in failed if fault.status in (404, 410) and _asks_for(fault.call, names)
    ]
    if not missing or page.facts.offers:
        return None
    failed_calls = {fault.call.identity for fault in failed}
    answered = [c for c in calls if c.identity not in failed_calls and _asks_for(c, names)]
    if any(_mirrors(call.url, url) for call in answered):
        return None
    text = _ADDRESS.sub("", gzip.decompress(page.markdown.gzip).decode().partition("\n---\n")[2])
    shows_nothing = state.lacks_content or state.says_not_found
    shows_little = state.short and not _PRICE.search(text)
    for fault in missing:
        if _mirrors(fault.call.url, url):
            if shows_nothing or (shows_little and not _mentions(text, names)):
                return fault.status
        elif not answered and (shows_nothing or (shows_little and state.shows_error)):
            return fault.status
    return None


def _segments(url: str) -> list[str]:
    path = _EXTENSION.sub("", unquote(urlsplit(url).path).lower().rstrip("/"))
    return [segment for segment in path.split("/") if segment]


def _names_of_subject(url: str) -> set[str]:
    """Return the ways in which a request may name the page's subject."""
    values = [value.lower() for _, value in parse_qsl(urlsplit(url).query)]
    last = _segments(url)[-1:]
    # In /products/71/blue-mug, the id comes before a slug that is only there to be read.
    ids = [it for it in _segments(url)[-2:-1] if any(map(str.isdigit, it))]
    return {*last, *ids, *values, *_ID_IN_SLUG.findall("".join(last))}


def _asks_for(call: Call, names: set[str]) -> bool:
    """Return whether a data request is for the subject itself, and not for something below it."""
    if call.kind != "data" or call.importance is Importance.INCIDENTAL:
        return False
    arguments = unquote(f"{urlsplit(call.url).query} {call.body.decode(errors='replace')}").lower()
    return not names.isdisjoint([*_segments(call.url)[-1:], *re.findall(r"[\w.~%-]+", arguments)])


def _mirrors(request_url: str, page_url: str) -> bool:
    """Return whether a request's path ends as the page's does: /api/products/7 for /product/7."""
    theirs, ours = _segments(request_url)[-2:], _segments(page_url)[-2:]
    is_api = _segments(request_url) != _segments(page_url)  # /products/7.json may be optional
    return (
        is_api
        and len(theirs) == len(ours) == 2
        and theirs[1] == ours[1]
        and theirs[0].rstrip("s") == ours[0].rstrip("s")
    )


def _mentions(text: str, names: set[str]) -> bool:
    """Return whether the text has all the words of a name, as "Blue mug" has those of blue-mug."""
    words = set(re.findall(r"[^\W_]+", text.lower()))
    return any(set(re.findall(r"[^\W_]+", name)) <= words for name in names)
