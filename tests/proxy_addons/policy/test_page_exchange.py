"""What crawlers are given, with a real control plane and store."""

import asyncio
import gzip

import pytest

from tests.kit.control import SITE, Control
from tests.kit.origin import SHELL
from tests.kit.proxy import GOOGLEBOT, GOOGLEBOT_PHONE, Proxy
from tests.kit.renderer import failure, gone, page, redirect
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually

HTML = "<h1>Kettle, 20 €</h1>"


async def counter(plane, name):
    return (await plane.status()).counters.get(name, 0)


async def test_concurrent_misses_wait_for_one_render_and_then_hit(proxy, plane, origin):
    renderer = await plane.renderer()
    crawls = [asyncio.create_task(proxy.crawl("/kettle")) for _ in range(3)]
    job = await renderer.next_job()
    await eventually(lambda: origin.hits("/kettle") == 3)
    await renderer.finish(job, page(HTML))

    for reply in await asyncio.gather(*crawls):
        assert (reply.text, reply.cache_status) == (HTML, "fwd=miss; detail=rendered")
    assert (await proxy.crawl("/kettle?utm_source=x")).cache_status == "hit"
    assert (len(renderer.jobs), origin.hits("/kettle")) == (1, 3)


async def test_each_device_gets_its_page_and_a_person_gets_the_origin(proxy, plane):
    await plane.render("/kettle", desktop=page("<p>wide</p>"), mobile=page("<p>narrow</p>"))

    assert (await proxy.crawl("/kettle")).text == "<p>wide</p>"
    assert (await proxy.crawl("/kettle", agent=GOOGLEBOT_PHONE)).text == "<p>narrow</p>"
    assert (await proxy.crawl("/kettle", agent=f"iPad {GOOGLEBOT}")).text == "<p>wide</p>"
    for reply in await proxy.ask("/kettle"), await proxy.crawl("/kettle", x_prerender="1"):
        assert (reply.text, reply.cache_status) == (SHELL, "")


async def test_a_snapshot_is_framed_for_each_kind_of_request_on_one_connection(proxy, plane):
    await plane.render("/kettle", page(HTML, headers={"X-Robots-Tag": "noarchive"}))
    wire = await proxy.connect()

    async def crawl(method="GET", **headers):
        return await wire.ask("/kettle", method, agent=GOOGLEBOT, **headers)

    plain = await crawl(accept_encoding="br, gzip;q=0")
    zipped = await crawl(accept_encoding="gzip")
    head = await crawl("HEAD")
    by_tag = await crawl(if_none_match=plain.headers["etag"], accept_encoding="gzip")
    by_date = await crawl(if_modified_since=plain.headers["last-modified"])
    other = await crawl(if_none_match='"x"', if_modified_since=plain.headers["last-modified"])

    assert plain.body.decode() == zipped.text == other.text == HTML
    assert zipped.headers["content-encoding"] == "gzip"
    assert head.headers["content-length"] == str(len(plain.body))
    assert (by_tag.status, by_date.status) == (304, 304)
    assert "content-encoding" not in by_tag.headers
    assert plain.headers["last-modified"] == "Fri, 15 Jan 2027 08:00:00 GMT"
    assert plain.headers["x-robots-tag"] == "noarchive"
    assert "private" in by_tag.headers["cache-control"]
    assert "User-Agent" in plain.headers["vary"]


async def test_an_unchanged_render_keeps_its_validators(proxy, plane, clock):
    await plane.render("/kettle", page(HTML))
    etag = (await proxy.crawl("/kettle")).headers["etag"]
    clock.advance("1h")
    await plane.render("/kettle", page(HTML))
    assert (await proxy.crawl("/kettle", if_none_match=etag)).status == 304
    await plane.render("/kettle", page(HTML.replace("20", "25")))
    assert (await proxy.crawl("/kettle", if_none_match=etag)).status == 200


async def test_the_shells_validators_and_cookies_are_not_reused(proxy, plane, origin):
    origin.serve("/kettle", headers={"ETag": '"shell"', "Set-Cookie": "session=1"})
    assert "etag" not in (await proxy.crawl("/kettle")).headers
    await plane.renderer(script=lambda job, device: page(HTML))
    await plane.admin("Purge", url="/kettle")

    reply = await proxy.crawl("/kettle", if_none_match='"shell"')
    assert (reply.text, reply.headers.get("set-cookie")) == (HTML, None)


