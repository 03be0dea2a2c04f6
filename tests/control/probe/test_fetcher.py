import asyncio
import socket

import pytest

from control.probe.fetcher import (
    Fetcher,
    NotAskedError,
    ProbeError,
    ProbeReply,
    UrgentTerms,
    retry_after,
    sending_through,
)
from prerender_core.egress import Upstreams
from prerender_core.inputs.requests import PageRequest
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from tests.kit.clock import START, FakeClock

SITE = {"origin": "http://127.0.0.1:1", "site": "https://shop.example"}
OURS = PageRequest("GET", "https://shop.example/api", {})
THEIRS = PageRequest("GET", "https://search.example/query", {})


class HastyClock(FakeClock):
    async def sleep(self, seconds):
        self.advance(seconds + 1e-6)
        await asyncio.sleep(0)


async def moments(requests, answer, at_once=1):
    """When each request reached an origin that gives `answer(n)`, at the default rate."""
    clock, sent = HastyClock(), []

    async def send(request, timeout):
        sent.append(clock.now() - START)
        return answer(len(sent))

    fetcher = Fetcher(send, LiveSettings(check_settings(SITE)), clock)
    for _ in range(requests // at_once):
        await asyncio.gather(*(fetcher.fetch(OURS) for _ in range(at_once)))
    return sent


async def test_requests_keep_to_the_rate_however_many_wait():
    sent = await moments(100, lambda _: ProbeReply(200), at_once=20)
    assert sent[-1] == pytest.approx(9.9, abs=0.1)


@pytest.mark.parametrize("status", [429, 500])
async def test_an_origin_in_trouble_is_asked_more_slowly_until_it_recovers(status):
    sent = await moments(200, lambda n: ProbeReply(status if n <= 30 else 200))
    assert sent[29] - sent[28] >= 0.39
    assert sent[-1] - sent[-2] == pytest.approx(0.1, abs=0.01)


async def test_retry_after_holds_every_request_and_the_refused_one_is_repeated():
    sent = await moments(
        2,
        lambda n: ProbeReply(503, headers=(("retry-after", "120"),)) if n == 1 else ProbeReply(200),
    )
    assert len(sent) == 3
    assert sent[1] >= 120


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Fri, 15 Jan 2027 08:01:00 GMT", 60), ("9" * 400, 3600), ("soon", 0)],
    ids=["seconds", "date", "absurd", "nonsense"],
)
def test_retry_after(header, seconds):
    assert retry_after(header, START) == seconds


async def test_an_origin_that_is_down_is_said_to_be():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        settings = LiveSettings(check_settings({"origin": origin}))
        async with Upstreams(settings) as client:
            fetcher = Fetcher(sending_through(client), settings, HastyClock())
            with pytest.raises(ProbeError, match="connection refused"):
                await fetcher.fetch(PageRequest("GET", f"{origin}/api", {}))


def fetcher_for(clock, **probe):
    """Returns the fetcher, and the list to which it adds each request that it sends."""
    sent = []

    async def send(request, timeout):
        sent.append(request)
        return ProbeReply(200)

    return Fetcher(send, LiveSettings(check_settings(SITE | {"probe": probe})), clock), sent


async def test_each_host_has_its_own_rate_and_its_own_count():
    clock = HastyClock()
    fetcher, _ = fetcher_for(clock, host_rates={"search.example": 1})
    for request in [THEIRS, OURS] * 5:
        await fetcher.fetch(request)
    assert clock.now() - START == pytest.approx(4, abs=0.1)
    assert fetcher.take_counts() == {"shop.example": 5, "search.example": 5}


async def test_a_clock_that_is_set_back_holds_no_request():
    clock = HastyClock()
    fetcher, _ = fetcher_for(clock)
    await fetcher.fetch(OURS)
    clock.advance(-86_400)
    await fetcher.fetch(OURS)
    assert clock.now() - (START - 86_400) <= 0.11


async def test_urgent_requests_go_at_once_until_the_rate_is_spent():
    fetcher, sent = fetcher_for(FakeClock())
    terms = UrgentTerms(max_wait=0)
    with pytest.raises(NotAskedError, match="not first-party"):
        await fetcher.fetch(THEIRS, terms)
    for _ in range(11):
        await fetcher.fetch(OURS, terms)
    with pytest.raises(NotAskedError, match="is spent"):
        await fetcher.fetch(OURS, terms)
    assert sent == [OURS] * 11


async def test_a_flood_of_urgent_requests_neither_starves_a_pass_nor_raises_the_rate():
    clock, routine = FakeClock(), OURS._replace(body=b"a pass")
    fetcher, sent = fetcher_for(clock)
    tasks = [asyncio.create_task(fetcher.fetch(routine)) for _ in range(300)]
    for _ in range(1000):
        tasks.append(asyncio.create_task(fetcher.fetch(OURS, UrgentTerms())))
        clock.advance(0.02)
        for _ in range(4):
            await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert 195 <= len(sent) <= 212
    assert sent.count(routine) == pytest.approx(len(sent) / 5, abs=4)
