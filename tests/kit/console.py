"""An operator at the console in Chromium, and the system behind it."""

import time
from contextlib import AsyncExitStack

from playwright.async_api import expect

from tests.kit.clock import FakeClock
from tests.kit.control import SITE, TOKEN, Control, merged
from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import Proxy
from tests.kit.storefront import Storefront
from tests.kit.waiting import eventually

SETTINGS = {"site": SITE, "console": {"listen": "127.0.0.1:0"}, "serve": {"miss_wait": "0s"}}

expect.set_options(timeout=30_000)


class ConsoleTab:
    """One browser tab. Things are found as a screen reader finds them, by role and name."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.dialog = page.get_by_role("dialog")
        self.notices = page.get_by_role("status")
        self.problem = page.get_by_role("alert")

    async def sign_in(self, token=TOKEN):
        await self.page.get_by_label("Token").fill(token)
        await self.page.keyboard.press("Enter")

    async def open(self, address):
        """`address` is what follows `#/`."""
        await self.page.goto(f"{self.url}#/{address}")
        await self.loaded()

    async def loaded(self):
        await expect(self.page.locator(".age")).to_contain_text("Live")
        await expect(self.page.locator("[aria-busy]")).to_have_count(0)

    async def refresh(self):
        """Has the page do now what it does every few seconds."""
        await self.page.evaluate("import('./static/live.js').then((live) => live.refresh())")

    async def freeze(self):
        """Stops the page from refreshing by itself, as in a tab that nobody is looking at."""
        await self.page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    async def click(self, name):
        await self.button(name).click()

    async def follow(self, region, name):
        await self.region(region).get_by_role("link", name=name, exact=True).first.click()

    async def download(self, button):
        async with self.page.expect_download() as started:
            await self.click(button)
        return (await (await started.value).path()).read_text()

    async def agree(self, to):
        """Reads those words in the dialog, and presses its last button."""
        await expect(self.dialog).to_contain_text(to)
        await self.dialog.get_by_role("button").last.click()

    async def told(self, words):
        await expect(self.notices).to_contain_text(words)

    async def shows(self, region, words):
        await expect(self.region(region)).to_contain_text(words)

    async def lists(self, *paths, region="Results"):
        await expect(self.region(region).locator("a.url")).to_have_text([SITE + p for p in paths])


class Installation:
    """A shop, a control plane and a proxy. Any error in a tab fails the test when it ends."""

    def __init__(self, browser, folder):
        self._browser, self._folder = browser, folder
        self.clock = FakeClock(time.time())  # the browser compares times with its own
        self._faults = []

    async def __aenter__(self):
        self.stack = AsyncExitStack()
        self.origin = await self.stack.enter_async_context(ScriptedOrigin())
        self.shop = Storefront(self.origin)
        self.context = await self._browser.new_context()
        self.proxy = None
        return self

    async def __aexit__(self, *_):
        await self.context.close()
        await self.stack.aclose()
        assert self._faults == []

    async def start(self, products=3, **settings):
        """Starts the system with that many pages rendered, and returns a signed-in tab."""
        self.control = await self.shop.open(self.start_control, products, **settings)
        tab = await self.new_tab()
        await tab.sign_in()
        await tab.loaded()
        return tab

    async def start_control(self, **settings):
        tree = merged(SETTINGS | {"origin": self.origin.url, "data": self._folder}, settings)
        return await self.stack.enter_async_context(Control(self.clock, **tree))

    async def new_tab(self, control=None):
        page = await self.context.new_page()
        page.on("pageerror", lambda error: self._faults.append(error.stack))
        # A refused call is logged as a failed load; anything else is the CSP speaking.
        page.on("console", lambda it: "Failed to load" in it.text or self._faults.append(it.text))
        tab = ConsoleTab(page, (control or self.control).plane.console_url)
        await page.goto(tab.url)
        return tab

    async def crawl(self, path, **options):
        if self.proxy is None:
            self.proxy = await self.stack.enter_async_context(Proxy(self.clock, self.control.tree))
        return await self.proxy.crawl(path, **options)

    async def crawlers_get(self, path, cache_status):
        """Waits until the proxy answers a crawler so, and returns the body."""

        async def answered():
            self.clock.advance(0.05)
            reply = await self.crawl(path)
            return reply.cache_status == cache_status and reply

        return (await eventually(answered)).text

    async def calls(self, method):
        """The outcomes that the audit log has for that method, oldest first."""
        changes = (await self.control.admin("ListChanges")).changes
        return [change.outcome for change in reversed(changes) if change.method == method]
