"""Every action and filter of the console in Chromium, with its effect checked from outside."""

import asyncio

import pytest
from playwright.async_api import expect

from control.db import holds
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.worker import RendererWorker
from tests.kit.control import SITE, TOKEN
from tests.kit.nodes import ScriptedNode
from tests.kit.origin import ScriptedOrigin
from tests.kit.renderer import failure, gone, page
from tests.kit.sitemaps import entry, list_urls, urlset
from tests.kit.waiting import eventually
from tests.kit.website import html, script_for

pytestmark = pytest.mark.asyncio(loop_scope="module")

HOSTILE = "<img src=/ran onerror=alert(1)><script>alert(2)</script>"
ROUTES = [{"name": "products", "prefix": "/p/"}, {"name": "news", "prefix": "/", "max_age": "14d"}]


async def test_urls_are_searched_by_every_filter_and_paged_both_ways(site):
    tab = await site.start(routes=ROUTES)
    await list_urls(site.control, site.origin, *(f"/n/{n:03}" for n in range(110)), at="/n.xml")
    await site.control.mark_changed("/p/1")

    await tab.open("urls")
    await tab.click("Search")
    for step, shown in [("Next", "51 to 100"), ("Next", "101 to 113"), ("Previous", "51 to 100")]:
        await tab.follow("Results", step)
        await tab.shows("Results", f"{shown} of 113")
    await tab.field("Route").fill("products")
    await tab.click("Search")
    await tab.lists("/p/0", "/p/1", "/p/2")
    await tab.field("State").select_option("fresh")
    await tab.lists("/p/0", "/p/2")
    await tab.field("State").select_option("")
    await tab.lists("/p/0", "/p/1", "/p/2")
    await tab.field("Changed").check()
    await tab.lists("/p/1")
    _, row = (await tab.download("Export CSV")).splitlines()
    assert row.startswith(f"{SITE}/p/1,due,")
    await tab.page.go_back()
    await expect(tab.field("Changed")).not_to_be_checked()

    patch = "UPDATE targets SET patched_at = 1 WHERE key LIKE '%/p/2'"
    await site.control.plane.store.write(lambda tx: tx.db.run(patch))
    await tab.open("queue")
    await tab.follow("Patched", "1")
    await tab.lists("/p/2")

    await tab.open("urls?query=10")
    await tab.field("No page to serve").check()
    await tab.lists("/n/010", *(f"/n/{n}" for n in range(100, 110)))
    await tab.field("Route").fill("prodcts")
    await tab.click("Search")
    await expect(tab.problem).to_contain_text("products")
    await tab.lists()


async def test_a_url_is_compared_rolled_back_revalidated_purged_and_rendered(site):
    tab, key = await site.start(0), f"{SITE}/a"
    control = site.control
    await control.render("/a", page("<h1>Boots</h1><p>10</p>", title="ten"))
    await control.render("/a", page(f"<h1>Boots</h1><p>12</p>{HOSTILE}", title=HOSTILE))
    await tab.page.keyboard.type("//a\n")
    await tab.shows("Stored page", f"Titleten{HOSTILE}")
    await expect(tab.field("Changes in the text").locator("del, ins")).to_have_text(
        ["- 10", "+ 12"]
    )
    await expect(tab.page.locator("main img, main script")).to_have_count(0)

    await tab.click(f"Roll back {key}")
    await expect(tab.dialog).to_contain_text("ten")
    await control.render("/a", page("<p>14</p>", title="fourteen"))
    await tab.agree("ten")
    await expect(tab.problem).to_contain_text("changed since the preview")
    await tab.page.keyboard.press("Escape")
    await tab.click(f"Roll back {key}")
    await tab.agree(HOSTILE)
    await tab.told("Put back 2 snapshots.")
    assert "<p>12</p>" in await site.crawlers_get("/a", "hit")

    await tab.follow("Stored page", "HTML")
    assert (await tab.download("Download")).endswith(HOSTILE)

    await tab.click(f"Revalidate {key}")
    await site.crawlers_get("/a", "hit; detail=stale")
    await tab.click(f"Purge {key}")
    await tab.agree("are deleted")
    await site.crawlers_get("/a", "fwd=miss; detail=new")

    renderer = await control.renderer(script=lambda job, device: failure())
    await tab.click(f"Render now {key}")
    await expect(tab.notices.locator(".bad")).to_contain_text("failed")
    renderer.script = lambda job, device: page("<p>16</p>")
    await tab.click(f"Render now {key}")
    assert await site.crawlers_get("/a", "hit") == "<p>16</p>"


