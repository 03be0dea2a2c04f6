"""Any control plane can take any call."""

import asyncio
from collections import Counter

import pytest

from control.schedule import demand
from prerender_core.rpc import bearer
from protos.service_pb2 import Picture, Shot
from protos.service_pb2_grpc import CameraStub, ManagementStub
from tests.kit.control import TOKEN
from tests.kit.renderer import page
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually


async def has_renderers(control):
    return (await control.status()).renderers


async def test_a_crawler_waiting_on_one_hears_of_a_result_delivered_to_another(a, b):
    await a.renderer(name="on a", script=lambda job, device: page())
    await eventually(lambda: b.plane.dispatcher.fleet.everywhere().slots)
    assert [renderer.name for renderer in await has_renderers(b)] == ["on a"]
    # The clock stands still, so only word from b can have woken a's dispatcher.
    answer = await b.await_render("/new")
    assert (answer.finished, answer.reason) == (True, "rendered")


async def test_nobody_waits_once_the_only_plane_with_renderers_has_left(a, b):
    await a.renderer()
    await eventually(lambda: has_renderers(b))
    await a.restart()
    await eventually(lambda: not b.plane.dispatcher.fleet.everywhere().slots)
    assert (await b.await_render("/new")).reason == "no_renderer"


@pytest.mark.parametrize("device", ["", "tablet"])
@pytest.mark.parametrize("word_arrives", [True, False])
async def test_render_now_returns_whether_or_not_word_arrives(
    a, b, monkeypatch, device, word_arrives
):
    monkeypatch.setattr(demand, "ASK_THE_STORE_EVERY", 600 if word_arrives else 0.05)
    if not word_arrives:
        a.plane.dispatcher.waiters.on_end.clear()
    await a.renderer(script=lambda job, device: page())
    assert (await b.admin("RenderNow", url="/p", device=device)).outcome == "rendered"


async def test_a_revalidate_or_a_render_now_keeps_the_mark_set_by_another(a, b):
    await a.render("/p", page())
    await a.mark_changed("/p")
    await b.admin("Revalidate", url="/p")
    asking = asyncio.create_task(b.admin("RenderNow", url="/p"))
    await eventually(lambda: b.plane.dispatcher.waiters.keys)
    assert (await b.explain("/p")).changed
    await a.renderer(script=lambda job, device: page())
    assert (await asking).outcome == "rendered"
    assert not (await b.explain("/p")).changed


async def test_a_change_on_one_voids_the_render_in_flight_on_another(a, b):
    await a.visit("/p")
    [grant] = await a.claim()
    await b.mark_changed("/p")
    assert await a.deliver(grant, page()) == "superseded"
    assert (await b.read("/p")).page is None


async def test_two_planes_never_grant_one_url_twice(a, b, origin):
    await list_urls(a, origin, *(f"/{n}" for n in range(120)))
    claims = await asyncio.gather(*(control.claim(3) for control in (a, b) * 25))
    grants = [grant for claimed in claims for grant in claimed]
    assert set(Counter(grant.key for grant in grants).values()) == {1}
    assert sorted(grant.token for grant in grants) == list(range(1, 121))


async def test_the_discovery_rate_is_shared(start_control):
    planes = [await start_control(discovery={"per_minute": 6}) for _ in range(2)]
    await eventually(lambda: all(control.plane.dispatcher.fleet.elsewhere for control in planes))
    for number, control in enumerate(planes):
        await control.visit(*(f"/{number}/{n}" for n in range(10)))
    assert (await planes[0].status()).total == 6


async def test_a_plane_with_no_renderer_has_another_take_its_screenshots(a, b, sql):
    await a.renderer()
    camera = CameraStub(a.channel).Work(metadata=bearer(TOKEN))
    await eventually(lambda: has_renderers(b))
    await eventually(lambda: a.plane.screenshots.cameras)
    asked = ManagementStub(b.channel).TakeScreenshot(Shot(url=b.key("/p")), metadata=bearer(TOKEN))
    assert (await camera.read()).url == b.key("/p")
    await camera.write(Picture(image=b"png"))
    assert (await asked).image == b"png"
    assert sql("SELECT count(*) FROM screenshots").fetchone() == (0,)
