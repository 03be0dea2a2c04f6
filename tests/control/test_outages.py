"""An origin's bad minute costs no page, and a page that really has gone still goes."""

import pytest
from aiohttp import web

from prerender_core.freshness import Freshness, freshness
from prerender_core.settings.values import DAY, HOUR, MINUTE
from tests.kit.control import SITE
from tests.kit.renderer import gone, page, redirect
from tests.kit.sitemaps import list_urls
from tests.kit.storefront import exchange, observed, sqlite_only
from tests.kit.waiting import eventually

PATHS = [f"/p/{n}" for n in range(8)]
SHELL = "<main></main><script src=/app.js></script>"
NOTICE = "<h1>Back soon</h1>" + "<p>We are doing some work on the shop.</p>" * 10
WAYS = {
    "404": ({"status": 404}, gone()),
    "login": ({"status": 302, "headers": {"Location": "/in"}}, redirect(f"{SITE}/in", 302)),
    "notice": ({"text": NOTICE, "content_type": "text/html"}, page(NOTICE, h1="Back soon")),
}


class Site:
    """An origin, and a renderer that sees what a browser would make of it."""

    def __init__(self, control):
        self.control = control
        self.broken = {}

    async def answer(self, request):
        reply, _ = self.broken.get(request.path, (None, None))
        return web.Response(**reply or {"text": SHELL, "content_type": "text/html"})

    def see(self, job, _device):
        path = job.url.removeprefix(SITE)
        return self.broken[path][1] if path in self.broken else product(path)

    async def render(self, path):
        return (await self.control.admin("RenderNow", url=path)).outcome

    async def holds(self):
        return [hold.route for hold in (await self.control.status()).holds]

    async def good_pages(self):
        readings = {path: await self.control.read(path) for path in PATHS}
        return [
            p for p, it in readings.items() if it.page and it.page.gzip == product(p).snapshot.gzip
        ]

    async def recovers(self):
        self.broken.clear()

        async def is_released():
            self.control.clock.advance(3)
            return not await self.holds()

        await eventually(is_released)


def product(path):
    return page(f"<h1>Product {path}</h1>" + "word " * 40, h1=path)


@pytest.fixture
async def control(start_control):
    return await start_control(guard={"hold_sites": True})


@pytest.fixture
async def site(control, origin):
    origin.handle("*", (site := Site(control)).answer)
    await list_urls(control, origin, *PATHS)
    await control.render_due(site.see)
    await control.renderer(script=site.see)
    return site


@pytest.mark.parametrize("way", WAYS)
async def test_an_outage_holds_the_site_until_it_is_over(site, control, clock, way):
    site.broken = dict.fromkeys(PATHS, WAYS[way])
    assert [await site.render(path) for path in PATHS] == ["held"] * 8
    assert await site.holds() == [f"{SITE}/"]
    assert await site.good_pages() == PATHS
    [check] = [it for it in (await control.admin("GetHealth")).checks if it.name == "holds"]
    assert (check.level, "outage: 5 other pages" in check.detail) == ("bad", True)
    reading = await control.read("/p/0")
    assert freshness(reading.page, reading, DAY, clock.now() + 30 * DAY) is Freshness.STALE
    assert (await control.read("/never-seen")).held

    await site.recovers()
    assert (await control.read("/never-seen")).purged_at >= clock.now() - 3
    clock.advance(15)
    for path in PATHS:
        await control.reaches(path, "fresh")


@sqlite_only
async def test_products_that_really_were_deleted_go_at_once(site):
    site.broken = dict.fromkeys(PATHS[:4], WAYS["404"])
    assert [await site.render(path) for path in PATHS[:4]] == ["suppressed"] * 4
    assert await site.holds() == []


