"""Real renders of a page for each way of getting a price, and what passes then make of them."""

import asyncio
import gzip

import pytest

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.freshness import freshness
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.settings.values import DAY
from renderer.worker import RendererWorker
from tests.kit.control import TOKEN, Control
from tests.kit.origin import ScriptedOrigin
from tests.kit.price_site import RENDERED_ONLY, SCRIPTS, PriceSite
from tests.kit.waiting import eventually

FULLY_COVERED = SCRIPTS.keys() - RENDERED_ONLY


class Story:
    """A control plane and a renderer in front of the site, with no rule and no setting for it."""

    def __init__(self, control, site):
        self.control = control
        self.site = site

    async def settle(self):
        """Wait until nothing is left to render or to experiment on."""

        async def is_settled():
            await asyncio.sleep(0.2)  # asking costs CPU that the browser needs
            status = await self.control.status()
            return status.states["fresh"] == status.total and not status.templates_untried

        await eventually(is_settled, timeout=240)

    async def probe(self):
        """Run a pass while nothing is rendered."""
        await self.control.admin("Pause")
        return await self.control.admin("RunProbe")

    async def render(self):
        await self.control.admin("Resume")
        await self.settle()

    async def served(self):
        """The HTML that crawlers get, for each way that has a page in service."""
        readings = {way: await self.control.read(f"/{way}/1") for way in SCRIPTS}
        now = self.control.clock.now()
        return {
            way: gzip.decompress(it.page.gzip).decode()
            for way, it in readings.items()
            if freshness(it.page, it, DAY, now) in ("fresh", "stale")
        }

    async def having(self, field, value):
        explained = {way: await self.control.explain(f"/{way}/1") for way in SCRIPTS}
        return {way for way, it in explained.items() if getattr(it, field) == value}

    def change(self, **fields):
        for way in SCRIPTS:
            self.site.products[f"{way}/1"] |= fields


@pytest.fixture
async def story(origin, tmp_path, monkeypatch):
    monkeypatch.setattr("control.probe.experiments.FEWEST_EXPERIMENTS", 1)  # each has one page
    async with ScriptedOrigin() as other:
        site = PriceSite(origin, other)
        tree = {
            "origin": origin.url,
            "data": tmp_path,
            "devices": {"default": ["desktop"]},
            "serve": {"patch": False},  # so that a changed page has to leave service
            "renderer": {"allow_hosts": [other.url.removeprefix("http://")]},
            "probe": {"rate_per_second": 1000, "mode": "manual", "recheck_after": "10ms"},
        }
        async with (
            Control(SYSTEM_CLOCK, **tree) as control,
            RendererWorker(LiveSettings(check_settings(control.tree)), token=TOKEN),
        ):
            for way in SCRIPTS:
                await control.admin("Revalidate", url=f"/{way}/1")
            yield Story(control, site)


@pytest.mark.timeout(600)
async def test_no_way_of_getting_a_price_keeps_an_old_one(story):
    control, site = story.control, story.site
    await story.settle()
    assert all("121.50" in html for html in (await story.served()).values())

    # Noise in every answer, and tokens that have expired, cause no render of a covered page.
    writes = site.writes.copy()
    for _ in range(5):
        site.tokens.clear()
        report = await story.probe()
        assert (report.triggered, report.unknown) == (0, len(RENDERED_ONLY)), report
    assert await story.having("coverage", "full") == FULLY_COVERED
    assert await story.having("state", "due") == RENDERED_ONLY
    assert site.writes == writes
    assert "hunter2" not in str(await control.explain("/elsewhere/1"))

    # Only a check that saw everything heals.
    await control.admin("Invalidate", scope="all")
    await story.probe()
    assert (await story.served()).keys() == FULLY_COVERED

    # A move that shows nowhere teaches nothing about the next.
    story.change(price=121.501, stock=40)
    await story.probe()
    await story.render()
    story.change(price=171.5)
    await control.admin("Invalidate", scope="all")
    assert (await story.probe()).healed == 0
    assert await story.served() == {}
    await control.admin("Invalidate", scope="all", lift=True)
    assert (await story.served()).keys() == RENDERED_ONLY
    await story.render()
    assert all("171.50" in html for html in (await story.served()).values())

    site.products["plain/1"]["stock"], site.vat = 3, 2
    await story.probe()
    await story.render()
    served = await story.served()
    assert "only 3 left" in served["plain"]
    assert "343.00" in served["vat"]
