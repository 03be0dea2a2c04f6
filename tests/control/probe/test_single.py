"""One URL is checked at once, and no check takes an outage for a change."""

import pytest

from control.probe.fetcher import UrgentTerms
from control.probe.verdicts import CheckOutcome
from prerender_core.freshness import Freshness
from tests.kit.control import SITE
from tests.kit.storefront import sqlite_only


async def check(shop, n, **terms):
    return await shop.control.plane.prober.single.check(f"{SITE}/p/{n}", UrgentTerms(**terms))


async def checked_at(shop, n):
    return (await shop.control.row(f"/p/{n}")).checked_at


async def test_a_verdict_is_committed_before_it_is_returned(start_control, shop, clock):
    control = await shop.open(start_control, 3)
    rendered_at = clock.now()
    await control.admin("Invalidate", scope="all")
    clock.advance("10m")
    shop.change(1)
    shop.origin.serve("/api/p/2", "", status=503)
    checks = [await check(shop, n) for n in range(4)]
    assert [each.verdict for each in checks] == ["same", "changed", "unknown", "unknown"]
    assert [answer.fields["price"] for answer in checks[1].answers.values()] == [["11001.50"]]
    assert [await shop.worth(n) for n in range(3)] == ["fresh", "changed", "invalidated"]
    assert [await checked_at(shop, n) for n in range(3)] == [clock.now(), clock.now(), rendered_at]


@sqlite_only
async def test_a_check_that_the_rate_refuses_changes_nothing(start_control, shop):
    control = await shop.open(start_control, 1, {"rate_per_second": 0.5})
    before = await control.row("/p/0")
    assert (await check(shop, 0, max_wait=0)).outcome is CheckOutcome.NOT_ASKED
    assert await control.row("/p/0") == before
    assert (await control.explain("/p/0")).coverage == "full"


@sqlite_only
async def test_a_check_is_as_old_as_the_answer_that_it_shares(start_control, shop, clock):
    shop.api["/api/menu"], shop.also_asks = {"label": "Spring"}, ["/api/menu"]
    await shop.open(start_control, 5)
    for n in range(3):
        clock.advance(20)
        await check(shop, n, shared_for=30)
    assert [clock.now() - await checked_at(shop, n) for n in range(3)] == [40, 40, 0]
    assert (shop.hits["/api/menu"], shop.hits["/a.js"]) == (2, 1)


@sqlite_only
async def test_a_time_in_the_future_counts_as_never_checked(start_control, shop, clock):
    control = await shop.open(start_control, 1)
    clock.advance(-86_400)
    assert not (await control.explain("/p/0")).HasField("checked_at")
    assert not (await control.admin("GetProbeStatus")).HasField("longest_unprobed_since")
    await check(shop, 0)
    assert await checked_at(shop, 0) == clock.now()


OUTAGES = {
    "404s": lambda origin: origin.serve("*", "Not found", status=404),
    "a login": lambda origin: origin.serve("*", "", status=302, headers={"Location": "/login"}),
    "maintenance": lambda origin: origin.serve("*", "<h1>Back soon</h1>"),
    "its API": lambda origin: [origin.serve(f"/api/p/{n}", {}, status=404) for n in range(12)],
}


@sqlite_only
@pytest.mark.parametrize("outage", OUTAGES)
async def test_an_outage_is_not_a_mass_change(start_control, shop, outage):
    probe = {"canary": {"sample": 12, "min_compared": 5}}
    control = await shop.open(start_control, 12, probe, guard={"hold_sites": True})
    await control.admin("RunCanary")
    OUTAGES[outage](shop.origin)
    assert not any(reading.tripped for reading in (await control.admin("RunCanary")).canary)
    report = await shop.probe()
    assert (report.triggered, report.unchanged, report.failed) == (0, 0, True)
    assert (await check(shop, 0)).verdict == "unknown"
    assert await shop.worths() == {Freshness.FRESH: 12}
    assert [hold.route for hold in (await control.status()).holds] == [f"{SITE}/"]
    assert not (await control.admin("GetProbeStatus")).deploys


@sqlite_only
async def test_a_product_that_really_has_gone_is_found_at_once(start_control, shop):
    control = await shop.open(start_control, 8, guard={"hold_sites": True})
    del shop.api["/api/p/3"]
    assert (await check(shop, 3)).verdict == "changed"
    assert not (await control.status()).holds
