import asyncio

import grpc
import pytest
from aiohttp import web

from control.maintenance.rerouting import reroute_if_needed
from control.sitemaps import listing
from control.sitemaps.download import MAX_BYTES
from prerender_core.errors import OperatorError
from prerender_core.settings.values import DAY
from tests.kit.control import SITE, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.sitemaps import entry, index, list_urls, urlset
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually


async def listed(control, *paths):
    return [(await control.explain(path)).listed for path in paths]


async def test_a_sites_url_leads_through_robots_txt_and_indexes(control, origin):
    origin.serve("/robots.txt", f"User-agent: *\nSitemap: {SITE}/index.xml\n")
    origin.serve("/index.xml", index("/a.xml", "/moved.xml", "https://other.example/c.xml"))
    origin.serve("/a.xml", urlset("/1", "/2", "/manual.pdf", "https://other.example/3", "mailto:x"))
    origin.serve("/moved.xml", status=301, headers={"Location": "/b.txt"})
    origin.serve("/b.txt", f"{SITE}/4\n")
    walk = await control.admin("AddSitemap", url=SITE)
    assert (walk.listed, walk.added, walk.failed, walk.files_read) == (3, 3, 0, 4)
    assert walk.skipped == {"foreign": 2, "not_a_page": 1, "invalid": 1}
    asked = origin.requests[0].headers
    assert (asked["Host"], asked["X-Prerender"]) == ("shop.example", "1")


async def test_without_robots_txt_the_usual_name_is_tried(control, origin):
    origin.serve("/sitemap.xml", urlset("/1"))
    assert (await control.admin("AddSitemap", url="/")).added == 1


async def test_a_site_that_is_not_ours_is_refused(control, start_control):
    with pytest.raises(grpc.aio.AioRpcError, match="is not a configured site"):
        await control.admin("AddSitemap", url="https://other.example")
    with pytest.raises(OperatorError, match=r"bad setting sitemaps\.urls"):
        await start_control(sitemaps={"urls": ["https://other.example/"]})


@sqlite_only
@pytest.mark.parametrize("named_by", ["robots.txt", "the operator", "a redirect"])
async def test_a_sitemap_on_another_host_gets_no_secrets(start_control, origin, named_by):
    site = {"url": SITE, "origin": origin.url, "headers": {"Bypass": "secret"}}
    control = await start_control(site=None, origin=None, sites=[site])
    async with ScriptedOrigin() as cdn, ScriptedOrigin() as unnamed:
        root = f"{cdn.url}/index.xml"
        cdn.serve("/index.xml", index(f"{cdn.url}/a.xml", f"{unnamed.url}/b.xml"))
        cdn.serve("/a.xml", urlset("/1", f"{cdn.url}/2"))
        origin.serve("/robots.txt", f"Sitemap: {root}")
        origin.serve("/moved.xml", status=301, headers={"Location": f"{cdn.url}/a.xml"})
        url = {"robots.txt": SITE, "the operator": root, "a redirect": "/moved.xml"}[named_by]

        [error] = (await control.admin("AddSitemap", url=url)).errors
        assert ("add it to renderer.allow_hosts" in error, cdn.requests) == (True, [])

        control.change_settings(renderer={"allow_hosts": ["127.0.0.1"]})
        walk = await control.admin("AddSitemap", url=url)
    assert (walk.listed, walk.failed, unnamed.requests) == (1, 0, [])
    assert walk.skipped == {"foreign": 1 if named_by == "a redirect" else 2}
    assert not {"Bypass", "X-Prerender"} & {name for seen in cdn.requests for name in seen.headers}


@sqlite_only
async def test_what_is_not_a_url_is_counted_and_the_rest_is_read(control, origin):
    origin.serve("/a.xml", urlset(f"<url><loc>{SITE}/1</loc><loc>{SITE}/2</loc></url>", "/3"))
    origin.serve("/b.txt", f"Our pages\n{SITE}/4")
    for url, urls in {"/a.xml": 2, "/b.txt": 1}.items():
        walk = await control.admin("AddSitemap", url=url)
        assert (walk.added, walk.failed, walk.skipped) == (urls, 0, {"invalid": 1})


