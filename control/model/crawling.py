"""Which of a page's links a crawl follows, so that it ends on a site with endless URLs.

A calendar or a set of facets links to *variations* of its own URL, which differ only in numbers,
dates or parameters. So does a paged list, but each of its pages also leads to something new. A
variation that leads only to more variations may therefore add just a few of each shape.
"""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from control.model.target import Target
from protos.site_pb2 import CrawlProgress

DEFAULT_DEPTH = 100
DEFAULT_PAGES = 100_000
FRUITLESS_PER_SHAPE = 50
# A list that is paged past its end stays empty, while a calendar's next month may not.
EMPTY_PER_SHAPE = 5
# A relative link on a page that answers at any path makes /a/b/a/b/a/b and so on.
MOST_REPEATS = 3

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_YEAR = r"(?<!\d)(?:1[89]|2[01])\d\d(?!\d)"
_DAY_OR_MONTH = rf"(?:\d\d?|w\d\d|{_MONTH})"
_ENDS_IN_DATE = re.compile(
    rf"(?:{_YEAR}(?:[/-]{_DAY_OR_MONTH}){{1,2}}|\b(?:{_DAY_OR_MONTH}[/-]){{1,2}}{_YEAR})/?$", re.I
)
_DATE_PARAMETER = re.compile(rf"(?:^|&)(?:month|week|day|date)=|={_YEAR}-\d\d?(?!\d)", re.I)
_NUMBERS = re.compile(r"-?\d+")


class Crawl(NamedTuple):
    id: int
    walk: int
    progress: CrawlProgress


class CrawledUrl(NamedTuple):
    """A URL that one walk of a crawl has reached."""

    depth: int
    is_variation: bool = False
    """It is a variation of the page that led to it."""
    shape: int | None = None
    """Set if it counts against the allowance of that shape."""


class UrlShape(NamedTuple):
    path: str
    """With each number replaced."""
    parameters: frozenset[str]
    is_dated: bool

    @property
    def digest(self) -> int:
        """All dated URLs under one first segment share a shape, whether days, weeks or months."""
        if self.is_dated:
            return zlib.crc32("/".join(self.path.split("/")[:4]).encode())
        return zlib.crc32(" ".join([self.path, *sorted(self.parameters)]).encode())

    def varies(self, other: "UrlShape") -> bool:
        """Tell whether this is a variation of another URL."""
        if self.is_dated and other.is_dated:
            return True
        mine, theirs = self.parameters, other.parameters
        return self.path == other.path and (mine <= theirs or mine >= theirs)


def shape_of(key: str) -> UrlShape:
    path, _, query = key.partition("?")
    undated, dates = _ENDS_IN_DATE.subn("#", path)
    names = frozenset(parameter.partition("=")[0] for parameter in query.split("&") if parameter)
    is_dated = bool(dates or _DATE_PARAMETER.search(query))
    return UrlShape(_NUMBERS.sub("#", undated), names, is_dated)


def choose_links(
    key: str,
    source: CrawledUrl,
    new_links: Sequence[str],
    spent: Counter[int],
    *,
    depth: int,
    has_offers: bool,
    is_empty: bool,
) -> dict[str, CrawledUrl]:
    """Return those of a page's new links that are worth following, with variations first.

    `spent` is how much of each shape's allowance the crawl has used. A page `is_empty` if it has
    next to no content, or none to index.
    """
    own, spent = shape_of(key), spent.copy()
    shapes = {link: shape_of(link) for link in new_links if not _repeats_itself(link)}
    variations = {link: shape for link, shape in shapes.items() if shape.varies(own)}
    others = {link: CrawledUrl(depth) for link in shapes if link not in variations}
    is_product = has_offers and not own.parameters
    if others or is_product or not source.is_variation:
        return dict.fromkeys(variations, CrawledUrl(depth, is_variation=True)) | others
    chosen = {}
    for link, shape in variations.items():
        adds_a_facet = shape.parameters > own.parameters and not shape.is_dated
        allowance = EMPTY_PER_SHAPE if is_empty and not shape.is_dated else FRUITLESS_PER_SHAPE
        if not adds_a_facet and spent[shape.digest] < allowance:
            spent[shape.digest] += 1
            chosen[link] = CrawledUrl(depth, is_variation=True, shape=shape.digest)
    return chosen


def keep(target: Target) -> Target:
    """List a page that a crawl has reached, as a sitemap would."""
    return target._replace(listed=True)


def _repeats_itself(key: str) -> bool:
    words = [part for part in key.partition("?")[0].split("/")[3:] if part and not part.isdigit()]
    return any(times >= MOST_REPEATS for times in Counter(words).values())
