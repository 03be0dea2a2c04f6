"""When passes run, how fast, and how they stop and go on."""

import asyncio
from datetime import datetime

import grpc
import pytest
from aiohttp import web

from control.model.passes import next_start
from prerender_core.freshness import Freshness
from prerender_core.settings.probe import ProbeSettings
from prerender_core.settings.values import HOUR
from tests.kit.control import SITE
from tests.kit.storefront import RULE, sqlite_only
from tests.kit.waiting import eventually

SMALL_BATCHES = {"batch": 4, "rules": [RULE]}
WEEKLY = {"name": "default", "interval": "7d"}


async def stall_at(shop, n, **options):
    """Start a pass, and return once its cursor has stopped before product `n`."""
    shop.released = asyncio.Event()

    async def stalled(request):
        await shop.released.wait()
        return await shop.answer(request)

    shop.origin.handle(f"/api/p/{n}", stalled)
    probing = asyncio.create_task(shop.probe(**options))
    probing.add_done_callback(lambda task: task.cancelled() or task.exception())

    last = await shop.control.row(f"/p/{n - 1}")

    async def is_there():
        return (await shop.control.admin("GetProbeStatus")).running.cursor == last.id

    await eventually(is_there)
    return probing


async def finished(control, count=1):
    async def enough():
        passes = (await control.admin("GetProbeStatus")).passes
        done = [report for report in passes if report.state == "finished"]
        return done if len(done) >= count else None

    return await eventually(enough)


async def test_a_pass_starts_every_interval_whatever_restarts_come_between(
    start_control, shop, clock
):
    control = await shop.open(start_control, 2, {"mode": "interval", "canary": {"enabled": False}})
    shop.change(0)
    clock.advance("5h")
    await control.restart()
    status = await control.admin("GetProbeStatus")
    assert not status.passes
    assert status.next_pass_at.seconds == clock.now() + HOUR
    clock.advance("1h")
    [report] = await finished(control)
    assert (report.started_by, report.triggered) == ("schedule", 1)


@sqlite_only
async def test_continuous_passes_follow_each_other(start_control, shop, clock):
    control = await shop.open(start_control, 2, {"mode": "continuous"})
    for count in (1, 2):
        clock.advance(1)
        await finished(control, count)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("2027-03-27T01:00+01:00", "2027-03-27T03:00+01:00"),
        ("2027-03-27T03:00+01:00", "2027-03-28T03:00+02:00"),
        ("2027-10-30T23:00+02:00", "2027-10-31T03:00+01:00"),
    ],
)
def test_an_anchored_pass_keeps_its_local_time(last, expected):
    settings = ProbeSettings(mode="anchored", at="03:00", timezone="Europe/Berlin")
    last, expected = (datetime.fromisoformat(text).timestamp() for text in (last, expected))
    assert next_start(settings, last) == expected


@pytest.mark.parametrize(("option", "expected"), [("dry_run", 0), ("reseed", 2)])
async def test_a_resumed_pass_keeps_its_own_settings_and_start(
    start_control, shop, clock, option, expected
):
    control = await shop.open(start_control, 20, SMALL_BATCHES, routes=[WEEKLY])
    shop.change(2, 15)
    await stall_at(shop, 10, **{option: True})
    started_at = clock.now()
    shop.origin.handle("/api/p/10", shop.answer)
    await control.__aexit__()
    clock.advance("3d")
    await control.__aenter__()
    control.change_settings(probe={"batch": 7, "interval": "1m"})
    [report] = await finished(control)
    assert report.resumed_from_cursor == (await control.row("/p/9")).id
    assert report.started_at.seconds == started_at
    assert (report.probed, report.triggered) == (20, 2)
    assert await shop.worths() == {Freshness.FRESH: 20}
    assert (await control.status()).due_changed == expected


@pytest.mark.parametrize("stored", [None, -1.0, 1e300])
async def test_an_unusable_stored_start_falls_back_to_the_heartbeat(
    start_control, shop, clock, stored
):
    control = await shop.open(start_control, 4, SMALL_BATCHES | {"batch": 1})
    await stall_at(shop, 2)
    damage = "UPDATE probe_passes SET started_at = :at"
    await control.plane.store.write(lambda tx: tx.db.run(damage, at=stored))
    shop.origin.handle("/api/p/2", shop.answer)
    await control.restart()
    [report] = await finished(control)
    assert (report.started_at.seconds, report.probed) == (clock.now(), 4)


