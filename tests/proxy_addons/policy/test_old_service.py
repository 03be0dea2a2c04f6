"""The old service is a scripted server here. tests/system/test_moving.py has the real one."""

import gzip

import pytest
from aiohttp import web

from prerender_core.old_service import FAILURES_BEFORE_PAUSE, PAUSE_SECONDS
from tests.kit.control import SITE
from tests.kit.origin import SHELL, ScriptedOrigin
from tests.kit.proxy import GOOGLEBOT
from tests.kit.renderer import page
from tests.kit.service import Service

TOKEN = "old-s3cret"
OLD = "<h1>Old</h1>"


@pytest.fixture
async def old():
    async with ScriptedOrigin() as old:
        old.serve("*", OLD, headers={"Set-Cookie": "a=1", "ETag": "x", "X-Robots-Tag": "noarchive"})
        yield old


async def test_it_answers_shadow_and_off_while_we_render_and_serve_our_share(plane, proxy, old):
    rollout = [{"routes": "ours", "mode": "on"}, {"routes": "later", "mode": "off"}]
    proxy.change_settings(
        old_service={"url": old.url, "token": TOKEN},
        routes=[{"name": name, "prefix": f"/{name}"} for name in ("ours", "later")],
        serve={"mode": "shadow", "rollout": rollout},
    )
    await plane.render("/ours", page("<h1>New</h1>"))
    assert (await proxy.crawl("/ours")).text == "<h1>New</h1>"
    for asked in (proxy.ask("/a"), proxy.crawl("/a.js"), proxy.crawl("/a", x_prerender=1)):
        assert (await asked).text == SHELL
    for target in "/a", "/later":
        assert (await proxy.crawl(target, agent="NovelCrawler/1.0")).text == SHELL
    assert not old.requests

    for target in ("/later", "/p/a%2Fb?brand=H%26M"):
        reply = await proxy.crawl(target, cookie="session=1")
        assert (reply.text, reply.cache_status) == (OLD, "fwd=bypass; detail=old_service")
        seen = old.requests[-1]
        assert (seen.target, seen.headers["X-Prerender-Token"]) == (f"/{SITE}{target}", TOKEN)
        assert (seen.headers["User-Agent"], seen.headers.get("Cookie")) == (GOOGLEBOT, None)
    kept = [reply.headers.get(name) for name in ("x-robots-tag", "set-cookie", "etag")]
    assert (kept, reply.headers["cache-control"]) == (
        ["noarchive", None, None],
        "private, no-cache",
    )
    await plane.reaches("/p/a%2Fb?brand=H%26M", "due")
    assert (await plane.explain("/later")).state == "unknown"


@pytest.mark.parametrize("mode", ["off", "shadow", "on"])
async def test_it_never_hears_of_a_credential(plane, proxy, old, mode):
    proxy.change_settings(
        old_service={"url": old.url, "misses": True},
        routes=[{"name": "shop", "prefix": "/shop", "params": ["page"]}],
        serve={"mode": mode, "miss_wait": "0s"},
    )
    for private in ("/confirm?token=s3cret", "/verify/481516"):
        assert (await proxy.crawl(private)).text == SHELL
    assert (await proxy.crawl("/shop?page=2&token=s3cret")).text == OLD
    assert [seen.target for seen in old.requests] == [f"/{SITE}/shop?page=2"]


async def test_its_redirects_404s_and_compression_reach_the_crawler(start, old):
    proxy = await start(old_service={"url": old.url}, serve={"mode": "off"})
    old.serve(f"/{SITE}/moved", "", status=301, headers={"Location": "/new"})
    old.serve(f"/{SITE}/gone", "", status=404)
    old.serve(f"/{SITE}/packed", gzip.compress(b"Old"), headers={"Content-Encoding": "gzip"})
    assert (await proxy.crawl("/moved")).headers["location"] == "/new"
    assert (await proxy.crawl("/gone")).status == 404
    assert (await proxy.crawl("/packed")).body == b"Old"
    assert gzip.decompress((await proxy.crawl("/packed", accept_encoding="gzip")).body) == b"Old"


async def test_its_failures_never_reach_a_crawler_nor_its_secrets_the_log(start, old, lines, clock):
    url = old.url.replace("//", "//user:passw0rd@")
    proxy = await start(old_service={"url": url, "token": TOKEN}, serve={"mode": "shadow"})
    proxy.origin.serve("*")
    for status in (200, 401, 429, 504):
        old.serve("*", "", status=status)
        assert (await proxy.crawl("/a")).text == SHELL
    old.serve("*", "", status=404, headers={"X-Prerender-Reject-Reason": "url-invalid"})
    assert (await proxy.crawl("/a")).status == 200
    assert old.requests[-1].headers["Authorization"].startswith("Basic ")

    await old.stop()
    for _ in range(FAILURES_BEFORE_PAUSE):
        assert (await proxy.crawl("/a")).text == SHELL
    old.serve("*", OLD)
    await old.start()
    assert (await proxy.crawl("/a")).text == SHELL
    clock.advance(PAUSE_SECONDS)
    assert (await proxy.crawl("/a")).text == OLD
    assert "old_service_failed" in str(lines)
    assert not any(secret in str(lines) for secret in (TOKEN, "passw0rd"))


async def test_it_takes_a_miss_unless_the_page_is_known_to_have_changed(plane, proxy, old, origin):
    proxy.change_settings(old_service={"url": old.url}, serve={"miss_wait": "0s"})
    assert (await proxy.crawl("/new")).text == SHELL
    proxy.change_settings(old_service={"misses": True})
    reply = await proxy.crawl("/new")
    assert (reply.text, reply.cache_status) == (OLD, "fwd=miss; detail=old_service")

    for path in ("/changed", "/purged"):
        await plane.render(path, page())
    await plane.mark_changed("/changed")
    await plane.admin("Purge", url="/purged")
    origin.serve("/dead", status=404)
    for path in ("/changed", "/purged", "/dead"):
        assert (await proxy.crawl(path)).text == SHELL


async def test_the_listener_asks_rendertron_in_its_form_and_never_itself(
    clock, origin, old, tmp_path, lines
):
    async def echo(request):
        return web.Response(text=request.raw_path, content_type="text/html")

    origin.serve("*")
    old.handle("*", echo)
    named = {"url": f"{old.url}/render/", "protocol": "rendertron"}
    tree = {"origin": origin.url, "data": tmp_path, "serve": {"mode": "shadow"}}
    async with Service(clock, old_service=named, **tree) as service:
        reply = await service.ask(f"/{SITE}/a%2Fb?c=1", agent=f"Android Mobile {GOOGLEBOT}")
        assert reply.text == "/render/https%3A%2F%2Fshop.example%2Fa%252Fb%3Fc%3D1?mobile=true"
        service.proxy.change_settings(old_service={"url": service.url})
        assert (await service.ask(f"/{SITE}/a")).text == SHELL
        assert "508" in next(it["error"] for it in lines if it["event"] == "old_service_failed")
