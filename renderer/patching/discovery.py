"""Finds the slots that explain how a page's numbers moved in some trials.

This only proposes. A number that nothing explains is passed over, and the patch then differs from
the trials, which is what refuses it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prerender_core.patching.numbers import AS_SENT, FORMATS
from prerender_core.patching.places import Places
from prerender_core.patching.slots import written
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import numbers_of
from protos.patching_pb2 import Slot, SlotSource
from renderer.patching.trials import Trial

# How many lists may take turns in one place, as a price and a former price do.
MOST_ALTERNATING = 4

type _Track = tuple[str, ...]
"""What one number of the page, or one value of a field, was in each trial."""


class _Source(NamedTuple):
    field: int
    format: str
    tracks: list[_Track]


def find_slots(page: PageTexts, trials: Sequence[Trial], fields: Sequence[int]) -> list[Slot]:
    """Of two fields that explain a number equally well, the earlier one is taken."""
    moving = dict(_moving(page, trials))
    seen = {track for tracks in moving.values() for track in tracks}
    sources: dict[_Track, list[_Source]] = {}
    for field in fields:
        for source in _sources(field, trials, seen):
            sources.setdefault(source.tracks[0], []).append(source)
    slots = (
        Slot(part=part, place=place, sources=_explain(tracks, sources))
        for (part, place), tracks in sorted(moving.items())
    )
    return [slot for slot in slots if slot.sources]


def _moving(
    page: PageTexts, trials: Sequence[Trial]
) -> Iterator[tuple[tuple[int, str], list[_Track]]]:
    for part, text in enumerate(page):
        tried = [Places(part, each.page[part]).numbers() for each in trials]
        for place, before in Places(part, text).numbers().items():
            after = [numbers.get(place, []) for numbers in tried]
            if all(len(numbers) == len(before) for numbers in after):
                tracks = zip(before, zip(*after, strict=True), strict=True)
                if moved := [track for was, track in tracks if set(track) != {was}]:
                    yield (part, place), moved


def _sources(field: int, trials: Sequence[Trial], seen: set[_Track]) -> Iterator[_Source]:
    """Yield each format in which the field's first value stands somewhere in the page."""
    kept = [each.kept[field] for each in trials]
    firsts = [numbers_of(each)[0] for each in kept]
    names = {tuple(each.values[0] for each in kept): AS_SENT}
    openings = {track[-1] for track in seen}
    for name, candidate in FORMATS.items():
        if candidate.write(firsts[-1]) in openings:
            names.setdefault(tuple(map(candidate.write, firsts)), name)
    for first, name in names.items():
        if first in seen:
            yield _Source(field, name, list(zip(*(written(k, name) for k in kept), strict=True)))


def _explain(tracks: list[_Track], sources: dict[_Track, list[_Source]]) -> list[SlotSource]:
    found: list[SlotSource] = []
    while tracks:
        lists = (_alternating(tracks, count, sources) for count in range(1, MOST_ALTERNATING + 1))
        run = next((run for run in lists if run), [])
        for index, each in enumerate(run):
            found.append(SlotSource(field=each.field, format=each.format, alternates=index > 0))
        if not run and (alone := sources.get(tracks[0])):
            each = min(alone, key=lambda source: len(source.tracks) > 1)
            is_first = len(each.tracks) > 1
            found.append(SlotSource(field=each.field, format=each.format, only_first=is_first))
        tracks = tracks[sum(len(each.tracks) for each in run) or 1 :]
    return found


def _alternating(
    tracks: list[_Track], count: int, sources: dict[_Track, list[_Source]]
) -> list[_Source]:
    """Return `count` lists of one length whose values take turns at the start of `tracks`."""
    run: list[_Source] = []
    for offset, first in enumerate(tracks[:count]):
        fitting = [
            each
            for each in sources.get(first, ())
            if len(each.tracks) > 1
            and each.tracks == tracks[offset::count][: len(each.tracks)]
            and (not run or len(each.tracks) == len(run[0].tracks))
        ]
        if fitting:
            run.append(max(fitting, key=lambda each: len(each.tracks)))
    return run if len(run) == count else []
