"""The shop's server. Every page is the same empty shell, which static/shop.js fills in."""

import hashlib
import math
import re
import time
from collections import Counter
from html import escape
from pathlib import Path
from typing import Self

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from prerender_cli.demo.catalogue import SIZE_SURCHARGE_CENTS, Catalogue, Product
from prerender_core.listening import listen_on
from prerender_core.settings.values import Address

STATIC = Path(__file__).with_name("static")
ANY_PORT = Address("127.0.0.1", 0)
PRICE = re.compile(r"[0-9]{1,6}(\.[0-9]{1,2})?")
PRODUCTS_PER_PAGE = 24
URLS_PER_SITEMAP = 50_000
SITEMAP_NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"


class Shop:
    """Serves the shop at `url` while it is entered, as in `async with Shop(products=300)`."""

    def __init__(self, products: int = 48, listen: Address = ANY_PORT) -> None:
        self.catalogue = Catalogue(products)
        self.address = listen
        self.api_is_down = False
        self.requests: Counter[str] = Counter()
        """How many requests each route has had, by the names in `_app`."""
        self._shell = (STATIC / "shell.html").read_text("utf-8")

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    async def __aenter__(self) -> Self:
        """Start serving. A shop that is entered again takes the same port."""
        listener = listen_on(self.address, "--shop-listen")
        self.address = Address(self.address.host, listener.getsockname()[1])
        self._runner = web.AppRunner(self._app(), access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def _app(self) -> web.Application:
        app = web.Application(middlewares=[self._count_and_fail])
        app.add_routes(
            [
                web.get("/", self._page, name="home"),
                web.get(r"/products/{id:\d{1,9}}", self._page, name="product_page"),
                web.get("/api/products", self._listing, name="listing_api"),
                web.get(r"/api/products/{id:\d{1,9}}", self._product, name="product_api"),
                web.post(r"/api/products/{id:\d{1,9}}", self._set_price, name="set_price"),
                web.get("/robots.txt", self._robots, name="robots"),
                web.get("/sitemap.xml", self._sitemap_index, name="sitemap_index"),
                web.get(r"/sitemap-{part:\d{1,4}}.xml", self._sitemap, name="sitemap"),
                web.static("/static", STATIC, name="static"),
            ]
        )
        return app

    @web.middleware
    async def _count_and_fail(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.requests[request.match_info.route.name or "not_found"] += 1
        if self.api_is_down and request.path.startswith("/api/"):
            return web.json_response({"error": "unavailable"}, status=500)
        return await handler(request)

    async def _page(self, _: web.Request) -> web.Response:
        # A discontinued product gets 200 too: as on real sites, only the script finds out.
        return web.Response(text=self._shell, content_type="text/html")

    async def _listing(self, request: web.Request) -> web.Response:
        asked = request.query.get("page", "")
        page = max(int(asked), 1) if asked.isdecimal() and len(asked) < 10 else 1
        shown = self.catalogue.ids((page - 1) * PRODUCTS_PER_PAGE, page * PRODUCTS_PER_PAGE)
        products = [_summary(self.catalogue[number]) for number in shown]
        pages = math.ceil(self.catalogue.size / PRODUCTS_PER_PAGE)
        return _api_answer(request, {"page": page, "pages": pages, "products": products})

    async def _product(self, request: web.Request) -> web.Response:
        product = self.catalogue.find(int(request.match_info["id"]))
        if product is None:
            return web.json_response({"error": "discontinued"}, status=404)
        prices = {size: product.price_of(size) for size in SIZE_SURCHARGE_CENTS}
        details = {"description": product.description, "sizes": prices}
        return _api_answer(request, _summary(product) | details)

    async def _set_price(self, request: web.Request) -> web.Response:
        number, price = int(request.match_info["id"]), str((await request.post()).get("price"))
        if self.catalogue.find(number) is None:
            return web.json_response({"error": "discontinued"}, status=404)
        if not PRICE.fullmatch(price):
            return web.json_response({"error": "send a form such as price=19.99"}, status=400)
        self.catalogue.set_price(number, round(float(price) * 100))
        return web.json_response({"id": number, "price": self.catalogue[number].price})

    async def _robots(self, request: web.Request) -> web.Response:
        sitemap = f"{_public_url(request)}/sitemap.xml"
        return web.Response(text=f"User-agent: *\nDisallow: /basket\n\nSitemap: {sitemap}\n")

    async def _sitemap_index(self, request: web.Request) -> web.Response:
        parts = range(max(math.ceil(self.catalogue.size / URLS_PER_SITEMAP), 1))
        return _sitemap_answer(request, "sitemapindex", [f"/sitemap-{n}.xml" for n in parts])

    async def _sitemap(self, request: web.Request) -> web.Response:
        start = int(request.match_info["part"]) * URLS_PER_SITEMAP
        numbers = self.catalogue.ids(start, start + URLS_PER_SITEMAP)
        return _sitemap_answer(request, "urlset", [f"/products/{number}" for number in numbers])


def _summary(product: Product) -> dict[str, object]:
    fields = ("id", "name", "path", "shape", "colour", "price")
    return {field: getattr(product, field) for field in fields}


def _api_answer(request: web.Request, data: dict[str, object]) -> web.Response:
    etag = f'W/"{hashlib.blake2s(orjson.dumps(data), digest_size=8).hexdigest()}"'
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    if request.headers.get("If-None-Match") == etag:
        return web.Response(status=304, headers=headers)
    # Like most real APIs, it adds a field that differs every time and that no page shows.
    return web.json_response(data | {"served_at": time.time()}, headers=headers)


def _public_url(request: web.Request) -> str:
    return f"{request.headers.get('X-Forwarded-Proto', request.scheme)}://{request.host}"


def _sitemap_answer(request: web.Request, root: str, paths: list[str]) -> web.Response:
    tag, base = "url" if root == "urlset" else "sitemap", escape(_public_url(request))
    entries = "".join(f"<{tag}><loc>{base}{path}</loc></{tag}>\n" for path in paths)
    declaration = '<?xml version="1.0" encoding="UTF-8"?>'
    xml = f'{declaration}\n<{root} xmlns="{SITEMAP_NAMESPACE}">\n{entries}</{root}>\n'
    return web.Response(text=xml, content_type="application/xml")
