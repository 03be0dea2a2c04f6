"""The console in Chromium. Any error in a page fails the test, an undeclared field among them."""

import re

import pytest
from playwright.async_api import async_playwright, expect

from control.console.gateway import METHODS
from control.console.server import STATIC
from control.db import holds
from control.model.target import State
from control.model.traffic import VIEWS
from prerender_core.telemetry.catalogue import LOOP_LAG_SECONDS, ORIGIN_ERRORS
from renderer.browser.chromium import find_executable
from tests.kit.control import TOKEN
from tests.kit.nodes import ScriptedNode
from tests.kit.renderer import gone, page
from tests.kit.sitemaps import urlset

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"

expect.set_options(timeout=30_000)


@pytest.fixture
async def tab():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_executable(None))
        tab = await browser.new_page()
        tab.faults = []
        tab.on("pageerror", lambda error: tab.faults.append(error.message))
        # A refused call is logged as a failed load; anything else is the CSP speaking.
        tab.on("console", lambda it: "Failed to load" in it.text or tab.faults.append(it.text))
        yield tab
        await browser.close()
    assert tab.faults == []


async def sign_in(tab, control, token=TOKEN):
    await tab.goto(control.plane.console_url)
    await tab.get_by_label("Token").fill(token)
    await tab.keyboard.press("Enter")


async def visit(tab, name):
    await tab.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()
    await expect(tab.get_by_role("heading", level=1)).to_have_text(name)
    await expect(tab.locator("[aria-busy]")).to_have_count(0)
    assert await tab.get_by_role("alert").all_inner_texts() == []


