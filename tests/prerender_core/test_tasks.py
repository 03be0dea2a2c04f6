import asyncio

import pytest
from structlog.testing import capture_logs

from prerender_core import tasks
from prerender_core.tasks import Tasks, failing_jobs, in_background
from tests.kit.waiting import eventually


@pytest.fixture(autouse=True)
def quick_restarts(monkeypatch):
    monkeypatch.setattr(tasks, "RESTART_AFTER", 0)


async def test_a_job_that_raises_is_logged_once_restarted_and_reported():
    runs = []

    async def job():
        runs.append(1)
        if len(runs) < 4:
            raise KeyError("price")
        await asyncio.Future()

    with capture_logs() as logs:
        async with Tasks() as running:
            running.keep_running("prices", job)
            await eventually(lambda: len(runs) == 4)
            assert failing_jobs() == {"prices": "KeyError: 'price'"}
    assert [(line["event"], line["task"]) for line in logs] == [("task_failed", "prices")]
    assert failing_jobs() == {}


async def test_a_job_that_has_recovered_is_no_longer_reported(monkeypatch):
    monkeypatch.setattr(tasks, "RECOVERED_AFTER", 0)
    faults = [ValueError("once")]

    async def job():
        if faults:
            raise faults.pop()
        await asyncio.Future()

    async with Tasks() as running:
        running.keep_running("prices", job)
        assert not faults
        assert failing_jobs() == {}


async def test_work_that_cannot_be_restarted_stays_reported(monkeypatch):
    monkeypatch.setattr(tasks, "RECOVERED_AFTER", 0)

    async def work():
        raise ValueError("for good")

    async with in_background(work()):
        assert list(failing_jobs().values()) == ["ValueError: for good"]


async def test_a_single_task_that_raises_is_logged():
    async def work():
        raise ValueError("once")

    with capture_logs() as logs:
        async with Tasks() as running:
            running.start(work())
            await eventually(lambda: logs)
    assert logs[0]["reason"] == "once"
