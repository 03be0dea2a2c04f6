"""The URLs that IndexNow is yet to hear of. Each is kept once, until it is accepted or rejected."""

from collections.abc import Iterable
from typing import NamedTuple

from control.db.transaction import Transaction
from control.model.target import Target
from prerender_core.settings.values import HOUR, MINUTE

# The protocol's limit.
BATCH_URLS = 10_000
LONGEST_BACK_OFF = 6 * HOUR
# If whoever took a batch dies with it, the site's turn comes again after this.
LEASE = 2 * MINUTE


class Announcement(NamedTuple):
    site: str
    changes: dict[str, int]
    """By URL, how often it had changed when the batch was taken."""

    def halves(self) -> list["Announcement"]:
        urls = list(self.changes.items())
        middle = len(urls) // 2
        return [Announcement(self.site, dict(half)) for half in (urls[:middle], urls[middle:])]


def queue(tx: Transaction, changed: Iterable[Target]) -> None:
    settings = tx.settings
    if settings.indexnow.key is None:
        return
    rows = sorted(
        {
            (row.key[: row.key.index("/", len("https://"))], row.key)
            for row in changed
            # A search engine that is still given the shell would find nothing new.
            if settings.serve.mode_for(row.route, "bingbot", row.key) == "on"
        }
    )
    sites = sorted({(site,) for site, _ in rows})
    tx.db.run_many("INSERT INTO announcers VALUES (?, 0, 0) ON CONFLICT DO NOTHING", sites)
    tx.db.run_many(
        "INSERT INTO announcements VALUES (?, ?, 1)"
        " ON CONFLICT (site, key) DO UPDATE SET changes = announcements.changes + 1",
        rows,
    )


def take(tx: Transaction) -> Announcement | None:
    """Take the URLs of a site whose turn it is."""
    site = tx.db.value(
        "SELECT site FROM announcers a WHERE next_at <= :now AND site IN :served"
        " AND EXISTS (SELECT 1 FROM announcements WHERE site = a.site)"
        " ORDER BY next_at LIMIT 1 FOR UPDATE SKIP LOCKED",
        now=tx.now,
        served=[site.url.text for site in tx.settings.served.all],
    )
    if site is None:
        return None
    tx.db.run(
        "UPDATE announcers SET next_at = :at WHERE site = :site", at=tx.now + LEASE, site=site
    )
    query = "SELECT key, changes FROM announcements WHERE site = :site LIMIT :most"
    return Announcement(site, dict(tx.db.rows(query, site=site, most=BATCH_URLS)))


def accepted(tx: Transaction, batch: Announcement) -> None:
    _forget(tx, batch)
    tx.log("indexnow_announced", site=batch.site, urls=len(batch.changes))


def rejected(tx: Transaction, batch: Announcement, reason: str) -> None:
    """Give up on URLs that the endpoint will never take, so that they hold up no others."""
    _forget(tx, batch)
    urls, example = len(batch.changes), next(iter(batch.changes))
    tx.log("indexnow_rejected", site=batch.site, urls=urls, example=example, reason=reason)


def _forget(tx: Transaction, batch: Announcement) -> None:
    """Forget the URLs that were sent, except those that changed again meanwhile."""
    tx.db.run_many(
        "DELETE FROM announcements WHERE site = ? AND key = ? AND changes = ?",
        [(batch.site, *sent) for sent in sorted(batch.changes.items())],
    )
    _rest(tx, batch.site, tx.settings.indexnow.interval, failures=0)


def refused(tx: Transaction, batch: Announcement, reason: str, retry_after: float) -> None:
    failures = 1 + tx.db.value("SELECT failures FROM announcers WHERE site = :s", s=batch.site)
    doubled = tx.settings.indexnow.interval * 2 ** min(failures, 32)
    wait = min(max(doubled, retry_after), LONGEST_BACK_OFF)
    _rest(tx, batch.site, wait, failures=failures)
    tx.log("indexnow_refused", site=batch.site, reason=reason, retry_in_seconds=wait)


def _rest(tx: Transaction, site: str, seconds: float, *, failures: int) -> None:
    tx.db.run(
        "UPDATE announcers SET next_at = :at, failures = :failures WHERE site = :site",
        at=tx.now + seconds,
        failures=failures,
        site=site,
    )
