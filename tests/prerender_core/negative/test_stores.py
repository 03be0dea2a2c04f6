"""One contract, kept by every store."""

import secrets

import pytest
import redis

from prerender_core.negative.node_store import NodeStore
from prerender_core.negative.redis_store import RedisStore
from prerender_core.negative.store import EVERY_DEVICE, EntryWrite, NegativeEntry, StoreLimits
from prerender_core.settings.negative import RedisSettings
from tests.kit.clock import START
from tests.kit.redis_topologies import redis_cluster

ROOMY = StoreLimits(1000, 1 << 20)


@pytest.fixture(scope="module")
def cluster():
    with redis_cluster() as servers:
        yield servers


@pytest.fixture(params=["node", "redis", "cluster"])
async def stores(request, tmp_path, clock):
    """Two workers' views of one store."""
    if request.param == "node":
        pair = [NodeStore(tmp_path / "negative.sqlite", clock) for _ in range(2)]
    else:
        is_cluster = request.param == "cluster"
        fixture = request.getfixturevalue("cluster" if is_cluster else "redis_server")
        url = (fixture[0] if is_cluster else fixture).url
        settings = RedisSettings(url=url, cluster=is_cluster, prefix=secrets.token_hex(4))
        pair = [RedisStore(settings, clock) for _ in range(2)]
    yield pair
    for store in pair:
        await store.close()


@pytest.fixture
def store(stores):
    return stores[0]


async def put(
    store, key, body=b"gone", *, at=START, audience=EVERY_DEVICE, lease=None, life=999, bounds=ROOMY
):
    lease = lease or (await store.find(key, "desktop")).lease
    answer = NegativeEntry(404, "Content-Type: text/html", body, 17, at)
    return await store.put(EntryWrite(key, lease, audience, answer, START + life), bounds)


async def body_of(store, key, device="desktop"):
    answer = (await store.find(key, device)).answer
    return answer and answer.gzip


async def test_what_one_worker_stores_the_other_finds_whole(stores):
    one, other = stores
    assert await put(one, "/商品", b"\x00\xff", at=START + 0.123456)
    found = await other.find("/商品", "mobile")
    assert found.answer == NegativeEntry(
        404, "Content-Type: text/html", b"\x00\xff", 17, START + 0.123456
    )
    assert await body_of(other, "/other") is None


async def test_a_device_gets_the_newer_of_its_own_entry_and_the_shared_one(store):
    await put(store, "/a", b"mobile", audience="mobile")
    assert await body_of(store, "/a", "mobile") == b"mobile"
    assert await body_of(store, "/a", "desktop") is None
    await put(store, "/a", b"shared", at=START + 1)
    assert await body_of(store, "/a", "mobile") == b"shared"


async def test_a_drop_takes_every_device_and_only_the_named_urls(stores):
    one, other = stores
    keys = [f"/{n}" for n in range(20)]
    for key in keys:
        await put(one, key)
        await put(one, key, audience="mobile")
    await other.drop([*keys[1:], "/unknown"])
    assert [key for key in keys if await body_of(one, key, "mobile")] == ["/0"]


async def test_a_lease_from_before_a_drop_stores_nothing_even_after_a_new_lookup(stores):
    one, other = stores
    lease = (await one.find("/a", "desktop")).lease
    await other.drop(["/a"])
    assert not await put(one, "/a", lease=lease)
    await other.find("/a", "desktop")
    assert not await put(one, "/a", lease=lease)
    assert await body_of(one, "/a") is None


async def test_an_earlier_confirmation_does_not_replace_a_later_one(store):
    await put(store, "/a", b"later", at=START + 0.002)
    assert not await put(store, "/a", b"earlier", at=START + 0.001)
    assert await body_of(store, "/a") == b"later"


async def test_one_worker_at_a_time_may_recheck_an_entry(stores, clock):
    one, other = stores
    await one.find("/a", "desktop")
    assert not await one.claim_recheck("/a", 10)
    await put(one, "/a")
    assert await one.claim_recheck("/a", 10)
    assert not await other.claim_recheck("/a", 10)
    clock.advance(10)
    assert await other.claim_recheck("/a", 10)
    await put(other, "/a", at=START + 10)
    assert await one.claim_recheck("/a", 10)


async def test_a_full_store_evicts_what_would_be_deleted_first(store):
    waiting = (await store.find("/in-flight", "desktop")).lease
    for n in range(8):
        await put(store, f"/{n}", life=1000 + n, bounds=StoreLimits(3, 1000))
    assert [n for n in range(8) if await body_of(store, f"/{n}")] == [5, 6, 7]
    assert await put(store, "/in-flight", lease=waiting)


async def test_bodies_are_bounded_and_equal_ones_take_room_once(store):
    bounds = StoreLimits(100, 250)
    for n in range(10):
        await put(store, f"/same/{n}", b"s" * 100, life=5000, bounds=bounds)
        await put(store, f"/own/{n}", b"%100d" % n, life=1000 + n, bounds=bounds)
    assert all([await body_of(store, f"/same/{n}") for n in range(10)])
    assert [n for n in range(10) if await body_of(store, f"/own/{n}")] == [9]


async def test_every_redis_key_expires_by_itself(redis_server, clock):
    store = RedisStore(RedisSettings(url=redis_server.url, prefix="expiring"), clock)
    await put(store, "/dead", life=5000)
    await store.find("/only-looked-up", "desktop")
    await store.close()
    with redis.Redis(port=redis_server.port, host="127.0.0.1") as client:
        lives = sorted(client.ttl(key) for key in client.keys("*expiring*"))
    assert lives == pytest.approx([300, 5000, 5000, 5000, 5000, 5000], abs=60)