async def test_a_changed_page_is_refused_and_so_are_its_validators(proxy, plane, origin):
    await plane.render("/kettle", page(HTML))
    etag = (await proxy.crawl("/kettle")).headers["etag"]
    await plane.mark_changed("/kettle")

    reply = await proxy.crawl("/kettle", if_none_match=etag, if_modified_since="x", range="0-9")

    assert (reply.text, reply.cache_status) == (SHELL, "fwd=miss; detail=changed")
    assert not {"If-None-Match", "If-Modified-Since", "Range"} & set(origin.requests[-1].headers)


async def test_an_old_page_is_stale_then_expired_then_better_than_a_failing_origin(
    proxy, plane, origin, clock
):
    await plane.render("/kettle", page(HTML))
    await plane.admin("Revalidate", url="/kettle")
    assert (await proxy.crawl("/kettle")).cache_status == "hit; detail=stale"
    clock.advance("8d")
    assert (await proxy.crawl("/kettle")).cache_status == "fwd=miss; detail=expired"

    origin.serve("/kettle", "oops", status=500)
    assert (await proxy.crawl("/kettle")).text == HTML
    await origin.stop()
    assert (await proxy.crawl("/kettle")).text == HTML

    await plane.mark_changed("/kettle")
    reply = await proxy.crawl("/kettle")
    assert (reply.status, reply.headers["retry-after"]) == (503, "60")
    await origin.start()


async def test_with_no_wait_the_shell_is_served_counted_and_the_url_filed(proxy, plane):
    renderer = await plane.renderer()
    proxy.change_settings(serve={"miss_wait": "0s"})

    reply = await proxy.crawl("/kettle")

    assert (reply.text, reply.cache_status) == (SHELL, "fwd=miss; detail=new")
    assert (await renderer.next_job()).url == f"{SITE}/kettle"
    await eventually(lambda: counter(plane, "shells_served"))


async def test_a_slow_render_costs_the_wait_and_a_failed_one_costs_none_next_time(proxy, plane):
    renderer = await plane.renderer()
    crawl = asyncio.create_task(proxy.crawl("/kettle"))
    await renderer.finish(await renderer.next_job(), failure())
    assert (await crawl).text == SHELL

    proxy.change_settings(serve={"miss_wait": "10m"})
    assert (await proxy.crawl("/kettle")).text == SHELL


async def test_an_operator_may_prefer_503_to_the_shell(proxy, origin):
    proxy.change_settings(serve={"on_miss": "retry_later", "retry_after": "30s"})
    origin.serve("/feed", {"not": "a page"})

    reply = await proxy.crawl("/kettle")

    assert (reply.status, reply.headers["retry-after"]) == (503, "30")
    assert reply.cache_status == "fwd=miss; detail=new"
    assert (await proxy.crawl("/feed")).status == 200


@pytest.mark.parametrize("miss_wait", ["8s", "0s"])
async def test_no_503_is_given_for_a_render_that_will_never_come(proxy, plane, origin, miss_wait):
    proxy.change_settings(serve={"on_miss": "retry_later", "miss_wait": miss_wait})
    origin.serve("/robots.txt", "User-agent: *\nDisallow: /cart", content_type="text/plain")

    async def gets_the_shell(target):
        return (await proxy.crawl(target)).text == SHELL

    assert (await proxy.crawl("/kettle")).status == 503
    await eventually(lambda: gets_the_shell("/cart"))
    plane.change_settings(discovery={"enabled": False})
    await eventually(lambda: gets_the_shell("/teapot"))
    assert (await proxy.crawl("/kettle")).status == 503


