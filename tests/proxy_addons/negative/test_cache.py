"""The policy, on both stores."""

import asyncio
import gzip
import zlib
from functools import partial

import brotli
import pytest
from aiohttp import web

from prerender_core.freshness import Page, Verdict
from proxy_addons.negative.admission import MAX_BODY_BYTES, OriginReply, zstd
from tests.kit.waiting import eventually

ALIVE = OriginReply(200)
MIDNIGHT = {"expiry": "midnight", "expiry_timezone": "UTC"}  # 16 hours after the clock starts
ENCODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": partial(brotli.compress, quality=1),
    "zstd": zstd.compress,
}


@pytest.fixture(params=["node", "redis"])
def start(request, start_worker):
    if request.param == "node":
        return start_worker
    return partial(start_worker, redis={"url": request.getfixturevalue("redis_server").url})


@pytest.fixture
async def worker(start):
    return await start()


@pytest.mark.parametrize("status", [404, 410])
async def test_a_dead_url_is_answered_to_the_very_next_request_on_another_worker(start, status):
    one, other = await start(), await start()
    headers = [("Content-Type", "text/html"), ("ETag", '"1"'), ("X-Robots-Tag", "noindex")]
    await one.crawl("/dead", OriginReply(status, headers, b"gone"))
    answer = (await other.look("/dead", device="mobile", method="HEAD")).answer
    assert (answer.status, gzip.decompress(answer.gzip), answer.size) == (status, b"gone", 4)
    assert answer.headers == "Content-Type: text/html\nX-Robots-Tag: noindex"
    assert (one.counts, other.counts) == ({"stores": 1}, {"answers": 1})


async def test_a_reply_that_varies_by_device_answers_only_that_device(worker):
    await worker.crawl("/dead", OriginReply(404, [("Vary", "Accept-Encoding, User-Agent")]))
    assert await worker.remembers("/dead", device="desktop")
    assert not await worker.remembers("/dead", device="mobile")


async def test_what_is_never_stored_is_counted_by_reason(worker):
    await worker.crawl("/a", listed=True)
    await worker.crawl("/a?utm_source=feed")
    await worker.crawl("/a", OriginReply(404, [("set-cookie", "id=1")]))
    await worker.crawl("/a", OriginReply(404, [("Cache-Control", 'max-age=0, Private="x"')]))
    await worker.crawl(
        "/a", OriginReply(404, [("Cache-Control", "public"), ("cache-control", "no-store")])
    )
    await worker.crawl("/a", OriginReply(404, [("Vary", "*")]))
    await worker.crawl("/a", OriginReply(404, body=b"<h1>No su", complete=False))
    await worker.crawl("/a", OriginReply(404, body=bytes(MAX_BODY_BYTES + 1), complete=False))
    await worker.crawl("/a", OriginReply(404, [("Content-Encoding", "compress")], b"?"))
    await worker.crawl("/a", method="HEAD")
    await worker.crawl("/a", OriginReply(503))
    lookup = await worker.look("/a")
    await worker.learn(lookup._replace(query=lookup.query._replace(credentials=True)))
    assert not await worker.remembers("/a")
    assert worker.counts == {
        "refused_listed": 1,
        "refused_dropped_parameter": 1,
        "refused_set_cookie": 1,
        "refused_private": 3,
        "refused_truncated": 1,
        "refused_too_large": 1,
        "refused_unreadable": 1,
        "refused_credentials": 1,
    }


@pytest.mark.parametrize("encoding", ENCODERS)
async def test_a_compressed_body_is_kept_only_if_it_is_whole_and_small_enough(worker, encoding):
    def reply(body):
        return OriginReply(404, [("Content-Encoding", encoding)], body)

    encode, largest = ENCODERS[encoding], b"x" * MAX_BODY_BYTES
    await worker.crawl("/a", reply(encode(largest * 8)))
    await worker.crawl("/a", reply(encode(b"no such product")[:-3]))
    await worker.crawl("/a", reply(encode(largest)))
    assert worker.counts == {"refused_too_large": 1, "refused_truncated": 1, "stores": 1}
    assert gzip.decompress((await worker.look("/a")).answer.gzip) == largest


async def test_what_the_schedule_knows_overrules_an_entry(worker, clock):
    now = clock.now()
    await worker.crawl("/a")
    assert not await worker.remembers("/a", listed=True)
    assert not await worker.remembers("/a", page=Page(b"", "", 0, "", 0, 0, 0, 0, 0))
    assert not await worker.remembers("/a", verdict=Verdict(200, "", 0, now + 1))
    assert not await worker.remembers("/a", invalidated_at=now)
    assert not await worker.remembers("/a", purged_at=now)
    assert await worker.remembers("/a", purged_at=now - 1, invalidated_at=now - 1)


async def test_a_404_in_flight_loses_to_a_purge_and_the_next_one_is_kept(worker, clock):
    slow = await worker.look("/a")
    purged_at = clock.now() + 1
    clock.advance(2)
    await worker.learn(slow)
    assert await worker.crawl("/a", purged_at=purged_at) == "origin"
    assert await worker.crawl("/a", purged_at=purged_at) == "cache"


