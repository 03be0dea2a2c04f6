"""Redis as operators run it, and as it fails."""

import asyncio
import signal

import pytest
from structlog.testing import capture_logs

from proxy_addons.negative.breaker import FAILURES_TO_OPEN
from tests.kit.certificates import bare_authority
from tests.kit.redis_topologies import SentinelServer, client_of
from tests.kit.services import RedisServer, free_port
from tests.kit.waiting import eventually


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


async def test_each_mode_reads_only_its_own_store_and_they_switch_live(start_worker, redis_server):
    worker = await start_worker(redis={"url": redis_server.url}, replicate=False)
    await worker.crawl("/node")
    worker.change(replicate=True)
    assert not await worker.remembers("/node")
    assert [await worker.crawl("/cluster") for _ in range(2)] == ["origin", "cache"]
    worker.change(replicate=False)
    assert await worker.remembers("/node")
    assert not await worker.remembers("/cluster")


async def test_a_burst_of_requests_shares_one_connection(start_worker, server):
    worker = await start_worker(redis={"url": server.url})
    for expected in ("origin", "cache"):
        assert set(await asyncio.gather(*(worker.crawl(f"/{n}") for n in range(300)))) == {expected}
    with client_of(server) as client:
        assert len(client.client_list()) == 2


async def test_a_frozen_redis_costs_a_few_requests_the_timeout_and_the_rest_nothing(
    start_worker, server
):
    worker = await start_worker(redis={"url": server.url})
    await worker.crawl("/a")
    worker.change(timeout="40ms")
    server.process.send_signal(signal.SIGSTOP)
    assert {await worker.crawl("/a") for _ in range(20)} == {"origin"}
    assert worker.counts == {
        "stores": 1,
        "store_errors": FAILURES_TO_OPEN,
        "breaker_opened": 1,
        "unavailable": 20,
    }
    server.process.send_signal(signal.SIGCONT)
    await eventually(lambda: worker.remembers("/a"))


async def test_a_sight_during_an_outage_drops_the_entry_afterwards(start_worker, server):
    one, other = [await start_worker(redis={"url": server.url}) for _ in range(2)]
    await one.crawl("/back")
    await one.crawl("/still-dead")
    with client_of(server) as client:
        client.save()
    server.stop()
    one.cache.saw("shop.example", "/back", 200)
    await eventually(lambda: one.counts["breaker_opened"])
    server.start()
    await eventually(lambda: other.remembers("/still-dead"))
    await other.comes_to_forget("/back")


async def test_a_worker_starts_without_its_redis_and_finds_it_later(start_worker, server):
    server.stop()
    worker = await start_worker(redis={"url": server.url})
    assert await worker.crawl("/a") == "origin"
    server.start()
    await worker.comes_to_remember("/a")


async def test_it_follows_an_address_that_has_moved_from_a_demoted_master(start_worker, server):
    """As a managed Redis fails over: the old master stays up, read-only, with our connection."""
    worker = await start_worker(redis={"url": server.url})
    await worker.crawl("/before")
    with RedisServer() as successor, client_of(server) as old, client_of(successor) as new:
        old.replicaof("127.0.0.1", free_port())
        old.config_set("port", free_port())
        new.config_set("port", server.port)
        await worker.comes_to_remember("/after")


async def test_a_wrong_password_is_reported_and_not_logged(start_worker):
    with RedisServer("--requirepass", "right") as server, capture_logs() as logs:
        worker = await start_worker(redis={"url": server.url, "password": "hunter2"})
        assert await worker.crawl("/a") == "origin"
    [warning] = [line for line in logs if line["event"] == "negative_store_unavailable"]
    assert "AuthenticationError" in warning["cause"]
    assert "hunter2" not in str(logs)


async def test_tls_with_a_client_certificate_a_user_and_an_escaped_password(start_worker, tmp_path):
    ca_file, _ = bare_authority(tmp_path, "127.0.0.1")
    cert_file, port = tmp_path / "server.pem", free_port()
    with RedisServer(
        *("--tls-port", str(port), "--tls-ca-cert-file", ca_file),
        *("--tls-cert-file", cert_file, "--tls-key-file", cert_file),
        *("--user", "edge", "on", ">p@ss/word", "~*", "+@all", "--requirepass", "other"),
    ):
        redis = {"url": f"rediss://edge:p%40ss%2Fword@127.0.0.1:{port}/3", "cert_file": cert_file}
        trusting = await start_worker(redis=redis | {"ca_file": ca_file})
        await trusting.comes_to_remember("/a")
        doubting = await start_worker(redis=redis)
        assert not await doubting.remembers("/a")


async def test_entries_follow_a_sentinels_failover(start_worker):
    options = ("--requirepass", "data", "--masterauth", "data", "--repl-diskless-sync-delay", "0")
    with (
        RedisServer(*options) as master,
        RedisServer(*options, "--replicaof", "127.0.0.1", str(master.port)) as replica,
        client_of(master, password="data") as on_master,
        client_of(replica, password="data") as on_replica,
    ):
        await eventually(lambda: on_replica.info()["master_link_status"] == "up")
        with SentinelServer(
            "requirepass watch",
            f"sentinel monitor Shop 127.0.0.1 {master.port} 1",
            "sentinel auth-pass Shop data",
            "sentinel down-after-milliseconds Shop 500",
            "sentinel failover-timeout Shop 2000",
        ) as sentinel:
            worker = await start_worker(
                redis={
                    "url": "redis://:data@Shop/0",
                    "sentinels": [f"127.0.0.1:{sentinel.port}"],
                    "sentinel_password": "watch",
                }
            )
            await worker.comes_to_remember("/before")
            await eventually(lambda: on_replica.keys("*:body:*"))
            with client_of(sentinel, password="watch") as on_sentinel:
                await eventually(lambda: on_sentinel.sentinel_slaves("Shop"))
            on_master.shutdown(nosave=True)
            await worker.comes_to_remember("/after")
            assert await worker.remembers("/before")
