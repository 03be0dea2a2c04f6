"""Renders a recording with other values, and compares a patch with that render."""

import asyncio
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from prerender_core.inputs.answers import field_number
from prerender_core.inputs.data import Visitor
from prerender_core.patching import PatchDeclinedError
from prerender_core.patching.comparison import difference
from prerender_core.patching.numbers import NUMBER
from prerender_core.patching.slots import fill_slots
from prerender_core.patching.texts import PageTexts
from prerender_core.patching.values import (
    COUNT,
    KeptValues,
    kept_values,
    read_values,
    replace_numbers,
    shape_of,
)
from prerender_core.wording import one_line
from protos.patching_pb2 import FieldValues, PatchProof, PatchRange, Slot
from protos.render_pb2 import Snapshot
from renderer.experiments.alterations import Alteration, altering
from renderer.experiments.experiment import Load, Trials
from renderer.experiments.replay import altered_exchanges
from renderer.inputs.content import SnapshotContent
from renderer.inputs.recording import Recording

type Patcher = Callable[[PageTexts, KeptValues, KeptValues], PageTexts]
"""Takes a page, its values and the new ones."""
type Values = dict[int, list[Any]]
"""By field, the values that it has in a trial's answers."""

_NUMBER = re.compile(NUMBER)
_TIME_OF_DAY = re.compile(rb"\d\d?:\d\d(?::\d\d)?")


class KeptField(NamedTuple):
    name: str
    values: list[Any]
    kept: FieldValues
    is_in_document: bool

    def with_numbers(self, texts: Sequence[str]) -> list[Any]:
        """Return its values with these numbers in place of the kept ones."""
        take = partial(next, iter(texts))
        is_count = self.kept.kind == COUNT
        written = []
        for value in self.values:
            new = replace_numbers(value, lambda _: take(), is_count=is_count)
            if type(value) is not str and type(new) is str:
                new = float(new) if "." in new else int(new)
            written.append(new)
        return written


class Trial(NamedTuple):
    values: Values
    kept: KeptValues
    """What a check would read from the trial's answers."""
    page: PageTexts


class Proved(NamedTuple):
    """What the trials of one kind of field have shown on one page."""

    proofs: list[tuple[PatchProof, list[Values]]]
    """Each with the few trials that another device has to pass as well."""
    ranges: list[PatchRange]


class PatchTrials:
    """The trials of one page on one device."""

    def __init__(
        self, recording: Recording, snapshot: Snapshot, hidden: Collection[int], load: Load
    ) -> None:
        self.recording = recording
        self.page = PageTexts.of(snapshot)
        self.kept = kept_values(each.described for each in recording.inputs)
        self.shape = shape_of(self.kept)
        self.fault = "it could not be tried"
        """Why the last trial that failed did so."""
        self.recorded = Trial({}, self.kept, self.page)
        self._headers = list(snapshot.headers)
        self._hidden = hidden
        self._trials = Trials(recording, load)
        self._fields = {
            number: KeptField(name, values, self.kept[number], each.described.is_document)
            for each in recording.inputs
            for name, values in each.answer.fields.items()
            if (number := field_number(each.described.kind, name)) in self.kept
            and number not in hidden
        }

    @property
    def loads(self) -> int:
        return self._trials.loads

    def fields(self, kind: int) -> dict[int, KeptField]:
        """Return the watched fields of one kind."""
        return {n: field for n, field in self._fields.items() if field.kept.kind == kind}

    def hidden_fields(self, kind: int) -> list[int]:
        return [n for n, kept in self.kept.items() if kept.kind == kind and n in self._hidden]

    async def render(self, values: Values, *, with_hidden: bool = False) -> Trial | None:
        """Render with these values. Return None if that makes no page, or other requests."""
        hidden = self._hidden if with_hidden else ()
        visitor_for = partial(_setting, values, hidden)
        altered = await asyncio.to_thread(altered_exchanges, self.recording, visitor_for)
        loaded = await self._trials.load(altered)
        snapshot = loaded.snapshot
        if snapshot is None or list(snapshot.headers) != self._headers:
            self.fault = "another value gave no page, or other headers"
            return None
        if not await self._trials.asks_as_before(loaded):
            self.fault = "another value made the page send other requests"
            return None
        read = {n: read_values(n, self.kept[n].kind, new) for n, new in values.items()}
        return Trial(values, self.kept | read, PageTexts.of(snapshot))

    async def differs_only_in_numbers(self, start: Trial, trial: Trial) -> bool:
        """Return False for a badge or the like, which spares the rest of the trials."""

        def compare() -> str:
            ours, theirs = (_NUMBER.sub("0", each.page.html.decode()) for each in (start, trial))
            return _html_difference(ours.encode(), theirs.encode())

        return self._passes(await asyncio.to_thread(compare))

    async def agree_in_slots(self, slots: Sequence[Slot], trials: Sequence[Trial]) -> bool:
        """Return whether filling the slots of the first page gives each of the others.

        If the first has one of its numbers twice by chance, the second may start instead.
        """

        def patch(page: PageTexts, old: KeptValues, new: KeptValues) -> PageTexts:
            return fill_slots(page, slots, old, new)

        first, second, *rest = trials
        if await self.agree(patch, first, [second, *rest]):
            return True
        fault = self.fault
        is_agreed = await self.agree(patch, second, [first, *rest])
        self.fault = fault
        return is_agreed

    async def agree(
        self, patch: Patcher, start: Trial, trials: Sequence[Trial], *, only_html: bool = False
    ) -> bool:
        """Return whether patching one page gives the page of each trial."""

        def compare() -> str:
            for each in trials:
                patched = patch(start.page, start.kept, each.kept)
                found = _html_difference(patched.html, each.page.html)
                if found := found or ("" if only_html else _other_difference(patched, each.page)):
                    return found
            return ""

        try:
            return self._passes(await asyncio.to_thread(compare))
        except PatchDeclinedError as error:
            return self._passes(str(error))

    def refusal(self, field: int) -> PatchRange:
        return PatchRange(field=field, low=1, high=0, refusal=self.fault)

    def _passes(self, fault: str) -> bool:
        self.fault = one_line(fault, 400) or self.fault
        return not fault


def _other_difference(patched: PageTexts, rendered: PageTexts) -> str:
    ours, theirs = (_TIME_OF_DAY.sub(b"", each.markdown) for each in (patched, rendered))
    if ours != theirs:
        return "the patch's Markdown is not the render's"
    return "" if patched.facts == rendered.facts else "the patch's offers are not the render's"


def _html_difference(ours: bytes, theirs: bytes) -> str:
    found = difference(ours, theirs)
    # A document is written anew for a trial, and a framework may then build the same page anew.
    return "" if found and SnapshotContent(ours).is_like(SnapshotContent(theirs)) else found


def _setting(values: Mapping[int, list[Any]], hidden: Collection[int], kind: str) -> Visitor:
    waiting = {number: iter(new) for number, new in values.items()}
    alter = altering(kind, hidden, Alteration.HUGE)

    def visit(name: str, value: Any, place: int) -> Any:
        new = waiting.get(field_number(kind, name))
        return alter(name, value, place) if new is None else next(new, value)

    return visit