async def test_routes_and_crawlers_can_opt_out(start):
    routes = [{"name": "drafts", "prefix": "/drafts/", "negative": False}]
    worker = await start(routes=routes, exclude_crawlers=["Storebot-Google"])
    assert [await worker.crawl("/drafts/1") for _ in range(2)] == ["origin", "origin"]
    await worker.crawl("/a")
    assert await worker.crawl("/a", crawler="Storebot-Google") == "origin"
    assert await worker.crawl("/a") == "cache"
    worker.change(enabled=False)
    assert await worker.crawl("/a") == "origin"


@pytest.mark.parametrize("status", [200, 301, 304])
async def test_a_person_who_sees_the_url_alive_drops_it_for_every_worker(start, status):
    one, other = await start(), await start()
    for target in ("/a?x=1&y=2", "/b", "/c"):
        await one.crawl(target)
    one.cache.saw("shop.example", "/c", 500)
    one.cache.saw("shop.example", "not a target", status)
    one.cache.saw("shop.example", "/a?y=2&gclid=7&x=1", status)
    one.cache.saw("shop.example", "/b", status)
    assert not await one.remembers("/b")
    await other.comes_to_forget("/a?x=1&y=2")
    assert await other.remembers("/c")


async def test_a_404_in_flight_loses_to_a_sight_on_another_worker(start):
    one, other = await start(), await start()
    slow = await one.look("/a")
    await other.crawl("/a", ALIVE)
    await one.learn(slow)
    assert not await one.remembers("/a")
    assert one.counts == {"refused_late": 1}


async def test_an_ageing_entry_answers_while_one_check_renews_it(start, origin, clock):
    release = asyncio.Event()

    async def slow_410(_):
        await release.wait()
        response = web.Response(status=410, text="gone for good")
        response.enable_compression()
        return response

    origin.handle("/a", slow_410)
    one, other = await start(), await start()
    await one.crawl("/a")
    clock.advance("5h")
    assert await one.crawl("/a?utm_source=feed") == "cache"
    await eventually(lambda: origin.requests)
    assert {await worker.crawl("/a") for worker in [one, other] * 3} == {"cache"}
    release.set()
    await eventually(lambda: one.counts["stores"] == 2)
    answer = (await other.look("/a")).answer
    assert (answer.status, answer.confirmed_at) == (410, clock.now())
    assert gzip.decompress(answer.gzip) == b"gone for good"
    assert [seen.headers["X-Prerender"] for seen in origin.requests] == ["1"]


async def test_a_check_that_finds_the_url_alive_drops_it(worker, origin, clock):
    origin.serve("/a")
    await worker.crawl("/a")
    clock.advance("1h")
    assert await worker.crawl("/a") == "cache"
    await eventually(lambda: worker.counts["recheck_live"])
    assert not await worker.remembers("/a")


@pytest.mark.parametrize("fault", ["503", "down"])
async def test_a_check_that_fails_changes_nothing(worker, origin, clock, fault):
    origin.serve("/a", status=503)
    if fault == "down":
        await origin.stop()
    await worker.crawl("/a")
    clock.advance("5h")
    await worker.crawl("/a")
    await eventually(lambda: worker.counts["recheck_errors"])
    assert await worker.crawl("/a") == "cache"
    clock.advance("1h")
    assert await worker.crawl("/a") == "origin"
    assert worker.counts["rechecks"] == 1


async def test_checks_are_bounded(start, origin, clock):
    origin.handle("*", lambda _: asyncio.Event().wait())
    worker = await start(max_rechecks=2)
    for expected in ("origin", "cache"):
        assert {await worker.crawl(f"/{n}") for n in range(5)} == {expected}
        clock.advance("1h")
    await eventually(lambda: len(origin.requests) == 2)
    assert worker.counts["recheck_deferred"] == 3


async def test_midnight_ends_an_entry_and_a_live_url_is_no_wrong_answer(start, origin, clock):
    worker = await start(**MIDNIGHT)
    await worker.crawl("/a")
    clock.advance("15h59m59s")
    assert await worker.crawl("/a") == "cache"
    clock.advance("1s")
    assert [await worker.crawl("/a", ALIVE) for _ in range(2)] == ["origin", "origin"]
    assert worker.counts == {"stores": 1, "answers": 1, "expired_live": 1}
    assert not origin.requests


async def test_a_change_of_policy_applies_to_stored_entries(worker, clock):
    await worker.crawl("/a")
    clock.advance("7h")
    assert not await worker.remembers("/a")
    worker.change(**MIDNIGHT)
    assert await worker.remembers("/a")
    worker.change(expiry_timezone="Asia/Tokyo")
    assert not await worker.remembers("/a")


async def test_a_dry_run_always_asks_and_counts_what_the_policy_would_have_done(start, clock):
    worker = await start(dry_run=True)
    for _ in range(3):  # a miss, a saved request, and one in place of the background check
        assert await worker.crawl("/a") == "origin"
        clock.advance("40m")
    await worker.crawl("/a", ALIVE)
    assert worker.counts == {"stores": 2, "dry_run_saved": 1, "dry_run_wrong": 1}
    await worker.crawl("/b")
    worker.change(dry_run=False)
    assert await worker.crawl("/b") == "cache"
