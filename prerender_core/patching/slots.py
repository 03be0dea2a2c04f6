"""Replaces the numbers in a page's slots, once each has been found holding its old value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain

from prerender_core.patching import PatchDeclinedError
from prerender_core.patching.numbers import AS_SENT, FORMATS, read_number
from prerender_core.patching.places import Places, is_read
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import KeptValues
from protos.patching_pb2 import FieldValues, Slot, SlotSource

type _Change = tuple[bytes, bytes]
"""A number as the page has it, and as it is to have it."""


def fill_slots(
    page: PageTexts, slots: Sequence[Slot], old: KeptValues, new: KeptValues
) -> PageTexts:
    """Return the page with the new values in its slots. Raise PatchDeclinedError if in doubt."""
    wanted: list[dict[str, list[_Change]]] = [{} for _ in page]
    # Most slots of a page hold the same few spellings of one price.
    spell = cache(partial(_spelled, old, new))
    for slot in slots:
        wanted[slot.part][slot.place] = _changes(slot.sources[:], spell)
    return PageTexts(*(_fill(part, text, wanted[part]) for part, text in enumerate(page)))


def written(kept: FieldValues, format_name: str) -> list[str]:
    if format_name == AS_SENT:
        return kept.values[:]
    return [_rewritten(text, kept.is_text, format_name) for text in kept.values[:]]


@lru_cache(maxsize=4096)
def _rewritten(text: str, is_text: bool, format_name: str) -> str:
    found = read_number(text, is_text)
    assert found is not None  # nothing else is kept
    return FORMATS[format_name].write(found[0])


def _changes(
    sources: Iterable[SlotSource], spell: Callable[[int, str, bool], list[_Change]]
) -> list[_Change]:
    """Return what a slot holds and is to hold, in the order of the page."""
    runs: list[list[list[_Change]]] = []
    for source in sources:
        changes, *others = [
            spell(each.field, each.format, source.only_first) for each in source.spellings[:]
        ]
        if any(other != changes for other in others):
            raise PatchDeclinedError("trials have not shown how the page would write this value")
        if not source.alternates:
            runs.append([])
        elif len(changes) != len(runs[-1][0]):
            raise PatchDeclinedError("its lists are not of one length")
        runs[-1].append(changes)
    if len(runs) == len(runs[0]) == 1:
        return runs[0][0]
    return [change for run in runs for change in chain(*zip(*run, strict=True))]


def _spelled(
    old: KeptValues, new: KeptValues, field: int, format_name: str, only_first: bool
) -> list[_Change]:
    before, after = (written(kept[field], format_name) for kept in (old, new))
    changes = [(was.encode(), now.encode()) for was, now in zip(before, after, strict=True)]
    if not only_first:
        return changes
    # This page may show another of them, which the old value alone does not tell apart.
    if any(was == changes[0][0] and now != changes[0][1] for was, now in changes):
        raise PatchDeclinedError("it shows one of several equal values, which now differ")
    return changes[:1]


def _fill(part: int, text: bytes, wanted: dict[str, list[_Change]]) -> bytes:
    moved = {was for changes in wanted.values() for was, now in changes if was != now}
    if not moved:
        return text
    # A slot that holds none of the moved numbers needs no second look.
    wanted = {place: c for place, c in wanted.items() if any(was in moved for was, _ in c)}
    held = {place: {was for was, _ in changes} for place, changes in wanted.items()}
    found: dict[str, list[tuple[int, int, bytes]]] = {place: [] for place in wanted}
    for start, end, place, number in _occurrences(Places(part, text), set().union(*held.values())):
        if number in held.get(place, ()):
            found[place].append((start, end, number))
        elif number in moved and _is_distinctive(number) and is_read(place):
            raise PatchDeclinedError(f"{number.decode()} also stands in {place}")
    edits = []
    for place, changes in wanted.items():
        if [number for *_, number in found[place]] != [was for was, _ in changes]:
            raise PatchDeclinedError(f"{place} does not hold just the old value")
        for (start, end, _), (was, now) in zip(found[place], changes, strict=True):
            if was != now:
                edits.append((start, end, now))
    return splice(text, edits)


def _occurrences(places: Places, numbers: Iterable[bytes]) -> Iterator[tuple[int, int, str, bytes]]:
    """Yield them in order, leaving out the "234,50" of "1 234,50"."""
    reached = 0
    every = [(*found, number) for number in numbers for found in places.find(number)]
    for found in sorted(every, key=lambda found: (found[0], -found[1])):
        if found[0] >= reached:
            reached = found[1]
            yield found


def _is_distinctive(number: bytes) -> bool:
    """Return whether a number is written so like a price that it is not there by chance."""
    return len(number) >= 4 and not number.isdigit()


def splice(text: bytes, edits: Iterable[tuple[int, int, bytes]]) -> bytes:
    """Replace each span of a text. Each edit is a start, an end and the new bytes."""
    pieces: list[bytes] = []
    position = 0
    for start, end, new in sorted(edits):
        if start < position:
            raise PatchDeclinedError("two of its changes overlap")
        pieces += text[position:start], new
        position = end
    return b"".join([*pieces, text[position:]])
