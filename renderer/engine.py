"""One URL on one device, within a deadline, whatever the page or the browser does."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Self

from playwright.async_api import Error

from prerender_core.egress import Upstreams, first_party
from prerender_core.settings.live import LiveSettings
from prerender_core.urls import InvalidUrlError
from protos.render_pb2 import DeviceResult, Failure
from renderer.browser.pool import TabPool
from renderer.browser.profile import Profile
from renderer.browser.tab import PageScriptError
from renderer.calls import Importance
from renderer.capacity import parse_retry_after
from renderer.guard import Fault, faults
from renderer.observations import observe
from renderer.traffic import Traffic
from renderer.verdict import Outcome, failure
from renderer.visit import Visit

# Past a page's timeout, for the last look at it and its capture.
OVERTIME_SECONDS = 3.0
PUSHBACK_STATUSES = (429, 503)


@dataclass
class Rendering:
    result: DeviceResult
    faults: list[Fault] = field(default_factory=list)
    """Every failed request, whether or not it spoiled the render."""
    retry_after: float | None = None
    """Set if a first-party host pushed back: the seconds that it asked for, or 0."""
    screenshot: bytes | None = None


class Engine:
    """With `screenshots`, images and fonts are loaded and each rendering has a PNG."""

    def __init__(self, settings: LiveSettings, *, screenshots: bool = False) -> None:
        self._settings = settings
        self._screenshots = screenshots

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            upstreams = await stack.enter_async_context(Upstreams(self._settings))
            pool = TabPool(self._settings, upstreams, pictures=self._screenshots)
            self._pool = await stack.enter_async_context(pool)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def render(self, url: str, device: str) -> Rendering:
        """Raises BrowserLostError or OperatorError when the fault is not the page's."""
        began = time.monotonic()
        settings = self._settings.current
        try:
            location = settings.served.locate(url)
        except InvalidUrlError as error:
            return Rendering(device_result(device, failure("foreign_url", str(error))))
        visit = Visit(settings, location)
        screenshot = None
        try:
            async with (
                self._pool.tab(Profile.of(location.site.url.text, device, visit.page)) as tab,
                asyncio.timeout(visit.timeout + OVERTIME_SECONDS),
            ):
                outcome = await visit.run(tab)
                if self._screenshots:
                    screenshot = await tab.screenshot()
        except TimeoutError:
            document = visit.traffic.document
            who = "the page" if document and document.status else "the origin"
            outcome = failure("timeout", f"{who} did not respond within {visit.timeout:g}s")
        except (PageScriptError, Error) as error:
            outcome = failure("page_error", str(error).partition("\n")[0])
        result, traffic = device_result(device, outcome), visit.traffic
        result.seconds = time.monotonic() - began
        if traffic.document and (not isinstance(outcome, Failure) or outcome.HasField("page")):
            result.observations.CopyFrom(observe(traffic.document, traffic.calls, settings.served))
        return Rendering(result, faults(traffic.calls), self._pushback(traffic), screenshot)

    def _pushback(self, traffic: Traffic) -> float | None:
        needed = (c.exchange for c in traffic.calls if c.importance is not Importance.INCIDENTAL)
        waits = [
            parse_retry_after(exchange.headers.get("Retry-After", ""), time.time())
            for exchange in (traffic.document, *needed)
            if exchange
            and exchange.status in PUSHBACK_STATUSES
            and first_party(self._settings.current.served, exchange.url)
        ]
        return max(waits, default=None)


def device_result(device: str, outcome: Outcome) -> DeviceResult:
    result = DeviceResult(device=device)
    getattr(result, outcome.DESCRIPTOR.name.lower()).CopyFrom(outcome)
    return result
