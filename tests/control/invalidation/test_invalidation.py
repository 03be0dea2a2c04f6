"""One row casts doubt on a whole scope. Renders and the probe lift it page by page."""

import grpc
import pytest

from prerender_core.freshness import Freshness, doubt
from tests.kit.proxy import Proxy
from tests.kit.renderer import gone, page
from tests.kit.storefront import RULE, sqlite_only

ROUTES = [{"name": "products", "prefix": "/p/"}]


async def invalidate(control, scope="all", **options):
    answer = await control.admin("Invalidate", scope=scope, **options)
    control.clock.advance(10)
    return answer


async def test_it_is_previewed_rewrites_no_page_and_can_be_lifted(start_control, shop):
    control = await shop.open(start_control, routes=ROUTES)
    await control.render("/about", page())
    before = (await control.read("/p/0")).page
    assert (await invalidate(control, preview=True)).urls == 4
    assert await shop.worths() == {Freshness.FRESH: 3}

    assert (await invalidate(control, "products", reason="a bad import")).urls == 3
    assert await shop.worths() == {Freshness.INVALIDATED: 3}
    assert (await control.read("/p/0")).page == before
    assert (await control.status()).unserved == 3
    [listed] = (await control.admin("ListInvalidations")).invalidations
    assert (listed.scope, listed.urls, listed.reason) == ("products", 3, "a bad import")

    assert (await invalidate(control, "products", lift=True)).urls == 3
    assert await shop.worths() == {Freshness.FRESH: 3}
    assert not (await invalidate(control, "products", lift=True)).applied


async def test_an_unknown_scope_is_refused_with_the_known_ones(start_control):
    control = await start_control(routes=ROUTES)
    with pytest.raises(grpc.aio.AioRpcError, match="the scopes are all, products, default"):
        await invalidate(control, "product")


async def test_it_covers_a_render_in_flight(start_control, shop):
    control = await shop.open(start_control, 1)
    await control.admin("Revalidate", url="/p/0")
    [grant] = await control.claim()
    await invalidate(control)
    await control.deliver(grant, shop.visit(grant.key))
    assert await shop.worth(0) is Freshness.INVALIDATED


@sqlite_only
async def test_a_proxy_heeds_it_at_once_for_pages_and_remembered_404s(start_control, shop, clock):
    control = await shop.open(start_control, 1)
    shop.origin.serve("/dead", "Gone", status=404)

    async def statuses():
        return [(await proxy.crawl(path)).cache_status for path in ("/p/0", "/dead")]

    async with Proxy(clock, control.tree) as proxy:
        await statuses()
        assert await statuses() == ["hit", "hit; detail=negative"]
        await invalidate(control)
        invalidated, dead = await statuses()
    assert invalidated == "fwd=miss; detail=invalidated"
    assert "fwd=miss" in dead


async def test_a_crawlers_request_pulls_a_page_or_a_verdict_forward(start_control, shop):
    control = await shop.open(start_control)
    await control.render("/discontinued", gone(by_script=True))
    await control.visit("/discontinued")
    assert await shop.render_due() == []
    await invalidate(control)
    await control.visit("/p/1", "/discontinued")
    assert sorted(await shop.render_due()) == ["/discontinued", "/p/1"]
    assert await shop.worths() == {Freshness.FRESH: 1, Freshness.INVALIDATED: 2}


async def test_what_the_probe_verifies_is_served_again_without_a_render(start_control, shop):
    control = await shop.open(start_control)
    await control.visit("/p/99")
    await shop.render_due()
    await invalidate(control)
    shop.change(0)
    shop.origin.serve("/api/p/1", "", status=403)
    assert (await shop.probe(dry_run=True)).healed == 0

    assert (await shop.probe()).healed == 2
    worths = [await shop.worth(n) for n in range(3)]
    assert worths == [Freshness.CHANGED, Freshness.INVALIDATED, Freshness.FRESH]
    discontinued = await control.read("/p/99")
    assert doubt(discontinued.verdict, discontinued) is None
    assert (await control.status()).unserved == 2


@sqlite_only
async def test_an_answer_from_before_the_invalidation_heals_nothing(start_control, shop, origin):
    control = await shop.open(start_control, 1)

    async def answer_late(request):
        await invalidate(control)
        return await shop.answer(request)

    origin.handle("/api/p/0", answer_late)
    report = await shop.probe()
    assert (report.unchanged, report.healed) == (1, 0)


@sqlite_only
@pytest.mark.parametrize(("claims", "healed"), [({}, 0), ({"price": "price"}, 1)])
async def test_a_baseline_taken_after_the_render_heals_only_through_the_pages_offers(
    start_control, shop, claims, healed
):
    control = await shop.open(start_control, 1)
    await invalidate(control)
    control.change_settings(probe={"rules": [RULE | claims]})
    assert (await shop.probe()).healed + (await shop.probe()).healed == healed


async def test_lifting_counts_a_scripts_404_whose_product_is_back(start_control, shop):
    control = await shop.open(start_control, 1)
    await control.visit("/p/99")
    await shop.render_due()
    assert (await invalidate(control)).urls == 2
    shop.api["/api/p/99"] = {"name": "Back", "price": "1.00"}
    await shop.probe(reseed=True)
    lifted = await invalidate(control, lift=True)
    assert (lifted.urls, lifted.still_waiting) == (1, 1)