@sqlite_only
async def test_a_robots_txt_that_turns_us_away_keeps_its_sitemaps(control, origin):
    origin.serve("/robots.txt", f"Sitemap: {SITE}/a.xml")
    origin.serve("/a.xml", urlset("/1"))
    await control.admin("AddSitemap", url=SITE)
    origin.serve("/robots.txt", status=403)
    walk = await control.admin("RefreshSitemaps")
    assert (walk.listed, walk.failed, walk.departures_held) == (1, 0, 0)


async def test_a_configured_sitemap_is_refreshed_daily_and_conditionally(
    start_control, origin, clock
):
    async def sitemap(request):
        unchanged = request.headers.get("If-None-Match") == '"v1"'
        return web.Response(
            status=304 if unchanged else 200, text=urlset("/a"), headers={"ETag": '"v1"'}
        )

    async def walked_now():
        sitemaps = (await control.admin("ListSitemaps")).sitemaps
        return (
            sitemaps and sitemaps[0].refreshed_at.seconds == clock.now() and sitemaps[0].last_walk
        )

    origin.handle("/sitemap.xml", sitemap)
    control = await start_control(sitemaps={"urls": "/sitemap.xml"})
    assert (await eventually(walked_now)).added == 1
    await control.admin("RefreshSitemaps")
    clock.advance("1d")
    again = await eventually(walked_now)
    assert (again.listed, again.departed) == (1, 0)
    assert origin.requests[-1].headers["If-None-Match"] == '"v1"'


async def test_a_sitemap_in_the_settings_is_read_at_the_start_while_time_moves(
    start_control, origin, clock, monkeypatch
):
    def ticking():
        clock._now += 1e-6
        return clock._now

    async def is_listed():
        return (await control.status()).total == 1

    monkeypatch.setattr(clock, "now", ticking)
    origin.serve("/sitemap.txt", f"{SITE}/a\n", content_type="text/plain")
    control = await start_control(sitemaps={"urls": "/sitemap.txt"})
    await eventually(is_listed)


async def test_a_refresh_keeps_due_times_and_a_newer_lastmod_files_a_render(control, origin, clock):
    yesterday = clock.now() - DAY
    await list_urls(control, origin, entry("/same", yesterday), entry("/newer", yesterday))
    await control.render_due()
    before = await control.row("/same")
    clock.advance("1h")
    walk = await list_urls(control, origin, entry("/same", yesterday), entry("/newer", clock.now()))
    assert (walk.added, walk.updated) == (0, 1)
    assert await control.row("/same") == before
    assert await control.render_due() == ["/newer"]


async def test_departures_are_decided_after_the_whole_walk(control, origin):
    origin.serve("/index.xml", index("/a.xml", "/b.xml", "/c.xml"))
    for name, paths in {
        "/a.xml": ["/moves", "/1", "/2"],
        "/b.xml": ["/3"],
        "/c.xml": ["/leaves"],
    }.items():
        origin.serve(name, urlset(*paths))
    await control.admin("AddSitemap", url="/index.xml")
    origin.serve("/index.xml", index("/a.xml", "/b.xml"))
    origin.serve("/a.xml", urlset("/1", "/2"))
    origin.serve("/b.xml", urlset("/3", "/moves"))
    assert (await control.admin("RefreshSitemaps")).departed == 1
    assert await listed(control, "/moves", "/leaves") == [True, False]


