import asyncio

import grpc
import pytest

from control.model.jobs import UNLISTED_SHARE, WANTED_SHARE, SlotShare, Urgency
from protos.edge_pb2 import Visit
from tests.kit.renderer import failure, gone, page
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually


async def start_waiting(control, *paths):
    waits = [asyncio.create_task(control.await_render(path, 600)) for path in paths]

    async def all_filed():
        rows = [await control.row(path) for path in paths]
        return all(row and row.wanted_until for row in rows)

    await eventually(all_filed)
    return waits


async def test_concurrent_misses_share_one_render(control):
    renderer = await control.renderer(slots=4)
    waits = await start_waiting(control, "/a", "/a", "/a")
    await renderer.finish(await renderer.next_job(), page())
    assert [answer.finished for answer in await asyncio.gather(*waits)] == [True] * 3
    assert await control.states() == {"fresh": 1}
    assert len(renderer.jobs) == 1


async def test_a_crawler_is_not_kept_waiting_for_nothing(control):
    assert (await control.await_render("/a")).reason == "no_renderer"
    await control.render("/a", failure())
    await control.render("/dead", gone(by_script=True))
    await control.admin("Pause")
    await control.renderer()
    reasons = [(await control.await_render(path)).reason for path in ("/a", "/dead", "/b")]
    assert reasons == ["backing_off", "suppressed", "paused"]
    assert (await control.explain("/b")).state == "due"


async def test_nor_for_renders_that_take_longer_than_it_has(control, clock):
    renderer = await control.renderer()
    await control.visit("/slow")
    job = await renderer.next_job()
    clock.advance("12s")
    await renderer.finish(job, page())
    await eventually(lambda: control.plane.dispatcher.fleet.room().slots)
    assert (await control.await_render("/a", 8)).reason == "busy"


async def test_a_wait_ends_at_its_deadline_and_the_render_goes_on(control):
    renderer = await control.renderer()
    assert (await control.await_render("/a", 0.05)).reason == "timeout"
    await renderer.finish(await renderer.next_job(), page())
    await control.reaches("/a", "fresh")


@pytest.mark.parametrize(("listed", "share"), [(True, 10), (False, 2)])
async def test_wanted_renders_lead_on_their_share_of_slots(control, origin, clock, listed, share):
    routine, wanted = [f"/routine/{n}" for n in range(30)], [f"/wanted/{n}" for n in range(15)]
    await list_urls(control, origin, *routine, *(wanted if listed else ()))
    clock.advance("1h")
    renderer = await control.renderer()
    await renderer.next_job()
    waits = await start_waiting(control, *wanted)
    await renderer.offer(20)
    jobs = [await renderer.next_job() for _ in range(19)]
    assert ["/wanted/" in job.url for job in jobs] == [True] * share + [False] * (19 - share)
    for wait in waits:
        wait.cancel()


@pytest.mark.parametrize(("fraction", "of_a_hundred"), [(WANTED_SHARE, 50), (UNLISTED_SHARE, 10)])
def test_a_share_holds_even_on_one_slot(fraction, of_a_hundred):
    share, granted = SlotShare(fraction, Urgency.WANTED), []
    for _ in range(100):
        granted.append(Urgency.WANTED if share.allowance(1, []) else Urgency.ROUTINE)
        share.charge(granted[-1:], others_due=True)
    assert granted.count(Urgency.WANTED) == of_a_hundred


async def test_visits_never_shorten_a_back_off(control):
    await control.render("/a", failure())
    due_at = (await control.row("/a")).due_at
    for kind in (Visit.KIND_MISSED, Visit.KIND_GONE, Visit.KIND_SEEN):
        await control.visit("/a", kind=kind)
    assert (await control.row("/a")).due_at == due_at


async def test_a_miss_reported_just_after_its_render_files_no_second(control, clock):
    await control.render("/a", page())
    await control.visit("/a")
    assert await control.states() == {"fresh": 1}
    clock.advance("1m")
    await control.visit("/a")
    assert await control.states() == {"due": 1}


async def test_render_now_waits_for_a_render_that_starts_after_it(control):
    await control.visit("/a")
    renderer = await control.renderer()
    early = await renderer.next_job()
    call = asyncio.create_task(control.admin("RenderNow", url="/a"))

    async def refiled():
        return (await control.row("/a")).refiled

    await eventually(refiled)
    await renderer.finish(early, page())
    await renderer.finish(await renderer.next_job(), gone())
    assert (await call).outcome == "suppressed"


@pytest.mark.parametrize("seen", [page(), failure(), gone()], ids=["page", "failure", "gone"])
async def test_another_device_is_a_one_off_that_leaves_the_row_alone(control, seen):
    await control.render("/a", page())
    before = await control.row("/a")
    await control.render("/a", device="tablet", tablet=seen)
    assert await control.row("/a") == before
    assert ((await control.read("/a", "tablet")).page is not None) == seen.HasField("snapshot")
    assert await control.claim() == []


async def test_render_now_says_so_when_rendering_is_paused(control):
    await control.admin("Pause")
    with pytest.raises(grpc.aio.AioRpcError, match="prerender resume"):
        await control.admin("RenderNow", url="/a")
    assert await control.states() == {"due": 1}
