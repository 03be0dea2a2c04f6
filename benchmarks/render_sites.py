"""The sites of render.py. Each yields its pages' URLs, with words that a whole snapshot has."""

import random
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from email.utils import formatdate
from typing import NamedTuple

from aiohttp import web

from prerender_cli.demo.shop import Shop
from tests.kit.npm import build_apps, shell_of
from tests.kit.origin import ScriptedOrigin

FRAMEWORKS = ("react", "vue", "lit")
IMMUTABLE = {"Cache-Control": "max-age=31536000, immutable"}
WORDS = """amber blue clay cup deep even fired glaze hand heavy holds ivory kiln light matte mug
plain rim round slate smooth speckled stone tall thrown warm wide with and the for""".split()  # noqa: SIM905
STORE_SHELL = """<!doctype html><html lang=en><meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<link rel=stylesheet href=/store.css><div id=app></div>
<script type=module src=/store.js></script>"""
STORE_CSS = """body { font: 16px sans-serif } .icon { width: 1em } img { max-width: 100% }
.menu > .links { display: flex; gap: 1em } .menu .links .links { display: none }
@media (max-width: 700px) { .menu { display: none } }
""" + "".join(
    f".widget-{n} > .part:hover {{ margin: {n % 9}px; color: teal }}\n" for n in range(1200)
)
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="320" height="200"/>'


class BenchmarkSites(NamedTuple):
    origins: list[str]
    pages: list[tuple[str, tuple[str, ...]]]


@asynccontextmanager
async def heavy(folder, size):
    """A React shop whose product pages make six API calls, for a snapshot of about 290 KB."""
    async with ScriptedOrigin() as origin:
        _serve_scripts(origin, build_apps(folder, "store.jsx"))
        origin.serve("/store.css", STORE_CSS, content_type="text/css", headers=IMMUTABLE)
        for n in range(100):
            origin.serve(f"/{n}.svg", PICTURE, content_type="image/svg+xml", headers=IMMUTABLE)
        origin.handle("*", _store)
        yield BenchmarkSites(
            [origin.url],
            [
                (f"{origin.url}/products/{n}", (f"Mug {n}<", "in stock", "Customer 114", "Part 5"))
                for n in range(size)
            ],
        )


@asynccontextmanager
async def light(folder, size):
    """Product pages of a few KB: the demo shop's, and those of React, Vue and Lit shops."""
    bundles = build_apps(folder)
    async with AsyncExitStack() as stack:
        shop = await stack.enter_async_context(Shop(products=size))
        apps = [await stack.enter_async_context(ScriptedOrigin()) for _ in FRAMEWORKS]
        for app, framework in zip(apps, FRAMEWORKS, strict=True):
            app.serve("*", shell_of(framework))
            _serve_scripts(app, bundles)
        pages = []
        for n, demo_id in enumerate(shop.catalogue.ids()):
            item = shop.catalogue[demo_id]
            pages.append((shop.url + item.path, (item.name, "application/ld+json")))
            for app in apps:
                app.serve(f"/api/products/{n}", {"name": f"Mug {n}", "price": f"{n}.50"})
                pages.append((f"{app.url}/products/{n}", (f"Mug {n}", f"{n}.50", "Five stars")))
        yield BenchmarkSites([shop.url, *(app.url for app in apps)], pages)


def _serve_scripts(origin, bundles):
    for path, source in bundles.items():
        origin.serve(path, source, content_type="text/javascript", headers=IMMUTABLE)


async def _store(request):
    """Answer as from behind a CDN, with headers that never repeat."""
    headers = {
        "Date": formatdate(usegmt=True),
        "CF-Ray": uuid.uuid4().hex[:16],
        "X-Request-Id": str(uuid.uuid4()),
        "Server-Timing": f"origin;dur={random.random() * 80:.3f}",
    }
    if not request.path.startswith("/api/"):
        return web.Response(text=STORE_SHELL, content_type="text/html", headers=headers)
    return web.json_response(_store_data(request.path), headers=headers)


def _store_data(path):
    chance = random.Random(path)

    def text(words):
        return " ".join(chance.choices(WORDS, k=words)).capitalize()

    def links(prefix, count, *deeper):
        return [
            {"name": text(2), "url": f"{prefix}/{n}"}
            | ({"children": links(f"{prefix}/{n}", *deeper)} if deeper else {})
            for n in range(count)
        ]

    def item(n):
        return {
            "sku": f"M-{n:06}",
            "name": f"Mug {n}",
            "url": f"/products/{n}",
            "picture": f"/{n % 100}.svg",
            "summary": text(14),
            "price": chance.randrange(500, 9000),
            "rating": chance.randint(3, 5),
            "tags": chance.sample(WORDS, 5),
            "warehouse": {"aisle": chance.randrange(40), "grams": chance.randrange(200, 900)},
        }

    match path.split("/")[2:]:
        case ["menu"]:
            return {"links": links("/c", 8, 6, 7)}
        case ["site"]:
            return {
                "links": links("/help", 5, 8),
                "texts": {f"text{n}": text(6) for n in range(200)},
            }
        case ["products", number]:
            variants = [item(int(number) * 10 + n) | {"name": f"Part {n}"} for n in range(6)]
            description = [text(70) for _ in range(6)]
            return item(int(number)) | {"description": description, "variants": variants}
        case [_, _, "stock"]:
            return {"count": chance.randint(1, 300)}
        case [_, _, "related"]:
            return {"items": [item(n) for n in chance.sample(range(100_000), 60)]}
    reviews = (
        {
            "id": chance.getrandbits(40),
            "title": text(5),
            "text": text(80),
            "rating": chance.randint(2, 5),
            "author": f"Customer {n}",
            "date": f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        }
        for n in range(115)
    )
    return {"items": list(reviews)}
