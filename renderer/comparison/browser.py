"""An ordinary Chromium, which visits a page and opens its snapshot with scripts off."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.resources import files
from typing import Self

from playwright.async_api import CDPSession, Page, Request, Route, async_playwright

from prerender_core.egress import Upstreams
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.pages import PageSettings
from renderer.browser.chromium import launch
from renderer.browser.profile import SCREENS, Profile
from renderer.browser.tab import sign_in
from renderer.comparison.score import Comparison, compare_views
from renderer.comparison.view import REMOVED, STYLES, PageView, read_view
from renderer.egress.blocking import is_blocked
from renderer.egress.gateway import TabGateway
from renderer.egress.relay import RelayedRequest
from renderer.egress.scripts import ScriptHistory

# A page is at rest when it has had no request in flight and no change for this long.
REST_SECONDS = 2.0
MAX_WAIT_SECONDS = 12.0
POLL_SECONDS = 0.25
MAX_SCREENS = 12

_PIXEL_SHARE = (files(__package__) / "pixels.js").read_text("utf-8")
_SCROLL = """async (most) => {
  const bottom = Math.min(document.scrollingElement.scrollHeight - innerHeight, most * innerHeight);
  for (let top = 0; top < bottom; await new Promise((done) => setTimeout(done, 150))) {
    scrollTo({ top: (top = Math.min(top + innerHeight * 0.8, bottom)), behavior: "instant" });
  }
  return bottom > 0;
}"""


class _PassThrough:
    """Lets the gateway relay every request but trackers and those that the settings block."""

    def __init__(self, blocked: tuple[str, ...]) -> None:
        self.scripts = ScriptHistory()
        self._blocked = blocked

    def may_send(self, exchange: RelayedRequest) -> bool:
        return not is_blocked(exchange.url, self._blocked)

    def may_deliver(self, exchange: RelayedRequest) -> bool:
        return True

    def exchange_ended(self, exchange: RelayedRequest) -> None:
        pass


class _Window:
    """One open page, with a count of its requests in flight."""

    def __init__(self, page: Page, cdp: CDPSession) -> None:
        self.page = page
        self._cdp = cdp
        self._in_flight: set[Request] = set()
        page.on("request", lambda request: self._in_flight.add(request))
        page.on("requestfinished", lambda request: self._in_flight.discard(request))
        page.on("requestfailed", lambda request: self._in_flight.discard(request))

    async def view_at_rest(self, rest: float, remove: Iterable[str] = ()) -> PageView:
        """Read the page once it has not changed for `rest` seconds, or has had its time."""
        began = changed_at = time.monotonic()
        last = None
        while True:
            for selector in remove:
                marking = f"(all) => all.forEach((it) => it.setAttribute('{REMOVED}', ''))"
                await self.page.locator(f"css={selector}").evaluate_all(marking)
            request = {"computedStyles": STYLES}
            view = read_view(await self._cdp.send("DOMSnapshot.captureSnapshot", request))
            now = time.monotonic()
            if view != last or self._in_flight:
                last, changed_at = view, now
            if now - changed_at >= rest or now - began >= MAX_WAIT_SECONDS:
                return view
            await asyncio.sleep(POLL_SECONDS)

    async def screenshot(self) -> bytes:
        return await self.page.screenshot(scale="css", caret="initial")


class ReferenceBrowser:
    """Loads images and fonts, runs no script of ours, and keeps the renderer's egress policy."""

    def __init__(self, settings: LiveSettings, *, rest: float = REST_SECONDS) -> None:
        self._settings = settings
        self._rest = rest

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._upstreams = await stack.enter_async_context(Upstreams(self._settings))
            driver = await stack.enter_async_context(async_playwright())
            self._browser = await launch(driver.chromium, self._settings.current.renderer, ())
            stack.push_async_callback(self._browser.close)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def visit(self, url: str, device: str) -> PageView:
        """Return what a visitor sees on arriving, with what scrolling down and back has added."""
        remove = self._page_settings(url).remove
        async with self._window(url, device, scripts=True) as window:
            await window.page.goto(url, wait_until="domcontentloaded")
            arrival = await window.view_at_rest(self._rest, remove)
            if remove:
                await window.page.add_style_tag(content=f"[{REMOVED}] {{display:none!important}}")
            arrival.screenshot = await window.screenshot()
            if not await window.page.evaluate(_SCROLL, MAX_SCREENS):
                return arrival
            below = await window.view_at_rest(self._rest, remove)
            await window.page.evaluate("scrollTo({top: 0, behavior: 'instant'})")
            back = await window.view_at_rest(self._rest, remove)
        # What a page shows after it has moved to another URL belongs to that URL.
        return back.with_arrival(arrival) if below.url == arrival.url else arrival

    async def compare(
        self, live: PageView, url: str, device: str, html: bytes, markdown: str | None
    ) -> Comparison:
        """Open a snapshot at its own URL with scripts off, and compare it with `live`."""

        async def answer(route: Route) -> None:
            await route.fulfill(body=html, content_type="text/html; charset=utf-8")

        async with self._window(url, device, scripts=False) as window:
            await window.page.route(lambda _: True, answer, times=1)
            await window.page.goto(url)
            snapshot = await window.view_at_rest(self._rest / 4)
            screenshot = await window.screenshot()
        async with await self._browser.new_context() as context:
            pictures = [base64.b64encode(png).decode() for png in (live.screenshot, screenshot)]
            share = await (await context.new_page()).evaluate(_PIXEL_SHARE, pictures)
        return compare_views(live, snapshot, share, markdown)

    def _page_settings(self, url: str) -> PageSettings:
        location = self._settings.current.served.locate(url)
        return location.route.page.over(location.site.page)

    @asynccontextmanager
    async def _window(self, url: str, device: str, *, scripts: bool) -> AsyncIterator[_Window]:
        site, page = (
            self._settings.current.served.locate(url).site.url.text,
            self._page_settings(url),
        )
        screen = SCREENS[device]
        options = Profile.of(site, device, page).context_options(self._browser.version)
        stored = [{"name": name, "value": value} for name, value in page.local_storage.items()]
        gateway = TabGateway(self._upstreams)
        options |= {
            "no_viewport": False,
            "viewport": {"width": screen.width, "height": screen.height},
            "device_scale_factor": screen.pixel_ratio,
            "is_mobile": screen.is_touch,
            "java_script_enabled": scripts,
            "storage_state": {"origins": [{"origin": site, "localStorage": stored}] * bool(stored)},
            "proxy": {"server": gateway.url, "bypass": "<-loopback>"},
        }
        async with AsyncExitStack() as stack:
            stack.callback(gateway.close)
            context = await stack.enter_async_context(await self._browser.new_context(**options))
            await context.add_cookies(
                [
                    {"name": name, "value": value, "url": site}
                    for name, value in page.cookies.items()
                ]
            )
            opened = await context.new_page()
            await sign_in(cdp := await context.new_cdp_session(opened), gateway)
            with gateway.open_to(_PassThrough(page.block)):
                yield _Window(opened, cdp)
