"""The two renderers of render.py, each a tree of processes with a `render(url)` that gives HTML."""

import asyncio
import gzip
import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import aiohttp
import psutil

from prerender_core.clock import SYSTEM_CLOCK
from renderer.browser.chromium import find_executable
from tests.kit import npm
from tests.kit.control import TOKEN, Control
from tests.kit.waiting import eventually

PEER = Path(__file__).parent / "render_peer"


class Contender:
    def __init__(self, name, process, render):
        self.name = name
        self.render = render
        self._root = psutil.Process(process.pid)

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


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0, **options)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@asynccontextmanager
async def ours(folder, origins, slots):
    """`prerender renderer`, on the real stream of a control plane in this process."""
    tree = {
        "sites": [{"url": origin, "origin": origin} for origin in origins],
        "devices": {"default": ["desktop"]},
        "renderer": {"slots": slots},
        "data": str(folder),
    }
    async with Control(SYSTEM_CLOCK, **tree) as control:

        async def render(url):
            await control.admin("RenderNow", url=url)
            page = (await control.read(url)).page
            return gzip.decompress(page.gzip).decode() if page else ""

        config = folder / "settings.json"
        config.write_text(json.dumps(control.tree))
        command = [Path(sys.executable).with_name("prerender"), "renderer", "--config", config]
        with running(command, env=os.environ | {"PRERENDER_TOKEN": TOKEN}) as process:
            await eventually(lambda: control.plane.dispatcher.fleet.renderers)
            yield Contender("prerender-proxy", process, render)


@asynccontextmanager
async def peer():
    """`prerender` from npm."""
    npm.install(PEER)
    port = free_port()
    command = ["node", "server.js", find_executable(None), str(port), str(free_port())]
    async with aiohttp.ClientSession() as session:

        async def render(url):
            while True:
                with suppress(aiohttp.ClientConnectorError):
                    async with session.get(f"http://127.0.0.1:{port}/{url}") as answer:
                        if answer.status != 503:  # still starting
                            return await answer.text()
                await asyncio.sleep(0.2)

        with running(command, cwd=PEER) as process:
            yield Contender("prerender (npm)", process, render)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
