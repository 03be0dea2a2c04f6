import asyncio
import time
from collections import Counter

import pytest

from proxy_addons.negative.breaker import FAILURES_TO_OPEN, Breaker

TIMEOUT = 0.02


async def hang():
    await asyncio.Event().wait()


async def slow():
    await asyncio.sleep(2 * TIMEOUT)
    return True


@pytest.fixture
def counts():
    return Counter()


@pytest.fixture
async def breaker(counts):
    breaker = Breaker(hang, lambda: TIMEOUT, lambda name: counts.update([name]))
    yield breaker
    await breaker.close()


async def test_one_stall_that_fails_many_requests_does_not_open_it(breaker, counts):
    assert await asyncio.gather(*(breaker.attempt(hang, TIMEOUT) for _ in range(50))) == [None] * 50
    assert counts == {"store_errors": 50}
    assert not breaker.is_open


async def test_slow_background_work_that_succeeds_does_not_keep_it_closed(breaker):
    for _ in range(FAILURES_TO_OPEN):
        assert await breaker.attempt(slow, timeout=30)
        assert await breaker.attempt(hang, TIMEOUT) is None
    assert breaker.is_open
    assert breaker.attempt(hang, TIMEOUT).done()


async def test_a_busy_worker_still_takes_an_answer_that_was_on_its_way(breaker, counts):
    async def answers_at_the_second_turn():
        for _ in range(2):
            await asyncio.sleep(0.001)
        return "answer"

    outcome = breaker.attempt(answers_at_the_second_turn, TIMEOUT)
    time.sleep(3 * TIMEOUT)  # noqa: ASYNC251 - as a burst of requests holds the loop
    assert (await outcome, counts) == ("answer", {})


async def test_the_store_is_not_blamed_when_a_request_had_no_time_left(breaker, counts):
    reply = asyncio.Event()
    assert await breaker.attempt(reply.wait, 0) is None
    reply.set()
    assert await breaker.attempt(slow, timeout=30)
    assert not counts
