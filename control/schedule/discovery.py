"""Decides whether a URL that only a crawler has named may join the schedule."""

from collections.abc import Callable, Iterable

from control.db import lanes, targets
from control.db.store import Store
from control.schedule.fleet import Fleet
from control.sitemaps.robots import Robots
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import MINUTE
from prerender_core.sites import Location

RECOUNT_INTERVAL = 10.0
# One likely duplicate is let in this often, so that a section which gains real pages is noticed.
JUNK_SAMPLED_EVERY = 10.0


class Discovery:
    """Limits discovery by a rate and a budget, since anyone can pose as a crawler."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        robots: Robots,
        fleet: Fleet,
        is_junk: Callable[[str], bool],
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._fleet = fleet
        self._store = store
        self._robots = robots
        self._is_junk = is_junk
        self._junk_sampled_at = 0.0
        self._spent = 0.0
        self._spent_at = 0.0
        self._unlisted = 0
        self._recount_at = 0.0

    async def screen(self, locations: Iterable[Location]) -> dict[str, str | None]:
        """Return why each URL that is not known yet is refused, or None if it may join."""
        candidates = {location.key: location for location in locations}
        if not candidates:
            return {}
        known = await self._store.read(targets.known_keys, list(candidates))
        return {key: await self._refusal(at) for key, at in candidates.items() if key not in known}

    async def _refusal(self, location: Location) -> str | None:
        limits = self._settings.current.discovery
        if location.has_credential:
            return "private_link"
        if not limits.enabled:
            return "discovery_off"
        if not await self._robots.allows(location):
            return "robots_txt"
        now = self._clock.now()
        if self._is_junk(location.key):
            if abs(now - self._junk_sampled_at) < JUNK_SAMPLED_EVERY:
                return "duplicate_content"
            self._junk_sampled_at = now
        if not 0 < self._recount_at - now <= RECOUNT_INTERVAL:
            self._recount_at = now + RECOUNT_INTERVAL
            self._unlisted = await self._store.read(lanes.count_unlisted)
        if self._unlisted >= limits.budget:
            return "discovery_budget"
        per_minute = limits.per_minute / (1 + len(self._fleet.elsewhere))  # this plane's share
        earned = max(0.0, now - self._spent_at) * per_minute / MINUTE
        self._spent, self._spent_at = max(0.0, self._spent - earned), now
        if self._spent + 1 > max(1.0, per_minute):
            return "discovery_rate"
        self._spent += 1
        self._unlisted += 1
        return None