async def test_an_unlisted_crawler_gets_stored_pages_but_starts_no_render(proxy, plane):
    await plane.render("/kettle", page(HTML))
    renderer = await plane.renderer()
    proxy.change_settings(serve={"on_miss": "retry_later", "miss_wait": "10m"})
    unlisted = "Mozilla/5.0 (compatible; NovelCrawler/1.0; +https://novel.example/bot)"

    assert (await proxy.crawl("/kettle", agent=unlisted)).text == HTML
    reply = await proxy.crawl("/teapot", agent=unlisted)
    assert (reply.text, reply.cache_status) == (SHELL, "fwd=miss; detail=new")

    # Reports keep their order, so a visit to /teapot would have been recorded by now.
    proxy.change_settings(serve={"on_miss": "origin", "miss_wait": "0s"})
    await proxy.crawl("/toaster")
    assert (await renderer.next_job()).url == f"{SITE}/toaster"
    assert (await plane.status()).total == 2


async def test_a_private_link_is_not_rendered_stored_or_logged(proxy, plane, origin, lines):
    secret = "9f8a7b6c5d4e3f2a1b0c"
    await plane.render(f"/confirm?token={secret}", page(HTML))  # as release 0.1.0 would have
    renderer = await plane.renderer()
    lines.clear()

    for target in f"/confirm?token={secret}", f"/reset-password/{secret}":
        reply = await proxy.crawl(target, agent="Slackbot-LinkExpanding 1.0")
        assert (reply.text, reply.cache_status) == (SHELL, "fwd=bypass")
        assert origin.hits(target) == 1
        await proxy.ask(target)
    # A proxy of release 0.1.0 still reports them.
    waited = await plane.await_render(f"/invite/{secret}", 1)

    assert (waited.reason, renderer.jobs, (await plane.status()).total) == ("private_link", [], 1)
    assert f"{SITE}/reset-password/REDACTED" in [line.get("url") for line in lines]
    assert secret not in str(lines)


async def test_a_sitemap_or_a_route_can_declare_such_a_link_public(proxy, plane, origin):
    routes = [
        {"name": "coins", "prefix": "/coins", "params": ["token"]},
        {"name": "docs", "prefix": "/docs", "private_links": False},
    ]
    for role in plane, proxy:
        role.change_settings(routes=routes)
    await list_urls(plane, origin, "/swap?token=BTC")
    for target in "/swap?token=BTC", "/coins?token=BTC", "/docs?token=BTC":
        await plane.render(target, page(HTML))
        assert (await proxy.crawl(target)).text == HTML


async def test_auto_spares_a_crawler_without_scripts_an_empty_shell_for_an_hour(
    proxy, plane, origin, clock
):
    proxy.change_settings(serve={"on_miss": "auto", "miss_wait": "0s"})
    origin.serve("/kettle", gzip.compress(SHELL.encode()), headers={"Content-Encoding": "gzip"})
    origin.serve("/about", HTML)
    await plane.renderer()

    async def is_asked_to_retry(target):
        return (await proxy.crawl(target, agent="GPTBot/1.2")).status == 503

    await eventually(lambda: is_asked_to_retry("/kettle"))
    reply = await proxy.crawl("/kettle", agent="GPTBot/1.2")
    assert (reply.headers["retry-after"], reply.cache_status) == ("60", "fwd=miss; detail=new")
    assert (await proxy.crawl("/kettle")).text == SHELL
    assert (await proxy.crawl("/about", agent="GPTBot/1.2")).text == HTML
    clock.advance("61m")
    assert not await is_asked_to_retry("/kettle")


async def test_what_a_script_declared_is_answered_from_the_store(proxy, plane, origin):
    await plane.render("/moved", redirect(f"{SITE}/new", by_script=True))
    await plane.render("/dead", gone(410, by_script=True))

    moved, dead = await proxy.crawl("/moved"), await proxy.crawl("/dead")

    assert (moved.status, moved.headers["location"]) == (301, f"{SITE}/new")
    assert (moved.cache_status, dead.cache_status) == ("hit", "hit; detail=negative")
    assert (dead.status, origin.hits("/dead")) == (410, 0)


async def test_the_origins_404_is_remembered_for_crawlers_until_it_is_seen_alive(proxy, origin):
    origin.serve("/dead", "<h1>Gone</h1>", status=404)
    assert (await proxy.crawl("/dead")).cache_status == "fwd=miss; detail=new"

    reply = await proxy.crawl("/dead")
    assert (reply.status, reply.text) == (404, "<h1>Gone</h1>")
    assert (reply.cache_status, origin.hits("/dead")) == ("hit; detail=negative", 1)

    origin.serve("/dead")
    assert (await proxy.ask("/dead")).status == 200

    async def is_alive():
        return (await proxy.crawl("/dead")).status == 200

    await eventually(is_alive)


