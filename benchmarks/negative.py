"""What a healthy, a slow, a frozen and a dead Redis cost a crawler, timed at the client.

    python -m benchmarks.negative

It runs `prerender control`, `prerender proxy` and Redis as processes, with an origin that answers
404 at once. It fails if Redis ever adds more than 50 ms, or if a burst makes a lookup time out.
"""

import asyncio
import itertools
import json
import signal
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from statistics import median

from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import GOOGLEBOT, Wire
from tests.kit.services import RedisServer, free_port
from tests.kit.system import System

MOST_ADDED_MS = 50
IN_A_ROW = 200
AT_ONCE = 200
BURSTS = 10
FAULTS = 5
SLOW_SECONDS = 0.03  # one reply fits in the timeout, but a lookup and a write do not
REMEMBERED = "hit; detail=negative"


class Crawler:
    def __init__(self, wires: list[Wire]) -> None:
        self._wires = wires
        self._numbers = itertools.count()

    def new_paths(self, count: int) -> list[str]:
        return [f"/dead/{next(self._numbers)}" for _ in range(count)]

    async def in_a_row(self, paths: list[str], agent: str = GOOGLEBOT) -> list[float]:
        """Milliseconds for each."""
        times = []
        for path in paths:
            began = time.perf_counter()
            assert (await self._wires[0].ask(path, agent=agent)).status == 404
            times.append((time.perf_counter() - began) * 1000)
        return times

    async def remembered(self, paths: list[str]) -> int:
        """Asks for all of them at once."""
        asks = (wire.ask(p, agent=GOOGLEBOT) for wire, p in zip(self._wires, paths, strict=False))
        return sum(reply.cache_status == REMEMBERED for reply in await asyncio.gather(*asks))

    async def seconds_to_recover(self) -> float:
        began, paths = time.monotonic(), self.new_paths(1)
        while not await self.remembered(paths):
            assert time.monotonic() - began < 30, "the cache did not come back"
            await asyncio.sleep(0.01)
        return time.monotonic() - began


async def start(stack: AsyncExitStack, redis_url: str) -> tuple[System, Crawler]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    origin = await stack.enter_async_context(ScriptedOrigin())
    port = free_port()
    settings = {
        "origin": origin.url,
        "proxy": {"listen": f"127.0.0.1:{port}"},
        "control": {"listen": f"127.0.0.1:{free_port()}"},
        "console": {"listen": None},
        "negative": {"replicate": True},
        "redis": {"url": redis_url},
    }
    (folder / "settings.yaml").write_text(json.dumps(settings))
    for role in ("control", "proxy"):
        system = await stack.enter_async_context(System(folder, role, "--config", "settings.yaml"))
    wires = [Wire(*await asyncio.open_connection("127.0.0.1", port)) for _ in range(AT_ONCE)]
    for wire in wires:
        stack.callback(wire.close)
    return system, Crawler(wires)


async def slowed(stack: AsyncExitStack, redis: RedisServer) -> str:
    """The URL of a relay that holds each reply back for SLOW_SECONDS."""

    async def copy(source: asyncio.StreamReader, to: asyncio.StreamWriter, delay: float) -> None:
        with closing(to), suppress(ConnectionError):
            while data := await source.read(1 << 16):
                await asyncio.sleep(delay)
                to.write(data)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, commands = await asyncio.open_connection("127.0.0.1", redis.port)
        await asyncio.gather(copy(reader, commands, 0), copy(replies, writer, SLOW_SECONDS))

    server = await stack.enter_async_context(await asyncio.start_server(relay, "127.0.0.1", 0))
    return f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def measure_bursts(crawler: Crawler, proxy: System) -> bool:
    answered = 0
    for _ in range(BURSTS):
        paths = crawler.new_paths(AT_ONCE)
        await crawler.remembered(paths)
        answered += await crawler.remembered(paths)
    opened = len(proxy.events("negative_store_unavailable"))
    print(
        f"{BURSTS} bursts of {AT_ONCE} new URLs, each sent twice: {answered:,} of "
        f"{BURSTS * AT_ONCE:,} repeats answered from Redis; the breaker opened {opened} times"
    )
    return answered == BURSTS * AT_ONCE and not opened


async def measure_fault(crawler: Crawler, redis: RedisServer, fault: str, plain: float) -> bool:
    times, recoveries = [], []
    for _ in range(FAULTS):
        redis.process.send_signal(signal.SIGSTOP) if fault == "frozen" else redis.stop()
        times += await crawler.in_a_row(crawler.new_paths(IN_A_ROW))
        redis.process.send_signal(signal.SIGCONT) if fault == "frozen" else redis.start()
        recoveries.append(await crawler.seconds_to_recover())
    waited = sum(ms > MOST_ADDED_MS / 2 for ms in times) / FAULTS
    print(
        f"Redis {fault}, {FAULTS} times: median {median(times):.2f} ms, at worst "
        f"{max(times) - plain:.1f} ms added; {waited:g} requests waited each time; "
        f"answering again within {max(recoveries):.1f} s"
    )
    return max(times) - plain <= MOST_ADDED_MS


async def measure_slowness(redis: RedisServer, plain: float) -> bool:
    async with AsyncExitStack() as stack:
        _, crawler = await start(stack, await slowed(stack, redis))
        times = await crawler.in_a_row([f"/slow/{n}" for n in range(IN_A_ROW // 4)])
    print(
        f"Redis {SLOW_SECONDS * 1000:g} ms away: median {median(times):.2f} ms, "
        f"at worst {max(times) - plain:.1f} ms added"
    )
    return max(times) - plain <= MOST_ADDED_MS


async def main() -> bool:
    async with AsyncExitStack() as stack:
        redis = stack.enter_context(RedisServer())
        proxy, crawler = await start(stack, redis.url)
        await crawler.seconds_to_recover()
        paths = crawler.new_paths(IN_A_ROW)
        plain = median(await crawler.in_a_row(paths, agent="Mozilla/5.0"))
        stored, answered = [median(await crawler.in_a_row(paths)) for _ in range(2)]
        print(
            f"Healthy, median: {plain:.2f} ms for a person, {stored:.2f} ms for a crawler's first "
            f"404, {answered:.2f} ms for a remembered one"
        )
        met = [await measure_bursts(crawler, proxy)]
        met += [await measure_fault(crawler, redis, fault, plain) for fault in ("frozen", "dead")]
        met.append(await measure_slowness(redis, plain))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else "a bound was missed")