@sqlite_only
@pytest.mark.parametrize("seen", [gone(by_script=True), page("Oops")], ids=["404", "collapsed"])
async def test_an_outage_that_only_scripts_show_is_found_by_rendering_witnesses(site, clock, seen):
    site.broken = dict.fromkeys(PATHS, (None, seen))
    assert await site.render("/p/0") == "unconfirmed"
    await eventually(site.holds)
    for _ in range(3):
        clock.advance(MINUTE)
        assert {await site.render(path) for path in PATHS} == {"held"}
    assert await site.good_pages() == PATHS
    await site.recovers()


@sqlite_only
async def test_a_script_that_says_one_page_has_gone_is_believed_the_second_time(site, control):
    site.broken = {"/p/0": (None, gone(by_script=True))}
    assert await site.render("/p/0") == "unconfirmed"

    async def witnesses_are_done():
        return await control.states() == {"fresh": 7, "retrying": 1}

    await eventually(witnesses_are_done)
    assert await site.render("/p/0") == "suppressed"


@sqlite_only
async def test_a_page_that_turns_into_an_unrelated_one_needs_a_second_render(site):
    site.broken = {"/p/0": (None, product("/p/1"))}
    assert await site.render("/p/0") == "unconfirmed"
    assert await site.good_pages() == PATHS


@sqlite_only
async def test_a_new_url_does_not_take_a_maintenance_notice_for_its_page(site, control):
    notice = page(NOTICE, observations=observed([exchange("/new", NOTICE)], NOTICE))
    site.broken = dict.fromkeys([*PATHS, "/new"], (WAYS["notice"][0], notice))
    assert (await control.await_render("/new")).reason == "held"
    assert (await control.read("/new")).page is None
    assert await site.holds() == [f"{SITE}/"]


@sqlite_only
async def test_news_from_an_outage_that_has_just_ended_is_not_believed(site, control, clock):
    site.broken = dict.fromkeys(PATHS, WAYS["404"])
    await site.render("/p/0")
    asked_at = clock.now()
    await site.recovers()
    assert await control.plane.outages.explains(control.key("/p/1"), asked_at)
    assert not await control.plane.outages.explains(control.key("/p/1"), clock.now())


@sqlite_only
async def test_an_operator_can_say_that_the_site_really_has_gone(site, control):
    site.broken = dict.fromkeys(PATHS, WAYS["404"])
    await site.render("/p/0")
    assert (await control.admin("ReleaseRoute", route=SITE)).released
    assert await site.render("/p/0") == "suppressed"


async def test_a_page_that_has_gone_is_rechecked_soon_and_kept_for_a_week(control, clock):
    async def copies():
        return await control.plane.store.read(lambda tx: tx.db.value("SELECT count(*) FROM bodies"))

    await control.render("/a", page())
    for wait in (MINUTE, 10 * MINUTE, HOUR, 7 * DAY):
        await control.render("/a", gone())
        assert 0.95 * wait <= (await control.row("/a")).due_at - clock.now() <= wait
    clock.advance("6d")
    assert (await control.admin("Rollback", url="/a")).pages == 2
    assert (await control.read("/a")).page.gzip == page().snapshot.gzip
    await control.render("/a", gone())
    assert await copies() == 1
    clock.advance("7d")

    async def is_dropped():
        clock.advance("1h")
        return not await copies()

    await eventually(is_dropped)


@sqlite_only
async def test_junk_urls_that_all_render_alike_stop_being_rendered(control, clock):
    await control.visit(*(f"/junk/{n}" for n in range(100)))
    await control.visit("/products/real")
    rendered = await control.render_due(
        lambda job, _: page("junk" if "junk" in job.url else "shoe")
    )
    assert len(rendered) == 12
    assert "/products/real" in rendered
    await control.visit(*(f"/junk/more-{n}" for n in range(20)))
    assert (await control.status()).counters["refused_duplicate_content"] == 89 + 19

    assert await control.render_due(lambda *_: page("a real page")) == ["/junk/more-0"]
    await control.visit("/junk/another", "/junk/and-another")
    assert len(await control.claim()) == 2
