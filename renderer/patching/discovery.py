"""Finds the slots that explain how a page's numbers moved in some trials.

This only proposes. A number that nothing explains is passed over, and the patch then differs from
the trials, which is what refuses it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from prerender_core.patching.numbers import AS_SENT, FORMATS
from prerender_core.patching.places import Places
from prerender_core.patching.slots import written
from prerender_core.patching.texts import HTML, PageTexts
from prerender_core.patching.values import numbers_of
from protos.patching_pb2 import Slot, SlotSource, Spelling
from renderer.patching.trials import KeptField, Trial

# How many lists may take turns in one place, as a price and a former price do.
MOST_ALTERNATING = 4

type _Track = tuple[str, ...]
"""What one number of the page, or one value of a field, was in each trial."""


class _Source(NamedTuple):
    field: int
    format: str
    tracks: list[_Track]


def find_slots(
    page: PageTexts, trials: Sequence[Trial], fields: dict[int, KeptField]
) -> list[Slot]:
    moving = dict(_moving(page, trials))
    seen = {track for tracks in moving.values() for track in tracks}
    sources: dict[_Track, list[_Source]] = {}
    for number, field in fields.items():
        for source in _sources(number, field, trials, seen):
            sources.setdefault(source.tracks[0], []).append(source)
    slots, readable = [], set[tuple[int, str]]()
    for (part, place), tracks in sorted(moving.items()):
        # A document's markup passes into the page as it is, and from there into the other parts.
        own = {(n, AS_SENT) for n, field in fields.items() if _is_markup_of(place, field)}
        if found := _explain(tracks, sources, own if part == HTML else readable):
            slots.append(Slot(part=part, place=place, sources=found))
        if part == HTML and ("@" not in place or place == "meta.description@content"):
            readable |= {(it.field, it.format) for each in found for it in each.spellings}
    return slots


def _is_markup_of(place: str, field: KeptField) -> bool:
    if place.startswith("json "):
        return field.name.startswith("json-ld") and field.name.rpartition(".")[2] == place[5:]
    return field.is_in_document and field.name == place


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


def _sources(
    number: int, field: KeptField, trials: Sequence[Trial], seen: set[_Track]
) -> Iterator[_Source]:
    """Yield each format in which the field's first value stands somewhere in the page."""
    kept = [each.kept[number] for each in trials]
    firsts = [numbers_of(each)[0] for each in kept]
    openings = {track[-1] for track in seen}
    names: dict[_Track, str] = {}
    for name, candidate in FORMATS.items():
        if candidate.write(firsts[-1]) in openings:
            names.setdefault(tuple(map(candidate.write, firsts)), name)
    # A script sees a number, and not how it was spelled.
    is_copied = field.kept.is_text or field.name.startswith("json-ld")
    for name in [*names.values(), *[AS_SENT] * is_copied]:
        tracks = list(zip(*(written(each, name) for each in kept), strict=True))
        if tracks[0] in seen:
            yield _Source(number, name, tracks)


def _explain(
    tracks: list[_Track], sources: dict[_Track, list[_Source]], likely: set[tuple[int, str]]
) -> list[SlotSource]:
    def spellings(fitting: Iterable[_Source]) -> list[Spelling]:
        every = {each[:2] for each in fitting}
        return [Spelling(field=n, format=name) for n, name in sorted(every & likely or every)]

    found: list[SlotSource] = []
    while tracks:
        lists = (_alternating(tracks, count, sources) for count in range(1, MOST_ALTERNATING + 1))
        run = next((run for run in lists if run), [])
        for index, source in enumerate(run):
            alike = (each for each in sources[source.tracks[0]] if each.tracks == source.tracks)
            found.append(SlotSource(spellings=spellings(alike), alternates=index > 0))
        if not run and (fitting := sources.get(tracks[0])):
            single = [each for each in fitting if len(each.tracks) == 1]
            found.append(SlotSource(spellings=spellings(single or fitting), only_first=not single))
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
