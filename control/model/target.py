"""A URL's row in the schedule. Times are seconds since the epoch."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from prerender_core.freshness import Standing

NEVER = 1e11
NOT_ADMITTED = frozenset({Standing.BORN_TOO_OLD, Standing.AGED_OUT, Standing.DEFERRED})
NOT_A_PAGE = frozenset({Standing.REDIRECTED, Standing.SUPPRESSED})
UNLISTED_WEIGHT = 0.5


class State(StrEnum):
    """The ledger's states. A URL is in the first that applies."""

    LEASED = "leased"
    REDIRECTED = "redirected"
    SUPPRESSED = "suppressed"
    BORN_TOO_OLD = "born_too_old"
    AGED_OUT = "aged_out"
    DEFERRED = "deferred"
    HELD = "held"
    RETRYING = "retrying"
    DUE = "due"
    FRESH = "fresh"


class Cause(StrEnum):
    """Why a URL is redirected or suppressed."""

    NONE = ""
    ORIGIN = "origin"
    """The origin's own status says so."""
    PAGE = "page"
    """The rendered page says so."""
    SETTINGS = "settings"
    """The settings no longer prerender it. Its pages are kept, in case they do again."""


class Lane(NamedTuple):
    """Rows that differ only in their due time, so that an index orders them by priority."""

    kind: str
    """`leased`, `retrying`, or else the rows' standing."""
    route: str = ""
    cadence: int = 0
    listed: bool = False
    changed: bool = False
    patched: bool = False
    """Its rows have changed, and are served from a patch meanwhile."""

    @property
    def is_claimable(self) -> bool:
        return self.kind != State.LEASED and self.kind not in NOT_ADMITTED

    @property
    def is_page(self) -> bool:
        return self.kind in (Standing.ACTIVE, State.RETRYING)

    def state(self, *, due: bool, held: bool) -> State:
        if self.is_page and held:
            return State.HELD
        if self.kind == Standing.ACTIVE:
            return State.DUE if due else State.FRESH
        return State(self.kind)

    def priority(self, due_at: float, changed_head_start: float, now: float) -> float:
        """Rank a due row by its lateness in cadences, plus a head start if it has changed.

        The head start is added because a row just filed has no lateness to multiply. That also
        bounds starvation: a routine row wins once it is that much later. A patched row has
        something true to serve, so it starts a cadence behind.
        """
        lateness = (now - due_at) * (1 if self.listed else UNLISTED_WEIGHT)
        head_start = -1 if self.patched else changed_head_start if self.changed else 0
        return lateness / self.cadence + head_start

    def __str__(self) -> str:
        return _spell_lane(self)


@lru_cache(maxsize=4096)
def _spell_lane(lane: Lane) -> str:
    return f"{lane.kind} {lane.route} {lane.cadence} {lane.listed:d} {lane.changed + lane.patched}"


LEASED_LANE = Lane(State.LEASED)


@lru_cache(maxsize=4096)
def _lane(
    kind: str, route: str, cadence: float, listed: bool, changed: bool, patched: bool
) -> Lane:
    return Lane(kind, route, max(1, round(cadence)), listed, changed, changed and patched)


@lru_cache(maxsize=4096)
def parse_lane(text: str) -> Lane:
    kind, route, cadence, listed, changed = text.split(" ")
    return Lane(kind, route, int(cadence), listed == "1", changed != "0", changed == "2")


class Target(NamedTuple):
    id: int
    """0 until it is stored. Ids rise in the order that URLs were first seen."""
    key: str
    route: str
    cadence: float
    due_at: float
    """For a row that is not admitted, when it was first seen: the order retention works in."""
    first_seen_at: float
    unserved_since: float | None
    """Set while the URL should have a page and has none that is right."""

    last_visit_at: float | None = None
    lastmod: float | None = None
    changefreq: float | None = None
    unlisted_at: float | None = None
    """When the last sitemap that listed it stopped doing so."""
    gate_at: float | None = None
    """When it becomes too old for a first render, if it is still waiting for one."""

    generation: int = 0
    """Raised by each change or purge. A page or result of an older one is wrong."""
    changed_at: float | None = None
    """The first change that no render has caught up with."""
    purged_at: float | None = None

    wanted_until: float | None = None
    """Somebody is waiting for its render until then."""
    lease_token: int | None = None
    lease_until: float | None = None

    strikes: int = 0
    lost_leases: int = 0
    rechecks: int = 0
    """Early rechecks spent since it became redirected or suppressed."""
    outcome: str = ""
    reason: str = ""
    suspicion: str = ""
    """Bad news from the last render, which a second must repeat to be believed."""

    # The best of its pages that are right, so that the ledger need not visit them.
    rendered_at: float | None = None
    fresh_until: float | None = None
    verified_at: float | None = None
    patched_at: float | None = None
    """Since when any of them has been a patch."""
    checked_at: float | None = None
    """When all of its inputs were last asked for, by a render or a check. None if it has none."""

    standing: Standing = Standing.ACTIVE
    cause: Cause = Cause.NONE
    listed: bool = False
    refiled: bool = False
    """Filed while leased: the render in flight began too early to count."""
    wanted_unlisted: bool = False
    """Only crawlers are waiting, and the site's sitemaps do not list it."""

    @property
    def lane(self) -> Lane:
        if self.lease_token is not None:
            return LEASED_LANE
        retrying = self.strikes > 0 and self.standing is Standing.ACTIVE
        kind = State.RETRYING if retrying else self.standing
        changed, patched = self.changed_at is not None, self.patched_at is not None
        return _lane(kind, self.route, self.cadence, self.listed, changed, patched)

    def state(self, now: float, *, held: bool = False) -> State:
        return self.lane.state(due=self.due_at <= now, held=held)


type Edit = tuple[Target, Target]
"""A row as it was read, and as it should be."""
