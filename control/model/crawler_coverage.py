"""What one crawler has seen of a listed page."""

from enum import StrEnum
from typing import NamedTuple

from control.model.site_url import SiteUrl
from prerender_core.settings.values import DAY

WINDOW_DAYS = 30


class StoredFetch(NamedTuple):
    at: float
    status: int
    got: str


class Sighting(StrEnum):
    """The groups that a page may be in. Each is a field of `CrawlerCoverage`."""

    FETCHED = "fetched"
    NEVER_FETCHED = "never_fetched"
    CHANGED_SINCE = "changed_since"


def should_be_fetched(url: SiteUrl) -> bool:
    return url.listed and url.may_be_indexed


def sightings(url: SiteUrl, fetch: StoredFetch | None, now: float) -> list[Sighting]:
    if fetch is None:
        return [Sighting.NEVER_FETCHED]
    found = [Sighting.FETCHED] if now - fetch.at <= WINDOW_DAYS * DAY else []
    if url.content_changed_at is not None and url.content_changed_at > fetch.at:
        found.append(Sighting.CHANGED_SINCE)
    return found