async def test_a_rollback_to_a_wrong_page_says_so_and_a_dead_url_is_readmitted(site):
    tab = await site.start(1)
    site.shop.change(0)
    await site.control.mark_changed("/p/0")
    await site.shop.render_due()
    await site.control.render("/gone", gone(by_script=True))

    await tab.open("url?url=/p/0")
    await tab.follow("Snapshot", "mobile")
    await tab.field("Crawler").fill("bingbot")
    await tab.click("Inspect")
    await tab.shows("What bingbot would get now", "fresh")
    await tab.click(f"Roll back {SITE}/p/0")
    await tab.agree("known to be wrong")
    await tab.told("but crawlers are not served 2 of them")
    await site.crawlers_get("/p/0", "fwd=miss; detail=changed")

    await tab.field("URL").fill("/gone")
    await tab.click("Inspect")
    await tab.shows("Schedule", "desktop: 404")
    await tab.click(f"Re-admit {SITE}/gone")
    await tab.told("filed")
    assert "/gone" in await site.shop.render_due()


async def test_a_picture_is_of_the_stored_page_and_runs_none_of_it(site):
    tab = await site.start(0)
    site.origin.serve("/blue.css", "html {background: #00f}", content_type="text/css")
    script = "<script>fetch('/ran'); document.documentElement.style.background = 'red'</script>"
    await site.control.render("/a", page(f"<link rel=stylesheet href=/blue.css>{script}"))
    asked = []
    tab.page.on("request", lambda request: asked.append(request.url))
    await tab.open("url?url=/a&show=picture")
    await expect(tab.problem).to_contain_text("No renderer is connected")

    await site.control.admin("Pause")
    async with RendererWorker(LiveSettings(check_settings(site.control.tree)), token=TOKEN):
        await eventually(lambda: site.control.plane.screenshots.cameras)
        await tab.click("Try again")
        colour = await tab.page.get_by_alt_text("The stored page").evaluate(
            """async (image) => {
                const canvas = new OffscreenCanvas(1, 1).getContext("2d");
                canvas.drawImage(await createImageBitmap(image), 0, 0);
                return [...canvas.getImageData(0, 0, 1, 1).data];
            }"""
        )
    assert colour == [0, 0, 255, 255]
    assert (site.origin.hits("/ran"), site.origin.hits("/a")) == (0, 0)
    assert all(url.startswith((tab.url, "data:")) for url in asked)


async def test_a_sitemap_is_previewed_followed_refreshed_and_removed(site):
    tab, url = await site.start(0), f"{SITE}/map.xml"
    await tab.open("sitemaps")
    await tab.field("Sitemap").fill("/map.xml")
    await tab.click("Follow")
    await expect(tab.notices.locator(".bad")).to_contain_text("404")

    paths = [f"/n/{n:03}" for n in range(200)]
    site.origin.serve("/map.xml", urlset(*paths), content_type="application/xml")
    await tab.click("Preview")
    await tab.shows("Preview: nothing was changed", "400 renders")
    assert (await site.control.status()).total == 0
    await tab.click("Follow")
    await tab.told("It lists 200 URLs, 200 new.")

    site.origin.serve("/map.xml", urlset(paths[0]), content_type="application/xml")
    await tab.click(f"Refresh {url}")
    await tab.click(f"Accept departures {url}")
    await tab.agree("199 URLs will be unlisted")
    await tab.follow("Followed", "1")
    await tab.lists(paths[0])

    await site.control.render(paths[0], page())
    await tab.page.go_back()
    await tab.click(f"Remove {url}")
    await tab.agree("No other sitemap lists 1 URL")
    await tab.told("Unlisted 1 URL")
    assert not (await site.control.explain(paths[0])).listed
    await site.crawlers_get(paths[0], "hit")


async def test_invalidations_are_previewed_counted_and_lifted(site):
    tab = await site.start(routes=ROUTES)
    await tab.open("invalidations")
    await tab.field("Scope").fill("products")
    await tab.field("Reason").fill(HOSTILE)
    site.clock.advance(1)
    await tab.click("Preview")
    await expect(tab.dialog).to_be_visible()
    await site.crawlers_get("/p/0", "hit")
    await tab.agree("3 URLs will stop being served")
    await site.crawlers_get("/p/0", "fwd=miss; detail=invalidated")

    await site.control.admin("Invalidate", scope="all")
    await tab.refresh()
    await tab.shows("In force", HOSTILE)
    await tab.follow("In force", "3")
    await tab.lists("/p/0", "/p/1", "/p/2")
    await tab.page.go_back()
    await tab.click("Lift all")
    await tab.agree("Another invalidation keeps 3 more out of service")
    await tab.click("Lift products")
    await tab.agree("3 URLs will be served again")
    await site.crawlers_get("/p/0", "hit")


