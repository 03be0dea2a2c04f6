"""What a check cannot vouch for is counted, named, and left to renders within their share."""

from prerender_core.freshness import Freshness
from tests.kit.control import SITE
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually


async def health_of(control, name):
    return next(it for it in (await control.admin("GetHealth")).checks if it.name == name)


async def rerender(shop, numbers):
    for n in numbers:
        await shop.control.admin("Revalidate", url=f"/p/{n}")
    await shop.render_due()


async def with_a_menu(shop, numbers):
    """Move these products to a second template, which also asks for a menu."""
    shop.api["/api/menu"], shop.also_asks = {"label": "Spring"}, ["/api/menu"]
    await rerender(shop, numbers)
    shop.also_asks = []


async def test_a_listed_request_is_never_repeated_and_its_pages_are_not_vouched_for(
    start_control, shop
):
    control = await shop.open(start_control, 4, {"never_repeat": ["/api/menu"]})
    assert (await health_of(control, "not_vouched_for")).level == "ok"
    await with_a_menu(shop, [2, 3])
    await control.admin("Invalidate", scope="all")
    report = await shop.probe()
    assert (report.healed, report.causes, shop.hits["/api/menu"]) == (2, {"never_repeat": 2}, 0)
    assert (await control.status()).coverage == {"full": 2, "by_render": 2, "none": 0}
    check, template = (
        await health_of(control, "not_vouched_for"),
        (await control.explain("/p/3")).template,
    )
    assert (check.level, "probe.rules" in check.advice) == ("bad", True)
    for asked in (
        {"coverage": "by_render"},
        {"coverage": check.urls.coverage},
        {"template": template},
    ):
        found = await control.admin("SearchUrls", **asked)
        assert [url.key for url in found.urls] == [f"{SITE}/p/2", f"{SITE}/p/3"]
    [host] = (await control.admin("GetProbeStatus")).hosts
    assert (host.host, host.requests_per_day) == ("shop.example", report.requests)


@sqlite_only
async def test_renders_that_stand_in_for_checks_keep_to_their_share_and_the_crawled_go_first(
    start_control, shop, clock
):
    control = await shop.open(start_control, 6, {"never_repeat": ["/api/"]})
    control.change_settings(render={"max_per_second": 1 / 6})  # its fifth is two a minute
    clock.advance("2h")
    await control.visit("/p/3", "/p/4", kind="KIND_SEEN")
    await shop.probe()
    due = await control.admin("SearchUrls", due=True)
    assert [url.key for url in due.urls] == [f"{SITE}/p/3", f"{SITE}/p/4"]


@sqlite_only
async def test_a_pass_whose_checks_mostly_fail_is_bad_health(start_control, shop):
    control = await shop.open(start_control, 2)
    shop.origin.serve("*", "", status=403)
    assert (await shop.probe()).failed
    assert (await health_of(control, "probe_errors")).level == "bad"


async def test_the_canary_trips_for_one_template_of_a_route(start_control, shop):
    control = await shop.open(start_control, 12, {"canary": {"sample": 8, "min_compared": 4}})
    await with_a_menu(shop, range(6))
    await control.admin("RunCanary")
    shop.change(*range(6))
    readings = (await control.admin("RunCanary")).canary
    assert sorted((it.sampled, it.tripped) for it in readings) == [(4, False), (4, True)]

    async def reseeded():
        return [
            it for it in (await control.admin("GetProbeStatus")).passes if it.state == "finished"
        ]

    assert [(it.probed, it.triggered) for it in await eventually(reseeded)] == [(6, 6)]
    worths = [await shop.worth(n) for n in range(12)]
    assert worths == [Freshness.INVALIDATED] * 6 + [Freshness.FRESH] * 6


@sqlite_only
async def test_a_deploy_that_changes_one_templates_arithmetic_takes_that_one_out_of_service(
    start_control, shop, clock
):
    control = await shop.open(start_control, 14)
    await with_a_menu(shop, range(7))
    clock.advance("1h")
    shop.build, shop.builds = "b", {"a", "b"}
    await shop.probe()
    for grant in await control.claim():
        has_vat = int(grant.key.rpartition("/")[2]) < 7
        shop.also_asks = ["/api/menu"] * has_vat
        shop.template = "<h1>{name}</h1><p>" + "1" * has_vat + "{price}</p>"
        await control.deliver(grant, shop.visit(grant.key))

    async def outcomes():
        clock.advance(2)
        found = sorted(it.outcome for it in (await control.admin("GetProbeStatus")).deploys)
        return "sampling" not in found and found

    assert await eventually(outcomes) == ["harmless", "prices_changed"]
    worths = [await shop.worth(n) for n in range(14)]
    assert (worths[:7].count(Freshness.CHANGED), set(worths[7:])) == (2, {Freshness.FRESH})
