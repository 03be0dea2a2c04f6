"""Where a link or a redirect leads."""

import re
from urllib.parse import quote

import ada_url

from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError

REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_RAW_BYTES = re.compile("[\udc80-\udcff]+")


def resolve(base: str, reference: str) -> str | None:
    """Return the absolute URL, or None if it is not an http or https one."""
    # A header may hold raw bytes that are not UTF-8, which arrive here as lone surrogates.
    escaped = _RAW_BYTES.sub(lambda raw: quote(raw[0], errors="surrogateescape"), reference)
    try:
        url = ada_url.join_url(base, escaped)
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None


def leads_to(sites: Sites, url: str, key: str) -> bool:
    try:
        return sites.locate(url).key == key
    except InvalidUrlError:
        return False


def made_public(sites: Sites, url: str) -> str:
    """Replace an origin's own address in a URL with that of the site that it serves."""
    for site in sites.all:
        if url.startswith(f"{site.origin}/"):
            return site.url.text + url.removeprefix(site.origin.text)
    return url
