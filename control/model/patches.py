"""What trials have proved about patching a template, and whether that covers one page's change."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from decimal import Decimal
from os.path import commonprefix
from zlib import crc32

from prerender_core.patching import PatchDeclinedError
from prerender_core.patching.slots import fill_slots
from prerender_core.patching.substitutions import ANY_IN_RANGE, SWITCH, is_available, substitute
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import (
    AMOUNT,
    AVAILABILITY,
    COUNT,
    KeptValues,
    numbers_of,
    shape_of,
)
from prerender_core.settings.values import MINUTE
from protos.patching_pb2 import PatchFindings, PatchProof, PatchRange, SlotSource, TemplatePatching

# A proof counts once it has held on this many pages.
FEWEST_PAGES = 2
MOST_EXPERIMENTS_PER_SHAPE = 6
MAX_PROOFS = 120
MAX_RANGES = 2000
# Of each template's patched pages, so many are rendered first in each period.
SAMPLES = 3
SAMPLE_PERIOD = 10 * MINUTE


def wants_trials(patching: TemplatePatching, shape: int, traits: Iterable[int], key: str) -> bool:
    """Return whether a page would be the second of its shape, or could confirm a single proof."""
    asked = patching.asked.get(shape, 0)
    if not shape or asked >= MOST_EXPERIMENTS_PER_SHAPE:
        return False
    own = set(traits)
    proofs = (each for each in patching.findings.proofs if each.shape == shape)
    meeting = [each.pages[:] for each in proofs if each.kind == AMOUNT and own <= set(each.traits)]
    is_single = bool(meeting) and all(len(pages) < FEWEST_PAGES for pages in meeting)
    return asked < FEWEST_PAGES or (is_single and [crc32(key.encode())] not in meeting)


def add_trials(patching: TemplatePatching, found: PatchFindings) -> None:
    """Merge one page's findings. A range only ever narrows, so one refusal is for every page."""
    known, found = patching.findings, copy(found)
    if len(known.ranges) + len(found.ranges) > MAX_RANGES:
        # A refusal must not be lost, but a proof for a new shape may be.
        shapes = {each.shape for each in known.ranges}
        if not shapes.issuperset(each.shape for each in found.ranges):
            return
    ranges = {(each.shape, each.field): each for each in known.ranges}
    for new in found.ranges:
        if (old := ranges.get((new.shape, new.field))) is None:
            known.ranges.append(new)
            ranges[new.shape, new.field] = known.ranges[-1]
        else:
            old.low, old.high = max(old.low, new.low), min(old.high, new.high)
            old.is_whole |= new.is_whole
            old.refusal = old.refusal or new.refusal
    # One page may have proved a field that another rules out. They still agree on the others.
    for proof in (*known.proofs, *found.proofs):
        _leave_out(proof, {n for n in proof.fields if ranges[proof.shape, n].refusal})
    for proof in found.proofs:
        if same := next((each for each in known.proofs if _is_same_method(each, proof)), None):
            _confirm(same, proof)
        elif len(known.proofs) < MAX_PROOFS:
            known.proofs.append(proof)


def _leave_out(proof: PatchProof, refused: set[int]) -> None:
    """Take some fields out of a proof, unless it has tried them only together with others."""
    sources = [
        [it.field in refused for each in slot.sources for it in each.spellings]
        for slot in proof.slots
    ]
    is_entangled = any(len(set(each)) > 1 for each in sources) or any(
        refused & {link.field, link.within} for link in proof.links
    )
    if refused and not is_entangled:
        proof.fields[:] = [field for field in proof.fields if field not in refused]
        for index in reversed([index for index, each in enumerate(sources) if any(each)]):
            del proof.slots[index]


def _is_same_method(ours: PatchProof, theirs: PatchProof) -> bool:
    return _method(ours) == _method(theirs) and all(
        any(each in other.spellings[:] for each in source.spellings)
        for source, other in zip(_sources(ours), _sources(theirs), strict=True)
    )


def _sources(proof: PatchProof) -> list[SlotSource]:
    return [source for slot in proof.slots for source in slot.sources]


