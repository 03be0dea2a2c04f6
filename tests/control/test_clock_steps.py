"""A step of the system clock defeats no invalidation, and freezes no page."""

import time

from control.maintenance.clock import ClockWatch, bound_stored_times
from prerender_core.freshness import Freshness, freshness
from prerender_core.settings.values import DAY
from tests.kit.renderer import page
from tests.kit.sitemaps import list_urls

YEAR = 365 * DAY


async def worth(control, path):
    reading = await control.read(path)
    return freshness(reading.page, reading, 7 * DAY, control.clock.now())


async def test_an_invalidation_covers_what_came_before_it_whatever_the_clock_says(control, clock):
    await control.visit("/stored", "/in-flight")
    stored, in_flight = await control.claim()
    await control.deliver(stored, page())
    clock.advance(-30)
    assert (await control.admin("Invalidate", scope="all")).urls == 1
    await control.deliver(in_flight, page())
    assert {await worth(control, "/stored"), await worth(control, "/in-flight")} == {"invalidated"}

    clock.advance(-DAY)
    await bound_stored_times(control.plane.store)
    clock.advance(1)
    await control.render_due()
    assert await worth(control, "/stored") is Freshness.FRESH


async def test_a_page_rendered_under_a_clock_that_ran_ahead_is_not_fresh_for_a_year(
    control, origin, clock
):
    clock.advance(YEAR)
    await list_urls(control, origin, "/a", "/leased")
    await control.deliver((await control.claim())[0], page())
    clock.advance(-YEAR)
    assert await worth(control, "/a") is Freshness.STALE

    await bound_stored_times(control.plane.store)
    assert (await control.row("/leased")).lease_until <= clock.now() + 30
    [sitemap] = (await control.admin("ListSitemaps")).sitemaps
    assert sitemap.next_refresh_at.seconds <= clock.now() + DAY
    clock.advance(1)
    assert await control.render_due() == ["/a"]
    assert (await control.read("/a")).page.fresh_until == clock.now() + DAY


def test_a_clock_that_has_jumped_is_doubted(monkeypatch):
    watch, true_time = ClockWatch(), time.time
    assert not watch.is_in_doubt()
    monkeypatch.setattr(time, "time", lambda: true_time() + YEAR)
    assert [watch.is_in_doubt(), watch.is_in_doubt()] == [True, True]
