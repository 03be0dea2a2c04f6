"""How late the event loop runs its timers, which is how long other work has been holding it."""

import asyncio
import math
import os
from collections.abc import Callable
from typing import NamedTuple, Self

import structlog

from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loop_lag import LoopLagSettings
from prerender_core.settings.schema import Settings
from prerender_core.tasks import keep_running

log = structlog.get_logger()


class Window(NamedTuple):
    samples: int
    p99: float
    max: float


def summarise(lags: list[float]) -> Window | None:
    """None for a window with no samples, which is not the same as one with no lag."""
    if not lags:
        return None
    ordered = sorted(lags)
    return Window(len(ordered), ordered[math.ceil(len(ordered) * 0.99) - 1], ordered[-1])


def log_window(window: Window) -> None:
    log.info(
        "loop_lag",
        pid=os.getpid(),
        samples=window.samples,
        p99_ms=round(window.p99 * 1000, 1),
        max_ms=round(window.max * 1000, 1),
    )


class LoopLagMonitor:
    """Reports each window as it ends, and the last one when it is stopped or re-timed."""

    def __init__(
        self, settings: LiveSettings, report: Callable[[Window], None] = log_window
    ) -> None:
        self._settings = settings
        self._report = report
        self._timing: LoopLagSettings | None = None
        self._sampler: asyncio.Task[None] | None = None
        self._lags: list[float] = []

    async def __aenter__(self) -> Self:
        self._retime(self._settings.current.loop_lag)
        self._settings.on_change(self._follow)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._retime(None)

    def _follow(self, settings: Settings) -> None:
        if self._timing not in (None, settings.loop_lag):
            self._retime(settings.loop_lag)

    def _retime(self, timing: LoopLagSettings | None) -> None:
        if self._sampler:
            self._sampler.cancel()
        self._flush()
        self._timing = timing
        if timing and timing.enabled:
            self._sampler = asyncio.create_task(
                keep_running("loop_lag", lambda: self._sample(timing))
            )

    async def _sample(self, timing: LoopLagSettings) -> None:
        now = asyncio.get_running_loop().time
        began = now()
        while True:
            due = now() + timing.sample_every
            await asyncio.sleep(timing.sample_every)
            self._lags.append(max(0.0, now() - due))
            if now() - began >= timing.window:
                self._flush()
                began = now()

    def _flush(self) -> None:
        window, self._lags = summarise(self._lags), []
        if window:
            self._report(window)
