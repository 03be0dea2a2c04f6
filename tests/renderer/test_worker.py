"""The renderer as a role, on the real stream of a real control plane."""

import asyncio
import gzip

import pytest
from aiohttp import web

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.worker import RendererWorker
from tests.kit.browser import app
from tests.kit.control import TOKEN, Control
from tests.kit.processes import browser_processes
from tests.kit.waiting import eventually


@pytest.fixture
async def plane(origin, tmp_path):
    origin.serve("*", app("show('Blue mug')"))
    tree = {"origin": origin.url, "data": tmp_path, "render": {"lease": "1s"}}
    async with Control(SYSTEM_CLOCK, **tree, renderer={"slots": 2}) as control:
        yield control


def worker_of(plane):
    return RendererWorker(LiveSettings(check_settings(plane.tree)), token=TOKEN)


def offered(plane):
    return [renderer.offered for renderer in plane.plane.dispatcher.fleet.renderers]


def hold(origin, path):
    """The page is not served until the event that this returns is set."""
    released = asyncio.Event()

    async def answer(_):
        await released.wait()
        return web.Response(text="<h1>Held mug</h1>", content_type="text/html")

    origin.handle(path, answer)
    return released


async def test_every_device_is_rendered_also_after_the_control_plane_restarts(plane):
    async with worker_of(plane) as worker:
        await worker.wait_connected()
        await plane.restart()
        await plane.channel.channel_ready()  # it shares a back-off with the worker, in one process
        assert (await plane.admin("RenderNow", url="/mug")).outcome == "rendered"
    assert all([(await plane.read("/mug", device)).page for device in ("desktop", "mobile")])


async def test_draining_takes_no_more_jobs_and_finishes_one_that_outlasts_its_lease(plane, origin):
    released = hold(origin, "/held")
    worker = await worker_of(plane).__aenter__()
    render = asyncio.create_task(plane.admin("RenderNow", url="/held"))
    await eventually(lambda: origin.hits("/held") == 2)
    draining = asyncio.create_task(worker.__aexit__())
    await eventually(lambda: offered(plane) == [0])
    asyncio.get_running_loop().call_later(1.5, released.set)
    assert (await render).outcome == "rendered"
    await draining
    assert origin.hits("/held") == 2
    assert browser_processes() == []


async def test_a_host_that_pushes_back_gets_no_jobs_for_as_long_as_it_asks(plane, origin):
    origin.serve("/busy", app("await fetch('/api'); show('Mug')"))
    origin.serve("/api", {}, status=429, headers={"Retry-After": "2"})
    async with worker_of(plane):
        await plane.admin("RenderNow", url="/busy")
        assert offered(plane) == [0]
        await eventually(lambda: offered(plane) == [2])


async def test_a_job_whose_browser_dies_is_released_and_not_blamed(plane, origin):
    released = hold(origin, "/held")
    async with worker_of(plane):
        render = asyncio.create_task(plane.admin("RenderNow", url="/held"))
        await eventually(lambda: origin.hits("/held") == 2)
        for process in browser_processes():
            process.kill()
        released.set()
        assert (await render).outcome == "rendered"


async def test_devices_share_one_page_load_until_a_sample_differs(plane, origin, monkeypatch):
    monkeypatch.setattr("control.model.sharing.ALIKE_URLS", 2)
    monkeypatch.setattr("renderer.sharing.SAMPLE_EVERY", 2)
    origin.serve("*", app("show((await get('/api')).text + ' ' + location.pathname)"))
    for_phones = []

    async def api(request):
        is_phone = "Mobile" in request.headers["User-Agent"]
        return web.json_response({"text": for_phones.pop() if is_phone and for_phones else "Mugs"})

    async def loads(n):
        assert (await plane.admin("RenderNow", url=f"/{n}")).outcome == "rendered"
        return origin.hits(f"/{n}")

    async def on_a_phone(n):
        page = (await plane.read(f"/{n}", "mobile")).page
        return page and gzip.decompress(page.gzip).decode()

    origin.handle("/api", api)
    async with worker_of(plane):
        assert [await loads(n) for n in range(3)] == [2, 2, 1]
        assert "Mugs /2" in await on_a_phone(2)
        for_phones.append("Once")
        assert [await loads(n) for n in (3, 4)] == [4, 1]
        for_phones += ["Phones"] * 100
        assert await loads(5) == 4

        async def is_recalled():
            return all(["Phones" in (await on_a_phone(n) or "") for n in range(6)])

        await eventually(is_recalled)
