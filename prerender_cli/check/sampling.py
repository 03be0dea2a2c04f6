"""Chooses the same few pages of a sitemap in every run, from each section of the site."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from itertools import chain, zip_longest

from control.sitemaps.download import SitemapError, download
from control.sitemaps.parser import Entry, parse
from prerender_core.egress import Upstreams
from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location, Sites
from prerender_core.urls import InvalidUrlError

MAX_FILES = 20


async def sample_sitemap(settings: LiveSettings, url: str, size: int) -> list[Location]:
    """Read a sitemap, or an index and some of its children, and return a sample of the pages."""
    sites = settings.current.served
    waiting, read, pages = {url}, set[str](), list[Location]()
    async with Upstreams(settings) as upstreams:
        while waiting and len(read) < MAX_FILES:
            read.add(file := min(waiting, key=_rank))
            entries = await _read(upstreams, sites, file)
            waiting = (waiting | {it.url for it in entries if it.is_sitemap}) - read
            pages = choose(chain(pages, _pages(entries, sites)), size)
    if not pages:
        raise OperatorError(f"{url} lists no page of {sites.all[0].url} that is prerendered")
    return pages


def choose(pages: Iterable[Location], size: int) -> list[Location]:
    """Take pages from each first-level directory in turn, by a hash of their paths.

    A page that is added or removed therefore changes at most a few of those chosen.
    """
    sections: defaultdict[str, dict[str, Location]] = defaultdict(dict)
    for page in pages:
        section, slash, _ = page.path.strip("/").partition("/")
        sections[section if slash else ""][page.key.removeprefix(page.site.url.text)] = page
    ranked = (
        [section[path] for path in heapq.nsmallest(size, section, key=_rank)]
        for _, section in sorted(sections.items(), key=lambda item: _rank(item[0]))
    )
    return [page for turn in zip_longest(*ranked) for page in turn if page][:size]


def _rank(text: str) -> bytes:
    return sha256(text.encode()).digest()


async def _read(upstreams: Upstreams, sites: Sites, url: str) -> list[Entry]:
    try:
        fetched = await download(upstreams, sites, sites.sitemap_url(url))
        assert fetched is not None  # only a conditional request gets none
        if fetched.fault:
            raise fetched.fault
        return list(chain.from_iterable(parse(fetched.text)))
    except (SitemapError, InvalidUrlError) as error:
        raise OperatorError(f"cannot read the sitemap {url}: {error}") from None


def _pages(entries: list[Entry], sites: Sites) -> Iterable[Location]:
    for entry in entries:
        with suppress(InvalidUrlError):
            if not entry.is_sitemap and (location := sites.locate_claimed(entry.url)).is_page:
                yield location