async def click(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


def region(tab, name):
    return tab.get_by_role("region", name=name, exact=True)


async def test_every_page_shows_an_empty_system_and_a_busy_one(tab, shop, start_control):
    control = await shop.open(start_control, 0)
    await sign_in(tab, control)
    await expect(region(tab, "Serving")).to_contain_text("no data")
    pages = await tab.get_by_role("navigation").get_by_role("link").all_inner_texts()
    for name in pages:
        await visit(tab, name)

    shop.api = {f"/api/p/{n}": {"name": f"P{n}", "price": "1.50"} for n in range(3)}
    await control.visit("/p/0", "/p/1", "/p/2", negative_answers=7, negative_rechecks=1)
    await shop.render_due()
    shop.change(1)
    await shop.probe()
    await control.admin("RunCanary")
    await control.admin("Invalidate", scope="all", reason=HOSTILE)
    await control.admin("UpdateSettings", set={"serve.miss_wait": "1s"})
    await control.plane.store.write(holds.hold, "default", HOSTILE)
    proxy = ScriptedNode(control)
    proxy.meters.values(LOOP_LAG_SECONDS)["p99",] = 0.004
    proxy.meters.values(ORIGIN_ERRORS)["5xx",] = 1
    for n in range(10):
        await proxy.served(4, crawler=f"bot{n}")
    await proxy.served(2, "shadow")

    shown = {
        "Health": ("Processes", "4 ms"),
        "Traffic": ("Origin requests saved", "40"),
        "Queue": ("Lateness by class", "changed"),
        "Probe": ("Acted on", "1"),
        "Negative cache": ("Answers", "7"),
        "URLs": ("Results", "/p/2"),
        "Sitemaps": ("Followed", "/sitemap.xml"),
        "Invalidations": ("In force", HOSTILE),
        "Settings": ("Set for this installation", "serve.miss_wait"),
        "Audit log": ("Who changed what", "RunCanary"),
    }
    for name in pages:
        await visit(tab, name)
        await expect(region(tab, shown[name][0]).first).to_contain_text(shown[name][1])

    await tab.keyboard.press("/")
    await tab.keyboard.type("/p/1\n")
    await expect(region(tab, "What the probe watches")).to_contain_text("/api/p/1")
    await expect(region(tab, "What googlebot would get now")).to_contain_text("has changed since")


async def test_a_url_is_inspected_as_text_and_acted_on(tab, control):
    await control.render("/a", page("<h1>Boots</h1><p>10</p>"))
    await control.render("/a", page(f"<h1>Boots</h1><p>12</p>{HOSTILE}", title=HOSTILE))
    await control.render("/gone", gone(by_script=True))
    await sign_in(tab, control, "wrong")
    await expect(tab.get_by_role("alert")).to_contain_text("not the admin's token")
    await sign_in(tab, control)

    await tab.get_by_label("Find a URL").fill("/a")
    await tab.keyboard.press("Enter")
    await expect(region(tab, "Snapshot for desktop")).to_contain_text(HOSTILE)
    await expect(tab.locator("del")).to_have_text(["- <p>10</p>"])
    await expect(tab.locator("ins").first).to_have_text("+ <p>12</p>")
    await expect(tab.locator("main img, main script")).to_have_count(0)

    await click(tab, "Roll back")
    await click(tab.get_by_role("dialog"), "Roll back")
    await expect(region(tab, "Stored HTML")).to_contain_text("<p>10</p>")
    await click(tab, "Purge")
    await tab.keyboard.press("Escape")
    await click(tab, "Revalidate")
    await expect(region(tab, "Snapshot for desktop")).to_contain_text("stale")
    await click(tab, "Purge")
    await click(tab.get_by_role("dialog"), "Purge")
    await expect(region(tab, "Snapshot")).to_contain_text("There is none")

    await tab.get_by_label("URL", exact=True).fill("/gone")
    await click(tab, "Inspect")
    await expect(region(tab, "Schedule")).to_contain_text("desktop: 404")
    await expect(tab.get_by_role("button", name="Re-admit")).to_be_visible()
    await control.renderer(script=lambda job, device: page())
    await click(tab, "Render now")
    await expect(tab.get_by_role("status")).to_contain_text("Outcome: rendered")


async def test_settings_sitemaps_and_invalidations_are_changed_after_a_look(tab, control, origin):
    await control.render("/a", page())
    origin.serve("/map.xml", urlset("/a", "/b"), content_type="application/xml")
    await sign_in(tab, control)
    dialog = tab.get_by_role("dialog")

    await visit(tab, "Settings")
    await click(tab.get_by_role("row").filter(has_text="devices.default"), "Override")
    await dialog.get_by_role("textbox").fill("[]")
    await click(dialog, "Override")
    await expect(dialog.get_by_role("alert")).to_contain_text("devices.default: needs at least one")
    await dialog.get_by_role("textbox").fill("[desktop]")
    await click(dialog, "Override")
    await expect(tab.get_by_role("button", name="Clear")).to_be_visible()
    assert control.settings.current.devices.default == ("desktop",)

    await visit(tab, "Sitemaps")
    await tab.get_by_label("Sitemap", exact=True).fill("/map.xml")
    await click(tab, "Preview")
    await expect(region(tab, "Preview: nothing was changed")).to_contain_text("1 render")
    assert (await control.status()).total == 1
    await click(tab, "Follow")
    await expect(region(tab, "Followed")).to_contain_text("/map.xml")

    await visit(tab, "Invalidations")
    await tab.get_by_label("Scope", exact=True).fill("all")
    await click(tab, "Preview")
    await expect(dialog).to_contain_text("1 URL will stop being served")
    assert (await control.explain("/a")).prospects[0].reason == "fresh"
    await click(dialog, "Invalidate")
    await click(region(tab, "In force"), "Lift")
    assert (await control.explain("/a")).prospects[0].reason == "invalidated"
    await click(dialog, "Lift")
    await expect(region(tab, "In force")).to_contain_text("None")

    read_undeclared = """async () => {
        const { call } = await import("./static/api.js");
        return (await call("GetTraffic")).series.by_weather;
    }"""
    with pytest.raises(Exception, match='GetTraffic declares no "by_weather"'):
        await tab.evaluate(read_undeclared)

    await visit(tab, "Queue")
    await control.__aexit__()
    await click(tab, "Pause")
    await expect(tab.get_by_role("alert")).to_contain_text("not answering")


async def test_the_keyboard_keeps_its_place_and_a_failed_sign_out_says_so(tab, control):
    await sign_in(tab, control)
    await visit(tab, "Traffic")
    await tab.keyboard.press("Tab")
    for period in ("86400", "604800"):
        await tab.keyboard.press("ArrowDown")
        await expect(tab.locator(f"option[value='{period}']")).to_have_attribute("selected", "")
    await expect(tab.get_by_label("Period")).to_be_focused()

    await control.plane.store.write(lambda tx: tx.db.run("ALTER TABLE notes RENAME TO away"))
    await click(tab, "Sign out")
    await expect(tab.get_by_role("status")).to_contain_text("The store is not answering")
    await tab.reload()
    await expect(tab.get_by_role("alert")).to_contain_text("The store is not answering")


async def test_selected_text_holds_the_figures_but_not_for_good(tab, control):
    await tab.clock.install()
    await sign_in(tab, control)
    await visit(tab, "Queue")
    await tab.get_by_role("heading", level=1).select_text()
    await control.admin("Pause")
    await tab.clock.run_for(40_000)
    await expect(region(tab, "Due")).to_contain_text("paused")


def test_even_branches_that_no_test_reaches_read_only_what_is_declared():
    """The scripts' own names are camelCase, so one in snake_case belongs to the API."""
    messages, declared = {method.output_type for method in METHODS.values()}, set()
    while messages:
        fields = [field for field in messages.pop().fields if field.full_name not in declared]
        declared |= {field.full_name for field in fields}
        messages |= {field.message_type for field in fields if field.message_type}
    names = {name.rpartition(".")[2] for name in declared} | {*VIEWS, *State}
    scripts = "".join(script.read_text() for script in STATIC.rglob("*.js"))

    assert set(re.findall(r"\.([a-z]+_[a-z0-9_]+)", scripts)) - names == set()
    assert set(re.findall(r"\bseries\.([a-z_]+)\b", scripts)) - {"title", "lines"} <= set(VIEWS)
    assert set(re.findall(r'\b(?:call|callAll|stream|walk)\("(\w+)"', scripts)) <= set(METHODS)
