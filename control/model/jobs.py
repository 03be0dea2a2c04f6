"""The work granted to renderers, and how their slots are shared."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

WANTED_SHARE = 0.5
UNLISTED_SHARE = 0.1
# How much unused rate may be saved up: enough to absorb a late timer, and no burst.
RATE_SLACK = 0.1


class Urgency(Enum):
    """Whether anybody is waiting for a job."""

    ROUTINE = auto()
    WANTED = auto()
    WANTED_UNLISTED = auto()


class FreeSlots(NamedTuple):
    """How many jobs the fleet can take, and how many of them may jump the queue."""

    slots: int
    wanted: int = 0
    wanted_unlisted: int = 0


class Grant(NamedTuple):
    token: int
    target_id: int
    key: str
    route: str
    devices: tuple[str, ...]
    generation: int
    granted_at: float
    stamp: float
    """Its place in the order of renders and invalidations."""
    urgency: Urgency
    trial: bool = False
    """Granted while its route was held."""
    one_off: bool = False
    may_share: bool = False
    """Nothing that is known of the URL itself speaks against one page for all its devices."""


class SlotShare:
    """A fraction of the slots at any moment, and the same fraction of the grants over time.

    Slots alone would not do: a tenth of four rounds up to a quarter, and when the rate limit is
    what binds, slots are always free.
    """

    def __init__(self, fraction: float, *urgencies: Urgency) -> None:
        self._fraction = fraction
        self._urgencies = urgencies
        self._debt = 0.0

    def allowance(self, slots: int, running: Iterable[Urgency]) -> int:
        most = max(1, int(slots * self._fraction))
        held = sum(urgency in self._urgencies for urgency in running)
        return max(0, min(most - held, int(most - self._debt + 1e-9)))

    def charge(self, granted: Iterable[Urgency], *, others_due: bool) -> None:
        for urgency in granted:
            repaid = self._fraction / (1 - self._fraction)
            self._debt = max(0.0, self._debt + (1 if urgency in self._urgencies else -repaid))
        if not others_due:
            self._debt = 0.0
