"""The shop of the wave benchmark: five templates, each with its own way of getting a price."""

import asyncio
import json
import random
import time
from collections import defaultdict
from functools import cache

from aiohttp import web

PATCHABLE = ("rest", "graphql", "inline", "server")
# Its badge and its instalment follow from the price, so no patch can be trusted with it.
DERIVED = "derived"
TEMPLATES = (*PATCHABLE, DERIVED)
ANSWER_SECONDS = 0.02
FREE_DELIVERY_FROM = 100

_WORDS = [
    "".join(random.Random(n).choices("aeioubcdfghklmnprst", k=3 + n % 7)) for n in range(2000)
]
_SHOW = """
const money = new Intl.NumberFormat('de-DE', {style: 'currency', currency: 'EUR'}).format;
const add = (parent, tag, fields) =>
  parent.appendChild(Object.assign(document.createElement(tag), fields));
const main = document.querySelector('main');
function show({name, price, story}) {
  document.title = name;
  add(document.head, 'meta', {name: 'product:price:amount', content: price.toFixed(2)});
  add(document.head, 'script', {type: 'application/ld+json', text: JSON.stringify({
    '@context': 'https://schema.org', '@type': 'Product', name,
    offers: {'@type': 'Offer', price: price.toFixed(2), priceCurrency: 'EUR',
             availability: 'https://schema.org/InStock'}})});
  add(main, 'h1', {textContent: name});
  add(main, 'p', {className: 'price', textContent: money(price)});
  for (const textContent of story) add(main, 'p', {textContent});
}
const get = async (...request) => (await fetch(...request)).json();
const number = location.pathname.split('/').pop();
"""
_SCRIPTS = {
    "rest": "show(await get('/api/products/' + number));",
    "graphql": """
const query = 'query Product($id: ID!) { product(id: $id) { name price story } }';
const body = JSON.stringify({query, variables: {id: number}});
const headers = {'content-type': 'application/json'};
show((await get('/graphql', {method: 'POST', headers, body})).data.product);""",
    "inline": "show(JSON.parse(document.getElementById('state').text));",
    "server": "for (const textContent of (await get('/api/stories/' + number)).story)"
    " add(main, 'p', {textContent});",
    "derived": f"""
const product = await get('/api/products/' + number);
show(product);
add(main, 'p', {{textContent: 'Or 12 times ' + money(Math.ceil(product.price * 1.1 / 12))}});
if (product.price >= {FREE_DELIVERY_FROM}) add(main, 'p', {{textContent: 'Free delivery'}});""",
}


def template_of(number):
    return TEMPLATES[number % len(TEMPLATES)]


def path_of(number):
    return f"/{template_of(number)}/{number}"


def euros(amount):
    return f"{amount:,.2f}".translate(str.maketrans(",.", ".,")) + "\N{NO-BREAK SPACE}€"


class Shop:
    def __init__(self, pages, kilobytes, port):
        choose = random.Random(1)
        self.prices = [choose.randrange(500, 150_000) / 100 for _ in range(pages)]
        self.url = f"http://127.0.0.1:{port}"
        self.requests = []
        """When each arrived."""
        self.spans = defaultdict(list)
        """By product, when each request about it began and ended."""
        self._kilobytes, self._port = kilobytes, port
        self._story = cache(self._story)

    async def __aenter__(self):
        app = web.Application(middlewares=[self._take_time])
        app.router.add_get("/sitemap.txt", self._sitemap)
        app.router.add_get("/scripts/{template}.js", self._script)
        app.router.add_get("/api/products/{number}", self._rest)
        app.router.add_get("/api/stories/{number}", self._stories)
        app.router.add_post("/graphql", self._graphql)
        app.router.add_get(r"/{template}/{number:\d+}", self._document)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def reprice(self, share):
        choose = random.Random(2)
        for number in choose.sample(range(len(self.prices)), round(share * len(self.prices))):
            factor = choose.choice((choose.uniform(0.5, 0.95), choose.uniform(1.05, 1.5)))
            self.prices[number] = round(self.prices[number] * factor, 2)

    def is_complete(self, number, html):
        return f"<p>{self._story(number)[-1]}</p>" in html

    def shows(self, number, price, html):
        """Whether everything on the page that depends on the price is right for this one."""
        wanted = [f">{euros(price)}<", f'content="{price:.2f}"', f'"price":"{price:.2f}"']
        if template_of(number) == DERIVED:
            wanted.append(f"Or 12 times {euros(-(-price * 1.1 // 12))}")
            if ("Free delivery" in html) != (price >= FREE_DELIVERY_FROM):
                return False
        return all(part in html for part in wanted)

    def _story(self, number):
        choose = random.Random(number)
        return [" ".join(choose.choices(_WORDS, k=140)) for _ in range(self._kilobytes)]

    def _product(self, number):
        name, price = f"Product {_WORDS[number % 1999]} {number}", self.prices[number]
        views = random.randrange(10**6)
        return {"name": name, "price": price, "story": self._story(number), "views": views}

    @web.middleware
    async def _take_time(self, request, handler):
        self.requests.append(began := time.monotonic())
        await asyncio.sleep(ANSWER_SECONDS)
        response = await handler(request)
        number = request.get("number", request.match_info.get("number"))
        if number is not None:
            self.spans[int(number)].append((began, time.monotonic()))
        return response

    async def _sitemap(self, _):
        lines = (f"{self.url}{path_of(number)}\n" for number in range(len(self.prices)))
        return web.Response(text="".join(lines))

    async def _script(self, request):
        text = _SHOW + _SCRIPTS[request.match_info["template"]]
        headers = {"Cache-Control": "max-age=31536000, immutable"}
        return web.Response(text=text, content_type="text/javascript", headers=headers)

    async def _rest(self, request):
        return web.json_response(self._product(int(request.match_info["number"])))

    async def _stories(self, request):
        return web.json_response({"story": self._story(int(request.match_info["number"]))})

    async def _graphql(self, request):
        request["number"] = number = int((await request.json())["variables"]["id"])
        return web.json_response({"data": {"product": self._product(number)}})

    async def _document(self, request):
        template, number = request.match_info["template"], int(request.match_info["number"])
        product, head, main = self._product(number), "<title>Shop</title>", ""
        if template == "inline":
            del product["views"]
            head += f"<script id=state type=application/json>{json.dumps(product)}</script>"
        elif template == "server":
            head, main = _served_whole(product["name"], product["price"])
        html = (
            f"<!doctype html><html lang=de><head><meta charset=utf-8>{head}"
            f"<script type=module src=/scripts/{template}.js></script></head>"
            f"<body><main>{main}</main></body></html>"
        )
        return web.Response(text=html, content_type="text/html")


def _served_whole(name, price):
    offer = {"@type": "Offer", "price": f"{price:.2f}", "priceCurrency": "EUR"}
    data = {"@context": "https://schema.org", "@type": "Product", "name": name, "offers": offer}
    head = (
        f'<title>{name}</title><meta name="product:price:amount" content="{price:.2f}">'
        f"<script type=application/ld+json>{json.dumps(data, separators=(',', ':'))}</script>"
    )
    return head, f"<h1>{name}</h1><p class=price>{euros(price)}</p>"
