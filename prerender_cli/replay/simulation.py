"""What one policy does with one URL's history, by the expiry rule that the proxy runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from prerender_core.settings.negative import NegativeSettings
from proxy_addons.negative.expiry import Age, age

type Visit = tuple[int, float, int, int]
"""A hash of the URL's key, the time, the node, and one of the kinds below."""

# Plain numbers, because millions of them pass through SQLite.
DEAD = 0
"""A crawler's request, which the origin answered with 404 or 410."""
DEAD_NOT_KEPT = 1
"""The same, but a HEAD or with a dropped parameter: it may have an entry, but makes none."""
ALIVE = 2
"""A crawler's request, answered with a page or a redirect."""
SEEN_ALIVE = 3
"""A person's, or an excluded crawler's. It reaches the origin whatever is cached."""


@dataclass
class Simulation:
    name: str
    policy: NegativeSettings
    shared: bool
    origin_requests: int = 0
    """Those that the origin answers with 404 or 410, background checks included."""
    stale_answers: int = 0
    """Remembered 404s given to a crawler for which the origin had a live answer."""
    _url: int | None = None
    _confirmed_at: dict[int, float] = field(default_factory=dict)

    def live_through(self, history: Iterable[Visit]) -> None:
        """The visits of any number of URLs, each URL's together and in order of time."""
        policy, shared, fresh, ended = self.policy, self.shared, Age.FRESH, Age.ENDED
        confirmed_at = self._confirmed_at
        for url, now, node, kind in history:
            if url != self._url:
                self._url = url
                confirmed_at.clear()
            store = 0 if shared else node
            entry = age(confirmed_at[store], policy, now) if store in confirmed_at else ended
            if kind == ALIVE and entry is not ended:
                self.stale_answers += 1
            if entry is fresh and kind != SEEN_ALIVE:
                continue
            # The origin is asked, by the request itself or by a background check.
            if kind >= ALIVE:
                confirmed_at.pop(store, None)
                continue
            self.origin_requests += 1
            if kind == DEAD or entry is not ended:
                confirmed_at[store] = now


def simulations(configured: NegativeSettings) -> list[Simulation]:
    interval = configured.model_copy(update={"expiry": "interval"})
    midnight = configured.model_copy(update={"expiry": "midnight"})
    return [
        Simulation("window", interval, shared=False),
        Simulation("midnight_per_node", midnight, shared=False),
        Simulation("midnight_shared", midnight, shared=True),
    ]
