"""The memory of `prerender up` after a render, with its browser open and once that has closed.

Run it as `python -m benchmarks.idle_memory`. PSS counts a library that processes share only once.
"""

import asyncio
import tempfile

import psutil

from prerender_cli.demo.shop import Shop
from tests.kit.system import System
from tests.kit.waiting import eventually

ROLES = 3


def report(moment, system):
    processes = [psutil.Process(system.process.pid), *system.descendants()]
    memory = [process.memory_full_info() for process in processes]
    pss, rss = sum(m.pss for m in memory) / 1e6, sum(m.rss for m in memory) / 1e6
    print(f"{moment}: {len(processes)} processes, PSS {pss:.0f} MB, summed RSS {rss:.0f} MB")


async def main(folder):
    soon = {"PRERENDER_RENDERER__CLOSE_IDLE_AFTER": "8s"}
    async with Shop() as shop, System.up(folder, shop.url, env=soon) as system:
        await system.admin("render", "/products/1")
        report("browser open", system)
        await eventually(lambda: len(system.descendants()) == ROLES, timeout=60)
        report("idle", system)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
