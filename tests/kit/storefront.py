"""A single-page shop whose data a test changes, and a browser-free render of its pages."""

import hashlib
import json
from collections import Counter
from zlib import crc32

import pytest
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from control.probe.experiments import FEWEST_EXPERIMENTS, record_findings
from prerender_core.freshness import freshness
from prerender_core.inputs.answers import field_number
from prerender_core.settings.values import DAY
from protos.inputs_pb2 import Findings
from protos.render_pb2 import ProductOffer
from renderer.calls import Importance
from renderer.egress.relay import RelayedRequest
from renderer.inputs.observations import observations_of
from renderer.inputs.recording import DataExchange, record_inputs
from tests.kit.clock import START
from tests.kit.control import SITE, merged
from tests.kit.renderer import gone, page
from tests.kit.sitemaps import list_urls

# A fake clock stands still, so nothing may wait for it.
PROBE = {"rate_per_second": 1e6, "recheck_after": "0s", "mode": "manual"}
RULE = {
    "name": "products",
    "pattern": r"^/p/(?P<id>\d+)$",
    "request": {"url": "/api/p/{id}"},
    "paths": ["name", "price"],
}
# For the stories that are bulky, or that ask nothing new of the store.
sqlite_only = pytest.mark.parametrize("store_settings", ["sqlite"], indirect=True)
SHELL = '<!doctype html><link rel=stylesheet href="/{0}.css"><script src="/{0}.js"></script>'


def exchange(url, answer, *, status=200, headers=(), body=b"", sent=()):
    """A request that a page made, and its answer: text for HTML, bytes as they are, or JSON."""
    kind = "text/html" if isinstance(answer, str) else "application/json"
    if not isinstance(answer, bytes):
        answer = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
    return RelayedRequest(
        "POST" if body else "GET",
        URL(SITE + url if url.startswith("/") else url, encoded=True),
        CIMultiDict(sent),
        body,
        status,
        CIMultiDict({"Content-Type": kind} | dict(headers)),
        bytearray(answer),
        len(answer),
        ended=True,
        is_complete=True,
    )


def observed(exchanges, html, scripts=()):
    """What a renderer reports of these exchanges, of which the first is the document."""
    made = [
        DataExchange(each, Importance.OWN, is_document=each is exchanges[0]) for each in exchanges
    ]
    url = str(exchanges[0].url)
    return observations_of(record_inputs(url, made, dict(scripts), html.encode(), START))


class Storefront:
    """Page /p/N shows the name and price of /api/p/N, and the label of each of `also_asks`."""

    def __init__(self, origin):
        self.api = {}
        self.noise = dict
        """Returns further fields for every answer."""
        self.also_asks = []
        self.build, self.builds, self.template = "a", {"a"}, "<h1>{name}</h1><p>{price}</p>"
        self.states_offers = True
        self.runs_experiments = True
        """They end at once, and clear no field: see `hide`."""
        self.etags = False
        self.hits = Counter()
        self.origin = origin
        origin.handle("*", self.answer)

    async def open(self, start_control, products=3, probe=None, **settings):
        """Start a control plane, and render that many products."""
        self.control = await start_control(probe=merged(PROBE, probe or {}), **settings)
        for n in range(products):
            self.api[f"/api/p/{n}"] = {"name": f"Product {n}", "price": f"{1000 + n}.50"}
        await list_urls(self.control, self.origin, *(f"/p/{n}" for n in range(products)))
        await self.render_due()
        return self.control

    def change(self, *numbers, **fields):
        """With no fields, the price goes up."""
        for n in numbers:
            product = self.api[f"/api/p/{n}"]
            product |= fields or {"price": f"{float(product['price']) + 10_000:.2f}"}

    async def probe(self, **options):
        self.hits.clear()
        return await self.control.admin("RunProbe", **options)

    async def worth(self, n, device="desktop"):
        reading = await self.control.read(f"/p/{n}", device)
        return reading.page and freshness(reading.page, reading, 7 * DAY, self.control.clock.now())

    async def worths(self):
        numbers = [path.rpartition("/")[2] for path in self.api if path.startswith("/api/p/")]
        return Counter([await self.worth(n) for n in numbers])

    async def render_due(self):
        """Returns the paths that were rendered, in the order that they were claimed."""
        paths = []
        while grants := await self.control.claim(100):
            paths += [grant.key.removeprefix(SITE) for grant in grants]
            seen = {grant: self.visit(grant.key) for grant in grants}
            for recorded in await self.control.deliver_all(seen):
                if recorded.experiment and self.runs_experiments:
                    traits = seen[recorded.grant].observations.record.traits
                    findings = Findings(template=recorded.experiment.template, traits=traits)
                    await self.control.plane.store.write(record_findings, findings)
        return paths

    def visit(self, key):
        """What a browser would make of the page now."""
        path = key.removeprefix(SITE)
        own = "/api" + path.partition("?")[0]
        asked = [self._exchange(each) for each in (path, own, *self.also_asks)]
        scripts = {f"{SITE}/{self.build}.js": crc32(self.build.encode())}
        if own not in self.api:
            result = gone(by_script=True)
            result.observations.CopyFrom(observed(asked, "", scripts))
            return result
        product = self.api[own]
        html = f'<link rel=stylesheet href="/{self.build}.css">' + self.template.format(**product)
        html += "".join(self.api[each].get("label", "") for each in self.also_asks)
        offers = [ProductOffer(price=product["price"])] if self.states_offers else []
        observations = observed(asked, html, scripts)
        observations.stylesheets.append(f"{SITE}/{self.build}.css")
        return page(html, observations=observations, offers=offers)

    async def hide(self, *names):
        """Report what experiments would: these fields of a product's answer move nothing."""
        record = self.visit(f"{SITE}/p/0").observations.record
        findings = Findings(
            template=(await self.control.explain("/p/0")).template,
            hidden=[field_number(record.inputs[1].kind, name) for name in names],
            traits=record.traits,
        )
        for _ in range(FEWEST_EXPERIMENTS):
            await self.control.plane.store.write(record_findings, findings)

    async def answer(self, request):
        self.hits[request.path] += 1
        status, kind, body, etag = self._reply(request.path)
        if etag and request.headers.get("If-None-Match") == etag:
            return web.Response(status=304)
        headers = {"ETag": etag} if etag else {}
        return web.Response(status=status, content_type=kind, body=body, headers=headers)

    def _exchange(self, path):
        status, kind, body, etag = self._reply(path)
        return exchange(path, body, status=status, headers={"Content-Type": kind, "ETag": etag})

    def _reply(self, path):
        name, _, extension = path[1:].partition(".")
        if path in self.api:
            etag = f'"{hashlib.sha1(repr(self.api[path]).encode()).hexdigest()}"'
            body = json.dumps(self.api[path] | self.noise()).encode()
            return 200, "application/json", body, etag if self.etags else ""
        if extension and name in self.builds:
            return 200, f"text/{extension}", name.encode(), ""
        if extension or path.startswith("/api/"):
            return 404, "application/json", b"{}", ""
        return 200, "text/html", SHELL.format(self.build).encode(), ""
