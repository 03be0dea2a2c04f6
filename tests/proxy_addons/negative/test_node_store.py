import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.kit.waiting import eventually


@pytest.fixture
def file(tmp_path):
    return tmp_path / "negative.sqlite"


def rows(file):
    with closing(sqlite3.connect(file)) as db:
        tables = ("urls", "entries", "bodies")
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


async def test_a_locked_file_holds_up_only_the_write_that_needs_it(start_worker, file):
    worker = await start_worker()
    await worker.crawl("/known")
    lookup = await worker.look("/new")
    with closing(sqlite3.connect(file, autocommit=True)) as another_worker:
        another_worker.execute("BEGIN IMMEDIATE")
        pending = worker.cache.learn(lookup, worker.DEAD)
        worker.cache.saw("shop.example", "/alive", 200)
        assert await worker.crawl("/known") == "cache"
        assert not pending.done()
    await pending
    assert await worker.remembers("/new")


async def test_entries_and_their_one_body_are_deleted_once_their_time_has_come(
    start_worker, file, clock
):
    worker = await start_worker()
    for n in range(250):
        await worker.crawl(f"/{n}")
    await worker.look("/only-looked-up")
    assert rows(file) == [251, 250, 1]
    clock.advance("28h")  # noon tomorrow
    await eventually(lambda: 90 < rows(file)[0] < 160)
    assert rows(file)[2] == 1
    clock.advance("12h")
    await eventually(lambda: rows(file) == [0, 0, 0])


async def test_the_log_starts_afresh_under_constant_writes(start_worker, file):
    def restarts():
        with file.with_name(f"{file.name}-wal").open("rb") as log:
            return int.from_bytes(log.read(16)[12:])

    worker = await start_worker()
    before = restarts()
    async with asyncio.timeout(30):
        while restarts() == before:
            await worker.crawl(f"/{worker.counts['stores']}")
            await asyncio.sleep(0)
    assert await worker.remembers("/0")


async def test_a_damaged_file_is_emptied_and_used_again(start_worker, file):
    file.write_bytes(b"not a database " * 1000)
    worker = await start_worker()
    assert [await worker.crawl("/a") for _ in range(2)] == ["origin", "cache"]


async def test_a_file_that_cannot_be_opened_passes_requests_through_until_it_can(
    start_worker, file
):
    file.mkdir()
    worker = await start_worker()
    assert [await worker.crawl("/a") for _ in range(2)] == ["origin", "origin"]
    assert worker.counts["breaker_opened"] == 1
    file.rmdir()
    await worker.comes_to_remember("/a")
