"""The two product pages that the probe and schedule benchmarks use, with their API's answers.

`heavy` is a snapshot of 287 KB, made from a shell and six API calls. `light` is a heading and a
price, made from a shell and one small call. Every answer has a CDN's headers, which never repeat,
and no ETag. A noisy answer also has a request id and view counts that differ on each fetch.
"""

import gzip
import hashlib
import itertools
import random
from collections.abc import Iterator
from functools import cache
from html import escape
from typing import Any, NamedTuple
from zlib import crc32

import orjson

from prerender_core.inputs.answers import field_number
from protos.inputs_pb2 import Findings
from protos.render_pb2 import DeviceResult, Facts, Markdown, ProductOffer, Snapshot
from tests.kit.control import SITE
from tests.kit.storefront import exchange, observed

HEAVY_BYTES = 287_000
NOISY_FIELDS = ("meta.request_id", "items[].views", "views")
SCRIPT = b"/* the shop */"
SHELL = (
    b"<!doctype html><html lang=en><meta charset=utf-8><title>Shop</title>"
    b"<link rel=stylesheet href=/app.css><div id=app></div><script src=/app.js></script>"
)

_COUNTER = b"1234567"
_fetches = itertools.count(1_000_000)
_letters = random.Random(0)
_WORDS = ["".join(_letters.choices("eeeaaoiinnrrsstlhdcumpfgby", k=2 + n % 8)) for n in range(3000)]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


class ProductPage(NamedTuple):
    """Product number `n`. Pages whose numbers differ by `originals` have the same content."""

    weight: str
    n: int
    originals: int = 300

    @property
    def key(self) -> str:
        return f"{SITE}/products/{self.n}"

    @property
    def requests(self) -> list[str]:
        """The URLs of its API calls. The last of a heavy page's is the same on every page."""
        if self.weight == "light":
            return [f"{SITE}/api/products/{self.n}"]
        own = ("products", "variants", "reviews", "questions", "related")
        return [*(f"{SITE}/api/{name}/{self.n}" for name in own), f"{SITE}/api/menu/0"]

    def answer(self, url: str, *, is_changed: bool = False, is_noisy: bool = True) -> bytes:
        name = url.rsplit("/", 2)[1]
        if "/api/" not in url:
            return SCRIPT if url.endswith(".js") else SHELL
        n = 0 if name == "menu" else self.n % self.originals
        body = _answer(self.weight, name, n, is_changed and name == "products")
        return body.replace(_COUNTER, b"%d" % next(_fetches)) if is_noisy else body

    def rendered(self, device: str = "desktop", *, is_changed: bool = False) -> DeviceResult:
        """What a renderer reports of it, with the whole answers left out."""
        urls = [self.key, *self.requests]
        bodies = [self.answer(url, is_changed=is_changed, is_noisy=False) for url in urls]
        made = [
            exchange(url, body, headers=cdn_headers(url), sent=_browser_headers(self.key, device))
            for url, body in zip(urls, bodies, strict=True)
        ]
        data = list(map(orjson.loads, bodies[1:]))
        html, markdown = _snapshot(data, device)
        facts = Facts(title=data[0]["name"], h1=data[0]["name"], words=len(markdown.split()))
        facts.offers.append(ProductOffer(price=data[0]["price"]))
        snapshot = Snapshot(**_packed(html), markdown=Markdown(**_packed(markdown)), facts=facts)
        observations = observed(made, html, {f"{SITE}/app.js": crc32(SCRIPT)})
        del observations.requests[:]
        return DeviceResult(device=device, snapshot=snapshot, observations=observations)


def findings_for(template: str, results: list[DeviceResult]) -> Findings:
    """What experiments would find: that the noisy fields are not shown."""
    records = [result.observations.record for result in results]
    kinds = {made.kind for record in records for made in record.inputs}
    return Findings(
        template=template,
        hidden=[field_number(kind, name) for kind in kinds for name in NOISY_FIELDS],
        traits={trait for record in records for trait in record.traits},
    )