@sqlite_only
async def test_disabling_the_probe_stops_a_pass_within_a_batch(start_control, shop):
    control = await shop.open(start_control, 40, SMALL_BATCHES)
    probing = await stall_at(shop, 10)
    control.change_settings(probe={"enabled": False})
    shop.released.set()
    assert (await probing).state == "suspended"

    async def has_stored_its_last_batch():
        return (await control.admin("GetProbeStatus")).passes[0].cursor > 10

    await eventually(has_stored_its_last_batch)
    for _ in range(20):  # time enough to go on, if it would
        [report] = (await control.admin("GetProbeStatus")).passes
    assert report.cursor <= 14
    assert "/api/p/14" not in shop.hits
    with pytest.raises(grpc.aio.AioRpcError, match="disabled"):
        await control.admin("RunProbe")
    control.change_settings(probe={"enabled": True})
    assert (await finished(control))[0].probed == 40


async def test_a_cancelled_pass_ends_where_it_is_and_the_next_one_runs(start_control, shop):
    control = await shop.open(start_control, 12, SMALL_BATCHES)
    shop.change(11)
    dry_run = await stall_at(shop, 2, dry_run=True)
    await control.admin("CancelProbe")
    shop.released.set()
    assert (await dry_run).state == "cancelled"
    assert (await shop.probe()).triggered == 1
    assert (await control.admin("GetProbeStatus")).passes[1].probed <= 6
    with pytest.raises(grpc.aio.AioRpcError, match="no pass is running"):
        await control.admin("CancelProbe")


async def test_a_cancelled_pass_reports_all_it_did_and_leaves_the_schedule_alone(
    start_control, shop, clock
):
    async def next_pass_at():
        return (await control.admin("GetProbeStatus")).next_pass_at.seconds

    async def listed():
        return [url.key for url in (await control.admin("ListPassUrls", pass_id=number)).urls]

    scheduled = {"mode": "interval", "canary": {"enabled": False}, "rules": [RULE]}
    control = await shop.open(start_control, 4, scheduled)
    planned = await next_pass_at()
    clock.advance("1h")
    shop.change(3)
    await stall_at(shop, 2)
    await control.reaches("/p/3", "due")
    with pytest.raises(grpc.aio.AioRpcError, match="has not ended"):
        await control.admin("RunProbe", expect_no_other=True)
    number = (await control.admin("CancelProbe")).id
    assert await eventually(listed) == [f"{SITE}/p/3"]
    assert await next_pass_at() == planned

    shop.released.set()
    await shop.probe(expect_no_other=True)
    assert await next_pass_at() == planned + HOUR


async def test_a_pass_lists_the_urls_that_it_counts_until_newer_ones_need_the_room(
    start_control, shop, monkeypatch
):
    async def listed(report, **filters):
        answer = await control.admin("ListPassUrls", pass_id=report.id, locate=True, **filters)
        assert answer.position.total == len(answer.urls)
        return [url.key.removeprefix(SITE) for url in answer.urls]

    control = await shop.open(start_control, 4)
    shop.change(0, 1)
    shop.origin.serve("/api/p/3", {}, status=403)
    report = await shop.probe(dry_run=True)
    assert (report.triggered, report.errors, report.causes) == (2, 1, {"refused": 1})
    assert await listed(report, only="changed") == ["/p/0", "/p/1"]
    for filters in ({"only": "failed"}, {"only": "unknown"}, {"cause": "refused"}):
        assert await listed(report, **filters) == ["/p/3"]
    monkeypatch.setattr("control.db.pass_urls.MOST_KEPT", 1)
    newer = await shop.probe()
    assert (await listed(report), await listed(newer)) == ([], ["/p/3"])
    with pytest.raises(grpc.aio.AioRpcError, match="there is no pass 99"):
        await control.admin("ListPassUrls", pass_id=99)


@sqlite_only
async def test_passes_never_overlap(start_control, shop):
    control = await shop.open(start_control, 12, SMALL_BATCHES)
    first = await stall_at(shop, 6)
    second = asyncio.create_task(control.admin("RunProbe"))

    async def the_other_pass():
        return (await control.admin("GetProbeStatus")).passes

    assert [(p.state, p.probed) for p in await eventually(the_other_pass)] == [("waiting", 0)]
    assert shop.hits["/api/p/0"] == 1
    shop.released.set()
    assert [report.probed for report in await asyncio.gather(first, second)] == [12, 12]


@sqlite_only
async def test_health_names_the_longest_unprobed_url_and_the_rate_needed(
    start_control, shop, origin, clock
):
    control = await shop.open(start_control, 6, {"interval": "1m"})
    rendered_at = clock.now()
    origin.handle("/api/p/4", lambda _: asyncio.sleep(0, web.Response(status=403)))
    clock.advance("1h")
    report = await shop.probe()
    status = await control.admin("GetProbeStatus")
    assert status.longest_unprobed_key == f"{SITE}/p/4"
    assert status.longest_unprobed_since.seconds == rendered_at
    assert status.needed_rate_per_second == pytest.approx(report.requests / 60)
