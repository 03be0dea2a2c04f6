"""A shop whose templates a test writes, behind a real control plane, renderer and proxy."""

from contextlib import AsyncExitStack, contextmanager
from typing import NamedTuple

from aiohttp import web

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.worker import RendererWorker
from tests.kit.control import SITE, TOKEN, Control, merged
from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import Proxy
from tests.kit.waiting import eventually

PATCHED, CHANGED = "hit; detail=patched", "fwd=miss; detail=changed"
SHELL = """<!doctype html><html lang=en><head><title>Shop</title></head><body><main id=app></main>
<script type=module src=/static/{name}.js></script></body></html>"""
LIBRARY = """
const p = await (await fetch("/api" + location.pathname)).json();
const euros = new Intl.NumberFormat("de-DE", {style: "currency", currency: "EUR"}).format;
const show = (html) => (app.innerHTML = `<h1>${p.name}</h1>${html}`);
const head = (html) => document.head.insertAdjacentHTML("beforeend", html);
const offer = (price, available = true) => head(`<script type="application/ld+json">${
  JSON.stringify({"@type": "Product", name: p.name, offers: {"@type": "Offer", price,
    availability: "https://schema.org/" + (available ? "InStock" : "OutOfStock")}})}<\\/script>`);
"""
SETTINGS = {
    "site": SITE,
    "devices": {"default": ["desktop"]},
    "probe": {"rate_per_second": 10_000, "recheck_after": "0s"},
    "serve": {"miss_wait": "0s"},
    "renderer": {"slots": 2},
}


class Served(NamedTuple):
    status: str
    """The Cache-Status of the HTML."""
    html: str
    markdown: str
    etag: str


class LiveShop:
    """`products` has the data of each page by its path, which starts with its template's name."""

    def __init__(self, folder, clock=SYSTEM_CLOCK, *, renders=True, **settings):
        self.products = {}
        self._clock, self._renders = clock, renders
        self._scripts, self._documents = {}, {}
        self._settings = merged(SETTINGS | {"data": folder}, settings)

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.origin = await stack.enter_async_context(ScriptedOrigin())
            self.origin.handle("*", self._answer)
            control = Control(self._clock, origin=self.origin.url, **self._settings)
            self.control = await stack.enter_async_context(control)
            if self._renders:
                settings = LiveSettings(check_settings(control.tree))
                await stack.enter_async_context(RendererWorker(settings, token=TOKEN))
            self.proxy = await stack.enter_async_context(Proxy(self._clock, control.tree))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def offer(self, name, products, script="", document=None):
        """Put a template's pages on the origin, and return their paths.

        `script` has the product as `p`. `document` makes a product's HTML on the server instead.
        """
        self._scripts[name], self._documents[name] = script, document
        paths = [f"/{name}/{n}" for n in range(1, len(products) + 1)]
        for path, product in zip(paths, products, strict=True):
            self.products[path] = {"name": f"Mug {path[1:].replace('/', ' no. ')}"} | product
        return paths

    async def publish(self, name, products, script="", document=None):
        """Offer a template's pages, render them, and wait for its experiments."""
        paths = self.offer(name, products, script, document)
        await self.control.visit(*paths)
        await self.catch_up()
        return paths

    async def change(self, changes):
        """Change some products unannounced, and run a pass while nothing can be rendered."""
        await self.control.admin("Pause")
        for path, values in changes.items():
            self.products[path] |= values
        return await self.control.admin("RunProbe")

    @contextmanager
    def checking_every_request(self):
        def check_after(duration):
            for role in (self.control, self.proxy):
                role.change_settings(serve={"check_after": duration, "check_wait": "30s"})

        check_after("0s")
        try:
            yield
        finally:
            check_after("5m")

    async def patch_then_render(self, changes):
        """Return each changed page's status, once its render has shown that it was not wrong."""
        await self.change(changes)
        during = {path: await self.crawl(path) for path in changes}
        for path in changes:
            print(path, (await self.control.explain(path)).patching)
        await self.catch_up()
        for path, served in during.items():
            rendered = await self.crawl(path)
            assert rendered.status == "hit"
            assert served.status == CHANGED or served[1:] == rendered[1:], path
        return [served.status for served in during.values()]

    async def catch_up(self):
        await self.control.admin("Resume")

        async def is_done():
            status = await self.control.status()
            return status.states["fresh"] == len(self.products) and not status.templates_untried

        await eventually(is_done, timeout=100)

    async def crawl(self, path, **options):
        page = await self.proxy.crawl(path, **options)
        text = await self.proxy.crawl(path, accept="text/markdown", **options)
        return Served(page.cache_status, page.text, text.text, page.headers.get("etag", ""))

    async def _answer(self, request):
        path = request.path
        if path.startswith("/static/"):
            script = self._scripts[path.removeprefix("/static/").removesuffix(".js")]
            return web.Response(text=LIBRARY + script, content_type="text/javascript")
        if (product := self.products.get(path.removeprefix("/api"))) is None:
            return web.Response(status=404)
        if path.startswith("/api/"):
            return web.json_response(product | {"served": len(self.origin.requests)})
        name = path.split("/")[1]
        document = self._documents[name]
        html = document(product) if document else SHELL.format(name=name)
        return web.Response(text=html, content_type="text/html")
