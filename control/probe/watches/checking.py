"""Repeats a URL's watches, and says what their answers mean."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from control.db.baselines import Subject
from control.model.coverage import GapCause
from control.probe.claims import disagreement
from control.probe.fetcher import ProbeError, ProbeReply
from control.probe.repeating import PARSED_ON_THE_LOOP_BYTES, Repeater
from control.probe.rules import Rulebook, RuleMatch
from control.probe.verdicts import (
    STATUS,
    CheckOutcome,
    PageCheck,
    change,
    copy_of,
    doubt,
    failure,
    what_moved,
)
from control.probe.watches.answers import (
    WatchedAnswer,
    moved_since,
    read_by_rule,
    read_learned,
    require_comparable,
)
from control.probe.watches.fields import field_of, moved, number_of
from control.probe.watches.learning import request_of
from prerender_core.inputs.requests import PageRequest
from protos.baseline_pb2 import Answer, Watch
from protos.render_pb2 import ProductOffer


class _Repeated(NamedTuple):
    seen: WatchedAnswer | None
    """None if the origin answered 304."""
    moved: set[int]
    is_shared: bool = False


class WatchChecker:
    """Checks one URL through its watches."""

    def __init__(self, repeater: Repeater, book: Rulebook, subject: Subject) -> None:
        self._repeater = repeater
        self._book = book
        self._subject = subject

    async def check_rule(self, match: RuleMatch) -> PageCheck:
        baseline = self._subject.baseline
        is_current = baseline.recipe == match.recipe and baseline.watches
        old = baseline.watches[0].answer if is_current else None
        try:
            seen = await self._fetch(match.request, partial(read_by_rule, rule=match.rule), old)
            if old and seen and not seen.fields:
                raise ProbeError("the answer has none of the rule's fields")
        except ProbeError as error:
            return failure(error, self._subject.cause)
        if old is None:
            assert seen is not None
            found = self._seed(match, seen)
        else:
            found = self._judge({0: _Repeated(seen, moved_since(old, seen) if seen else set())})
        if baseline.rendered_at and not baseline.template:  # its scripts were not recorded
            return found._replace(vouches=False, cause=found.cause or GapCause.OLD_BASELINE)
        return found._replace(saw_everything=found.cause is None)

    async def check_old_baseline(self) -> PageCheck:
        """Look for a change. Finding none proves nothing, since inputs may have been left out."""
        repeated, failed = {}, None
        for watch in self._subject.baseline.watches[:]:
            try:
                repeated[watch.id] = await self._repeat(watch)
            except ProbeError as error:
                failed = failure(error, None, watch.url)._replace(cause=GapCause.OLD_BASELINE)
        found = self._judge(repeated)
        return found if found.baseline else failed or doubt(GapCause.OLD_BASELINE)

    async def _repeat(self, watch: Watch) -> _Repeated:
        settings, old = self._book.settings.probe, watch.answer
        read = partial(read_learned, settings=settings, is_document=watch.is_document)
        is_shared = watch.id in self._repeater.shared
        fetch = partial(self._fetch, request_of(watch), read)
        if (seen := await fetch(old, (watch.id, 1) if is_shared else None)) is None:
            return _Repeated(None, set())
        require_comparable(old, seen)
        numbers = moved_since(old, seen).difference(watch.noise[:])
        if number_of(STATUS) in numbers:
            return _Repeated(seen, numbers, is_shared)
        if self._subject.baseline.recipe != self._book.learned_recipe:  # probe.ignore was edited
            numbers = {n for n in numbers if n in seen.sums and n in old.fields}
        if numbers and numbers.isdisjoint(watch.price_fields):
            await self._repeater.clock.sleep(0 if self._repeater.urgent else settings.recheck_after)
            if again := await fetch(None, (watch.id, 2) if is_shared else None):
                restless = set(map(field_of, moved(seen.sums, again.sums)))
                numbers = {number for number in numbers if field_of(number) not in restless}
        return _Repeated(seen, numbers, is_shared and numbers.isdisjoint(watch.price_fields))

    async def _fetch(
        self,
        request: PageRequest,
        read: Callable[[ProbeReply], WatchedAnswer],
        unless: Answer | None,
        shared_as: tuple[int, int] | None = None,
    ) -> WatchedAnswer | None:
        subject = self._subject
        request = self._book.with_cookies(request, subject.key, subject.route)
        if shared_as:
            rendered_at = subject.baseline.rendered_at
            answer = await self._repeater.fetch_shared(shared_as, request, rendered_at)
        else:
            if unless and request.method == "GET" and (unless.etag or unless.last_modified):
                name = "if-none-match" if unless.etag else "if-modified-since"
                condition = {name: unless.etag or unless.last_modified}
                request = request._replace(headers=request.headers | condition)
            answer = await self._repeater.fetch(request)
        if isinstance(answer, ProbeError):
            raise answer
        if answer.status == 304 and unless:
            return None
        reply = ProbeReply(answer.status, answer.body, tuple(answer.headers))
        is_small = len(reply.body) <= PARSED_ON_THE_LOOP_BYTES
        return read(reply) if is_small else await asyncio.to_thread(read, reply)

    def _seed(self, match: RuleMatch, seen: WatchedAnswer) -> PageCheck:
        old = self._subject.baseline
        if not seen.fields:
            return PageCheck(CheckOutcome.UNWATCHED, cause=GapCause.NOT_WATCHED)
        new = copy_of(old)
        new.rule, new.recipe, new.partial = match.rule.name, match.recipe, False
        del new.watches[:]
        seen.store_in(new.watches.add().answer)
        mismatch = self._mismatch(seen.offers)
        if mismatch not in ("", old.mismatch):
            return change(CheckOutcome.CHANGED, mismatch, new)
        # An answer from after the render says nothing of the page, unless their offers agree.
        agrees = bool(seen.offers and any(self._subject.offers()) and not mismatch)
        new.vouches = agrees and not old.awaits_render
        return PageCheck(CheckOutcome.SEEDED, "", new, vouches=new.vouches)

    def _judge(self, repeated: Mapping[int, _Repeated]) -> PageCheck:
        old = self._subject.baseline
        hard: list[str] = []
        soft: list[str] = []
        mismatch = ""
        for watch in old.watches[:]:
            if found := repeated.get(watch.id):
                for name, is_soft in _moved_names(watch, found):
                    (soft if is_soft or found.is_shared else hard).append(name)
                mismatch = mismatch or ("" if hard else self._mismatch(_on_offer(watch, found)))
        is_mismatched = not hard and mismatch not in ("", old.mismatch)
        if not (hard or soft or is_mismatched):
            outcome = CheckOutcome.MISMATCHED if mismatch else CheckOutcome.UNCHANGED
            return PageCheck(outcome, mismatch, vouches=old.vouches and not mismatch)
        new, is_loss = copy_of(old), False
        for watch in new.watches[:]:
            if (found := repeated.get(watch.id)) and found.seen and found.moved:
                is_loss |= STATUS in found.seen.fields and watch.answer.status < 300
                if not watch.HasField("rendered"):
                    watch.rendered.CopyFrom(watch.answer)
                found.seen.store_in(watch.answer, watch.price_fields[:])
        outcome = CheckOutcome.CHANGED if hard or is_mismatched else CheckOutcome.SOFT
        reason = mismatch if is_mismatched else what_moved(hard or soft)
        return change(outcome, reason, new)._replace(is_loss=is_loss)

    def _mismatch(self, stated: Sequence[ProductOffer]) -> str:
        if not stated or self._subject.baseline.awaits_render:
            return ""
        found = (disagreement(offers, stated) for offers in self._subject.offers())
        return next(filter(None, found), "")


def _moved_names(watch: Watch, found: _Repeated) -> list[tuple[str, bool]]:
    """Name each field that moved, and say whether it is soft."""
    if found.seen is None or not found.moved:
        return []
    changed = set(map(field_of, found.moved))
    if number_of(STATUS) in changed:
        return [(STATUS, False)]
    present = {number_of(name): name for name in found.seen.fields}
    names = [(name, n in found.seen.soft) for n, name in present.items() if n in changed]
    if gone := changed - present.keys():
        names.append(("a field that is gone", gone <= set(watch.answer.soft_fields)))
    return names


def _on_offer(watch: Watch, found: _Repeated) -> Sequence[ProductOffer]:
    prices = watch.price_fields[:]
    if found.seen and not (prices and found.moved.isdisjoint(prices)):
        return found.seen.stated_offers(prices)
    return watch.answer.offers