def _method(proof: PatchProof) -> object:
    changes = [(each.part, each.available, each.unavailable) for each in proof.substitutions]
    slots = [
        (slot.part, slot.place, [(each.only_first, each.alternates) for each in slot.sources])
        for slot in proof.slots
    ]
    numbers = proof.fields[:], slots
    return proof.shape, proof.device, proof.kind, numbers, proof.switched[:], changes


def _confirm(proof: PatchProof, again: PatchProof) -> None:
    proof.pages[:] = sorted({*proof.pages, *again.pages})[:FEWEST_PAGES]
    proof.traits[:] = sorted({*proof.traits, *again.traits})
    for link in [each for each in proof.links if each not in again.links[:]]:
        proof.links.remove(link)
    for source, other in zip(_sources(proof), _sources(again), strict=True):
        for ruled_out in [each for each in source.spellings if each not in other.spellings[:]]:
            source.spellings.remove(ruled_out)
    # What the two pages do not share around a change belongs to one of their products.
    for ours, theirs in zip(proof.substitutions, again.substitutions, strict=True):
        ours.before = _shared_start(ours.before[::-1], theirs.before[::-1])[::-1]
        ours.after = _shared_start(ours.after, theirs.after)


def _shared_start(ours: bytes, theirs: bytes) -> bytes:
    return ours[: len(commonprefix([ours, theirs]))]  # noqa: RUF071 - these are not paths


def take_samples(patching: TemplatePatching, patched: int, now: float) -> int:
    """Return how many of some pages that have just been patched are to be rendered first."""
    if not 0 <= now - patching.sampled_at < SAMPLE_PERIOD:
        patching.sampled_at, patching.sampled = now, 0
    taken = min(patched, SAMPLES - patching.sampled)
    patching.sampled += taken
    return taken


class Proofs:
    """A template's proofs that have held on enough pages, in a form that is quick to ask."""

    def __init__(self, findings: PatchFindings) -> None:
        self.ranges = {(each.shape, each.field): each for each in findings.ranges}
        self._proofs: dict[tuple[int, str, int], list[tuple[PatchProof, frozenset[int]]]] = {}
        for each in findings.proofs:
            if len(each.pages) >= FEWEST_PAGES:
                found = self._proofs.setdefault((each.shape, each.device, each.kind), [])
                found.append((each, frozenset(each.traits[:])))

    def meeting(
        self, shape: int, device: str, kind: int, traits: Iterable[int]
    ) -> list[PatchProof]:
        found = self._proofs.get((shape, device, kind), ())
        return [proof for proof, tried in found if tried.issuperset(traits)]


