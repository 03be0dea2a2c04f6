"""The soak's shop. A price rises by one with each edition, so a snapshot says how old it is."""

import asyncio
import re
import time
from itertools import product

import aiohttp
from aiohttp import web

PRODUCTS = [f"/p/{number}" for number in range(24)]
STEADY, CHANGING = PRODUCTS[:8], PRODUCTS[8:]
# Dead by the origin's word, and by the word of the page's script alone.
GONE = [f"/gone/{number}" for number in range(40)]
WITHDRAWN = [f"/p/{number}" for number in range(100, 103)]
FIRST_PRICE = 200
API_SECONDS = 0.2  # long enough for a change to overtake a render

NOT_FOUND = "<h1>Not found</h1>"
NOTICE = "<h1>Back soon</h1>" + "<p>We are working on the shop.</p>" * 200
# What the whole site answers during each kind of outage.
OUTAGES = {
    "404": {"status": 404, "text": NOT_FOUND, "content_type": "text/html"},
    "login": {"status": 302, "headers": {"Location": "/login"}},
    "notice": {
        "text": NOTICE,
        "content_type": "text/html",
    },
}
# The apology is as long as a product's text, so that only the failed request gives it away.
SHELL = """<!doctype html><title>Shop</title><main>Loading</main><script type=module>
const show = (html) => (document.querySelector('main').innerHTML = html);
try {
  const answer = await fetch('/api' + location.pathname);
  if (answer.status == 404) {
    document.head.insertAdjacentHTML('beforeend', '<meta name=prerender-status-code content=404>');
    show('<h1>We no longer sell this</h1>');
  } else {
    const {name, price, story} = await answer.json();
    show(`<h1>${name}</h1><p>Price: ${price.toFixed(2)}</p><p>${story}</p>`);
    const offers = {'@type': 'Offer', price: price.toFixed(2), priceCurrency: 'EUR'};
    const text = JSON.stringify({'@type': 'Product', name, offers});
    document.head.append(
      Object.assign(document.createElement('script'), {type: 'application/ld+json', text}));
  }
} catch {
  show('<h1>Sorry</h1>' + '<p>Something went wrong. Please try again later.</p>'.repeat(200));
}</script>"""


def edition_in(path, html):
    """None unless this is a whole render of that product."""
    found = re.search(rf"<h1>Product {path}</h1><p>Price: (\d+)\.25</p>", html)
    return int(found[1]) - FIRST_PRICE if found and f'"{found[1]}.25"' in html else None


class Shop:
    def __init__(self):
        self.repriced_at = {path: [0.0] for path in PRODUCTS}
        """When each edition began."""
        self.fault = None
        """While set, the API answers with this status, or with a broken connection for "reset"."""
        self.outage = None
        """While set, every request gets this one of OUTAGES."""
        self._read = {path: asyncio.Event() for path in PRODUCTS}

    async def __aenter__(self):
        app = web.Application(middlewares=[self._in_outage])
        app.router.add_get("/p/{number}", self._shell)
        app.router.add_get("/gone/{number}", self._not_found)
        app.router.add_get("/api/p/{number}", self._api)
        app.router.add_get("/sitemap.txt", self._sitemap)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.answers = {path: [] for path in PRODUCTS + WITHDRAWN + GONE}
        """Each status, body and set of header names that it ever gives for a page."""
        async with aiohttp.ClientSession() as session:
            for outage, path in product([*OUTAGES, None], self.answers):
                self.outage = outage
                async with session.get(self.url + path, allow_redirects=False) as reply:
                    self.answers[path].append(
                        (reply.status, await reply.text(), set(reply.headers))
                    )
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def edition(self, path):
        return len(self.repriced_at[path]) - 1

    def reprice(self, path):
        self.repriced_at[path].append(time.time())
        return self.edition(path)

    async def next_read(self, path):
        """Returns while an answer with the present price is on its way out."""
        self._read[path].clear()
        await self._read[path].wait()

    @web.middleware
    async def _in_outage(self, request, handler):
        return web.Response(**OUTAGES[self.outage]) if self.outage else await handler(request)

    async def _shell(self, _):
        return web.Response(text=SHELL, content_type="text/html")

    async def _not_found(self, _):
        return web.Response(status=404, text=NOT_FOUND, content_type="text/html")

    async def _sitemap(self, _):
        return web.Response(text="".join(f"{self.url}{path}\n" for path in PRODUCTS))

    async def _api(self, request):
        path = request.path.removeprefix("/api")
        if self.fault == "reset":
            request.transport.abort()
            return web.Response()
        if self.fault:
            return web.Response(status=self.fault, text="The API is down")
        if path not in PRODUCTS:
            return web.json_response({}, status=404)
        # It hardly compresses, so that snapshots left behind would show in the store's size.
        story = " ".join(f"{hash((path, word)):x}" for word in range(600))
        price = FIRST_PRICE + self.edition(path) + 0.25
        data = {"name": f"Product {path}", "price": price, "story": story}
        self._read[path].set()
        await asyncio.sleep(API_SECONDS)
        return web.json_response(data)
