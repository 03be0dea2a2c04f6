"""Each tracked crawler's last request for each URL, and every crawler's requests by day."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from control.db import notes
from control.db.targets import Selection
from control.db.transaction import Transaction
from control.model.crawler_coverage import WINDOW_DAYS, Sighting, StoredFetch
from prerender_core.settings.values import DAY
from protos.edge_pb2 import Fetch, FetchCount

_SINCE = "fetches recorded since"
# Only a known URL gets a row, which bounds the table however many URLs a crawler invents.
_PUT = """
    INSERT INTO fetches SELECT id, ?, ?, ?, ? FROM targets WHERE key = ?
    ON CONFLICT (target_id, crawler)
    DO UPDATE SET at = excluded.at, status = excluded.status, got = excluded.got
    WHERE excluded.at >= fetches.at
"""
_COUNT = """
    INSERT INTO fetch_counts VALUES (?, ?, ?, ?, ?) ON CONFLICT (day, crawler, got, junk)
    DO UPDATE SET requests = fetch_counts.requests + excluded.requests
"""


def record(tx: Transaction, fetches: Sequence[Fetch], counts: Sequence[FetchCount]) -> None:
    # Sorted, so that two control planes lock rows in the same order.
    ordered = sorted(fetches, key=lambda it: (it.key, it.crawler))
    tx.db.run_many(_PUT, [(f.crawler, min(f.at, tx.now), f.status, f.got, f.key) for f in ordered])
    tx.db.run_many(_COUNT, sorted((_day(tx), c.crawler, c.got, c.junk, c.requests) for c in counts))
    if recorded_since(tx) is None:
        notes.put(tx, _SINCE, str(tx.now))


def recorded_since(tx: Transaction) -> float | None:
    since = notes.get(tx, _SINCE)
    return float(since) if since else None


def of_urls(tx: Transaction, ids: Collection[int]) -> defaultdict[int, dict[str, StoredFetch]]:
    """Return these URLs' last fetches, by crawler."""
    found: defaultdict[int, dict[str, StoredFetch]] = defaultdict(dict)
    query = "SELECT target_id, crawler, at, status, got FROM fetches WHERE target_id IN :ids"
    for target_id, crawler, at, status, got in tx.db.rows(query, ids=list(ids)):
        found[target_id][crawler] = StoredFetch(at, status, got)
    return found


def possibly(sighting: Sighting, crawler: str, now: float) -> Selection:
    """Select every URL for which `sightings` can give this one, and few others."""
    fetch = (
        "EXISTS (SELECT 1 FROM fetches f WHERE target_id = targets.id AND crawler = :crawler {})"
    )
    changed_at = "(SELECT changed_at FROM page_details WHERE target_id = f.target_id)"
    condition = {
        Sighting.NEVER_FETCHED: "NOT " + fetch.format(""),
        Sighting.FETCHED: fetch.format("AND at >= :since"),
        Sighting.CHANGED_SINCE: fetch.format(f"AND coalesce(at < {changed_at}, TRUE)"),
    }[sighting]
    return Selection(condition, {"crawler": crawler, "since": now - WINDOW_DAYS * DAY})


def recent_counts(tx: Transaction) -> list[FetchCount]:
    rows = tx.db.rows(
        "SELECT crawler, got, junk, sum(requests) FROM fetch_counts WHERE day > :before"
        " GROUP BY crawler, got, junk",
        before=_day(tx) - WINDOW_DAYS,
    )
    return [
        FetchCount(crawler=crawler, got=got, junk=bool(junk), requests=int(requests))
        for crawler, got, junk, requests in rows
    ]


def prune_counts(tx: Transaction) -> None:
    tx.db.run("DELETE FROM fetch_counts WHERE day <= :before", before=_day(tx) - WINDOW_DAYS)


def _day(tx: Transaction) -> int:
    return int(tx.now // DAY)
