"""`prerender up` keeps its roles running, and takes them all with it."""

import asyncio
import os
import signal

import aiohttp
from aiohttp import web

from tests.kit.origin import SHELL
from tests.kit.services import free_port
from tests.kit.system import ANY_PORTS, PERSON, System, is_running, prerender
from tests.kit.waiting import eventually


async def test_every_killed_role_comes_back(system):
    browser_and_all = system.descendants()
    for (pid,) in system.ready["pids"].values():
        os.kill(pid, signal.SIGKILL)

    # The port stays open, so a request made in the gap waits for the next worker.
    await system.logged("role_died", name="proxy")
    assert (await system.get("/", PERSON)).status == 200
    for role in ("control", "proxy", "renderer"):
        await system.logged("role_restarted", name=role)
    assert (await system.admin("render", "/products/1"))["outcome"] == "rendered"
    assert (await system.get("/products/1")).cache_status == "prerender; hit"
    assert not any(map(is_running, browser_and_all))


async def test_sigterm_finishes_the_request_in_flight_and_leaves_nothing(origin, tmp_path):
    may_answer = asyncio.Event()

    async def slowly(_):
        await may_answer.wait()
        return web.Response(text="at last")

    origin.handle("/slow", slowly)
    async with System.up(tmp_path, origin.url) as system:
        request = asyncio.create_task(system.get("/slow", PERSON))
        await eventually(lambda: origin.hits("/slow"))
        everything = system.descendants()
        stopping = asyncio.create_task(system.stop())
        await system.logged("stopping")
        may_answer.set()

        assert (await request).text == "at last"
        assert await stopping == 0
        assert not any(map(is_running, everything))
        assert system.errors == []


async def test_a_folder_has_one_supervisor_whose_death_leaves_nothing(system, shop, tmp_path):
    second = await prerender("up", "--origin", shop.url, *ANY_PORTS, cwd=tmp_path)
    assert f"in use by another prerender (pid {system.process.pid})" in second.complaint

    await system.admin("render", "/")
    everything = system.descendants()
    await system.stop(signal.SIGKILL)
    await eventually(lambda: not any(map(is_running, everything)))


async def test_people_are_served_while_the_store_cannot_be_opened(shop, tmp_path):
    store = tmp_path / "store.sqlite"
    store.write_text("not a database" * 100)
    up = System.up(tmp_path, shop.url, "--data", tmp_path, awaited="passing_through")
    async with up as system:
        assert "store.sqlite" in system.ready["reason"]
        assert (await system.get("/", PERSON)).status == 200
        assert (await system.get("/products/1")).status == 200
        await system.logged("role_failed_to_start", name="control")
        assert not system.events("ready")

        store.unlink()
        await system.logged("ready")

        async def is_rendered():
            return shop.catalogue[1].name in (await system.get("/products/1")).text

        await eventually(is_rendered, timeout=90)


async def test_sighup_replaces_the_workers_without_dropping_a_request(shop, tmp_path):
    arguments = ("--origin", shop.url, "--listen", "127.0.0.1:0", "--control", free_port())
    async with System(tmp_path, "proxy", *arguments, "--workers", 2) as proxy:
        old_workers = proxy.descendants()

        async def keep_asking():
            statuses = []
            while not (proxy.events("workers_restarted") or proxy.events("role_failed_to_start")):
                statuses.append((await proxy.get("/", PERSON)).status)
                await asyncio.sleep(0.005)
            return statuses

        proxy.process.send_signal(signal.SIGHUP)
        async with asyncio.timeout(150):  # before pytest's own, so that the log is shown
            answers = await asyncio.gather(*(keep_asking() for _ in range(4)))

        assert not proxy.events("role_failed_to_start")
        assert {status for statuses in answers for status in statuses} == {200}
        assert (len(old_workers), len(proxy.descendants())) == (2, 2)
        assert not any(map(is_running, old_workers))
        assert not proxy.events("role_died")


async def test_traffic_goes_on_while_nobody_reads_the_log(origin, tmp_path):
    origin.serve("*")
    path, requests = "/aisle" * 280, 6000  # more than the pipes and the log's buffer hold
    arguments = ("--origin", origin.url, "--listen", "127.0.0.1:0", "--control", free_port())
    async with System(tmp_path, "proxy", *arguments) as proxy:
        stdout = proxy.process._transport.get_pipe_transport(1)
        stdout.pause_reading()
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session:
                for _ in range(requests):
                    async with session.get(f"http://{proxy.ready['listen']}{path}") as answer:
                        assert (answer.status, await answer.text()) == (200, SHELL)
        finally:
            stdout.resume_reading()
        await proxy.logged("log_lines_dropped", role="proxy")
    dropped = sum(event["lines"] for event in proxy.events("log_lines_dropped"))
    assert len(proxy.events("request")) < requests <= len(proxy.events("request")) + dropped
