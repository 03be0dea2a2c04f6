"""What the store knows of a URL, and what that is worth at a given moment."""

from enum import StrEnum
from typing import NamedTuple

# Machines' clocks may differ by this much. A stored time further ahead came from a wrong clock.
CLOCK_SLACK = 60.0
# Statuses that crawlers get when a page declares them, although its snapshots are kept.
DECLARED_ERRORS = (400, 401, 403, 451, 503)


class Standing(StrEnum):
    """Whether a URL is a page that the schedule keeps rendered, and if not, why."""

    ACTIVE = "active"
    REDIRECTED = "redirected"
    SUPPRESSED = "suppressed"
    BORN_TOO_OLD = "born_too_old"
    AGED_OUT = "aged_out"
    DEFERRED = "deferred"


class Page(NamedTuple):
    """One device's snapshot."""

    gzip: bytes
    digest: str
    """Of the uncompressed HTML. An unchanged re-render has the same one."""
    size: int
    headers: str
    """What the page asked to be served with, as `Name: value` lines."""
    modified_at: float
    """When the content last differed."""
    rendered_at: float
    fresh_until: float
    generation: int
    verified_at: float
    """When its render was granted, or the probe vouched for it, by a clock that never reverses.

    It says which invalidations cover the page, and nothing about its age.
    """
    patched: bool = False
    """Changed values were written into it, and its render is still to come."""


class Verdict(NamedTuple):
    """What only the page's script declared, and so the origin's shell would not say."""

    status: int
    """A redirect or an error to answer with; or 200, to add `headers` to the origin's answer."""
    headers: str
    generation: int
    verified_at: float


class Reading(NamedTuple):
    """One consistent read of a URL, for one device."""

    standing: Standing | None = None
    """None for a URL that the schedule does not know."""
    listed: bool = False
    generation: int = 0
    backing_off: bool = False
    held: bool = False
    purged_at: float = 0.0
    invalidated_at: float = 0.0
    """The latest invalidation that covers the URL's route."""
    page: Page | None = None
    verdict: Verdict | None = None
    checked_at: float | None = None
    """When a render or a check last saw the page's inputs. None if there is nothing to check."""

    @property
    def last_seen(self) -> float:
        """When the page was last known to be current."""
        return self.checked_at or (self.page.rendered_at if self.page else 0.0)


class Volatility(NamedTuple):
    """What makes a change of a page costly, or likely."""

    has_offers: bool = False
    template_changed_at: float = 0.0
    """When a check last found that a page of its template had changed."""
    operator_invalidated_at: float = 0.0
    """The latest invalidation of its route that was not the canary's."""


class Freshness(StrEnum):
    FRESH = "fresh"
    STALE = "stale"
    EXPIRED = "expired"
    CHANGED = "changed"
    INVALIDATED = "invalidated"


def doubt(stored: Page | Verdict, reading: Reading) -> Freshness | None:
    """Why something stored must not be served, whatever its age."""
    if stored.generation < reading.generation:
        return Freshness.CHANGED
    if stored.verified_at <= reading.invalidated_at:
        return Freshness.INVALIDATED
    return None


def freshness(page: Page, reading: Reading, stale_for: float, now: float) -> Freshness:
    if reason := doubt(page, reading):
        return reason
    if page.rendered_at > now + CLOCK_SLACK:  # the clock has been set back, so its age is unknown
        return Freshness.STALE
    if now < page.fresh_until:
        return Freshness.FRESH
    # A held route or site cannot replace its pages, so it keeps serving them.
    if reading.held or now < page.fresh_until + stale_for:
        return Freshness.STALE
    return Freshness.EXPIRED


def header_lines(headers: str) -> list[tuple[str, str]]:
    return [
        (name, value)
        for name, _, value in (line.partition(": ") for line in headers.split("\n") if line)
    ]


def is_within(seconds: float, moment: float, now: float) -> bool:
    """Say whether a stored moment is that recent. One from a clock that was ahead is not."""
    return -min(seconds, CLOCK_SLACK) <= now - moment < seconds
