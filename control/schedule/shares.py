"""How much of the fleet goes to renders that somebody is waiting for."""

from collections.abc import Iterable
from enum import Enum, auto


class Footing(Enum):
    """On what footing a job was granted."""

    ROUTINE = auto()
    WANTED = auto()
    WANTED_UNLISTED = auto()


WANTED_SHARE = 0.5
UNLISTED_SHARE = 0.1


class Share:
    """A fraction of the slots at any moment, and the same fraction of the grants over time.

    Slots alone would not do: a tenth of four rounds up to a quarter, and when the rate limit is
    what binds, slots are always free.
    """

    def __init__(self, fraction: float, *footings: Footing) -> None:
        self._fraction = fraction
        self._footings = footings
        self._debt = 0.0

    def allowance(self, slots: int, running: Iterable[Footing]) -> int:
        most = max(1, int(slots * self._fraction))
        held = sum(footing in self._footings for footing in running)
        return max(0, min(most - held, int(most - self._debt + 1e-9)))

    def charge(self, granted: Iterable[Footing], *, others_due: bool) -> None:
        for footing in granted:
            repaid = self._fraction / (1 - self._fraction)
            self._debt = max(0.0, self._debt + (1 if footing in self._footings else -repaid))
        if not others_due:
            self._debt = 0.0
