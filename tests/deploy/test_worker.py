"""The Cloudflare Worker as it is shipped, in Cloudflare's own runtime, with a shorter timeout.

Whatever it fetches goes to one server on loopback, which plays both the site and prerender.
"""

import asyncio
import json
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from prerender_core.crawlers.known import KNOWN_CRAWLERS
from tests.kit import npm
from tests.kit.proxy import GOOGLEBOT, PERSON
from tests.kit.services import Server
from tests.kit.waiting import eventually

RECIPE = Path(__file__).parents[2] / "deploy/cdn"
RUNTIME = Path(__file__).with_name("workerd")
CUBOT = "Mozilla/5.0 (Linux; Android 12; CUBOT P80) Chrome/120.0 Mobile Safari/537.36"
CONFIG = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "http", address = "127.0.0.1:PORT", http = (), service = "worker")],
  services = [
    (name = "behind", external = (address = "127.0.0.1:BEHIND", http = (cfBlobHeader = "Cf"))),
    (name = "worker", worker = (
      compatibilityDate = "2024-11-11",
      globalOutbound = "behind",
      bindings = [(name = "PRERENDER_HOST", text = "nodes")],
      modules = [
        (name = "worker.mjs", esModule = embed "worker.mjs"),
        (name = "crawlers.mjs", esModule = embed "crawlers.mjs"),
      ],
    )),
  ],
);
"""


class Workerd(Server):
    def __init__(self, behind, patience_ms):
        super().__init__()
        for module in RECIPE.glob("*.mjs"):
            source = module.read_text().replace("15_000", str(patience_ms))
            (self.folder / module.name).write_text(source)
        config = CONFIG.replace("PORT", str(self.port)).replace("BEHIND", str(behind.port))
        (self.folder / "config.capnp").write_text(config)

    def command(self):
        npm.install(RUNTIME)
        [program] = RUNTIME.glob("node_modules/@cloudflare/*/bin/workerd")
        return [program, "serve", "config.capnp"]

    async def ask(self, agent, method="GET", **headers):
        url, headers = f"http://127.0.0.1:{self.port}/a", headers | {"User-Agent": agent}
        async with aiohttp.request(method, url, headers=headers) as answer:
            return await answer.text()

    async def logged(self, words):
        await eventually(lambda: words in (self.folder / "log").read_text())


@pytest.fixture
def behind(origin):
    """Set `prerender` to the handler for what the Worker sends to the proxy nodes."""

    async def route(request):
        is_diverted = json.loads(request.headers.get("Cf", "{}")).get("resolveOverride") == "nodes"
        return await origin.prerender(request) if is_diverted else web.Response(text="site")

    origin.handle("*", route)
    return origin


def answering(status):
    async def answer(_):
        return web.Response(status=status, text="prerender")

    return answer


async def test_only_crawlers_are_diverted_and_each_fallback_is_logged(behind):
    async def hang_up(request):
        request.transport.abort()
        return web.Response()

    behind.prerender = answering(404)
    with Workerd(behind, patience_ms=60_000) as worker:
        tokens = (f"{token}1" for crawler in KNOWN_CRAWLERS for token in crawler.tokens)
        for agent in ("AcmeBot/1", *(token.removesuffix("$1").lstrip("^") for token in tokens)):
            assert await worker.ask(agent) == "prerender", agent
        for agent in (PERSON, CUBOT, f"{GOOGLEBOT} Prerender"):
            assert await worker.ask(agent) == "site", agent
        assert await worker.ask(GOOGLEBOT, "POST") == "site"
        assert await worker.ask(GOOGLEBOT, **{"X-Prerender": "1"}) == "site"

        faults = {"status 502": answering(502), "status 521": answering(521), "Error": hang_up}
        for reason, behind.prerender in faults.items():
            assert await worker.ask(GOOGLEBOT) == "site"
            await worker.logged(reason)


async def test_the_timeout_is_for_the_head_and_does_not_cut_a_body(behind):
    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"begun, ")
        has_begun.set()
        await may_end.wait()
        await response.write(b"and ended")
        return response

    has_begun, may_end = asyncio.Event(), asyncio.Event()
    behind.prerender = stream
    with Workerd(behind, patience_ms=2000) as worker:
        streaming = asyncio.create_task(worker.ask(GOOGLEBOT))
        await has_begun.wait()

        # A later request's timeout shows that the first one's time has passed too.
        behind.prerender = lambda _: may_end.wait()
        assert await worker.ask(GOOGLEBOT) == "site"
        await worker.logged("no answer within")
        may_end.set()
        assert await streaming == "begun, and ended"
