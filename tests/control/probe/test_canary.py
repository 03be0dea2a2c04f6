"""A change of most pages at once is noticed early, and a false alarm can be taken back."""

import asyncio

import pytest

from control.probe import checker
from prerender_core.freshness import Freshness
from tests.kit.storefront import RULE, sqlite_only
from tests.kit.waiting import eventually

CANARY = {"canary": {"sample": 20, "min_compared": 10}}
ROUTES = [{"name": "products", "prefix": "/p/"}]


async def sample(control):
    control.clock.advance(1)
    [reading] = (await control.admin("RunCanary")).canary
    return reading


async def reseeded(control):
    async def the_reseed():
        passes = (await control.admin("GetProbeStatus")).passes
        return [p for p in passes if p.state == "finished" and p.started_by == "canary"]

    return (await eventually(the_reseed))[0]


def hold_the_reseed(shop, path):
    """`path` must be outside the sample. Time passes meanwhile, as it does after a real trip."""
    released = asyncio.Event()

    async def held(request):
        await released.wait()
        return await shop.answer(request)

    shop.origin.handle(path, held)
    return released


@pytest.mark.parametrize("rules", [[RULE], []], ids=["with a rule", "with none"])
async def test_a_trip_invalidates_the_route_and_its_reseed_expires_nothing(
    start_control, shop, clock, rules
):
    probe = CANARY | {"rules": rules, "batch": 1}
    control = await shop.open(start_control, 40, probe, routes=ROUTES)
    assert (await sample(control)).compared == 0
    held = next(n for n in range(40) if f"/api/p/{n}" not in shop.hits)
    released = hold_the_reseed(shop, f"/api/p/{held}")
    shop.change(*range(36))

    assert (await sample(control)).tripped
    assert await shop.worths() == {Freshness.INVALIDATED: 40}
    shop.change(*range(held, 36))
    again = await sample(control)
    assert again.changed > 14
    assert not again.tripped

    released.set()
    report = await reseeded(control)
    assert (report.scope, report.triggered, report.healed) == ("products", 36, 4)
    assert await shop.worths() == {Freshness.INVALIDATED: 36, Freshness.FRESH: 4}
    await shop.probe()
    assert await shop.worth(0) is Freshness.INVALIDATED, "its new baseline does not vouch for it"

    await control.deliver_all({grant: shop.visit(grant.key) for grant in await control.claim(6)})
    lifting = await control.admin("Invalidate", scope="products", lift=True, preview=True)
    assert (lifting.still_waiting, lifting.applied) == (30, False)
    await control.admin("Invalidate", scope="products", lift=True)
    assert await shop.worths() == {Freshness.FRESH: 40}


@sqlite_only
async def test_a_reseed_that_is_resumed_still_expires_nothing(start_control, shop):
    control = await shop.open(start_control, 40, CANARY | {"batch": 1, "soft": ["name"]})
    await sample(control)
    hold_the_reseed(shop, "/api/p/0")
    shop.change(*range(39))
    shop.change(39, name="A soft change")
    assert (await sample(control)).tripped
    await eventually(lambda: shop.origin.hits("/api/p/0"))
    shop.origin.handle("/api/p/0", shop.answer)
    await control.restart()
    assert (await reseeded(control)).resumes == 1
    await control.admin("Invalidate", scope="default", lift=True)
    assert await shop.worths() == {Freshness.FRESH: 40}
    assert len(await shop.render_due()) == 40


@sqlite_only
async def test_below_the_threshold_the_changes_seen_are_acted_on_one_by_one(start_control, shop):
    control = await shop.open(start_control, 20, CANARY)
    await sample(control)
    shop.change(*range(14))
    reading = await sample(control)
    assert (reading.compared, reading.changed, reading.tripped) == (20, 14, False)
    assert await shop.worths() == {Freshness.CHANGED: 14, Freshness.FRESH: 6}
    shop.change(*range(14, 20))
    assert (await sample(control)).changed == 6


@sqlite_only
async def test_the_canary_compares_with_its_own_last_sample(start_control, shop):
    control = await shop.open(start_control, 20, CANARY)
    await sample(control)
    shop.change(*range(20))
    await shop.probe()
    await shop.render_due()
    assert (await sample(control)).tripped


@sqlite_only
async def test_too_few_answers_cannot_trip_it(start_control, shop):
    control = await shop.open(start_control, 20, CANARY)
    await sample(control)
    shop.change(*range(20))
    for n in range(11):
        shop.origin.serve(f"/api/p/{n}", "", status=403)
    reading = await sample(control)
    assert (reading.compared, reading.errors, reading.tripped) == (9, 11, False)


@sqlite_only
async def test_it_runs_by_itself_and_its_reseed_overtakes_a_scheduled_pass(
    start_control, shop, clock
):
    probe = CANARY | {"mode": "interval", "interval": "45m", "batch": 1}
    control = await shop.open(start_control, 40, probe)

    async def status_has(field):
        return getattr(await control.admin("GetProbeStatus"), field)

    clock.advance("30m")
    await eventually(lambda: status_has("canary"))
    released = hold_the_reseed(shop, "/api/p/0")
    clock.advance("15m")
    await eventually(lambda: shop.origin.hits("/api/p/0"))
    shop.change(*range(1, 40))
    clock.advance("15m")
    await eventually(lambda: status_has("passes"))
    released.set()
    assert (await reseeded(control)).triggered == 39
    assert (await shop.worths())[Freshness.CHANGED] == 0


@sqlite_only
async def test_a_url_that_cannot_be_examined_does_not_end_the_sample(
    start_control, shop, monkeypatch
):
    control = await shop.open(start_control, 3, routes=ROUTES)
    judge = checker._mismatch

    def faulty(subject, *rest):
        return 1 / 0 if subject.key.endswith("/1") else judge(subject, *rest)

    monkeypatch.setattr(checker, "_mismatch", faulty)
    shop.change(2)
    assert (await sample(control)).errors == 1
    assert await shop.worth(2) is Freshness.CHANGED
