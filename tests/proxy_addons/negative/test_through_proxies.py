"""Real proxies, a real control plane and a real Redis."""

import asyncio
import secrets
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from tests.kit.proxy import Proxy
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually

MIDNIGHT = {"expiry": "midnight", "expiry_timezone": "America/Chicago"}  # the clock starts at 02:00


async def remembers(node, path):
    return (await node.crawl(path)).cache_status == "hit; detail=negative"


@pytest.fixture
async def start_cluster(start_control, postgres, redis_server, clock, tmp_path):
    """A control plane, and proxy nodes that share nothing but PostgreSQL and Redis."""
    async with AsyncExitStack() as stack:

        async def start(count, **negative):
            control = await start_control(
                store={"url": postgres.new_database()},
                redis={"url": redis_server.url, "prefix": secrets.token_hex(4)},
                negative={"timeout": "10s", **negative},
                serve={"miss_wait": "0s"},
            )
            nodes = []
            for n in range(count):
                (folder := tmp_path / f"node{n}").mkdir()
                nodes.append(
                    await stack.enter_async_context(Proxy(clock, control.tree, data=folder))
                )
            return control, nodes

        yield start


@pytest.mark.parametrize(("replicate", "asked"), [(True, 1), (False, 4)])
async def test_four_nodes_and_one_redis_ask_once_a_day(
    start_cluster, origin, clock, replicate, asked
):
    _, nodes = await start_cluster(4, replicate=replicate, **MIDNIGHT)
    for hours in (0, 7, 14.99):
        clock.advance(hours * 3600)
        for node in nodes:
            got = await node.crawl("/dead")
            assert (got.status, got.text) == (404, "<h1>Not found</h1>")
    assert origin.hits("/dead") == asked
    clock.advance("1m")
    for node in nodes * 2:
        await node.crawl("/dead")
    assert origin.hits("/dead") == 2 * asked


async def test_people_reach_the_origin_and_their_sight_drops_the_entry_on_every_node(
    start_cluster, origin
):
    _, (one, other) = await start_cluster(2, replicate=True)
    await one.crawl("/back")
    assert "cache-status" not in (await other.ask("/back")).headers
    assert origin.hits("/back") == 2
    assert await remembers(other, "/back")
    origin.serve("/back")
    await other.ask("/back")

    async def is_alive():
        return (await one.crawl("/back")).status == 200

    await eventually(is_alive)


async def test_a_purge_reaches_every_nodes_file_and_beats_a_404_in_flight(
    start_cluster, origin, clock
):
    control, (one, other) = await start_cluster(2)
    await one.crawl("/dead")
    release = asyncio.Event()

    async def slow_404(_):
        await release.wait()
        return web.Response(status=404)

    origin.handle("/dead", slow_404)
    in_flight = asyncio.create_task(other.crawl("/dead"))
    await eventually(lambda: origin.hits("/dead") == 2)
    clock.advance(1)
    await control.admin("Purge", url="/dead")
    clock.advance(1)
    release.set()
    await in_flight
    for node in (one, other):
        assert [await remembers(node, "/dead") for _ in range(2)] == [False, True]


async def test_refusals_reach_the_status_by_reason(start_cluster, origin, clock):
    control, [node] = await start_cluster(1)
    await list_urls(control, origin, "/listed")
    origin.serve("/large", "x" * (2 << 20), status=404)
    for _ in range(2):
        assert not await remembers(node, "/listed")
        assert len((await node.crawl("/large")).text) == 2 << 20
        await node.crawl("/signed-in", cookie="session=1")
        await node.crawl("/dead")
    expected = {
        "negative_refused_listed": 2,
        "negative_refused_too_large": 2,
        "negative_refused_credentials": 2,
        "negative_stores": 1,
        "negative_answers": 1,
    }

    async def reported():
        clock.advance(1)
        counters = (await control.status()).counters
        return {name: n for name, n in counters.items() if "negative" in name} == expected

    await eventually(reported)


async def test_a_body_that_the_origin_cut_short_is_not_remembered(start_cluster, origin, clock):
    async def cut_short(request):
        response = web.StreamResponse(status=404, headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"<h1>Not fo")
        request.transport.close()
        return response

    control, [node] = await start_cluster(1)
    origin.handle("/dead", cut_short)
    assert (await node.crawl("/dead")).status == 503
    origin.serve("/dead", "whole", status=404)
    assert [(await node.crawl("/dead")).text for _ in range(2)] == ["whole", "whole"]
    assert origin.hits("/dead") == 2

    async def counted():
        clock.advance(1)
        return (await control.status()).counters["negative_refused_truncated"] == 1

    await eventually(counted)
