"""Finds the hidden fields among many in few page loads, by altering them in groups."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from renderer.experiments.alterations import Alteration

type Trial = Callable[[frozenset[int], Alteration], Awaitable[bool]]
"""Alters these fields together, and returns whether the page stayed as it was."""


@dataclass
class Search:
    """Each alteration is tried on all remaining fields at once, and a group that moves is split.

    Fields are cleared only together with all others that are cleared, so two that matter only in
    combination are not both cleared. Once the spare trials are spent, a group that moves is dropped
    whole, which leaves its fields watched.
    """

    trial: Trial
    spare_trials: int
    moved: set[int] = field(default_factory=set)
    """Fields that were seen to move the page."""

    async def clear(
        self, groups: Sequence[Sequence[int]], alterations: Iterable[Alteration]
    ) -> set[int]:
        """Return the fields that moved nothing. Earlier groups get the spare trials first."""
        for alteration in alterations:
            groups = [group for group in groups if group]
            if groups and not await self.trial(frozenset(chain(*groups)), alteration):
                cleared = await self._split(frozenset(), groups, alteration)
                groups = [[number for number in group if number in cleared] for group in groups]
        return set(chain(*groups))

    async def _split(
        self, cleared: frozenset[int], groups: Sequence[Sequence[int]], alteration: Alteration
    ) -> frozenset[int]:
        """Add to `cleared` what can be saved of some groups that are known to move the page."""
        if len(groups) > 1:
            first, rest = groups[:1], groups[1:]
        elif middle := len(groups[0]) // 2:
            first, rest = [groups[0][:middle]], [groups[0][middle:]]
        else:
            self.moved.update(groups[0])
            return cleared
        # Whole groups are always told apart, so that a late failure does not lose the first.
        is_free = len(groups) > 1
        if self.spare_trials <= 0 and not is_free:
            return cleared
        if await self._holds(cleared, first, alteration):
            return await self._split(cleared.union(*first), rest, alteration)
        cleared = await self._split(cleared, first, alteration)
        if self.spare_trials <= 0 and not is_free:
            return cleared
        if await self._holds(cleared, rest, alteration):
            return cleared.union(*rest)
        return await self._split(cleared, rest, alteration)

    async def _holds(
        self, cleared: frozenset[int], groups: Sequence[Sequence[int]], alteration: Alteration
    ) -> bool:
        self.spare_trials -= 1
        return await self.trial(cleared.union(*groups), alteration)
