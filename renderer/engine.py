"""One URL on one device, within a deadline, whatever the page or the browser does."""

import asyncio
import gzip
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Self

import aiohttp
from multidict import CIMultiDict
from playwright.async_api import Error
from yarl import URL

from prerender_core.egress import Upstreams, first_party
from prerender_core.inputs.answers import MAX_ANSWER_BYTES
from prerender_core.origin_client import USER_AGENT, read_bounded
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from prerender_core.urls import InvalidUrlError
from protos.inputs_pb2 import Experiment, Findings, Script
from protos.render_pb2 import DeviceResult, Failure, Snapshot
from renderer.browser.pool import TabPool
from renderer.browser.profile import Profile
from renderer.browser.tab import PageScriptError
from renderer.calls import Importance, importance_of
from renderer.capacity import parse_retry_after
from renderer.egress.relay import RelayedRequest
from renderer.experiments.experiment import Loaded, run_experiment
from renderer.experiments.replay import Replay
from renderer.guard import Fault, faults
from renderer.inputs.content import SnapshotContent
from renderer.inputs.observations import observe
from renderer.inputs.recording import Recording
from renderer.patching.proving import add_proofs
from renderer.traffic import Traffic
from renderer.verdict import Outcome, failure
from renderer.visit import Visit

# Past a page's timeout, for the last look at it and its capture.
OVERTIME_SECONDS = 3.0
# Nothing in a replay waits for the network, so a page that takes this long has been broken.
REPLAY_SECONDS = 10.0
PUSHBACK_STATUSES = (429, 503)


@dataclass
class Rendering:
    result: DeviceResult
    faults: list[Fault] = field(default_factory=list)
    """Every failed request, whether or not it spoiled the render."""
    retry_after: float | None = None
    """Set if a first-party host pushed back: the seconds that it asked for, or 0."""
    screenshot: bytes | None = None
    recording: Recording | None = None
    """The page's inputs with their answers, unless the render failed."""


class Engine:
    """With `screenshots`, images and fonts are loaded and each rendering has a PNG."""

    def __init__(self, settings: LiveSettings, *, screenshots: bool = False) -> None:
        self._settings = settings
        self._screenshots = screenshots

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            upstreams = self._upstreams = await stack.enter_async_context(Upstreams(self._settings))
            pool = TabPool(self._settings, upstreams, pictures=self._screenshots)
            self._pool = await stack.enter_async_context(pool)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def render(self, url: str, device: str) -> Rendering:
        """Raises BrowserLostError or OperatorError when the fault is not the page's."""
        began = time.monotonic()
        settings = self._settings.current
        try:
            location = settings.served.locate(url)
        except InvalidUrlError as error:
            return Rendering(device_result(device, failure("foreign_url", str(error))))
        visit = Visit(settings, location)
        outcome, screenshot = await self._visit(visit, location, device)
        result, traffic = device_result(device, outcome), visit.traffic
        rendering = Rendering(result, faults(traffic.calls), self._pushback(traffic), screenshot)
        if traffic.document and (not isinstance(outcome, Failure) or outcome.HasField("page")):
            snapshot = outcome.page if isinstance(outcome, Failure) else result.snapshot
            observations, rendering.recording = await asyncio.to_thread(
                observe, location.key, traffic, self._importance(location), snapshot
            )
            result.observations.CopyFrom(observations)
        result.seconds = time.monotonic() - began
        return rendering

    async def experiment(
        self,
        renderings: Sequence[Rendering],
        asked: Experiment,
        before_load: Callable[[], Awaitable[None]],
    ) -> Findings:
        """Find which fields one page shows, given its renderings that made a snapshot."""
        by_recording = {each.recording: each.result for each in renderings if each.recording}

        async def load(
            recording: Recording, altered: dict[RelayedRequest, RelayedRequest]
        ) -> Loaded:
            await before_load()
            return await self.replay(recording, by_recording[recording], altered)

        scripts = {s.url: s for recording in by_recording for s in recording.record.scripts}
        try:
            code = b" ".join([await self._read_script(script) for script in scripts.values()])
        except (aiohttp.ClientError, OSError):
            return Findings(failure="skipped")
        found = await run_experiment(list(by_recording), asked, code.decode("latin-1"), load)
        if self._settings.current.serve.patch and not found.failure:
            await add_proofs(found, by_recording, code.decode("latin-1"), load)
        return found

    async def replay(
        self,
        recording: Recording,
        rendered: DeviceResult,
        altered: dict[RelayedRequest, RelayedRequest],
    ) -> Loaded:
        """Render a page again from its recording, with some of its exchanges replaced."""
        settings = self._settings.current
        location = settings.served.locate(recording.url)
        assets = {*rendered.observations.scripts, *rendered.observations.stylesheets}
        replay = Replay(recording, altered, assets, self._importance(location))
        visit = Visit(settings, location, replay)
        visit.timeout = min(visit.timeout, REPLAY_SECONDS + 2 * rendered.seconds)
        outcome, _ = await self._visit(visit, location, rendered.device)
        if isinstance(outcome, Failure) and outcome.HasField("page"):
            outcome = outcome.page  # the recording had a failed request too
        if not isinstance(outcome, Snapshot):
            return Loaded(None, replay.asked)
        content = await asyncio.to_thread(SnapshotContent, gzip.decompress(outcome.gzip))
        return Loaded(content, replay.asked, outcome)

    async def _visit(
        self, visit: Visit, location: Location, device: str
    ) -> tuple[Outcome, bytes | None]:
        try:
            async with (
                self._pool.tab(Profile.of(location.site.url.text, device, visit.page)) as tab,
                asyncio.timeout(visit.timeout + OVERTIME_SECONDS),
            ):
                outcome = await visit.run(tab)
                return outcome, await tab.screenshot() if self._screenshots else None
        except TimeoutError:
            document = visit.traffic.document
            who = "the page" if document and document.status else "the origin"
            return failure("timeout", f"{who} did not respond within {visit.timeout:g}s"), None
        except (PageScriptError, Error) as error:
            return failure("page_error", str(error).partition("\n")[0]), None

    def _importance(self, location: Location) -> Callable[[URL], Importance]:
        settings, page = self._settings.current, location.route.page.over(location.site.page)
        return lambda url: importance_of(url, location.key, settings, page)

    async def _read_script(self, script: Script) -> bytes:
        headers = CIMultiDict({"User-Agent": USER_AGENT})
        dial = self._upstreams.dial(URL(script.url, encoded=True), headers)
        async with (
            asyncio.timeout(REPLAY_SECONDS),
            dial.session.get(dial.url, allow_redirects=False, **dial.options) as answer,
        ):
            answer.raise_for_status()
            return await read_bounded(answer.content, MAX_ANSWER_BYTES)

    def _pushback(self, traffic: Traffic) -> float | None:
        needed = (c.exchange for c in traffic.calls if c.importance is not Importance.INCIDENTAL)
        waits = [
            parse_retry_after(exchange.headers.get("Retry-After", ""), time.time())
            for exchange in (traffic.document, *needed)
            if exchange
            and exchange.status in PUSHBACK_STATUSES
            and first_party(self._settings.current.served, exchange.url)
        ]
        return max(waits, default=None)


def device_result(device: str, outcome: Outcome) -> DeviceResult:
    result = DeviceResult(device=device)
    getattr(result, outcome.DESCRIPTOR.name.lower()).CopyFrom(outcome)
    return result
