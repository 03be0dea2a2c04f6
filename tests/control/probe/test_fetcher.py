import asyncio
import socket

import pytest

from control.probe.answers import ProbeError, Reply, Request
from control.probe.fetcher import Fetcher, retry_after, sending_through
from prerender_core.origin_client import OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.settings.schema import Settings
from tests.kit.clock import START, FakeClock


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

    fetcher = Fetcher(send, LiveSettings(Settings()), clock)
    for _ in range(requests // at_once):
        await asyncio.gather(*(fetcher.fetch(Request("GET", "/", {})) for _ in range(at_once)))
    return sent


async def test_requests_keep_to_the_rate_however_many_wait():
    sent = await moments(100, lambda _: Reply(200), at_once=20)
    assert sent[-1] == pytest.approx(9.9, abs=0.1)


@pytest.mark.parametrize("status", [429, 500])
async def test_an_origin_in_trouble_is_asked_more_slowly_until_it_recovers(status):
    sent = await moments(200, lambda n: Reply(status if n <= 30 else 200))
    assert sent[29] - sent[28] >= 0.39
    assert sent[-1] - sent[-2] == pytest.approx(0.1, abs=0.01)


async def test_retry_after_holds_every_request_and_the_refused_one_is_repeated():
    sent = await moments(2, lambda n: Reply(503, retry_after="120") if n == 1 else Reply(200))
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
        async with OriginClient(settings) as client:
            fetcher = Fetcher(sending_through(client), settings, HastyClock())
            with pytest.raises(ProbeError, match="connection refused"):
                await fetcher.fetch(Request("GET", f"{origin}/api", {}))
