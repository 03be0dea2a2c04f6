import asyncio
import time

from prerender_core.loop_lag import LoopLagMonitor, summarise
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from tests.kit.waiting import eventually


def timing(**changes):
    return check_settings({"loop_lag": {"sample_every": "1ms", "window": "1h"} | changes})


def hold_the_loop():
    time.sleep(0.05)


def test_an_empty_window_reports_nothing_and_a_true_zero_reports_zero():
    assert summarise([]) is None
    assert summarise([0.0]) == (1, 0, 0)
    assert summarise([*range(200, 0, -1)]) == (200, 198, 200)


async def test_the_monitor_is_switched_and_retimed_live_and_flushes_its_last_window():
    settings, windows = LiveSettings(timing()), []
    async with LoopLagMonitor(settings, windows.append):
        await asyncio.sleep(0)
        hold_the_loop()
        await asyncio.sleep(0.01)
        settings.replace(timing(enabled=False))
        [flushed] = windows
        assert flushed.max >= 0.04

        await asyncio.sleep(0.01)
        settings.replace(timing(window="1ms"))
        assert windows == [flushed]
        await eventually(lambda: len(windows) > 3)
