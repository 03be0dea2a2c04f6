"""What each crawler has asked for, and what it has seen of the listed pages."""

from control.db import details, fetches, site_findings
from control.db.transaction import Transaction
from control.model.crawler_coverage import Sighting, StoredFetch, should_be_fetched, sightings
from control.model.site_url import SiteUrl
from control.model.timestamps import timestamp
from prerender_core.crawlers.fetches import FetchResult
from prerender_core.errors import BadRequestError, NotFoundError
from protos.site_pb2 import CrawlerActivity, LastFetch, ListCrawlersResponse, ListFetchesRequest

# One call reads no more batches than this, however few of their URLs it wants.
MOST_BATCHES = 20

_COUNTED_AS: dict[str, str] = {
    FetchResult.PAGE: "hits",
    FetchResult.RENDERED: "misses",
    FetchResult.ORIGIN: "misses",
    FetchResult.REDIRECT: "redirects",
    FetchResult.DEAD: "dead",
    FetchResult.ERROR: "errors",
}


def list_crawlers(tx: Transaction) -> ListCrawlersResponse:
    answer, tracked = site_findings.coverage_summary(tx), tx.settings.crawlers.tracked
    crawlers = {name: CrawlerActivity(name=name) for name in tracked}
    for analysed in answer.crawlers:
        if analysed.name in crawlers:
            crawlers[analysed.name].CopyFrom(analysed)
    for counted in fetches.recent_counts(tx):
        crawler = crawlers.setdefault(counted.crawler, CrawlerActivity(name=counted.crawler))
        counted_as = _COUNTED_AS.get(counted.got, "misses")  # a newer proxy may know more results
        for field in ("requests", counted_as, *(["junk"] if counted.junk else [])):
            setattr(crawler, field, getattr(crawler, field) + counted.requests)
    del answer.crawlers[:]
    answer.crawlers.extend(sorted(crawlers.values(), key=lambda crawler: -crawler.requests))
    answer.MergeFrom(ListCrawlersResponse(recorded_since=timestamp(fetches.recorded_since(tx))))
    return answer


def list_fetches(
    tx: Transaction, asked: ListFetchesRequest, after: int, most: int
) -> tuple[list[LastFetch], int | None]:
    """Return some listed pages with a crawler's last fetch, and the id to go on from, if any."""
    crawler, tracked = asked.crawler.lower() or "googlebot", tx.settings.crawlers.tracked
    if crawler not in tracked:
        names = ", ".join(tracked) or "no crawler"
        raise NotFoundError(f"{crawler[:80]!r} is not in crawlers.tracked, which has {names}")
    if asked.only and asked.only not in Sighting:
        raise BadRequestError(f"{asked.only[:80]!r} is not one of {', '.join(Sighting)}")
    among = details.LISTED
    if asked.only:
        among &= fetches.possibly(Sighting(asked.only), crawler, tx.now)
    found: list[LastFetch] = []
    for _ in range(MOST_BATCHES):
        if not (urls := details.urls_after(tx, after, among)):
            return found, None
        last = fetches.of_urls(tx, [url.id for url in urls])
        for url in urls:
            fetch = last[url.id].get(crawler)
            if should_be_fetched(url) and asked.only in ("", *sightings(url, fetch, tx.now)):
                if len(found) == most:
                    return found, after
                found.append(_as_message(url, crawler, fetch))
            after = url.id
    return found, after


def fetches_of(tx: Transaction, key: str) -> list[LastFetch]:
    """Return the last fetch of one URL by each tracked crawler that has asked for it."""
    return [
        _as_message(url, crawler, fetch)
        for url in details.urls_with_keys(tx, [key])
        for crawler, fetch in sorted(fetches.of_urls(tx, [url.id])[url.id].items())
        if crawler in tx.settings.crawlers.tracked
    ]


def _as_message(url: SiteUrl, crawler: str, fetch: StoredFetch | None) -> LastFetch:
    return LastFetch(
        url=url.key,
        crawler=crawler,
        fetched_at=timestamp(fetch.at) if fetch else None,
        status=fetch.status if fetch else 0,
        got=fetch.got if fetch else "",
        content_changed_at=timestamp(url.content_changed_at),
    )