def cdn_headers(url: str) -> tuple[tuple[str, str], ...]:
    fetch = f"{next(_fetches):016x}"
    return (
        ("content-type", "application/json" if "/api/" in url else "text/html"),
        ("date", f"Fri, 15 Jan 2027 08:00:{fetch[-2:]} GMT"),
        ("cache-control", "public, max-age=0, must-revalidate"),
        ("vary", "Accept-Encoding"),
        ("server", "cloudflare"),
        ("age", fetch[-2:]),
        ("cf-ray", f"{fetch}-FRA"),
        ("cf-cache-status", "DYNAMIC"),
        ("x-request-id", fetch),
        ("x-amz-cf-id", fetch * 3),
        ("server-timing", f"origin;dur={fetch[-3:]}"),
        ("strict-transport-security", "max-age=31536000"),
        ("set-cookie", f"__cf_bm={fetch * 6}; Path=/; HttpOnly; Secure"),
    )


def _browser_headers(page: str, device: str) -> dict[str, str]:
    return {
        "Accept": "application/json",
        "Accept-Language": "en-US,en;q=0.9",
        "Referer": page,
        "User-Agent": f"Mozilla/5.0 ({device}) AppleWebKit/537.36 (KHTML, like Gecko)"
        " Chrome/140.0.0.0 Safari/537.36 Prerender (prerender-proxy)",
    }


@cache
def _answer(weight: str, name: str, n: int, is_changed: bool) -> bytes:
    """Made once, because the origin's work runs in the process that is being timed."""
    chance, counter = random.Random(f"{name} {n}"), int(_COUNTER)

    def text(words: int) -> str:
        return " ".join(chance.choices(_WORDS, cum_weights=_WEIGHTS, k=words))

    def item(words: int) -> dict[str, Any]:
        number = chance.randrange(10**8)
        return {
            "id": number,
            "title": text(4),
            "text": text(words),
            "url": f"/products/{number}",
            "image": {
                "src": f"https://cdn.shop.example/{number:x}.jpg",
                "width": 800,
                "ratio": 1.5,
            },
            "rating": {"stars": chance.randint(1, 5), "count": chance.randrange(900)},
            "tags": text(3).split(),
            "is_new": chance.random() < 0.5,
            "created_at": f"2026-{chance.randint(10, 12)}-{chance.randint(10, 28)}T10:00:00Z",
            "views": counter,
        }

    meta = {"request_id": f"req-{counter}"}
    if name == "products":
        price = f"{20 + n}.{49 if is_changed else 99}"
        product = {"id": n, "name": f"Product {n}", "price": price, "currency": "USD"}
        description = text(600 if weight == "heavy" else 4)
        return orjson.dumps(product | {"text": description, "views": counter, "meta": meta})
    items, words = {"reviews": (100, 70), "questions": (50, 50), "menu": (200, 2)}.get(
        name, (60, 12)
    )
    return orjson.dumps({"items": [item(words) for _ in range(items)], "meta": meta})


def _snapshot(data: list[Any], device: str) -> tuple[str, str]:
    """Return the HTML and the Markdown. The devices differ, so they share no stored HTML."""
    product, *lists = data
    heading = f"<h1>{product['name']}</h1><p class=price>${product['price']}</p>"
    html = f"<!doctype html><body class={device}>{heading}<p>{product['text']}</p>"
    cards = "".join(card for each in lists for card in _cards(each["items"]))
    texts = (f"## {it['title']}\n\n{it['text']}" for each in lists[:-1] for it in each["items"])
    markdown = "\n\n".join((f"# {product['name']}", product["price"], product["text"], *texts))
    return (html + cards)[:HEAVY_BYTES], markdown


def _cards(items: list[Any]) -> Iterator[str]:
    for it in items:
        yield (
            '<li class="card flex flex-col gap-2 rounded-lg border border-gray-200 p-4 shadow-sm">'
            f'<a class="link block hover:underline focus:outline-none" href="{it["url"]}">'
            f'<img class="photo w-full object-cover" loading="lazy" src="{it["image"]["src"]}">'
            f'<h3 class="title text-lg font-semibold text-gray-900">{escape(it["title"])}</h3></a>'
            f'<span class="stars text-sm text-amber-500">{it["rating"]["stars"]} of 5</span>'
            f'<p class="text text-sm leading-6 text-gray-600">{escape(it["text"])}</p></li>'
        )


def _packed(text: str) -> dict[str, Any]:
    body = text.encode()
    digest = hashlib.sha256(body).hexdigest()[:32]
    return {"gzip": gzip.compress(body, 6, mtime=0), "digest": digest, "size": len(body)}
