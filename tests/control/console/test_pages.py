"""What holds on every page of the console: it stays current, acts once, and fits any screen."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from control.db import holds
from prerender_core.telemetry.catalogue import LOOP_LAG_SECONDS, ORIGIN_ERRORS
from prerender_core.tokens import token_for
from tests.kit.control import SITE, TOKEN
from tests.kit.nodes import ScriptedNode

pytestmark = pytest.mark.asyncio(loop_scope="module")

LONG = "<img src=x onerror=alert(1)>" + "x" * 150
ROUTES = [{"name": name, "prefix": f"/{name}/"} for name in "abcp"]
# What reaches beyond the screen, or cannot be reached or named without a mouse and eyes.
MISFITS = """() => [...document.querySelectorAll("main *")].filter((it) => {
    const isControl = it.matches("button, select, input:not([type=hidden]), a[href]");
    const name = it.ariaLabel || it.textContent || it.labels?.[0]?.textContent;
    const isCut = it.getBoundingClientRect().right > innerWidth && !it.closest("thead");
    return isCut || (isControl && (it.tabIndex < 0 || !name));
}).map((it) => it.outerHTML.slice(0, 200))"""


async def test_every_page_fits_a_phone_with_an_empty_system_and_a_busy_one(site):
    tab = await site.start(0)
    control, shop = site.control, site.shop
    links = tab.page.get_by_role("navigation").get_by_role("link", include_hidden=True)
    pages = await links.evaluate_all("(links) => links.map((it) => it.hash.slice(2))")
    for name in pages:
        await tab.open(name)

    shop.api = {f"/api/p/{n}": {"name": LONG, "price": "1.50"} for n in range(3)}
    await control.visit("/p/0", "/p/1", "/p/2", f"/{'y' * 200}", negative_answers=7)
    await shop.render_due()
    shop.change(1)
    await shop.probe()
    await control.admin("RunCanary")
    await control.admin("Invalidate", scope="all", reason=LONG)
    await control.admin("UpdateSettings", set={"serve.miss_wait": "1s"})
    await control.plane.store.write(holds.hold, "default", LONG)
    proxy = ScriptedNode(control)
    proxy.meters.values(LOOP_LAG_SECONDS)["p99",] = 0.004
    proxy.meters.values(ORIGIN_ERRORS)["5xx",] = 1
    for n in range(10):
        await proxy.served(4, crawler=f"bot{n}")
    await proxy.served(2, "shadow")
    await control.admin("GetSiteReport")

    shown = {
        "overview": ("What to do first", "Renderers"),
        "report": ("Findings", "title"),
        "findings?kind=duplicate_title": ("By cause", "Shop"),
        "crawlers": ("Pages that each has seen", "googlebot"),
        "fetches": ("Pages", "None"),
        "alerts": ("Latest messages", "no alert"),
        "compare": None,
        "urls": ("Results", "/p/2"),
        "url?url=/p/1": ("What the probe watches", "/api/p/1"),
        "traffic": ("Answered from a cache", "40"),
        "health": ("Processes", "4 ms"),
        "queue": ("Holds", LONG),
        "probe": ("Canary", "default"),
        "pass?id=1": ("URLs", "price moved"),
        "negative": ("Answers", "7"),
        "sitemaps": ("Followed", "/sitemap.xml"),
        "invalidations": ("In force", LONG),
        "settings": ("Set for this installation", "serve.miss_wait"),
        "audit": ("Who changed what", "RunCanary"),
    }
    assert set(pages) <= set(shown)
    await tab.page.set_viewport_size({"width": 390, "height": 800})
    for address, expected in shown.items():
        await tab.open(address)
        if expected:
            await tab.shows(*expected)
        assert await tab.page.evaluate(MISFITS) == [], address
    await tab.open("health")
    checks = (await control.admin("GetHealth")).checks
    await expect(tab.page.locator(".checks li")).to_have_count(len(checks))
    await tab.click("Menu")
    await tab.page.get_by_role("link", name="Queue", exact=True).click()
    await expect(tab.page.get_by_role("navigation")).to_be_hidden()


async def test_the_keyboard_alone_finds_a_url_and_purges_it(site):
    tab = await site.start()
    keyboard = tab.page.keyboard

    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(40):
            if await target.evaluate("(it) => it === document.activeElement"):
                return
            await keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {target}")

    await tab_to(tab.field("Period"))
    for period in ("86400", "604800"):
        await keyboard.press("ArrowDown")
        await expect(tab.page).to_have_url(re.compile(f"period={period}"))
    await keyboard.type("/p/1\n")  # the slash goes to the search box
    for target in (tab.page.get_by_role("link", name="/p/1"), tab.button(f"Purge {SITE}/p/1")):
        await tab_to(target)
        await keyboard.press("Enter")
    await tab_to(tab.button("Purge"))
    await keyboard.press("Enter")
    await tab.told("Deleted 2 pages")
    await expect(tab.button(f"Purge {SITE}/p/1")).to_be_focused()
    await site.crawlers_get("/p/1", "fwd=miss; detail=new")


async def test_a_refresh_keeps_focus_scroll_and_typing_by_the_rows_identity(site):
    tab = await site.start(45)
    await tab.page.clock.install()
    await tab.open("urls")
    await tab.field("Search").fill("half a wo")
    link = tab.page.get_by_role("link", name=f"{SITE}/p/7", exact=True)
    await link.focus()
    top = (await link.bounding_box())["y"]

    await site.control.visit("/a", "/b")
    await tab.page.clock.run_for(15_000)
    await tab.shows("Results", "1 to 47 of 47")
    await expect(link).to_be_focused()
    await expect(tab.field("Search")).to_have_value("half a wo")
    assert (await link.bounding_box())["y"] == pytest.approx(top, abs=1)

    await tab.field("Search").fill("")
    await tab.field("State").select_option("fresh")
    await tab.shows("Results", "of 45")
    await link.focus()
    await site.control.admin("Revalidate", url="/p/7")
    await tab.refresh()
    await expect(tab.region("Results")).to_be_focused()


async def test_a_double_click_does_one_thing(site):
    tab = await site.start(routes=ROUTES)
    control = site.control
    for route in "abc":
        await control.plane.store.write(holds.hold, route, "its pages are empty")
    await control.admin("UpdateSettings", set={"serve.miss_wait": "1s", "serve.stale_for": "1d"})

    async def twice(name, *, once_it_is_gone=False):
        await tab.button(name).scroll_into_view_if_needed()
        box = await tab.button(name).bounding_box()
        await tab.page.mouse.click(box["x"] + 9, box["y"] + 9)
        if once_it_is_gone:  # another button has taken its place
            await expect(tab.button(name)).to_have_count(0)
        await tab.page.mouse.down(click_count=2)
        await tab.page.mouse.up(click_count=2)
        await expect(tab.page.locator("[aria-disabled]")).to_have_count(0)

    await tab.open("queue")
    await twice("Pause", once_it_is_gone=True)
    await twice("Release a", once_it_is_gone=True)
    await tab.open("settings")
    await twice("Clear serve.miss_wait", once_it_is_gone=True)
    await tab.open("probe")
    site.origin.handle("*", lambda _: asyncio.Event().wait())
    await twice("Run a pass")

    status = await control.status()
    assert (status.paused, [hold.route for hold in status.holds]) == (True, ["b", "c"])
    assert list((await control.admin("UpdateSettings")).overrides) == ["serve.stale_for"]
    assert await site.calls("RunProbe") == ["ok"]
    await tab.click("Run a pass")
    await tab.told("Pass 1 has not ended")


async def test_a_stale_page_is_refused_and_then_shows_what_is_so(site):
    tab = await site.start()
    control = site.control
    await tab.freeze()
    await tab.open("settings?filter=serve.stale_for")
    await tab.click("Override serve.stale_for")
    await control.admin("UpdateSettings", set={"serve.stale_for": "2d"})
    await tab.dialog.get_by_role("textbox").fill("3d")
    await tab.agree("stale_for")
    await expect(tab.problem).to_contain_text("changed meanwhile, and is overridden with 2d")
    assert (await control.admin("UpdateSettings")).overrides == {"serve.stale_for": "2d"}

    await control.plane.store.write(holds.hold, "default", "empty pages")
    await tab.open("queue")
    await control.admin("Pause")
    await tab.click("Pause")
    await tab.told("already paused")
    await expect(tab.button("Resume")).to_be_visible()
    await control.admin("ReleaseRoute", route="default")
    site.clock.advance(1)
    await control.plane.store.write(holds.hold, "default", "lost titles")
    await tab.click("Release default")
    await tab.told("held anew: lost titles")
    assert len((await control.status()).holds) == 1


async def test_a_call_that_hangs_is_given_up_and_the_figures_are_marked_old(site):
    tab = await site.start()
    await tab.page.clock.install()
    await tab.open("queue")
    hung = asyncio.Queue()
    await tab.page.route(re.compile("GetQueue|Pause"), hung.put_nowait)
    await tab.page.clock.run_for(8000)
    await tab.click("Pause")
    await expect(tab.button("Pause")).to_be_disabled()
    await tab.page.clock.run_for(20_000)
    await expect(tab.page.locator(".age")).to_contain_text("Out of date")
    await expect(tab.problem).to_contain_text("has not answered in 10 s")
    await expect(tab.page.locator(".outdated")).to_contain_text("Renderers")
    await tab.page.clock.fast_forward(120_000)
    await tab.told("the audit log will show whether this took effect")

    await tab.page.unroute_all(behavior="ignoreErrors")
    await tab.page.clock.run_for(16_000)
    await tab.loaded()
    await expect(tab.page.locator(".outdated, [aria-disabled]")).to_have_count(0)


async def test_tabs_sign_out_and_in_together_and_a_session_expires(site):
    first = await site.start()
    second = await site.new_tab()
    await second.open("queue")
    await first.click("Sign out")
    await expect(second.field("Token")).to_be_visible()
    await expect(second.page.locator("main")).to_have_count(0)

    await first.sign_in("wrong")
    await expect(first.problem).to_contain_text("not the admin's token")
    await first.sign_in(token_for("operator:ana", TOKEN))
    await second.click("Pause")
    await second.told("Rendering is paused")
    assert (await site.control.admin("ListChanges")).changes[0].by == "operator:ana"

    await second.freeze()
    await expect(second.button("Resume")).to_be_enabled()
    site.clock.advance("12h")
    await second.click("Resume")
    await expect(second.problem).to_contain_text("Your session has ended")
    assert (await site.control.status()).paused
    await second.sign_in()
    await second.shows("Renderers", "Resume")

    await site.control.plane.store.write(lambda tx: tx.db.run("ALTER TABLE notes RENAME TO away"))
    await second.click("Sign out")
    await second.told("The store is not answering")


async def test_two_control_planes_on_postgresql_are_one_console(site, database):
    first = await site.start(store={"url": database})
    other = await site.start_control(store={"url": database}, probe=site.control.tree["probe"])
    second = await site.new_tab(other)
    links = second.page.get_by_role("navigation").get_by_role("link")
    await second.loaded()
    for name in await links.evaluate_all("(links) => links.map((it) => it.hash.slice(2))"):
        await second.open(name)

    await first.freeze()
    for tab in (first, second):
        await tab.open("queue")
    await second.click("Pause")
    await second.told("Rendering is paused")
    await first.click("Pause")
    await first.told("already paused")

    site.shop.change(1)
    await second.open("probe")
    await second.click("Run a pass")
    await site.crawlers_get("/p/1", "fwd=miss; detail=changed")
    await first.open("audit")
    await first.shows("Who changed what", "RunProbe")

    await first.click("Sign out")
    await expect(first.field("Token")).to_be_visible()
    await second.refresh()
    await expect(second.field("Token")).to_be_visible()
