"""Lends tabs, and replaces the browser when it is old, idle or lost."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

import structlog

from prerender_core.egress import Upstreams
from prerender_core.settings.live import LiveSettings
from prerender_core.tasks import Tasks
from renderer.browser.chromium import Chromium
from renderer.browser.profile import Profile
from renderer.browser.tab import Tab
from renderer.capacity import memory_allowance, spare_tabs_for
from renderer.egress.gateway import TabGateway

log = structlog.get_logger()

WIPE_SECONDS = 3.0
FROZEN_SECONDS = 5.0
OPEN_SECONDS = 15.0
CHECK_SECONDS = 5.0


class BrowserLostError(Exception):
    """The browser died or froze under a render, which says nothing about the page."""


@dataclass(eq=False)
class _Instance:
    """One running browser. Once retired, it takes no new render and closes after its last one."""

    chromium: Chromium
    renders: int = 0
    lent: int = 0
    is_lost: bool = False
    gateways: set[TabGateway] = field(default_factory=set)
    spare: list[tuple[Tab, asyncio.Task[bool]]] = field(default_factory=list)
    """Tabs between renders, oldest first, each with its wiping."""


class TabPool:
    def __init__(self, settings: LiveSettings, upstreams: Upstreams, *, pictures: bool) -> None:
        self._settings = settings
        self._upstreams = upstreams
        self._pictures = pictures
        self._current: _Instance | None = None
        self._starting = asyncio.Lock()
        self._last_used = time.monotonic()
        self._has_garbage = False
        self._tasks = Tasks()

    async def __aenter__(self) -> Self:
        await self._instance()
        self._watching = self._tasks.keep_running("browser_watch", self._watch)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        if self._current:
            self._retire(self._current, "stopping")
        while self._tasks:
            await self._tasks.wait()

    @asynccontextmanager
    async def tab(self, profile: Profile) -> AsyncIterator[Tab]:
        """Lend a tab with no trace of an earlier render. If the borrower raises, it is closed."""
        instance = await self._instance()
        instance.lent += 1
        instance.renders += 1
        if instance.renders >= self._settings.current.renderer.recycle_after:
            self._retire(instance, "renders")
        try:
            tab = await self._take(instance, profile)
            try:
                yield tab
            except asyncio.CancelledError:
                self._tasks.start(self._discard(instance, tab))
                raise
            except Exception as error:
                await self._discard(instance, tab)
                if instance.is_lost:
                    raise BrowserLostError("the browser died or froze") from error
                raise
            self._keep(instance, tab)
        finally:
            instance.lent -= 1
            self._last_used = time.monotonic()
            self._close_if_finished(instance)

    async def _instance(self) -> _Instance:
        async with self._starting:
            if self._current and not self._current.chromium.is_running:
                self._retire(self._current, "lost")
            if self._current is None:
                settings = self._settings.current.renderer
                self._current = _Instance(await Chromium.start(settings, pictures=self._pictures))
                log.info("browser_started", version=self._current.chromium.browser.version)
            return self._current

    async def _take(self, instance: _Instance, profile: Profile) -> Tab:
        while fitting := [spare for spare in instance.spare if spare[0].profile == profile]:
            instance.spare.remove(fitting[0])
            tab, wiping = fitting[0]
            if await asyncio.shield(wiping) and tab.is_usable:
                return tab
            self._tasks.start(self._discard(instance, tab))
        gateway = TabGateway(self._upstreams)
        instance.gateways = {gateway, *(g for g in instance.gateways if g.is_open)}
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                browser = instance.chromium.browser
                return await Tab.open(browser, profile, gateway, pictures=self._pictures)
        except Exception as error:
            self._lose(instance)
            raise BrowserLostError("the browser could not open a tab") from error

    def _keep(self, instance: _Instance, tab: Tab) -> None:
        if instance is not self._current:
            return
        instance.spare.append((tab, self._tasks.start(self._wipe(instance, tab))))
        if len(instance.spare) > spare_tabs_for(self._settings.current):
            oldest, _ = instance.spare.pop(0)
            self._tasks.start(self._discard(instance, oldest))

    async def _wipe(self, instance: _Instance, tab: Tab) -> bool:
        try:
            is_clean = await asyncio.wait_for(tab.wipe(), WIPE_SECONDS)
        except Exception as error:
            log.debug("tab_not_wiped", error=repr(error))
            is_clean = False
        if not is_clean:
            await self._discard(instance, tab)
        return is_clean

    async def _discard(self, instance: _Instance, tab: Tab) -> None:
        """Close a tab. That needs nothing of the page, so a browser that cannot is frozen."""
        try:
            await asyncio.wait_for(tab.close(), FROZEN_SECONDS)
        except TimeoutError:
            self._lose(instance)
        except Exception:  # a dead driver raises a bare Exception
            log.debug("tab_already_closed")
        if not instance.chromium.is_running:
            self._lose(instance)

    def _lose(self, instance: _Instance) -> None:
        instance.is_lost = True
        self._retire(instance, "lost")

    def _retire(self, instance: _Instance, reason: str) -> None:
        if instance is self._current:
            self._current = None
            log.info("browser_retired", reason=reason, renders=instance.renders)
            self._close_if_finished(instance)

    def _close_if_finished(self, instance: _Instance) -> None:
        if instance is not self._current and not instance.lent:
            for gateway in instance.gateways:
                gateway.close()
            self._tasks.start(self._close(instance.chromium))

    async def _close(self, chromium: Chromium) -> None:
        await chromium.close()
        self._has_garbage = True

    async def _watch(self) -> None:
        while True:
            settings = self._settings.current
            await asyncio.sleep(min(CHECK_SECONDS, settings.renderer.close_idle_after))
            instance = self._current
            if self._has_garbage:
                # Playwright's objects for a closed browser are old and cyclic, and Python would
                # let those of many browsers pile up before it looked.
                self._has_garbage = False
                gc.collect()
            if instance is None:
                continue
            idle_for = 0 if instance.lent else time.monotonic() - self._last_used
            if idle_for >= settings.renderer.close_idle_after:
                self._retire(instance, "idle")
            elif await asyncio.to_thread(instance.chromium.memory) > memory_allowance(settings):
                self._retire(instance, "memory")