class PageChange:
    """The kept values of one page, before and after a check. Every doubt raises PatchDeclinedError.

    `moved` has the new values, and `names` names their fields for the reasons.
    """

    def __init__(
        self,
        proofs: Proofs,
        traits: Sequence[int],
        old: KeptValues,
        moved: KeptValues,
        hidden: Collection[int],
        names: dict[int, str],
    ) -> None:
        self._proofs = proofs
        self._traits = traits
        self._old, self._new = old, old | moved
        self._moved = moved
        self._hidden = hidden
        self._names = names
        self._shape = shape_of(old)
        for field, new in moved.items():
            if (new.rest, len(new.values)) != (old[field].rest, len(old[field].values)):
                raise PatchDeclinedError(f"more than a number changed in {names[field]}")

    def plan(self, device: str) -> list[list[PatchProof]]:
        """Return the steps of a patch, each as the proofs that cover it."""
        waiting, steps = dict(self._moved), []
        if any(map(self._switches, waiting)):
            steps.append(self._covering(device, AVAILABILITY, filter(self._switches, waiting)))
            waiting = {field: new for field, new in waiting.items() if not self._switches(field)}
        for kind in (COUNT, AMOUNT):
            if fields := [field for field, new in waiting.items() if new.kind == kind]:
                steps.append(self._covering(device, kind, fields))
        return steps

    def apply(self, steps: Iterable[Sequence[PatchProof]], page: PageTexts) -> PageTexts:
        """Where a template has several layouts, all of those that fit the page have to agree."""
        for proofs in steps:
            results, declined = set(), PatchDeclinedError("its template's layouts disagree")
            for proof in proofs:
                try:
                    results.add(self._apply(proof, page))
                except PatchDeclinedError as error:
                    declined = error
            if len(results) != 1:
                raise declined
            [page] = results
        return page

    def _apply(self, proof: PatchProof, page: PageTexts) -> PageTexts:
        if proof.kind != AVAILABILITY:
            return fill_slots(page, proof.slots[:], self._old, self._new)
        return substitute(
            page, proof.substitutions, to_available=not is_available(proof, self._old)
        )

    def _switches(self, field: int) -> bool:
        old, new = self._old[field], self._new[field]
        return new.kind == AVAILABILITY or (new.kind == COUNT and ["0"] in (old.values, new.values))

    def _covering(self, device: str, kind: int, moved: Iterable[int]) -> list[PatchProof]:
        fields, covering = set(moved), []
        for field in sorted(fields):
            name = self._names[field]
            if refusal := self._range(SWITCH if kind == AVAILABILITY else field).refusal:
                raise PatchDeclinedError(f"in a trial of {name}, {refusal}")
        declined = PatchDeclinedError(f"trials have not shown how to patch {name} on such a page")
        for proof in self._proofs.meeting(self._shape, device, kind, self._traits):
            tried = {*proof.fields, *(each.field for each in proof.switched)}
            if fields <= tried:
                try:
                    self._require_tried(proof, tried, fields)
                    covering.append(proof)
                except PatchDeclinedError as error:
                    declined = error
        if not covering:
            raise declined
        return covering

    def _require_tried(self, proof: PatchProof, tried: set[int], moved: set[int]) -> None:
        """Require the old and the new values to be like those of the proof's trials."""
        if proof.kind == AVAILABILITY:
            self._require_a_switch(proof, tried)
            return
        for field in moved:
            for old, new in self._pairs(field):
                if old != new:
                    self._require_in_range(field, old, new, tried)
        for link in proof.links:
            is_touched = link.field in moved or link.within in moved
            if is_touched and not set(self._steps(link.field)) <= set(self._steps(link.within)):
                raise PatchDeclinedError("prices that its document repeats did not move together")

    def _require_a_switch(self, proof: PatchProof, tried: set[int]) -> None:
        if {is_available(proof, kept) for kept in (self._old, self._new)} != {True, False}:
            raise PatchDeclinedError("its availability changed in a way that trials do not cover")
        for each in proof.switched:
            if each.available == ANY_IN_RANGE:
                count = max(*next(self._pairs(each.field)))
                plenty = Decimal(self._range(each.field).high)
                self._require_in_range(each.field, count, plenty, tried)

    def _require_in_range(self, field: int, old: Decimal, new: Decimal, tried: set[int]) -> None:
        allowed, name = self._range(field), self._names.get(field, "its stock")
        for number in (old, new):
            is_too_fine = number.scaleb(0 if allowed.is_whole else 2) % 1
            if is_too_fine or not allowed.low <= float(number) <= allowed.high:
                raise PatchDeclinedError(f"{number:f} is not among the proved values of {name}")
        # A page may compare the field with one that trials left as it was.
        for other, kept in self._old.items():
            is_held = other not in tried and other not in self._hidden and len(kept.values) == 1
            if is_held and kept.kind == self._old[field].kind:
                [limit] = numbers_of(kept)
                if min(old, new) <= limit <= max(old, new):
                    raise PatchDeclinedError(f"{name} reaches or passes {limit:f}, another value")

    def _range(self, field: int) -> PatchRange:
        return self._proofs.ranges.get((self._shape, field)) or PatchRange(low=1)

    def _pairs(self, field: int) -> Iterator[tuple[Decimal, Decimal]]:
        return zip(numbers_of(self._old[field]), numbers_of(self._new[field]), strict=True)

    def _steps(self, field: int) -> Iterator[tuple[object, Decimal]]:
        """Describe how each value moved, alike whether the field counts in cents or not."""
        return ((old.normalize().as_tuple().digits, new / old) for old, new in self._pairs(field))
