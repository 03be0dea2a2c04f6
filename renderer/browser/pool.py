"""Lends tabs, and replaces the browser when it is worn, idle or lost."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import structlog

from prerender_core.settings.live import LiveSettings
from renderer.browser.chromium import Chromium
from renderer.browser.profile import Profile
from renderer.browser.tab import Tab
from renderer.capacity import memory_allowance, spare_tabs_for
from renderer.egress.gateway import Gateway
from renderer.egress.upstream import Upstreams

log = structlog.get_logger()

WIPE_SECONDS = 3.0
FROZEN_SECONDS = 5.0
OPEN_SECONDS = 15.0
CHECK_SECONDS = 5.0


class BrowserLostError(Exception):
    """The browser died or froze under a render, which says nothing about the page."""


@dataclass(eq=False)
class _Generation:
    """One browser's life. Once retired it takes no new render, and closes after its last."""

    chromium: Chromium
    renders: int = 0
    lent: int = 0
    is_lost: bool = False
    gateways: set[Gateway] = field(default_factory=set)
    spare: list[tuple[Tab, asyncio.Task[bool]]] = field(default_factory=list)
    """Tabs between renders, oldest first, each with its wiping."""


class TabPool:
    def __init__(self, settings: LiveSettings, upstreams: Upstreams, *, pictures: bool) -> None:
        self._settings = settings
        self._upstreams = upstreams
        self._pictures = pictures
        self._current: _Generation | None = None
        self._starting = asyncio.Lock()
        self._last_used = time.monotonic()
        self._has_garbage = False
        self._chores: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        await self._generation()
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        if self._current:
            self._retire(self._current, "stopping")
        while self._chores:
            await asyncio.wait(self._chores)

    @asynccontextmanager
    async def tab(self, profile: Profile) -> AsyncIterator[Tab]:
        """A tab with no trace of an earlier render. If its user raises, it is not used again."""
        generation = await self._generation()
        generation.lent += 1
        generation.renders += 1
        if generation.renders >= self._settings.current.renderer.recycle_after:
            self._retire(generation, "renders")
        try:
            tab = await self._take(generation, profile)
            try:
                yield tab
            except asyncio.CancelledError:
                self._chore(self._discard(generation, tab))
                raise
            except Exception as error:
                await self._discard(generation, tab)
                if generation.is_lost:
                    raise BrowserLostError("the browser died or froze") from error
                raise
            self._keep(generation, tab)
        finally:
            generation.lent -= 1
            self._last_used = time.monotonic()
            self._close_if_finished(generation)

    async def _generation(self) -> _Generation:
        async with self._starting:
            if self._current and not self._current.chromium.is_running:
                self._retire(self._current, "lost")
            if self._current is None:
                settings = self._settings.current.renderer
                self._current = _Generation(await Chromium.start(settings, pictures=self._pictures))
                log.info("browser_started", version=self._current.chromium.browser.version)
            return self._current

    async def _take(self, generation: _Generation, profile: Profile) -> Tab:
        while fitting := [spare for spare in generation.spare if spare[0].profile == profile]:
            generation.spare.remove(fitting[0])
            tab, wiping = fitting[0]
            if await asyncio.shield(wiping) and tab.is_usable:
                return tab
            self._chore(self._discard(generation, tab))
        gateway = Gateway(self._upstreams)
        generation.gateways = {gateway, *(g for g in generation.gateways if g.is_open)}
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                browser = generation.chromium.browser
                return await Tab.open(browser, profile, gateway, pictures=self._pictures)
        except Exception as error:
            self._lose(generation)
            raise BrowserLostError("the browser could not open a tab") from error

    def _keep(self, generation: _Generation, tab: Tab) -> None:
        if generation is not self._current:
            return
        generation.spare.append((tab, self._chore(self._wipe(generation, tab))))
        if len(generation.spare) > spare_tabs_for(self._settings.current):
            oldest, _ = generation.spare.pop(0)
            self._chore(self._discard(generation, oldest))

    async def _wipe(self, generation: _Generation, tab: Tab) -> bool:
        try:
            is_clean = await asyncio.wait_for(tab.wipe(), WIPE_SECONDS)
        except Exception as error:
            log.debug("tab_not_wiped", error=repr(error))
            is_clean = False
        if not is_clean:
            await self._discard(generation, tab)
        return is_clean

    async def _discard(self, generation: _Generation, tab: Tab) -> None:
        """Closing needs nothing of the page, so a browser that cannot do it is frozen."""
        try:
            await asyncio.wait_for(tab.close(), FROZEN_SECONDS)
        except TimeoutError:
            self._lose(generation)
        except Exception:  # a dead driver raises a bare Exception
            log.debug("tab_already_closed")
        if not generation.chromium.is_running:
            self._lose(generation)

    def _lose(self, generation: _Generation) -> None:
        generation.is_lost = True
        self._retire(generation, "lost")

    def _retire(self, generation: _Generation, reason: str) -> None:
        if generation is self._current:
            self._current = None
            log.info("browser_retired", reason=reason, renders=generation.renders)
            self._close_if_finished(generation)

    def _close_if_finished(self, generation: _Generation) -> None:
        if generation is not self._current and not generation.lent:
            for gateway in generation.gateways:
                gateway.close()
            self._chore(self._close(generation.chromium))

    async def _close(self, chromium: Chromium) -> None:
        await chromium.close()
        self._has_garbage = True

    async def _watch(self) -> None:
        while True:
            settings = self._settings.current
            await asyncio.sleep(min(CHECK_SECONDS, settings.renderer.close_idle_after))
            generation = self._current
            if self._has_garbage:
                # Playwright's objects for a closed browser are old and cyclic, and Python would
                # let those of many browsers pile up before it looked.
                self._has_garbage = False
                gc.collect()
            if generation is None:
                continue
            idle_for = 0 if generation.lent else time.monotonic() - self._last_used
            if idle_for >= settings.renderer.close_idle_after:
                self._retire(generation, "idle")
            elif await asyncio.to_thread(generation.chromium.memory) > memory_allowance(settings):
                self._retire(generation, "memory")

    def _chore[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task
