"""The renderers connected to this control plane, their jobs, and the calls that wait for those."""

import asyncio
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, KeysView
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from control.model.decision import Outcome
from control.model.jobs import UNLISTED_SHARE, WANTED_SHARE, FreeSlots, Grant, SlotShare, Urgency
from protos.inputs_pb2 import Experiment
from protos.sharing_pb2 import SharingPermit

MOST_SLOTS = 1024


@dataclass(eq=False)
class Renderer:
    name: str
    offered: int = 0
    silent: bool = False
    """It let a lease expire, and gets no more jobs until it speaks again."""
    jobs: dict[int, Grant] = field(default_factory=dict)
    recording: int = 0
    """Results that keep their slots until they are committed, so a slow store slows the fleet."""
    outbox: asyncio.Queue[list[Grant] | Experiment | SharingPermit | None] = field(
        default_factory=asyncio.Queue
    )

    @property
    def slots(self) -> int:
        return 0 if self.silent else min(self.offered, MOST_SLOTS)

    @property
    def free(self) -> int:
        return max(0, self.slots - len(self.jobs) - self.recording)


class FleetState(NamedTuple):
    """A fleet at one moment, in plain values that can be sent to another control plane."""

    renderers: list[tuple[str, int, int]]
    """The name, slots and jobs of each."""
    free: int
    job_seconds: list[float]
    backlog: bool
    newest_job_at: float

    @property
    def slots(self) -> int:
        return sum(slots for _, slots, _ in self.renderers)

    def expected_wait(
        self, queued: int, max_per_second: float, *, unlisted: bool, now: float
    ) -> float:
        """Estimate how long a wanted render takes to finish, behind `queued` others."""
        typical = statistics.median(self.job_seconds) if self.job_seconds else 0.0
        share = (UNLISTED_SHARE if unlisted else WANTED_SHARE) if self.backlog else 1.0
        between_starts = max(typical / self.slots, 1 / max_per_second)
        wait = typical + queued * between_starts / share
        if self.backlog:
            wait += between_starts
        if not self.free and self.newest_job_at:
            # When even the newest job is old, the fleet is stuck, whatever is typical.
            wait += now - self.newest_job_at
        return wait


class Fleet:
    def __init__(self) -> None:
        self.renderers: list[Renderer] = []
        self.elsewhere: list[FleetState] = []
        """One for each other control plane."""
        self._wanted = SlotShare(WANTED_SHARE, Urgency.WANTED, Urgency.WANTED_UNLISTED)
        self._wanted_unlisted = SlotShare(UNLISTED_SHARE, Urgency.WANTED_UNLISTED)
        self._job_seconds: deque[float] = deque(maxlen=21)
        self._backlog = False

    @property
    def slots(self) -> int:
        return sum(renderer.slots for renderer in self.renderers)

    @property
    def jobs(self) -> list[Grant]:
        return [grant for renderer in self.renderers for grant in renderer.jobs.values()]

    @property
    def capacity(self) -> float:
        """The jobs that it can finish in a second. Until one is timed, each counts a second."""
        typical = statistics.median(self._job_seconds) if self._job_seconds else 1.0
        return self.slots / max(typical, 0.001)

    def room(self) -> FreeSlots:
        running = [grant.urgency for grant in self.jobs]
        return FreeSlots(
            sum(renderer.free for renderer in self.renderers),
            self._wanted.allowance(self.slots, running),
            self._wanted_unlisted.allowance(self.slots, running),
        )

    def assign(self, grants: list[Grant], *, backlog: bool) -> list[Grant]:
        """Send each job to the freest renderer, and return those that no longer have a taker."""
        self._backlog = backlog
        for share in (self._wanted, self._wanted_unlisted):
            share.charge((grant.urgency for grant in grants), others_due=backlog)
        sent: defaultdict[Renderer, list[Grant]] = defaultdict(list)
        untaken = []
        for grant in grants:
            taker = max(self.renderers, key=lambda renderer: renderer.free, default=None)
            if taker and taker.free:
                taker.jobs[grant.token] = grant
                sent[taker].append(grant)
            else:
                untaken.append(grant)
        for taker, taken in sent.items():
            taker.outbox.put_nowait(taken)
        return untaken

    def note_job_time(self, seconds: float) -> None:
        self._job_seconds.append(seconds)

    def here(self) -> FleetState:
        return FleetState(
            [(renderer.name, renderer.slots, len(renderer.jobs)) for renderer in self.renderers],
            sum(renderer.free for renderer in self.renderers),
            list(self._job_seconds),
            self._backlog and bool(self.renderers),
            max((grant.granted_at for grant in self.jobs), default=0.0),
        )

    def everywhere(self) -> FleetState:
        """Describe the renderers of every control plane together."""
        parts = [self.here(), *self.elsewhere]
        return FleetState(
            [renderer for part in parts for renderer in part.renderers],
            sum(part.free for part in parts),
            [seconds for part in parts for seconds in part.job_seconds],
            any(part.backlog for part in parts),
            max(part.newest_job_at for part in parts),
        )


class JobEnd(NamedTuple):
    key: str
    token: int
    one_off: str | None
    """The device, if the job was a one-off."""
    outcome: Outcome
    reason: str


class Waiters:
    def __init__(self) -> None:
        self.on_end: list[Callable[[JobEnd], None]] = []
        """Told of each job that ends on this control plane."""
        self._queues: defaultdict[str, list[asyncio.Queue[JobEnd]]] = defaultdict(list)

    @property
    def keys(self) -> KeysView[str]:
        return self._queues.keys()

    @contextmanager
    def watching(self, key: str) -> Iterator[asyncio.Queue[JobEnd]]:
        """Yield a queue that hears how each job of one URL ends, from now on."""
        ends: asyncio.Queue[JobEnd] = asyncio.Queue()
        self._queues[key].append(ends)
        try:
            yield ends
        finally:
            self._queues[key].remove(ends)
            if not self._queues[key]:
                del self._queues[key]

    def announce(self, grant: Grant, outcome: Outcome, reason: str) -> None:
        one_off = grant.devices[0] if grant.one_off else None
        end = JobEnd(grant.key, grant.token, one_off, outcome, reason)
        for listener in (self.hear, *self.on_end):
            listener(end)

    def hear(self, end: JobEnd) -> None:
        for ends in self._queues.get(end.key, ()):
            ends.put_nowait(end)
