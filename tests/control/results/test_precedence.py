import gzip

import pytest

from prerender_core.settings.values import DAY, HOUR, MINUTE
from prerender_core.telemetry.catalogue import RENDER_SECONDS, RESULTS
from protos.render_pb2 import DeviceResult
from tests.kit.control import SITE
from tests.kit.renderer import failure, gone, page, redirect
from tests.kit.sitemaps import entry, list_urls


async def wait_in(control, path):
    return (await control.row(path)).due_at - control.clock.now()


async def html(control, path, device):
    stored = (await control.read(path, device)).page
    return stored and gzip.decompress(stored.gzip).decode()


async def count(control, table):
    return await control.plane.store.read(lambda tx: tx.db.value(f"SELECT count(*) FROM {table}"))


async def test_a_redirect_on_any_device_decides_and_a_failed_sibling_strikes_nobody(control):
    await control.render("/old", page())
    assert (
        await control.render("/old", failure(), mobile=redirect(f"{SITE}/new"))
    ).outcome == "redirected"
    source, destination = await control.explain("/old"), await control.explain("/new")
    assert (source.state, source.strikes, list(source.pages)) == ("redirected", 0, [])
    assert (destination.state, destination.strikes, list(destination.pages)) == ("due", 0, [])
    assert await wait_in(control, "/old") == pytest.approx(MINUTE, rel=0.05)
    assert await count(control, "pages") == 0


async def test_a_temporary_redirect_is_rechecked_hourly_then_weekly_and_adopts_nothing(control):
    waits = []
    for _ in range(5):
        await control.render("/a", redirect(f"{SITE}/b", 302), mobile=gone())
        waits.append(await wait_in(control, "/a"))
    assert waits == pytest.approx([HOUR, HOUR, HOUR, 7 * DAY, 7 * DAY], rel=0.05)
    assert await control.states() == {"redirected": 1}


async def test_a_redirect_abroad_adopts_nothing_and_one_to_itself_is_a_failure(control):
    await control.render("/abroad", redirect("https://other.example/"))
    assert (
        await control.render("/loop", redirect(f"{SITE}/loop?utm_source=x"))
    ).outcome == "failed"
    assert await control.states() == {"redirected": 1, "retrying": 1}


async def test_a_verdict_on_any_device_suppresses_the_url(control):
    verdicts = [gone(404), gone(410), page(noindex=True), page(canonical=f"{SITE}/other")]
    for n, verdict in enumerate(verdicts):
        await control.render(f"/{n}", page())
        assert (await control.render(f"/{n}", page(), mobile=verdict)).outcome == "suppressed"
        assert await wait_in(control, f"/{n}") == pytest.approx(MINUTE, rel=0.05)
    assert await count(control, "pages") == 0


async def test_a_canonical_is_compared_by_key(control):
    seen = page(canonical="HTTPS://shop.example:443/%61?utm_medium=x#top")
    assert (await control.render("/a", seen)).outcome == "rendered"


async def test_a_listed_page_is_stored_whatever_its_tags_say(control, origin):
    await list_urls(control, origin, "/a", "/dead")
    seen = {"desktop": page(noindex=True), "mobile": page(canonical=f"{SITE}/b")}
    assert (await control.render("/a", **seen)).outcome == "rendered"
    assert (await control.render("/dead", gone())).outcome == "suppressed"


async def test_only_what_the_script_declared_is_remembered_for_that_device(control):
    told = {
        "/404": (gone(by_script=True), 404, ""),
        "/moved": (redirect(f"{SITE}/x", by_script=True), 301, f"Location: {SITE}/x"),
        "/hidden": (page(noindex=True, noindex_by_script=True), 200, "X-Robots-Tag: noindex"),
        "/copy": (
            page(canonical=f"{SITE}/x\r\nSet-Cookie: a", canonical_by_script=True),
            200,
            f'Link: <{SITE}/xSet-Cookie:%20a>; rel="canonical"',
        ),
    }
    for path, (seen, status, headers) in told.items():
        await control.render(path, desktop=seen, mobile=gone())
        assert (await control.read(path)).verdict[:2] == (status, headers)
        assert (await control.read(path, "mobile")).verdict is None
    await control.render("/404", page())
    assert (await control.read("/404")).verdict is None


async def test_a_suppressed_url_returns_early_only_with_a_reason(control, origin, clock):
    await list_urls(control, origin, entry("/edited", clock.now() - DAY), "/still")
    for path in ("/edited", "/still", "/listed", "/script"):
        await control.render(path, gone(by_script=True))
    await control.render("/revived", gone())
    await control.visit("/script", "/revived")
    await list_urls(control, origin, entry("/edited", clock.now()), "/still", "/listed")
    assert set(await control.render_due()) == {"/edited", "/listed", "/revived"}


async def test_a_partial_result_stores_what_rendered_and_keeps_the_rest(control):
    await control.render("/a", page("old"))
    for strikes, missing in enumerate([failure(), DeviceResult(), None], start=1):
        await control.render("/a", desktop=page(f"new {strikes}"), mobile=missing)
        assert await html(control, "/a", "desktop") == f"new {strikes}"
        assert await html(control, "/a", "mobile") == "old"
        assert (await control.reaches("/a", "retrying")).strikes == strikes


async def test_refusals_and_outages_cost_one_strike_and_never_a_page(control):
    await control.render("/a", page("good"))
    for strikes, status in enumerate([401, 403, 408, 429, 500, 503], start=1):
        await control.render("/a", failure("http_status", status), mobile=gone(status))
        assert (await control.reaches("/a", "retrying")).strikes == strikes
    assert await html(control, "/a", "mobile") == "good"


async def test_an_auth_failure_is_reported_above_a_transient_one(control):
    result = await control.render("/a", failure("timeout"), mobile=failure("http_status", 403))
    assert (result.outcome, result.reason) == ("auth_failed", "http_status")


async def test_an_unchanged_render_keeps_its_validators_and_writes_no_body(control, clock):
    await control.render("/a", page("same"))
    first = (await control.read("/a")).page
    clock.advance("1h")
    await control.render("/a", page("same"))
    second = (await control.read("/a", "mobile")).page
    assert (second.digest, second.modified_at) == (first.digest, first.modified_at)
    assert (second.rendered_at, second.fresh_until) == (clock.now(), clock.now() + DAY)
    assert (await count(control, "bodies"), await count(control, "previous_pages")) == (1, 0)


async def test_only_the_current_and_previous_bodies_are_kept(control):
    modified = set()
    for n in range(4):
        await control.render("/a", page(f"version {n}"))
        modified.add(int((await control.read("/a")).page.modified_at))
    assert await count(control, "bodies") == 2
    assert len(modified) == 4  # within one second of the clock


async def test_one_outcome_per_result_and_one_timing_per_device(control):
    await control.render("/a", page(), mobile=failure())
    meters = control.plane.meters
    assert meters.values(RESULTS) == {("default", "failed"): 1}
    timings = {device: sum(h.counts) for (device,), h in meters.histograms(RENDER_SECONDS).items()}
    assert timings == {"desktop": 1, "mobile": 1}


async def test_an_endless_chain_of_redirects_stops_at_the_discovery_budget(start_control):
    control = await start_control(discovery={"budget": 3})
    await control.visit("/a")
    rendered = await control.render_due(lambda job, _: redirect(f"{job.url[:40]}a"))
    assert rendered == ["/a", "/aa", "/aaa"]
    assert (await control.status()).counters["refused_discovery_budget"] == 1