async def test_a_failed_file_keeps_its_urls_and_its_children(control, origin):
    origin.serve("/index.xml", index("/a.xml", "/b.xml"))
    origin.serve("/a.xml", urlset("/1", "/2"))
    origin.serve("/b.xml", urlset("/3"))
    await control.admin("AddSitemap", url="/index.xml")
    origin.serve("/index.xml", status=503)
    origin.serve("/a.xml", urlset("/new", "/1", "/2")[:-80])
    origin.serve("/b.xml")  # the app's shell
    walk = await control.admin("RefreshSitemaps")
    assert [error.split(": ")[1] for error in walk.errors] == [
        "http_status",
        "truncated",
        "not_a_sitemap",
    ]
    assert await listed(control, "/new", "/1", "/2", "/3") == [True] * 4


async def test_losing_half_its_urls_is_held_for_confirmation(control, origin):
    await list_urls(control, origin, "/1", "/2", "/3", "/4")
    for _ in range(2):
        walk = await list_urls(control, origin, "/1", "/2")
        assert (walk.departed, walk.departures_held) == (0, 2)
    assert await listed(control, "/4") == [True]
    assert (await control.admin("RefreshSitemaps", confirm=True)).departed == 2
    assert await listed(control, "/2", "/4") == [True, False]


async def test_a_url_stays_listed_while_any_sitemap_lists_it(control, origin):
    await list_urls(control, origin, "/both", "/one", at="/a.xml")
    await list_urls(control, origin, "/both", at="/b.xml")
    assert (await control.admin("RemoveSitemap", url="/a.xml")).departed == 1
    assert await listed(control, "/both", "/one") == [True, False]


async def test_loops_and_oversize_files_are_refused_by_name(control, origin):
    async def huge(request):
        response = web.StreamResponse(headers={"Content-Length": str(MAX_BYTES + 1)})
        await response.prepare(request)
        await response.write(b"<urlset>")
        return response

    origin.serve("/index.xml", index("/index.xml", "/huge.xml", "/circle.xml", "/a.xml"))
    origin.handle("/huge.xml", huge)
    origin.serve("/circle.xml", status=302, headers={"Location": "/circle.xml"})
    origin.serve("/a.xml", urlset("/1"))
    walk = await control.admin("AddSitemap", url="/index.xml")
    assert [error.split(": ")[1] for error in walk.errors] == ["loop", "too_large", "redirect_loop"]
    assert (walk.added, origin.hits("/index.xml")) == (1, 1)


async def test_the_yield_budget_changes_no_result(origin, clock, tmp_path):
    frequencies = ["hourly", "daily", "weekly", None]
    entries = [entry(f"/{n}", clock.now() - n * 3600, frequencies[n % 4]) for n in range(700)]
    stories = []
    for budget in ("0s", "1h"):
        settings = {
            "control": {"yield_budget": budget},
            "routes": [{"name": "all-pages", "max_age": "20d"}],
            "sitemaps": {"max_admissions": 300},
        }
        async with Control(
            clock, origin=origin.url, site=SITE, data=tmp_path / budget, **settings
        ) as control:
            walk = await list_urls(control, origin, *entries)
            clock.advance("1m")
            stories.append(
                (walk, await control.states(), [g.key for g in await control.claim(700)])
            )
    assert stories[0][2] == stories[1][2]
    assert len(stories[0][2]) == 300
    assert stories[0][:2] == stories[1][:2]


async def test_replacing_every_url_stays_held_too(control, origin):
    await list_urls(control, origin, "/1", "/2")
    for _ in range(2):
        assert (await list_urls(control, origin, "/a", "/b", "/c")).departures_held == 2


async def test_a_child_with_a_broken_redirect_does_not_stop_its_siblings(control, origin):
    origin.serve("/index.xml", index("/broken.xml", "/a.xml"))
    origin.serve("/broken.xml", status=301, headers={"Location": "http://[bad/x"})
    origin.serve("/a.xml", urlset("/1"))
    walk = await control.admin("AddSitemap", url="/index.xml")
    assert (walk.added, walk.failed) == (1, 1)