async def test_the_queue_is_paused_backfilled_rolled_back_and_released(site):
    tab = await site.start(routes=ROUTES)
    control = site.control
    await list_urls(control, site.origin, entry("/old", "2020-01-01"), at="/n.xml")
    await control.render("/a", page("<p>good</p>"))
    site.clock.advance("2h")
    await control.render("/a", page("<p>poor</p>"))
    await control.plane.store.write(holds.hold, "news", "every page is poor")

    await tab.open("queue")
    await tab.click("Backfill")
    await tab.agree("1 URL that an age gate")
    await tab.shows("Due", "It will not drain. No renderer is connected. The route news is held")
    await tab.follow("Lateness by class", "1")
    await tab.lists("/old")
    await tab.page.go_back()

    await tab.click("Roll back news")
    await tab.agree("snapshots of 2 pages")
    await tab.told("Put back 2 snapshots")
    assert (await site.crawl("/a")).text == "<p>good</p>"
    await tab.click("Release news")
    await tab.click("Pause")
    await tab.told("Rendering is paused")
    assert await control.claim() == []
    await tab.click("Resume")
    await tab.told("Rendering has resumed")
    assert "/old" in await control.render_due()

    await control.plane.store.write(holds.hold, f"{SITE}/", "every page answers 404")
    await tab.refresh()
    await expect(tab.button(f"Roll back {SITE}/")).to_have_count(0)
    await tab.click(f"Release {SITE}/")
    await tab.told(f"Released {SITE}/")
    assert not (await control.status()).holds


async def test_a_setting_is_checked_overridden_and_cleared(site):
    tab = await site.start(1)
    await tab.open("settings")
    await tab.field("Filter").fill("drop_params")
    await tab.page.keyboard.press("Enter")
    await expect(tab.button("Override serve.mode")).to_have_count(0)
    await tab.click("Override urls.drop_params")
    await tab.dialog.get_by_role("textbox").fill("ref, colour")
    await tab.agree("drop_params")
    await expect(tab.problem).to_contain_text("is this 2 items or one?")
    await tab.dialog.get_by_role("textbox").fill("[ref, colour]")
    await tab.agree("drop_params")
    await tab.told("is overridden")
    assert (await site.control.explain("/p/0?colour=red")).key == f"{SITE}/p/0"
    await tab.click("Clear urls.drop_params")
    await tab.told("Cleared")
    assert (await site.control.explain("/p/0?colour=red")).state == "unknown"


async def test_the_negative_caches_savings_agree_with_the_origins_log(site):
    tab = await site.start(0)
    site.origin.serve("/dead", "gone", status=404)
    await site.control.visit(negative_answers=50)
    site.clock.advance("2h")
    for _ in range(8):
        await site.crawl("/dead")
    saved = 8 - site.origin.hits("/dead")

    async def reported():
        site.clock.advance(1)
        return (await site.control.admin("GetNegativeCache")).answers == 50 + saved

    await eventually(reported)
    await tab.open("negative")
    figure = tab.region("Origin requests saved").locator("strong")
    await expect(figure).to_have_text(str(saved))
    await tab.field("Period").select_option("Last day")
    await expect(figure).to_have_text(str(50 + saved))
    assert saved > 0


async def test_a_crawl_leads_to_findings_to_crawlers_pages_and_to_exports(site):
    tab = await site.start(0)
    paths = [f"/n/{n:02}" for n in range(60)]
    pages = {"/": html("Home", *paths, "/dead")} | {p: html(p, title=HOSTILE) for p in paths}
    await tab.open("sitemaps")
    await tab.field("Most depth").fill("1")
    await tab.click("Crawl")
    await tab.shows("Crawls", "No renderer is connected")
    await site.control.renderer(slots=64, script=script_for(pages.get))
    await site.control.admin("Crawl", url="/", max_depth=1)
    assert (await tab.download("Export a sitemap")).count("<loc>") == 61

    await tab.open("report")
    await tab.click("Analyse now")
    await tab.field("Since").select_option("7d")
    await tab.follow("Findings", "Links lead to pages that are gone")
    await tab.lists("/", region="URLs")
    await tab.page.go_back()
    await tab.follow("Findings", "60")
    await tab.shows("By cause", HOSTILE)
    await tab.follow("By cause", "60")
    for step, shown in [("Next", "51 to 60"), ("Previous", "1 to 50")]:
        await tab.follow("URLs", step)
        await tab.shows("URLs", f"{shown} of 60")
    assert len((await tab.download("Export CSV")).splitlines()) == 61

    async def fetched():
        site.clock.advance(1)
        return (await site.control.explain(paths[7])).fetches

    await site.crawlers_get(paths[7], "hit")
    await eventually(fetched)
    await tab.open("crawlers")
    await tab.click("Analyse now")
    await tab.follow("Pages that each has seen", "1")
    await tab.lists(paths[7], region="Pages")
    await tab.page.get_by_role("combobox").select_option("Never fetched")
    await tab.shows("Pages", "1 to 50 of 60")
    assert paths[7] not in await tab.download("Export CSV")

    await tab.open("sitemaps")
    await tab.click(f"Remove the crawl {SITE}/")
    await tab.agree("no longer kept")
    await tab.told("Unlisted 61 URLs")
    assert not (await site.control.explain("/")).listed


