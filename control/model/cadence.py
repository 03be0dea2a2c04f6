"""When a row is next due, and when it is retired."""

import zlib

from control.model.target import NOT_ADMITTED, Lane, Target
from prerender_core.freshness import CLOCK_SLACK, Standing
from prerender_core.settings.schedule import RetentionSettings
from prerender_core.settings.sites import Route
from prerender_core.settings.values import DAY, HOUR, MINUTE

DEFAULT_CADENCE = DAY
SHORTEST_CHANGEFREQ = 6 * HOUR
SPREAD = 0.05

QUICK_RETRIES = (10.0, MINUTE)
FIRST_BACK_OFF = 5 * MINUTE
LONGEST_WAIT = 7 * DAY
# A page that has just gone is often back within the hour, and a temporary redirect may end.
RECHECKS_OF_A_LOST_PAGE = (MINUTE, 10 * MINUTE, HOUR)
RECHECKS_OF_A_TEMPORARY_REDIRECT = (HOUR, HOUR, HOUR)
LAST_PAGE_KEPT_FOR = 7 * DAY
RETRY_IN_AN_OUTAGE = 15.0


def cadence_for(route: Route, changefreq: float | None) -> float:
    if route.interval is not None:
        return route.interval
    return DEFAULT_CADENCE if changefreq is None else max(changefreq, SHORTEST_CHANGEFREQ)


def spread(key: str, wait: float) -> float:
    """Shorten `wait` a little, by an amount of the URL's own, so that crowds drift apart.

    Less rather than more, so that a page is rendered again before it goes stale.
    """
    return wait * (1 - SPREAD * zlib.crc32(key.encode()) / 2**32)


def back_off(target: Target) -> float:
    """Return how long a row waits after its latest strike."""
    doublings = target.strikes - len(QUICK_RETRIES) - 1
    if doublings < 0:
        wait = QUICK_RETRIES[target.strikes - 1]
    else:
        wait = min(FIRST_BACK_OFF * 2 ** min(doublings, 32), LONGEST_WAIT)
    if target.changed_at is not None:
        wait = min(wait, target.cadence)
    return spread(target.key, wait)


def latest_due_at(lane: Lane, now: float) -> float:
    """Return the latest that a row of this lane can be due, unless the clock has been set back."""
    return now + CLOCK_SLACK + (lane.cadence if lane.kind == Standing.ACTIVE else LONGEST_WAIT)


def retires_at(target: Target, retention: RetentionSettings) -> float | None:
    if target.standing in NOT_ADMITTED:
        return target.first_seen_at + retention.unrendered_for
    if target.listed:
        return None
    # A purge counts too: the row is what keeps the negative entries from before it void.
    asked_at = max(target.first_seen_at, target.last_visit_at or 0, target.purged_at or 0)
    return max(asked_at, target.unlisted_at or 0) + retention.unvisited_for
