import asyncio

import pytest
from aiohttp import web

from control.db import notes
from control.singletons import LeaseLostError
from tests.kit.sitemaps import index, urlset
from tests.kit.waiting import eventually

BACKGROUND_JOBS = {"housekeeping", "probe", "pruning", "sitemap_refresh"}


def fences(sql):
    held = sql("SELECT job, fence FROM job_leases WHERE until > 0")
    return {job: fence for job, fence in held if job in BACKGROUND_JOBS}


async def test_a_job_waits_for_its_turn_on_another_plane(a, b):
    async def second_turn():
        async with b.plane.singletons.alone("job"):
            return await b.plane.store.read(notes.get, "first")

    async with a.plane.singletons.alone("job"):
        second = asyncio.create_task(second_turn())
        assert await b.plane.singletons.is_running("job")
        await asyncio.wait([second], timeout=0.6)
        await a.plane.store.write(notes.put, "first", "done")
    assert await second == "done"


async def test_a_job_that_was_taken_over_writes_nothing(a, sql):
    async with a.plane.singletons.alone("job"):
        a.plane.singletons._held.clear()  # as if it were frozen, and so heard nothing
        sql("UPDATE job_leases SET fence = DEFAULT WHERE job = 'job'")
        with pytest.raises(LeaseLostError):
            await asyncio.create_task(a.plane.store.write(notes.put, "late", "x"))
        with pytest.raises(LeaseLostError):
            await a.plane.singletons.alone("a job within it").__aenter__()
    assert not await a.plane.store.read(notes.get, "late")


async def test_a_job_that_was_taken_over_is_stopped(a, sql):
    async def job():
        async with a.plane.singletons.alone("job"):
            sql("UPDATE job_leases SET fence = DEFAULT WHERE job = 'job'")
            await asyncio.Event().wait()

    with pytest.raises(LeaseLostError):
        await asyncio.wait_for(job(), 30)


async def test_a_lease_outlasts_its_term_while_its_holder_lives(start_control, sql):
    a = await start_control(control={"failover_after": "2500ms"})
    before = await eventually(lambda: fences(sql).keys() == BACKGROUND_JOBS and fences(sql))
    await start_control()
    await asyncio.sleep(3)
    assert fences(sql) == before
    await a.restart()
    await eventually(lambda: all(fences(sql).get(job, 0) > before[job] for job in BACKGROUND_JOBS))


async def test_a_sitemap_is_read_by_one_plane_and_finished_by_another(start_control, origin):
    stuck = asyncio.Event()

    async def second_file(_):
        if origin.hits("/2.xml") == 1:
            stuck.set()
            await asyncio.Event().wait()
        return web.Response(text=urlset("/b"))

    origin.serve("/s.xml", index("/1.xml", "/2.xml"))
    origin.serve("/1.xml", urlset("/a"))
    origin.handle("/2.xml", second_file)
    a = await start_control(sitemaps={"urls": ["/s.xml"]})
    await stuck.wait()
    b = await start_control(sitemaps={"urls": ["/s.xml"]})
    await asyncio.sleep(0.6)
    assert origin.hits("/2.xml") == 1
    await a.__aexit__()

    async def is_finished():
        b.clock.advance("1m")  # it may have looked just before the first let go of its walk
        return await b.row("/b")

    await eventually(is_finished)
    assert [origin.hits(file) for file in ("/s.xml", "/1.xml", "/2.xml")] == [1, 1, 2]