@pytest.mark.parametrize(
    ("target", "size"), [("/x/../dead", 10), ("/dead", 1_500_000), ("/dead", 5_000_000)]
)
async def test_a_404_for_another_spelling_or_a_huge_one_is_only_relayed(
    proxy, origin, target, size
):
    origin.serve(target, "x" * size, status=404)
    assert len((await proxy.crawl(target)).body) == size
    assert (await proxy.crawl("/dead")).cache_status == "fwd=miss; detail=new"


async def test_what_is_not_a_page_bypasses_even_a_stored_one(proxy, plane):
    await plane.render("/kettle", page(HTML))
    proxy.change_settings(routes=[{"name": "account", "prefix": "/account/", "mode": "pass"}])

    for reply in (
        await proxy.crawl("/kettle", "POST"),
        await proxy.crawl("/kettle", authorization="Bearer x"),
        await proxy.crawl("/app.js"),
        await proxy.crawl("/account/orders"),
        await proxy.crawl("/" + "x" * 3000),
    ):
        assert (reply.text, reply.cache_status) == (SHELL, "fwd=bypass")


async def test_each_request_is_one_log_line_without_its_secrets(proxy, plane, lines):
    await plane.render("/kettle", page(HTML))
    await proxy.crawl("/kettle")
    await proxy.ask("/reset?token=secret", cookie="session=secret")

    crawler, person = [line for line in lines if line["event"] == "request"]

    assert crawler.items() >= {
        ("url", f"{SITE}/kettle"),
        ("crawler", "googlebot"),
        ("device", "desktop"),
        ("decision", "hit"),
        ("reason", "fresh"),
        ("status", 200),
    }
    assert crawler["duration_ms"] > 0
    assert (person["url"], person["decision"]) == (f"{SITE}/reset", "pass")
    assert "secret" not in str(lines)


async def test_pages_are_served_from_either_store_with_the_control_plane_gone(
    clock, origin, store_settings, path, monkeypatch
):
    monkeypatch.setattr("proxy_addons.policy.page_exchange.STORE_TIMEOUT", 30)
    origin.serve("*")
    async with Control(clock, site=SITE, origin=origin.url, **store_settings) as plane:
        await plane.render("/kettle", page(HTML))

    async with Proxy(clock, plane.tree, serve={"miss_wait": "10m"}, **path) as proxy:
        assert (await proxy.crawl("/kettle")).text == HTML
        assert (await proxy.crawl("/teapot")).text == SHELL


async def test_an_unreadable_store_ends_in_pass_through(alone, origin, tmp_path, lines):
    origin.serve("*")
    (tmp_path / "store.sqlite").write_text("not a database" * 100)
    proxy = await alone(serve={"on_miss": "retry_later"})

    for _ in range(3):
        reply = await proxy.crawl("/kettle")
        assert (reply.text, reply.cache_status) == (SHELL, "fwd=miss; detail=store_error")
    assert sum(line["event"] == "store_unreadable" for line in lines) == 1


async def test_in_shadow_the_origin_answers_and_the_log_says_what_would_have(proxy, plane, lines):
    await plane.render("/kettle", page(HTML))
    renderer = await plane.renderer()
    proxy.change_settings(serve={"mode": "shadow", "on_miss": "retry_later", "miss_wait": "10m"})

    for target in "/kettle", "/teapot":
        reply = await proxy.crawl(target)
        assert (reply.text, reply.cache_status) == (SHELL, "fwd=bypass; detail=shadow")

    logged = [(line["decision"], line["reason"]) for line in lines if line["event"] == "request"]
    assert logged == [("shadow", "fresh"), ("shadow", "new")]
    assert (await renderer.next_job()).url == f"{SITE}/teapot"
    proxy.change_settings(serve={"mode": "off"})
    assert (await proxy.crawl("/kettle")).cache_status == "fwd=bypass"
