"""Turns sights of live URLs into drops, at next to no cost to the requests that saw them."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from prerender_core.settings.live import LiveSettings
from prerender_core.urls import InvalidUrlError
from proxy_addons.negative.store import NegativeStore

MAX_OWED = 50_000
_BATCH = 256


class Sightings:
    """The drops that this worker owes. They outlast an outage of the store, up to MAX_OWED."""

    def __init__(
        self, settings: LiveSettings, store: NegativeStore, count: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._store = store
        self._count = count
        self._targets: set[tuple[str, str]] = set()
        self._keys: set[str] = set()
        self._dropping: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._targets or self._keys)

    def has_backlog(self) -> bool:
        return len(self._keys) >= _BATCH

    def add_target(self, host: str, target: str) -> None:
        """Working out the key can wait, and is then done once for a popular URL."""
        self._targets.add((host, target))
        if len(self._targets) >= _BATCH:
            self._locate_targets()

    def add_key(self, key: str) -> None:
        if len(self._keys) < MAX_OWED:
            self._keys.add(key)
        elif key not in self._keys:
            self._count("drops_shed")

    def owes(self, key: str) -> bool:
        self._locate_targets()
        return key in self._keys or key in self._dropping

    def next_batch(self) -> set[str]:
        self._locate_targets()
        return set(islice(self._keys, _BATCH))

    async def drop(self, keys: set[str]) -> None:
        # Taken out first, so that a sight during the drop is owed again.
        self._keys -= keys
        self._dropping |= keys
        try:
            await self._store.drop(keys)
        except Exception:
            self._keys |= keys
            raise
        finally:
            self._dropping -= keys

    def _locate_targets(self) -> None:
        sites = self._settings.current.served
        while self._targets:
            host, target = self._targets.pop()
            if site := sites.for_host(host):
                with suppress(InvalidUrlError):
                    location = sites.locate_target(site, target)
                    if location.is_page and location.route.negative:
                        self.add_key(location.key)
