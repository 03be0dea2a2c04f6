"""A crawler's request has its page checked, through a real proxy."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from control.db import invalidations
from tests.kit.control import SITE, merged
from tests.kit.proxy import Proxy
from tests.kit.service import ask_at
from tests.kit.services import free_port
from tests.kit.storefront import sqlite_only
from tests.kit.waiting import eventually

SERVE = {"check_wait": "30s", "miss_wait": "0s"}


@pytest.fixture
async def start_proxy(clock, monkeypatch):
    monkeypatch.setattr("proxy_addons.policy.page_exchange.STORE_TIMEOUT", 30)
    async with AsyncExitStack() as stack:

        async def start(plane, **changes):
            tree = merged(plane.tree, {"serve": SERVE})
            return await stack.enter_async_context(Proxy(clock, tree, **changes))

        yield start


def answers(proxy):
    counts = proxy.worker.meters._values["prerender_crawler_answers_total"]
    return {" ".join(labels).strip(): n for labels, n in counts.items()}


def hold_the_api(shop, path):
    """Returns an event that lets its answers go."""
    release = asyncio.Event()

    async def held(request):
        await release.wait()
        return await shop.answer(request)

    shop.origin.handle(path, held)
    return release


async def test_a_page_is_checked_once_it_is_due_and_not_again_until_it_is(
    start_control, start_proxy, shop, clock
):
    proxy = await start_proxy(await shop.open(start_control))
    shop.change(1, name="Renamed")
    assert (await proxy.crawl("/p/1")).cache_status == "hit"
    assert not shop.hits

    clock.advance("5m")
    assert (await proxy.crawl("/p/1")).cache_status == "fwd=miss; detail=changed"
    for _ in range(3):
        assert (await proxy.crawl("/p/0")).cache_status == "hit"
    assert shop.hits["/api/p/0"] == 1
    assert answers(proxy) == {"checked": 4, "shell": 1}


@sqlite_only
@pytest.mark.parametrize("lane", [True, False])
async def test_a_304_is_checked_too(start_control, start_proxy, shop, clock, lane):
    proxy = await start_proxy(await shop.open(start_control), proxy={"express_lane": lane})
    etags = [(await proxy.crawl(f"/p/{n}")).headers["etag"] for n in (0, 1)]
    shop.change(1)
    clock.advance("5m")
    replies = [await proxy.crawl(f"/p/{n}", if_none_match=etags[n]) for n in (0, 1)]
    assert [reply.status for reply in replies] == [304, 200]
    assert "1001.50" not in replies[1].text


@sqlite_only
async def test_the_service_listener_checks_too(start_control, start_proxy, shop, clock):
    port = free_port()
    await start_proxy(await shop.open(start_control), service={"listen": f"127.0.0.1:{port}"})
    shop.change(1)
    clock.advance("5m")
    replies = [await ask_at(port, f"/{SITE}/p/{n}") for n in (0, 1)]
    assert [reply.cache_status for reply in replies] == ["hit", "fwd=miss; detail=changed"]


async def test_one_check_serves_everybody_who_asks_meanwhile(
    start_control, start_proxy, shop, clock, store_settings
):
    """On PostgreSQL, the second proxy talks to a control plane that does not run the probe."""
    first = await shop.open(start_control)
    await eventually(lambda: first.plane.singletons.is_running("probe"))
    second = await start_control() if store_settings["store"]["url"] else first
    proxies = [await start_proxy(first), await start_proxy(second)]
    shop.change(1)
    clock.advance("5m")
    release = hold_the_api(shop, "/api/p/1")

    crawls = [asyncio.create_task(proxy.crawl("/p/1")) for proxy in proxies[::-1] * 5]
    await eventually(lambda: shop.origin.hits("/api/p/1"))
    release.set()
    assert {reply.cache_status for reply in await asyncio.gather(*crawls)} == {
        "fwd=miss; detail=changed"
    }
    assert shop.hits["/api/p/1"] == 1

    shop.change(2, name="Renamed")
    assert (await proxies[1].crawl("/p/2")).cache_status == "fwd=miss; detail=changed"


async def test_a_page_without_offers_is_checked_behind_until_its_template_has_changed(
    start_control, start_proxy, shop, clock
):
    shop.states_offers = False
    proxy = await start_proxy(await shop.open(start_control))
    shop.change(0, 1, name="Renamed")
    clock.advance("5m")
    release = hold_the_api(shop, "/api/p/0")
    assert (await proxy.crawl("/p/0")).cache_status == "hit"
    release.set()

    async def is_marked():
        return await shop.worth(0) == "changed"

    await eventually(is_marked)
    assert (await proxy.crawl("/p/1")).cache_status == "fwd=miss; detail=changed"
    assert answers(proxy) == {"unchecked behind": 1, "shell": 1}


@sqlite_only
async def test_a_slow_check_lets_its_crawler_go_and_serves_the_next(
    start_control, start_proxy, shop, clock
):
    proxy = await start_proxy(await shop.open(start_control), serve={"check_wait": "50ms"})
    shop.change(1)
    clock.advance("5m")
    release = hold_the_api(shop, "/api/p/1")
    assert (await proxy.crawl("/p/1")).cache_status == "hit"
    assert answers(proxy) == {"unchecked timeout": 1}
    release.set()

    async def is_withheld():
        return (await proxy.crawl("/p/1")).cache_status == "fwd=miss; detail=changed"

    await eventually(is_withheld)
    assert shop.hits["/api/p/1"] == 1


@sqlite_only
async def test_a_render_that_was_held_up_is_not_called_checked(
    start_control, start_proxy, shop, clock
):
    control = await shop.open(start_control, render={"lease": "1h"})
    renderer = await control.renderer()
    await control.mark_changed("/p/1")
    job, seen = await renderer.next_job(), shop.visit(control.key("/p/1"))
    clock.advance("6m")
    proxy = await start_proxy(control, serve={"miss_wait": "30s"})

    crawl = asyncio.create_task(proxy.crawl("/p/1"))
    await eventually(lambda: control.plane.dispatcher.waiters.keys)
    await renderer.finish(job, seen)

    assert (await crawl).cache_status == "fwd=miss; detail=rendered"
    assert answers(proxy) == {"unchecked timeout": 1}


@sqlite_only
async def test_a_failing_input_leaves_the_page_served_and_is_not_asked_by_every_crawler(
    start_control, start_proxy, shop, clock, origin
):
    control = await shop.open(start_control)
    proxies = [await start_proxy(control) for _ in range(2)]
    origin.serve("/api/p/1", "Down", status=500)
    clock.advance("5m")
    for proxy in proxies * 2:
        assert (await proxy.crawl("/p/1")).cache_status == "hit"
    assert (answers(proxies[1]), origin.hits("/api/p/1")) == ({"unchecked unknown": 2}, 1)

    origin.handle("/api/p/1", shop.answer)
    clock.advance("11s")
    await proxies[1].crawl("/p/1")
    assert answers(proxies[1])["checked"] == 1


@sqlite_only
async def test_a_soft_change_is_served_but_not_counted_as_checked(
    start_control, start_proxy, shop, clock
):
    proxy = await start_proxy(await shop.open(start_control, probe={"soft": ["price"]}))
    shop.change(1)
    for _ in range(2):
        clock.advance("5m")
        for _ in range(2):
            assert (await proxy.crawl("/p/1")).cache_status == "hit; detail=stale"
    assert (answers(proxy), shop.hits["/api/p/1"]) == ({"unchecked unknown": 4}, 2)


@sqlite_only
async def test_a_flood_of_crawlers_stays_within_the_probes_rate(
    start_control, start_proxy, shop, clock
):
    control = await shop.open(start_control, 40, probe={"rate_per_second": 10})
    proxy = await start_proxy(control, serve={"check_wait": "1s"})
    clock.advance("5m")
    replies = await asyncio.gather(*(proxy.crawl(f"/p/{n}") for n in range(40)))
    assert {reply.cache_status for reply in replies} == {"hit"}
    # The clock stands still, so this is the one second's worth that may go at once.
    assert 0 < shop.hits.total() <= 12
    assert answers(proxy)["unchecked budget"] >= 25

    def the_rest_were_checked_behind():
        clock.advance("1s")
        return all(shop.hits[f"/api/p/{n}"] for n in range(40))

    await eventually(the_rest_were_checked_behind)


@sqlite_only
async def test_without_a_control_plane_the_page_is_served(start_control, start_proxy, shop, clock):
    control = await shop.open(start_control)
    proxy = await start_proxy(control, control={"listen": f"127.0.0.1:{free_port()}"})
    clock.advance("5m")
    assert [(await proxy.crawl(f"/p/{n}")).cache_status for n in (0, 1)] == ["hit", "hit"]
    assert answers(proxy) == {"unchecked away": 2}


@sqlite_only
@pytest.mark.parametrize("serve", [{"check_after": None}, {"mode": "shadow"}])
async def test_nothing_is_checked_when_checks_are_off(
    start_control, start_proxy, shop, clock, serve
):
    proxy = await start_proxy(await shop.open(start_control), serve=serve)
    clock.advance("1h")
    assert (await proxy.crawl("/p/1")).status == 200
    assert not shop.hits["/api/p/1"]


@pytest.mark.parametrize(("by_canary", "unchanged"), [(True, "hit"), (False, "invalidated")])
async def test_a_crawler_restores_what_the_canary_invalidated_but_not_what_an_operator_did(
    start_control, start_proxy, shop, clock, by_canary, unchanged
):
    control = await shop.open(start_control)
    proxy = await start_proxy(control)
    await control.plane.store.write(
        invalidations.invalidate, "default", "test", by_canary=by_canary
    )
    shop.change(1)
    clock.advance("5m")
    assert (await proxy.crawl("/p/0")).cache_status.endswith(unchanged)
    assert (await proxy.crawl("/p/1")).cache_status.startswith("fwd=miss")


async def test_a_new_etag_in_a_persons_traffic_has_its_page_checked(
    start_control, start_proxy, shop
):
    shop.etags = True
    proxy = await start_proxy(await shop.open(start_control))
    shop.change(1, 2, name="Renamed")
    for n in (0, 1):
        await proxy.ask(f"/api/p/{n}", cookie="session=secret")

    async def is_marked():
        return await shop.worth(1) == "changed"

    await eventually(is_marked)
    assert (shop.hits["/api/p/0"], await shop.worth(2)) == (1, "fresh")


@sqlite_only
async def test_a_successful_write_has_its_page_checked_but_less_often_if_in_vain(
    start_control, start_proxy, shop, origin
):
    async def api(request):
        if request.method == "GET":
            return await shop.answer(request)
        return web.Response(status=int(request.query["status"]))

    proxy = await start_proxy(await shop.open(start_control))
    for n in range(3):
        origin.handle(f"/api/p/{n}", api)
    await proxy.ask("/api/p/0?status=204", "PUT", body=b"{}")
    await eventually(lambda: shop.hits["/api/p/0"])

    shop.change(1, 2, name="Renamed")
    for n, status in (0, 204), (1, 403), (2, 204):
        await proxy.ask(f"/api/p/{n}?status={status}", "PUT", body=b"{}")

    async def is_marked():
        return await shop.worth(2) == "changed"

    await eventually(is_marked)
    assert (shop.hits["/api/p/0"], shop.hits["/api/p/1"]) == (1, 0)
