from control.db import history
from control.model.decision import Outcome
from control.schedule import claims
from prerender_core.store.connection import StoreError
from protos.render_pb2 import Release, Renew
from tests.kit.control import TOKEN
from tests.kit.renderer import ScriptedRenderer, page
from tests.kit.waiting import eventually


async def test_a_job_is_pushed_when_work_is_filed_and_covers_every_device(control):
    renderer = await control.renderer()
    await control.visit("/a")
    job = await renderer.next_job()
    assert (job.url, job.devices) == (control.key("/a"), ["desktop", "mobile"])
    await renderer.finish(job, page())
    assert len((await control.reaches("/a", "fresh")).pages) == 2


async def test_a_renderer_holds_no_more_than_it_offered(control):
    renderer = await control.renderer(slots=2)
    await control.visit("/a", "/b", "/c")
    first, _ = await renderer.next_job(), await renderer.next_job()
    assert await control.states() == {"leased": 2, "due": 1}
    await renderer.finish(first, page())
    assert (await renderer.next_job()).url == control.key("/c")


async def test_a_broken_stream_returns_its_jobs_at_once(control):
    await control.visit("/a")
    doomed = await control.renderer()
    lost = await doomed.next_job()
    heir = await control.renderer()
    await doomed.crash()
    assert (await heir.next_job()).token > lost.token


async def test_a_renewed_lease_outlasts_a_silent_one(control, clock):
    await control.visit("/a", "/b")
    renderer = await control.renderer(slots=2)
    kept, _ = await renderer.next_job(), await renderer.next_job()
    clock.advance("20s")
    await renderer.send(renew=Renew(tokens=[kept.token]))

    async def renewed():
        return (await control.row("/a")).lease_until == clock.now() + 30

    await eventually(renewed)
    clock.advance("20s")
    await control.reaches("/b", "due")
    assert (await control.explain("/a")).state == "leased"


async def test_late_and_repeated_results_change_nothing(control, clock):
    await control.visit("/a")
    [late] = await control.claim()
    clock.advance("31s")
    await control.reaches("/a", "due")
    [current] = await control.claim()
    assert await control.deliver(late, page("late")) is Outcome.LOST
    assert await control.deliver(current, page("first")) is Outcome.RENDERED
    assert await control.deliver(current, page("again")) is Outcome.LOST
    assert (await control.admin("GetSnapshot", url="/a")).html == "first"


async def test_a_url_that_keeps_killing_renderers_is_backed_off_and_named(control):
    await control.visit("/killer")
    for _ in range(3):
        renderer = await control.renderer()
        await renderer.next_job()
        await renderer.crash()
    assert "renderer_lost" in (await control.reaches("/killer", "retrying")).reason
    assert (await control.status()).renderer_killers == [control.key("/killer")]
    assert await control.claim() == []


async def test_a_released_job_and_a_restart_blame_nobody(control):
    await control.visit("/a")
    async with ScriptedRenderer(control.plane.address, TOKEN) as renderer:
        await renderer.send(release=Release(tokens=[(await renderer.next_job()).token]))
        await renderer.next_job()
        await control.restart()
    assert (await control.reaches("/a", "due")).strikes == 0
    assert (await control.row("/a")).lost_leases == 0


async def test_a_result_naming_no_device_is_refused(control):
    await control.visit("/a")
    renderer = await control.renderer()
    await renderer.finish(await renderer.next_job())
    assert (await renderer.next_job()).url == control.key("/a")
    assert (await control.status()).counters["results_refused"] == 1
    assert (await control.explain("/a")).outcome == ""


async def test_the_killers_bystanders_are_not_blamed(control, clock):
    await control.visit("/a", "/killer", "/b", "/c")
    for _ in range(6):
        grants = await control.claim()
        if any("killer" in grant.key for grant in grants):
            await control.plane.store.write(claims.give_back, grants, "crash", blame=True)
        else:
            for grant in grants:
                await control.deliver(grant, page())
        clock.advance(0 if len(grants) == 4 else "10s")
    assert (await control.status()).renderer_killers == [control.key("/killer")]
    assert (await control.states())["fresh"] == 3


async def test_a_result_that_the_store_refuses_is_named_and_not_held_against_its_url(
    control, clock, monkeypatch
):
    def disk_is_full(tx):
        if any(event == "result" for event, _ in tx.events):
            raise StoreError("database or disk is full")

    monkeypatch.setattr(history, "note_events", disk_is_full)
    answer = await control.render("/a", page())
    assert (answer.outcome, answer.reason) == ("failed", "not_stored: database or disk is full")
    clock.advance(control.settings.current.render.lease)
    await control.reaches("/a", "due")
    assert (await control.row("/a")).lost_leases == 0
