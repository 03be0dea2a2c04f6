import asyncio

from structlog.testing import capture_logs

from control import pacing
from prerender_core.store.connection import StoreError


async def test_a_fault_that_lasts_is_logged_once(clock, monkeypatch):
    monkeypatch.setattr(pacing, "RETRY_AFTER_FAULT", 0)
    faults, alarm = ["away", "away", "full", "full", None, "full"], pacing.Alarm(clock)

    async def step():
        if not faults:
            raise asyncio.CancelledError
        if fault := faults.pop(0):
            raise StoreError(fault)
        alarm.ring()
        return clock.now()

    with capture_logs() as logs:
        await asyncio.wait([asyncio.create_task(pacing.repeat("job", alarm, step))])
    assert [line["reason"] for line in logs] == ["away", "full", "full"]