async def test_retrying_a_failed_file_does_not_spend_the_cap_again(start_control, origin, clock):
    control = await start_control(sitemaps={"max_admissions": 1})
    origin.serve("/index.xml", index("/missing.xml", "/a.xml"))
    origin.serve("/a.xml", urlset("/1", "/2", "/3"))
    await control.admin("AddSitemap", url="/index.xml")
    clock.advance("1h")

    async def retried():
        return (await control.admin("ListSitemaps")).sitemaps[0].refreshed_at.seconds == clock.now()

    await eventually(retried)
    assert await control.states() == {"due": 1, "deferred": 2}


async def test_a_feed_rolls_on_unheld_and_does_not_hide_its_neighbours_loss(control, origin):
    def feed(*paths):
        items = "".join(f"<item><link>{SITE}{path}</link></item>" for path in paths)
        return f"<rss><channel>{items}</channel></rss>"

    origin.serve("/index.xml", index("/feed.xml", "/a.xml"))
    origin.serve("/feed.xml", feed("/1", "/2", "/3"))
    origin.serve("/a.xml", urlset("/a", "/b"))
    await control.admin("AddSitemap", url="/index.xml")
    origin.serve("/feed.xml", feed("/4", "/5", "/6"))
    walk = await control.admin("RefreshSitemaps")
    assert (walk.departed, walk.departures_held) == (3, 0)
    origin.serve("/a.xml", urlset("/a"))
    assert (await control.admin("RefreshSitemaps")).departures_held == 1


async def test_settings_that_change_during_a_walk_apply_to_all_of_it(
    start_control, origin, monkeypatch
):
    async def sitemap(request):
        status = 304 if "If-None-Match" in request.headers else 200
        text = urlset("/news/1", "/account/1", "/help/1")
        return web.Response(status=status, text=text, headers={"ETag": '"v1"'})

    control = await start_control(routes=[{"name": "help", "prefix": "/help/", "mode": "pass"}])
    store, write = control.plane.store, control.plane.store.write

    async def change_settings_first(work, *args, **kwargs):
        if work is listing.record:  # the entries have been read, and not yet written
            monkeypatch.undo()
            news = {"name": "news", "prefix": "/news/"}
            control.change_settings(
                routes=[news, {"name": "account", "prefix": "/account/", "mode": "pass"}]
            )
            await reroute_if_needed(store, control.settings.current)
        return await write(work, *args, **kwargs)

    origin.handle("/sitemap.xml", sitemap)
    monkeypatch.setattr(store, "write", change_settings_first)
    await control.admin("AddSitemap", url="/sitemap.xml")
    assert (await control.row("/news/1")).route == "news"
    assert await control.row("/account/1") is None
    await control.admin("RefreshSitemaps")
    assert (await control.row("/help/1")).listed


@pytest.mark.parametrize(("down_for", "first_file_read"), [("1m", 2), ("1d", 3)])
async def test_an_interrupted_walk_goes_on_from_its_cursor_unless_that_is_old(
    control, origin, clock, down_for, first_file_read
):
    async def stuck(_):
        await asyncio.Event().wait()

    async def walked_now():
        [sitemap] = (await control.admin("ListSitemaps")).sitemaps
        return sitemap.refreshed_at.seconds == clock.now() and sitemap.last_walk

    origin.serve("/index.xml", index("/a.xml", "/b.xml"))
    origin.serve("/a.xml", urlset("/1", "/2", "/leaves"))
    origin.serve("/b.xml", urlset("/3"))
    await control.admin("AddSitemap", url="/index.xml")
    origin.serve("/a.xml", urlset("/1", "/2", "/new"))
    origin.handle("/b.xml", stuck)
    asking = asyncio.create_task(control.admin("RefreshSitemaps"))
    await eventually(lambda: origin.hits("/b.xml") == 2)
    asking.cancel()
    await control.__aexit__()

    origin.serve("/b.xml", urlset("/3", "/4"))
    clock.advance(down_for)
    await control.__aenter__()
    walk = await eventually(walked_now)
    assert origin.hits("/a.xml") == first_file_read
    assert (walk.files_read, walk.listed, walk.departed) == (3, 5, 1)
    assert walk.added == (2 if down_for == "1m" else 1)
