import pytest

from control.model.cadence import back_off, cadence_for, spread
from control.model.target import Target
from prerender_core.settings.sites import Route
from prerender_core.settings.values import DAY, HOUR, MINUTE
from tests.kit.renderer import failure, page
from tests.kit.sitemaps import entry, list_urls

NEWS = {"name": "news", "prefix": "/news/", "interval": "1h"}


@pytest.mark.parametrize(
    ("interval", "changefreq", "cadence"),
    [("2h", DAY, 2 * HOUR), (None, 7 * DAY, 7 * DAY), (None, HOUR, 6 * HOUR), (None, None, DAY)],
)
def test_cadence_is_the_interval_then_changefreq_then_a_day(interval, changefreq, cadence):
    assert cadence_for(Route(name="r", interval=interval), changefreq) == cadence


def test_the_spread_is_small_and_differs_by_url():
    waits = {spread(f"https://shop.example/{n}", DAY) for n in range(100)}
    assert len(waits) == 100
    assert 0.95 * DAY <= min(waits) < max(waits) <= DAY


def test_two_quick_retries_then_doubling_up_to_a_week_or_a_changed_rows_cadence():
    row = Target(1, "key", "default", cadence=DAY, due_at=0, first_seen_at=0, unserved_since=0)
    waits = [back_off(row._replace(strikes=n)) / spread("key", 1) for n in (1, 2, 3, 4, 5, 5000)]
    assert waits == pytest.approx([10, MINUTE, 5 * MINUTE, 10 * MINUTE, 20 * MINUTE, 7 * DAY])
    assert back_off(row._replace(strikes=50, changed_at=1)) == spread("key", DAY)


async def test_the_next_render_is_a_cadence_after_completion(control, origin, clock):
    await list_urls(control, origin, entry("/a", changefreq="weekly"))
    [grant] = await control.claim()
    clock.advance("20s")
    await control.deliver(grant, page())
    assert (await control.row("/a")).due_at == clock.now() + spread(grant.key, 7 * DAY)


async def test_lateness_counts_in_cadences_and_half_when_unlisted(start_control, origin, clock):
    control = await start_control(routes=[NEWS])
    await control.visit("/unlisted")
    clock.advance("4h")
    await list_urls(control, origin, "/daily")
    clock.advance("6h")
    await list_urls(control, origin, "/daily", "/news/hourly")
    clock.advance("30m")
    # 0.5 cadences, 6.5 / 24, and half of 10.5 / 24
    assert await control.render_due() == ["/news/hourly", "/daily", "/unlisted"]


@pytest.mark.parametrize(
    ("late", "order"), [("23h", ["/changed", "/routine"]), ("25h", ["/routine", "/changed"])]
)
async def test_a_changed_row_leads_by_one_cadence_and_no_more(control, origin, clock, late, order):
    await list_urls(control, origin, entry("/changed", changefreq="weekly"))
    await control.render_due()
    await list_urls(control, origin, "/routine", at="/more.xml")
    clock.advance(late)
    await control.mark_changed("/changed")
    assert await control.render_due() == order


async def test_one_claim_merges_lanes_as_single_claims_would(start_control, origin, clock):
    control = await start_control(routes=[NEWS])
    for n in range(4):
        await control.visit(f"/{n}", f"/news/{n}")
        clock.advance("10h" if n == 0 else "10m")
    paths = [grant.key.partition(".example")[2] for grant in await control.claim(6)]
    assert paths == ["/news/0", "/news/1", "/0", "/news/2", "/news/3", "/1"]


async def test_filing_keeps_a_due_rows_place_and_its_first_mark(control, clock):
    await control.visit("/a")
    filed_at = clock.now()
    clock.advance("1m")
    await control.mark_changed("/a")
    marked_at = clock.now()
    clock.advance("1m")
    await control.mark_changed("/a")
    await control.admin("Revalidate", url="/a")
    row = await control.row("/a")
    assert (row.due_at, row.changed_at, row.generation) == (filed_at, marked_at, 2)


async def test_a_failed_render_keeps_the_mark(control, clock):
    await control.render("/a", page())
    await control.mark_changed("/a")
    await control.render("/a", failure())
    status = await control.status()
    assert (status.states["retrying"], status.due_changed, status.unserved) == (1, 1, 1)
    assert status.oldest_changed_at.seconds == clock.now()


async def test_the_rate_caps_claims_whoever_makes_them(start_control, clock):
    control = await start_control(render={"max_per_second": 4})
    await control.visit(*(f"/{n}" for n in range(50)))
    granted = 0
    for _ in range(32):
        granted += len(await control.claim()) + len(await control.claim())
        clock.advance(1 / 16)
    assert granted in (8, 9)


async def test_a_pause_survives_a_restart(control):
    await control.visit("/a")
    await control.admin("Pause")
    await control.restart()
    assert await control.claim() == []
    renderer = await control.renderer()
    await control.admin("Resume")
    assert (await renderer.next_job()).url == control.key("/a")


async def test_raising_the_rate_ends_the_wait_for_the_old_one(start_control, clock):
    control = await start_control(render={"max_per_second": 0.001})
    await control.visit("/a", "/b")
    assert len(await control.claim()) == 1
    control.change_settings(render={"max_per_second": 1})
    assert await control.claim() == []
    clock.advance("1s")
    assert len(await control.claim()) == 1
