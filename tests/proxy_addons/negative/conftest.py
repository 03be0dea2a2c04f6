import secrets
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from prerender_core.freshness import Reading
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from proxy_addons.negative.admission import OriginReply, PageQuery
from proxy_addons.negative.cache import NegativeCache
from tests.kit.waiting import eventually


class Worker:
    """A negative cache, driven as a proxy worker drives it."""

    DEAD = OriginReply(404, [("Content-Type", "text/html")], b"<h1>No such product</h1>")

    def __init__(self, tree, clock):
        self._tree = tree
        self.settings = LiveSettings(check_settings(tree))
        self.counts = Counter()
        self.cache = NegativeCache(self.settings, count=self._count, clock=clock)

    def _count(self, name):
        assert name.startswith("negative_")
        self.counts[name.removeprefix("negative_")] += 1

    def change(self, **negative):
        self._tree = self._tree | {"negative": self._tree["negative"] | negative}
        self.settings.replace(check_settings(self._tree))

    async def look(self, target, *, crawler="Googlebot", device="desktop", method="GET", **reading):
        location = self.settings.current.served.locate_claimed(target)
        query = PageQuery(location, Reading(**reading), crawler, device, method)
        return self.cache.lookup_now(query) or await self.cache.lookup(query)

    async def learn(self, lookup, reply=DEAD):
        if pending := self.cache.learn(lookup, reply):
            await pending

    async def crawl(self, target, reply=DEAD, **request):
        """Who answered: "cache", or "origin" with `reply`."""
        lookup = await self.look(target, **request)
        if lookup.answer:
            return "cache"
        await self.learn(lookup, reply)
        return "origin"

    async def remembers(self, target, **request):
        return (await self.look(target, **request)).answer is not None

    async def comes_to_remember(self, target):
        async def is_answered():
            return await self.crawl(target) == "cache"

        await eventually(is_answered)

    async def comes_to_forget(self, target):
        async def is_forgotten():
            return not await self.remembers(target)

        await eventually(is_forgotten)


@pytest.fixture
async def start_worker(tmp_path, origin, clock):
    """Workers of one test share a data folder and a Redis prefix."""
    prefix = secrets.token_hex(4)
    async with AsyncExitStack() as stack:

        async def start(*, redis=None, routes=(), **negative):
            tree = {
                "origin": origin.url,
                "data": tmp_path,
                "routes": routes,
                "redis": {"prefix": prefix, **(redis or {})},
                # A loaded machine must not look like a slow store.
                "negative": {"timeout": "10s", "replicate": bool(redis), **negative},
            }
            worker = Worker(tree, clock)
            await stack.enter_async_context(worker.cache)
            return worker

        yield start
