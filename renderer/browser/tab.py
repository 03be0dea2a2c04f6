"""One page in a context of its own, wiped between renders."""

import asyncio
import base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

import orjson
from playwright.async_api import Browser, CDPSession, Error, Page, Route
from playwright.async_api import TimeoutError as BrowserTimeoutError

from renderer.browser.profile import Profile
from renderer.egress.gateway import SIGN_IN_HOST, USERNAME, TabGateway
from renderer.page import AGENT, init_script
from renderer.traffic import Traffic

MAX_SCREENSHOT_HEIGHT = 16_000


class PageScriptError(Exception):
    """Our script could not do its work in this page."""


class Tab:
    def __init__(self, profile: Profile, page: Page, cdp: CDPSession, gateway: TabGateway) -> None:
        self.profile = profile
        self._page = page
        self._cdp = cdp
        self._gateway = gateway
        self._traffic: Traffic | None = None
        self._crashed = asyncio.get_running_loop().create_future()
        page.on("crash", lambda _: self._crashed.set_result(None))
        # Subscribed once, because each change of subscription is a call to the driver.
        page.on("request", self._reporter(Traffic.request_started))
        page.on("response", self._reporter(Traffic.request_answered))
        page.on("requestfinished", self._reporter(Traffic.request_ended))
        page.on("requestfailed", self._reporter(Traffic.request_ended))

    @classmethod
    async def open(
        cls, browser: Browser, profile: Profile, gateway: TabGateway, *, pictures: bool
    ) -> Self:
        context = await browser.new_context(
            **profile.context_options(browser.version),
            # Without this, loopback and link-local addresses would not go through the proxy.
            proxy={"server": gateway.url, "bypass": "<-loopback>"},
            accept_downloads=False,
        )
        context.on("close", lambda _: gateway.close())
        await context.add_init_script(init_script(profile.site, dict(profile.local_storage)))
        page = await context.new_page()
        cdp = await context.new_cdp_session(page)
        await cdp.send("Emulation.setDeviceMetricsOverride", profile.metrics(pictures=pictures))
        await sign_in(cdp, gateway)
        return cls(profile, page, cdp, gateway)

    @property
    def is_usable(self) -> bool:
        """Whether the tab is alive and has no popup, which could write to its storage."""
        return not self._crashed.done() and len(self._page.context.pages) == 1

    @contextmanager
    def reporting_to(self, traffic: Traffic) -> Iterator[None]:
        self._traffic = traffic
        try:
            with self._gateway.open_to(traffic):
                yield
        finally:
            self._traffic = None

    async def set_cookies(self, cookies: Mapping[str, str]) -> None:
        if cookies:
            await self._page.context.add_cookies(
                [{"name": k, "value": v, "url": self.profile.site} for k, v in cookies.items()]
            )

    async def navigate(self, url: str) -> str:
        """Wait for the document to arrive, and return the browser's error if none did."""
        answer = await self._cdp.send("Page.navigate", {"url": url})
        return str(answer.get("errorText", ""))

    async def show(self, url: str, html: str, seconds: float) -> None:
        """Load HTML as if `url` had answered with it, and run none of its scripts."""
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": "sandbox allow-same-origin; frame-src 'none'",
        }

        async def answer(route: Route) -> None:
            await route.fulfill(body=html, headers=headers)

        await self._page.route(lambda _: True, answer, times=1)
        with suppress(BrowserTimeoutError):
            await self._page.goto(url, timeout=seconds * 1000)

    async def call(self, method: str, **arguments: object) -> Any:
        """Call page/agent.js. Playwright's `evaluate` would first load a script of its own."""
        return await self._evaluate(f"{AGENT}.{method}({orjson.dumps(arguments).decode()})")

    async def stylesheets(self) -> dict[str, str]:
        """Return the text of each stylesheet by URL, which a page cannot read of other hosts."""
        await self._cdp.send("Page.enable")
        tree = (await self._cdp.send("Page.getResourceTree"))["frameTree"]
        sheets = {}
        for url in (it["url"] for it in tree["resources"] if it["type"] == "Stylesheet"):
            with suppress(Error):  # it failed to load
                request = {"frameId": tree["frame"]["id"], "url": url}
                answer = await self._cdp.send("Page.getResourceContent", request)
                sheets[url] = "" if answer["base64Encoded"] else answer["content"]
        await self._cdp.send("Page.disable")
        return sheets

    async def resize(self, width: int, height: int) -> None:
        """Set the viewport for a screenshot. The size is kept when the tab is wiped."""
        size = {"width": width, "height": height, "screenWidth": width, "screenHeight": height}
        metrics = self.profile.metrics(pictures=True) | size
        await self._cdp.send("Emulation.setDeviceMetricsOverride", metrics)

    async def screenshot(self, kind: str = "png", *, whole: bool = True) -> bytes:
        """Return a png, jpeg or pdf of the whole page, or else of the viewport."""
        if kind == "pdf":
            return await self._page.pdf(print_background=True)
        request: dict[str, object] = {"format": kind}
        if whole:
            size = (await self._cdp.send("Page.getLayoutMetrics"))["cssContentSize"]
            clip = size | {"height": min(size["height"], MAX_SCREENSHOT_HEIGHT), "scale": 1}
            request |= {"clip": clip, "captureBeyondViewport": True}
        return base64.b64decode((await self._cdp.send("Page.captureScreenshot", request))["data"])

    async def wipe(self) -> bool:
        """Clear the last render's state, but not cached scripts, and return whether it worked."""
        if not self.is_usable:
            return False
        await self.navigate("about:blank")
        # Answered only once the old page has gone, so nothing can write after the clearing.
        if await self._evaluate("window.name = '', location.href") != "about:blank":
            return False
        await asyncio.gather(
            self._cdp.send("Storage.clearDataForOrigin", {"origin": "*", "storageTypes": "all"}),
            self._cdp.send("Page.resetNavigationHistory"),
        )
        return self.is_usable

    async def close(self) -> None:
        await self._page.context.close()

    def _reporter[T](self, report: Callable[[Traffic, T], None]) -> Callable[[T], None]:
        return lambda event: report(self._traffic, event) if self._traffic else None

    async def _evaluate(self, expression: str) -> Any:
        request = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        call = asyncio.ensure_future(self._cdp.send("Runtime.evaluate", request))
        try:
            await asyncio.wait((call, self._crashed), return_when=asyncio.FIRST_COMPLETED)
        finally:
            call.cancel()
        if not call.done():
            raise PageScriptError("the tab crashed")
        answer = call.result()
        if thrown := answer.get("exceptionDetails"):
            raise PageScriptError(thrown.get("exception", {}).get("description", thrown["text"]))
        return answer["result"].get("value")


async def sign_in(cdp: CDPSession, gateway: TabGateway) -> None:
    """Answer the gateway's challenge once. The context then sends the password unasked.

    Playwright's own proxy password would intercept every request, and turn the cache off.
    """
    answer = {"response": "ProvideCredentials", "username": USERNAME, "password": gateway.password}

    async def resume(event: dict[str, Any]) -> None:
        await cdp.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    async def respond(event: dict[str, Any]) -> None:
        reply = {"requestId": event["requestId"], "authChallengeResponse": answer}
        await cdp.send("Fetch.continueWithAuth", reply)

    cdp.once("Fetch.requestPaused", resume)
    cdp.once("Fetch.authRequired", respond)
    await cdp.send("Fetch.enable", {"handleAuthRequests": True})
    await cdp.send("Page.navigate", {"url": f"http://{SIGN_IN_HOST}/"})
    await cdp.send("Fetch.disable")