async def test_a_test_alert_and_a_comparison_say_what_the_other_side_did(site):
    other = await site.stack.enter_async_context(ScriptedOrigin())
    tab = await site.start(
        1, alerts={"webhook": f"{other.url}/hook"}, old_service={"url": other.url}
    )
    await tab.open("alerts")
    await tab.click("Send a test")
    await expect(tab.notices.locator(".bad")).to_contain_text("404")
    other.serve("/hook", "ok")
    await tab.click("Send a test")
    await tab.told("accepted")
    assert sum(b'"test"' in seen.body for seen in other.requests) == 2

    other.serve("*", "<h1>Product 0</h1><p>999.50</p>")
    await tab.open("compare")
    await tab.field("URLs").fill("/p/0")
    await tab.click("Compare")
    await tab.shows("Differences", "Only here: 1000.50Only here: 999.50")


async def test_passes_open_to_all_their_urls_and_say_what_they_did(site):
    tab = await site.start(60)
    shop = site.shop
    shop.change(*range(55))
    await tab.open("probe")
    await tab.click("Dry run")
    await tab.shows("Last pass", "Would act on55 changed")
    assert await shop.worths() == {"fresh": 60}
    await tab.click("Run a pass")
    await tab.shows("Last pass", "Acted on55 changed")
    await site.crawlers_get("/p/0", "fwd=miss; detail=changed")

    await shop.render_due()
    site.origin.serve("*", status=403)
    await tab.click("Run a pass")
    await expect(tab.region("Last pass").locator(".badge.bad")).to_have_text("failed")
    await tab.shows("Last pass", "403")
    await tab.follow("Last pass", "60")
    await tab.shows("URLs", "1 to 50 of 60")

    await tab.open("audit")
    await tab.shows("Who changed what", '{"pass": 1, "dry_run": true}')
    await tab.follow("Who changed what", "Pass 1")
    await tab.follow("URLs", "Changed")
    await tab.follow("URLs", "Next")
    await tab.lists(*(f"/p/{n}" for n in range(50, 55)), region="URLs")
    await tab.shows("URLs", "price moved")
    await tab.follow("URLs", "Failed")
    await tab.lists(region="URLs")


async def test_the_canary_counts_and_a_pass_is_cancelled_while_the_origin_hangs(site):
    tab = await site.start(5)
    site.shop.change(1, 2)
    await tab.open("probe")
    await tab.click("Sample the canary")
    await tab.told("Of 5 sampled pages, 2 changed.")
    await site.crawlers_get("/p/1", "fwd=miss; detail=changed")

    asked, left = asyncio.Event(), asyncio.Event()

    async def hang(_):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            left.set()

    site.origin.handle("*", hang)
    await tab.click("Run a pass")
    await asked.wait()
    await tab.click("Cancel pass 1")
    await tab.shows("Last pass", "cancelled")
    await left.wait()
    await tab.follow("Coverage", "can be checked5")
    await tab.lists(*(f"/p/{n}" for n in range(5)))


async def test_the_first_page_gives_the_share_that_crawlers_got_and_leads_to_the_fix(site):
    tab = await site.start()
    for path in ("/p/0", "/p/1", "/p/2", "/new"):
        await site.crawl(path)
    proxy = ScriptedNode(site.control)
    proxy.meters = site.proxy.worker.meters
    await proxy.beat()
    await site.control.renderer()
    await site.control.admin("Pause")

    await tab.refresh()
    await tab.shows("Complete and current", "75%Of 4 answers")
    await tab.shows("Complete and current", "not rendered1")
    await tab.shows("What is wrong with the site", "The same title")
    await expect(tab.region("What to do first").get_by_role("listitem").first).to_contain_text(
        "Rendering is paused"
    )
    await tab.follow("What to do first", "Open the queue")
    await tab.click("Resume")
    await tab.told("resumed")
    assert not (await site.control.status()).paused
