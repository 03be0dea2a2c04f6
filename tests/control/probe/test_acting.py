"""What a finding does, and what happens when renders race with it."""

import asyncio
import threading

from structlog.testing import capture_logs

from control.db import baselines
from control.model.decision import Outcome
from control.probe import acting
from control.probe.passes import FETCHERS
from prerender_core.freshness import Freshness
from prerender_core.settings.values import DAY, HOUR
from prerender_core.store.connection import StoreError
from tests.kit.control import SITE
from tests.kit.storefront import RULE, sqlite_only
from tests.kit.waiting import eventually

UNOBSERVED_RULE = RULE | {"request": {"url": "/api/p/{id}?probe"}}


async def test_a_second_change_rewrites_no_page_and_keeps_its_place(start_control, shop, clock):
    control = await shop.open(start_control, 1)
    page = (await control.read("/p/0")).page
    shop.change(0)
    await shop.probe()
    found_at = clock.now()
    assert [await shop.worth(0, d) for d in ("desktop", "mobile")] == [Freshness.CHANGED] * 2
    clock.advance("1h")
    assert (await shop.probe()).triggered == 0
    shop.change(0)
    assert (await shop.probe()).triggered == 1
    row = await control.row("/p/0")
    assert (row.due_at, row.changed_at) == (found_at, found_at)
    assert (await control.read("/p/0")).page == page


async def test_a_failed_action_leaves_the_change_detectable(start_control, shop, monkeypatch):
    await shop.open(start_control, 2)
    shop.change(0)

    def refuse(*_):
        raise StoreError("the disk is full")

    for module, name in ((baselines, "put"), (acting.actions, "mark_changed")):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, refuse)
            report = await shop.probe()
        assert (report.triggered, report.errors, report.action_errors) == (0, 1, 1)
        assert await shop.worth(0) is Freshness.FRESH
    assert (await shop.probe()).triggered == 1


async def test_a_dry_run_only_reports_and_logs_every_url(start_control, shop):
    await shop.open(start_control, 8)
    shop.change(*range(7))
    with capture_logs() as logs:
        report = await shop.probe(dry_run=True)
    assert (report.triggered, len(report.examples)) == (7, 5)
    assert [line["reason"] for line in logs if line["event"] == "probed"] == ["price moved"] * 7
    assert await shop.worths() == {Freshness.FRESH: 8}
    assert (await shop.probe()).triggered == 7


@sqlite_only
async def test_when_every_slot_is_busy_the_walk_and_the_cursor_wait(
    start_control, shop, clock, monkeypatch
):
    released = threading.Event()
    commit = acting.commit

    def slow_commit(tx, batch):
        released.wait(60)
        return commit(tx, batch)

    monkeypatch.setattr(acting, "commit", slow_commit)
    control = await shop.open(start_control, 90, {"concurrency": 3, "rules": [RULE]})
    shop.change(*range(90))
    probing = asyncio.create_task(shop.probe())

    def asked():
        return sum(path.startswith("/api/") for path in shop.hits)

    await eventually(lambda: asked() >= 3 + FETCHERS)
    for _ in range(20):  # time enough to run ahead, if it could
        running = (await control.admin("GetProbeStatus")).running
    asked_meanwhile = asked()
    clock.advance(5)
    released.set()
    assert (asked_meanwhile, running.cursor, running.actions_in_flight) == (3 + FETCHERS, 0, 3)
    report = await probing
    assert (report.triggered, report.most_actions_in_flight) == (90, 3)
    assert report.slot_wait_seconds == 5


async def test_a_change_during_a_re_render_supersedes_it(start_control, shop):
    control = await shop.open(start_control, 1)
    await control.admin("Revalidate", url="/p/0")
    [grant] = await control.claim()
    seen = shop.visit(grant.key)
    shop.change(0)
    await shop.probe()
    assert await control.deliver(grant, seen) is Outcome.SUPERSEDED
    assert await shop.worth(0) is Freshness.CHANGED


async def test_a_change_during_a_first_render_is_not_lost_in_the_first_baseline(
    start_control, shop
):
    control = await shop.open(start_control, 0, {"rules": [UNOBSERVED_RULE]})
    shop.api["/api/p/0"] = {"name": "New", "price": "1.00"}
    await control.visit("/p/0")
    [grant] = await control.claim()
    seen = shop.visit(grant.key)
    shop.change(0)
    assert (await shop.probe()).seeded == 1
    await control.deliver(grant, seen)
    assert await shop.render_due() == ["/p/0"]


async def test_a_probe_that_a_render_overtook_is_made_again(start_control, shop, origin):
    control = await shop.open(start_control, 2, {"rules": [RULE]})
    shop.change(0, 1)
    for n in (0, 1):
        await control.admin("Revalidate", url=f"/p/{n}")
    in_flight = {grant.key: (grant, shop.visit(grant.key)) for grant in await control.claim()}
    shop.change(1, name="Changed after the render saw it")

    async def answer_after_the_render_lands(request):
        if render := in_flight.pop(SITE + request.path.removeprefix("/api"), None):
            await control.deliver(*render)
        return await shop.answer(request)

    for n in (0, 1):
        origin.handle(f"/api/p/{n}", answer_after_the_render_lands)
    report = await shop.probe()
    assert (report.unchanged, report.triggered) == (1, 1)
    assert [await shop.worth(n) for n in (0, 1)] == [Freshness.FRESH, Freshness.CHANGED]


async def test_an_unchanged_page_is_postponed_up_to_its_maximum_age(start_control, shop, clock):
    control = await shop.open(start_control, 2, {"postpone_up_to": "2d"})
    rendered_at = clock.now()
    clock.advance("20h")
    await control.admin("Revalidate", url="/p/1")
    assert (await shop.probe()).postponed == 1
    clock.advance("20h")
    assert [await shop.worth(n) for n in (0, 1)] == [Freshness.FRESH, Freshness.STALE]
    await shop.probe()
    row = await control.row("/p/0")
    assert row.fresh_until == rendered_at + 2 * DAY
    assert rendered_at + 45 * HOUR < row.due_at <= row.fresh_until


@sqlite_only
async def test_nothing_is_postponed_unless_asked(start_control, shop, clock):
    control = await shop.open(start_control, 1)
    before = await control.row("/p/0")
    clock.advance("20h")
    await shop.probe()
    assert await control.row("/p/0") == before._replace(checked_at=clock.now())


async def test_a_rollback_never_revives_the_price_that_a_reseed_found_changed(start_control, shop):
    control = await shop.open(start_control, 1)
    shop.change(0)
    await shop.probe(reseed=True)
    assert await shop.worth(0) is Freshness.FRESH
    await control.deliver_all({grant: shop.visit(grant.key) for grant in await control.claim()})
    await control.admin("Rollback", url="/p/0")
    assert await shop.worth(0) is Freshness.CHANGED


async def test_a_render_from_before_a_reseed_does_not_clear_its_mark(start_control, shop):
    control = await shop.open(start_control, 1)
    await control.admin("Revalidate", url="/p/0")
    [grant] = await control.claim()
    seen = shop.visit(grant.key)
    shop.change(0)
    await shop.probe(reseed=True)
    assert await control.deliver(grant, seen) == "superseded"
    assert (await control.status()).due_changed == 1
