"""Operators' addons in our worker, and our addons in a stock mitmdump."""

import asyncio
import json
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import proxy_addons
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.errors import OperatorError
from tests.kit.control import TOKEN
from tests.kit.origin import SHELL
from tests.kit.proxy import GOOGLEBOT, Proxy, Wire, request
from tests.kit.renderer import page
from tests.kit.services import free_port
from tests.kit.waiting import eventually


@pytest.fixture
def script(tmp_path):
    def script(source):
        (tmp_path / "mine.py").write_text(dedent(source))
        return {"addons": [tmp_path / "mine.py"]}

    return script


async def test_an_addon_sees_and_changes_every_message(clock, plane, origin, script):
    mine = script("""
        from mitmproxy import http

        def request(flow):
            flow.request.headers["X-Body"] = flow.request.text
            if flow.request.path == "/blocked":
                flow.response = http.Response.make(403)

        def response(flow):
            flow.response.text += "<!-- mine -->"
    """)
    await plane.render("/kettle", page("<h1>Kettle</h1>"))

    async with Proxy(clock, plane.tree, proxy=mine) as proxy:
        snapshot = await proxy.crawl("/kettle", accept_encoding="gzip")
        assert snapshot.text == "<h1>Kettle</h1><!-- mine -->"
        assert (await proxy.ask("/kettle")).text == f"{SHELL}<!-- mine -->"
        assert (await proxy.crawl("/blocked")).status == 403
        await proxy.ask("/form", "POST", body=b"hello")
    assert origin.requests[-1].headers["X-Body"] == "hello"


async def test_an_addon_that_raises_fails_no_request(clock, plane, script):
    mine = script("def requestheaders(flow): raise RuntimeError")
    await plane.render("/kettle", page("<h1>Kettle</h1>"))
    async with Proxy(clock, plane.tree, proxy=mine) as proxy:
        assert (await proxy.ask("/kettle")).text == SHELL
        assert (await proxy.crawl("/kettle")).cache_status == "hit"


async def test_an_addon_without_http_hooks_leaves_the_lane_open(start, script, lines):
    mine = script("""
        import asyncio

        class Bouncer:
            seen = 0

            async def client_connected(self, client):
                await asyncio.sleep(0.01)
                self.seen += 1
                client.error = "full" if self.seen > 1 else None

        addons = [Bouncer()]
    """)
    proxy = await start(proxy=mine)
    assert (await proxy.ask("/")).status == 404
    assert await (await proxy.connect()).rest() == b""
    assert "express_lane_off" not in [line["event"] for line in lines]


async def test_an_addon_that_a_script_adds_as_it_loads_sees_requests(start, script):
    mine = script("""
        from mitmproxy import ctx, http

        class Wall:
            def request(self, flow):
                flow.response = http.Response.make(403)

        def load(loader):
            ctx.master.addons.add(Wall())
    """)
    assert (await (await start(proxy=mine)).ask("/")).status == 403


async def test_a_broken_addon_is_one_clear_error(start, script):
    with pytest.raises(OperatorError, match=r"mine\.py: SyntaxError"):
        await start(proxy=script("def request(:"))


@pytest.mark.parametrize("clock", [SYSTEM_CLOCK])  # which is the one that mitmdump has
async def test_our_addons_load_into_a_stock_mitmdump(plane, origin, tmp_path, stack, monkeypatch):
    await plane.renderer(script=lambda job, device: page("<h1>Kettle</h1>"))
    config, port = tmp_path / "settings.yaml", free_port()
    config.write_text(json.dumps(plane.tree, default=str))
    monkeypatch.setenv("PRERENDER_TOKEN", TOKEN)
    mitmdump = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("mitmdump"),
        *("--mode", f"reverse:{origin.url}@127.0.0.1:{port}", "--set", f"confdir={tmp_path}"),
        *("-s", Path(proxy_addons.__file__).with_name("mitmdump.py")),
        *("--set", f"prerender_config={config}"),
    )
    stack.push_async_callback(mitmdump.wait)
    stack.callback(mitmdump.terminate)

    async def connect():
        assert mitmdump.returncode is None
        try:
            return Wire(*await asyncio.open_connection("127.0.0.1", port))
        except OSError:
            return None

    wire = await eventually(connect, timeout=90)
    stack.callback(wire.close)
    for cache_status in "fwd=miss; detail=rendered", "hit":
        reply = await wire.ask("/kettle", agent=GOOGLEBOT)
        assert (reply.text, reply.cache_status) == ("<h1>Kettle</h1>", cache_status)
    wire.send(request("/form", "POST", body=b"hello") + request("/kettle"))
    assert (await wire.reply()).text == (await wire.reply()).text == SHELL
    assert (await wire.ask("/", host="other.example")).status == 421
