"""Takes screenshots for the service listener and the console, one at a time.

They need images and fonts, which renders go without, so they have a browser of their own. It
starts with the first shot.
"""

import asyncio
from contextlib import AsyncExitStack, suppress

import grpc
from playwright.async_api import Error

from prerender_core.egress import Upstreams
from prerender_core.errors import OperatorError
from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.live import LiveSettings
from prerender_core.urls import InvalidUrlError
from protos.render_pb2 import Failure, Snapshot
from protos.service_pb2 import Picture, Shot
from protos.service_pb2_grpc import CameraStub
from renderer.browser.pool import BrowserLostError, TabPool
from renderer.browser.profile import SCREENS, Profile
from renderer.browser.tab import PageScriptError
from renderer.engine import OVERTIME_SECONDS
from renderer.visit import Visit

RETRY_SECONDS = 1.0
# A stored page is shown without the stylesheets and images that take longer than this.
SNAPSHOT_LOAD_SECONDS = 5.0
MAX_PICTURE_BYTES = 32 << 20

_FAULTS = (BrowserLostError, Error, InvalidUrlError, OperatorError, PageScriptError, TimeoutError)


class ScreenshotWorker:
    def __init__(self, settings: LiveSettings, token: str) -> None:
        self._settings = settings
        self._token = token
        self._pool: TabPool | None = None

    async def run(self) -> None:
        control = self._settings.current.control
        async with AsyncExitStack() as self._stack, open_channel(control.target, control.tls) as to:
            while True:
                # The stream of renders fails with this one, and says why.
                with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                    stream = CameraStub(to).Work(metadata=bearer(self._token))
                    async for shot in stream:
                        await stream.write(await self._picture(shot))
                await asyncio.sleep(RETRY_SECONDS)

    async def _picture(self, shot: Shot) -> Picture:
        try:
            picture = await self._shoot(shot)
        except _FAULTS as error:
            return Picture(failure=str(error).partition("\n")[0] or "the page took too long")
        is_too_large = len(picture.image) > MAX_PICTURE_BYTES
        return Picture(failure="the picture is larger than 32 MB") if is_too_large else picture

    async def _shoot(self, shot: Shot) -> Picture:
        settings = self._settings.current
        location = settings.served.locate(shot.url)
        visit, pool = Visit(settings, location), await self._started_pool()
        async with (
            pool.tab(Profile.of(location.site.url.text, shot.device, visit.page)) as tab,
            asyncio.timeout(visit.timeout + 2 * OVERTIME_SECONDS),
        ):
            if shot.html:
                screen = SCREENS[shot.device]
                await tab.resize(screen.width, screen.height)
                with tab.reporting_to(visit.traffic):
                    await tab.show(location.key, shot.html, SNAPSHOT_LOAD_SECONDS)
                    return Picture(image=await tab.screenshot(shot.format), is_of_html=True)
            await tab.resize(shot.width, shot.height)
            outcome = await visit.run(tab)
            if isinstance(outcome, Snapshot):
                return Picture(image=await tab.screenshot(shot.format, whole=shot.whole_page))
        if isinstance(outcome, Failure):
            return Picture(failure=f"{outcome.reason}: {outcome.detail}")
        return Picture(failure=f"the page answers {outcome.status}", status=outcome.status)

    async def _started_pool(self) -> TabPool:
        if self._pool is None:
            async with AsyncExitStack() as stack:
                upstreams = await stack.enter_async_context(Upstreams(self._settings))
                pool = TabPool(self._settings, upstreams, pictures=True)
                self._pool = await stack.enter_async_context(pool)
                self._stack.push_async_exit(stack.pop_all())
        return self._pool
