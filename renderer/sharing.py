"""Renders a job's devices, loading the page only once where the control plane permits that."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from prerender_core.likeness import Likeness, likeness_of, may_be_copied
from prerender_core.settings.live import LiveSettings
from prerender_core.urls import InvalidUrlError
from protos.render_pb2 import DeviceResult, Job
from protos.sharing_pb2 import SharingPermit
from renderer.engine import Engine, Rendering

# One page in about this many is still loaded on every device.
SAMPLE_EVERY = 20
# So is the next page, when a template has gone this long without a sample that agreed.
PERMIT_SECONDS = 3600.0
MAX_PERMITS = 1000


def _copies_before_a_sample() -> int:
    """Vary the gap, or a site that is rendered in a fixed order would repeat its samples."""
    return random.randrange(SAMPLE_EVERY // 2, SAMPLE_EVERY * 3 // 2 - 1)


@dataclass
class _HeldPermit:
    traits: frozenset[int] = frozenset()
    ends_at: float = 0.0
    copies_left: int = field(default_factory=_copies_before_a_sample)

    def take_copy(self, traits: Sequence[int]) -> bool:
        """Return whether a page with these traits may be copied, and is not to be a sample."""
        if time.monotonic() >= self.ends_at or not self.traits.issuperset(traits):
            return False
        is_sample = not self.copies_left
        self.copies_left = _copies_before_a_sample() if is_sample else self.copies_left - 1
        return not is_sample


class DeviceRenderer:
    def __init__(self, engine: Engine, settings: LiveSettings) -> None:
        self._engine = engine
        self._settings = settings
        self._permits: dict[tuple[str, int], _HeldPermit] = {}
        """By route and template, with the most recently renewed last."""

    def accept(self, permit: SharingPermit) -> None:
        held = self._permits.pop((permit.route, permit.template), None) or _HeldPermit()
        if not permit.is_revoked:
            held.traits, held.ends_at = frozenset(permit.traits), time.monotonic() + PERMIT_SECONDS
            self._permits[permit.route, permit.template] = held
        if len(self._permits) > MAX_PERMITS:
            del self._permits[next(iter(self._permits))]

    async def render(self, job: Job) -> list[Rendering]:
        """Return a rendering for each device. Raises what `Engine.render` does."""
        route, now = self._route_of(job.url), time.monotonic()
        done: list[Rendering] = []
        # A page's template is known only once it has been loaded.
        if job.may_share and any(
            it[0] == route and p.ends_at > now for it, p in self._permits.items()
        ):
            done = [first := await self._engine.render(job.url, job.devices[0])]
            permit = self._permit_for(route, first)
            if permit and permit.take_copy(first.result.observations.record.traits[:]):
                return [first, *(_copy_for(device, first) for device in job.devices[1:])]
        done += await self._load(job.url, job.devices[len(done) :])
        is_different = likeness_of([each.result for each in done]) > Likeness.UNKNOWN
        # A difference ends the sharing for good, so it must not be a price that has just moved.
        if is_different and self._permit_for(route, done[0]):
            return await self._load(job.url, job.devices)
        return done

    async def _load(self, url: str, devices: Sequence[str]) -> list[Rendering]:
        renders = (self._engine.render(url, device) for device in devices)
        outcomes = await asyncio.gather(*renders, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return [each for each in outcomes if isinstance(each, Rendering)]

    def _permit_for(self, route: str, first: Rendering) -> _HeldPermit | None:
        template = first.result.observations.record.template
        return self._permits.get((route, template)) if may_be_copied(first.result) else None

    def _route_of(self, url: str) -> str:
        try:
            return self._settings.current.served.locate(url).route.name
        except InvalidUrlError:
            return ""


def _copy_for(device: str, first: Rendering) -> Rendering:
    """Give a copy its own recording, so that experiments replay the page on that device too."""
    result = DeviceResult()
    result.CopyFrom(first.result)
    result.device, result.is_copy = device, True
    return Rendering(result, recording=first.recording and replace(first.recording))
