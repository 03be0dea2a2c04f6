"""The browser's life: recycled, closed when idle, killed when frozen, and never left behind."""

import asyncio
import gc
import sys
import weakref
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE

import psutil
import pytest

from prerender_core.errors import OperatorError
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.browser import chromium, pool
from renderer.browser.pool import BrowserLostError
from renderer.engine import Engine
from tests.kit.browser import Studio, app
from tests.kit.processes import browser_processes, is_alive
from tests.kit.waiting import eventually


@asynccontextmanager
async def studio_with(origin, **renderer):
    origin.serve("/", "<h1>Mug</h1>")
    settings = LiveSettings(check_settings({"renderer": renderer}))
    async with Engine(settings) as engine:
        studio = Studio(engine, settings, origin)
        studio.configure(renderer=renderer)
        yield studio
    assert browser_processes() == []


async def all_gone(processes):
    assert processes
    await eventually(lambda: not any(map(is_alive, processes)))


def freeze(processes):
    frozen = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if "chrom" in process.name():
                process.suspend()
                frozen.append(process)
    return frozen


async def test_a_browser_frozen_just_before_it_is_recycled_is_killed(origin, monkeypatch):
    frozen, close = [], chromium.Chromium.close

    async def freezing_first(browser):
        frozen.extend([] if frozen else freeze(browser.processes()))
        await close(browser)

    monkeypatch.setattr(chromium.Chromium, "close", freezing_first)
    monkeypatch.setattr(chromium, "CLOSE_SECONDS", 0.5)
    async with studio_with(origin, recycle_after=2) as studio:
        await studio.render()
        await studio.render()
        assert (await studio.render()).text == "Mug"
        await all_gone(frozen)


async def test_what_playwright_kept_of_a_closed_browser_is_freed(origin, monkeypatch):
    browsers, launch = weakref.WeakSet(), chromium.launch

    async def noting(*arguments, **options):
        browsers.add(browser := await launch(*arguments, **options))
        return browser

    monkeypatch.setattr(chromium, "launch", noting)
    monkeypatch.setattr(pool, "CHECK_SECONDS", 0.05)
    gc.disable()  # in a renderer, it hardly ever looks at the oldest objects
    try:
        async with studio_with(origin, recycle_after=1) as studio:
            await studio.render()
            await eventually(lambda: not browsers)
    finally:
        gc.enable()


async def test_a_browser_that_freezes_under_a_render_is_not_the_pages_fault(origin, monkeypatch):
    monkeypatch.setattr(pool, "FROZEN_SECONDS", 0.5)
    monkeypatch.setattr(chromium, "CLOSE_SECONDS", 0.5)
    async with studio_with(origin, timeout="1s") as studio:
        render = asyncio.create_task(studio.show(app("window.prerenderReady = false"), "/waits"))
        await eventually(lambda: origin.hits("/waits"))
        frozen = freeze(browser_processes())
        with pytest.raises(BrowserLostError):
            await render
        await all_gone(frozen)


async def test_a_tab_that_crashes_fails_only_its_own_render(origin):
    async with studio_with(origin, timeout="1h") as studio:
        page = app("window.prerenderReady = false; fetch('/started')")
        render = asyncio.create_task(studio.show(page, "/waits"))
        await eventually(lambda: origin.hits("/started"))
        for process in browser_processes():
            if "--type=renderer" in " ".join(process.cmdline()):
                process.kill()
        assert (await render).kind == "page_error"
        assert (await studio.render()).text == "Mug"


@pytest.mark.parametrize("limit", [{"close_idle_after": "100ms"}, {"recycle_memory": "1MB"}])
async def test_an_idle_or_bloated_browser_is_closed_and_another_opens(origin, monkeypatch, limit):
    monkeypatch.setattr(pool, "CHECK_SECONDS", 0.2)
    async with studio_with(origin, **limit) as studio:
        await all_gone(browser_processes())
        assert (await studio.render()).text == "Mug"


async def start_renderer():
    """An engine in a process of its own, which stops at the end of its input."""
    program = """
import asyncio, sys
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.engine import Engine

async def main():
    async with Engine(LiveSettings(check_settings({}))):
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())"""
    renderer = await asyncio.create_subprocess_exec(
        sys.executable, "-uc", program, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    assert b"browser_started" in await renderer.stdout.readline()
    return renderer, browser_processes(renderer.pid)


async def test_nothing_outlives_a_renderer_that_is_killed():
    renderer, started = await start_renderer()
    renderer.kill()
    await all_gone(started)
    await renderer.communicate(b"")


async def test_a_driver_that_dies_leaves_no_traceback_and_no_files(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    renderer, started = await start_renderer()
    for process in started:
        process.kill()
    await all_gone(started)
    _, complaints = await renderer.communicate(b"")
    assert (renderer.returncode, complaints) == (0, b"")
    assert list(tmp_path.glob("playwright*")) == []


@pytest.mark.parametrize("browser", [None, "/no/such/browser", "/bin/false"])
async def test_a_missing_browser_is_one_line_that_names_the_fix(
    origin, monkeypatch, tmp_path, browser
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(OperatorError, match=r"^[^\n]*install chromium-headless-shell[^\n]*$"):
        async with studio_with(origin, browser=browser):
            pass
    assert browser_processes() == []


async def test_a_driver_that_dies_as_it_starts_is_not_the_pages_fault(origin, monkeypatch):
    monkeypatch.setenv("PLAYWRIGHT_NODEJS_PATH", "/bin/false")
    with pytest.raises(OperatorError, match="exited as it started"):
        async with studio_with(origin):
            pass
