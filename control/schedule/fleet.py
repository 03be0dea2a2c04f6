"""The renderers connected to this control plane, and the jobs they hold."""

import asyncio
import statistics
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from control.schedule.claims import Grant, Room
from control.schedule.shares import UNLISTED_SHARE, WANTED_SHARE, Footing, Share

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
    outbox: asyncio.Queue[list[Grant] | None] = field(default_factory=asyncio.Queue)

    @property
    def slots(self) -> int:
        return 0 if self.silent else min(self.offered, MOST_SLOTS)

    @property
    def free(self) -> int:
        return max(0, self.slots - len(self.jobs) - self.recording)


class Outlook(NamedTuple):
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
        """Roughly how long until a wanted render is done, behind `queued` others."""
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
        self.elsewhere: list[Outlook] = []
        """One for each other control plane."""
        self._wanted = Share(WANTED_SHARE, Footing.WANTED, Footing.WANTED_UNLISTED)
        self._wanted_unlisted = Share(UNLISTED_SHARE, Footing.WANTED_UNLISTED)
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
        """Jobs a second. Before any job has been timed, each is taken to last a second."""
        typical = statistics.median(self._job_seconds) if self._job_seconds else 1.0
        return self.slots / max(typical, 0.001)

    def room(self) -> Room:
        running = [grant.footing for grant in self.jobs]
        return Room(
            sum(renderer.free for renderer in self.renderers),
            self._wanted.allowance(self.slots, running),
            self._wanted_unlisted.allowance(self.slots, running),
        )

    def assign(self, grants: list[Grant], *, backlog: bool) -> list[Grant]:
        """Send each job to the freest renderer. Returns those that no longer have a taker."""
        self._backlog = backlog
        for share in (self._wanted, self._wanted_unlisted):
            share.charge((grant.footing for grant in grants), others_due=backlog)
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

    def outlook(self) -> Outlook:
        return Outlook(
            [(renderer.name, renderer.slots, len(renderer.jobs)) for renderer in self.renderers],
            sum(renderer.free for renderer in self.renderers),
            list(self._job_seconds),
            self._backlog and bool(self.renderers),
            max((grant.granted_at for grant in self.jobs), default=0.0),
        )

    def everywhere(self) -> Outlook:
        """With the renderers of every other control plane."""
        parts = [self.outlook(), *self.elsewhere]
        return Outlook(
            [renderer for part in parts for renderer in part.renderers],
            sum(part.free for part in parts),
            [seconds for part in parts for seconds in part.job_seconds],
            any(part.backlog for part in parts),
            max(part.newest_job_at for part in parts),
        )
