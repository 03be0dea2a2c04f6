"""The renderers that render.py compares. Each is a tree of processes."""

import asyncio
import gzip
import json
import os
import signal
import socket
import subprocess
from collections import Counter
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import aiohttp
import psutil

from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.settings.pages import PageSettings
from renderer.browser.chromium import find_executable
from renderer.browser.profile import SCREENS, Profile
from tests.kit import npm
from tests.kit.control import TOKEN, Control
from tests.kit.system import PRERENDER
from tests.kit.waiting import eventually

PEER = Path(__file__).parent / "render_peer"


class Contender:
    def __init__(self, process):
        self._root = psutil.Process(process.pid)

    async def snapshots(self, url):
        """Render a URL, and return the HTML for each of this contender's devices."""
        raise NotImplementedError

    async def at_rest(self):
        """Wait for the end of whatever it does once for a new site."""

    def processes(self):
        return [self._root, *self._root.children(recursive=True)]

    def cpu_seconds(self):
        """By kind of process. One that has exited is counted with the parent that reaped it."""
        seconds = Counter()
        for process in self.processes():
            with suppress(psutil.Error):
                kind = "chromium" if "chrom" in process.name() else process.name()
                seconds[kind] += sum(process.cpu_times()[:4])
        return seconds

    def megabytes(self):
        total = 0
        for process in self.processes():
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total / 1e6


class OurRenderer(Contender):
    def __init__(self, process, control):
        super().__init__(process)
        self._control = control

    async def snapshots(self, url):
        await self._control.admin("RenderNow", url=url)
        devices = self._control.settings.current.devices.default
        pages = [(await self._control.read(url, device)).page for device in devices]
        return [gzip.decompress(page.gzip).decode() if page else "" for page in pages]

    async def at_rest(self):
        async def has_experimented():
            return not (await self._control.status()).templates_untried

        await eventually(has_experimented, timeout=600)


class NpmRenderer(Contender):
    def __init__(self, process, session, device="desktop"):
        super().__init__(process)
        self._session = session
        screen = SCREENS[device]
        agent = Profile.of("", device, PageSettings()).context_options("140")["user_agent"]
        self._options = {"width": screen.width, "height": screen.height, "userAgent": agent}

    def on(self, device):
        """Return the same server, as asked for another device."""
        return NpmRenderer(self._root, self._session, device)

    async def snapshots(self, url):
        while True:
            with suppress(aiohttp.ClientConnectorError):
                async with self._session.get("/render", params={"url": url, **self._options}) as it:
                    if it.status != 503:  # still starting
                        return [await it.text()]
            await asyncio.sleep(0.2)


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0, **options)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@asynccontextmanager
async def ours(folder, origins, devices, slots, executable=PRERENDER):
    """`prerender renderer`, on the real stream of a control plane in this process."""
    folder.mkdir()
    tree = {
        "sites": [{"url": origin, "origin": origin} for origin in origins],
        "devices": {"default": devices},
        "renderer": {"slots": slots},
        "data": str(folder),
    }
    if executable == PRERENDER:
        # This only leaves out the page loads that prove patches, which would lengthen the warm-up.
        tree["serve"] = {"patch": False}
    async with Control(SYSTEM_CLOCK, **tree) as control:
        config = folder / "settings.json"
        config.write_text(json.dumps(tree | {"control": control.tree["control"]}))
        command = [executable, "renderer", "--config", config]
        with running(command, env=os.environ | {"PRERENDER_TOKEN": TOKEN}) as process:
            await eventually(lambda: control.plane.dispatcher.fleet.renderers)
            yield OurRenderer(process, control)


@asynccontextmanager
async def peer():
    """`prerender` from npm."""
    npm.install(PEER)
    port = free_port()
    command = ["node", "server.js", find_executable(None), str(port), str(free_port())]
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
        with running(command, cwd=PEER) as process:
            yield NpmRenderer(process, session)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
