"""Repeats a page's inputs in order, with their tokens renewed, and shares answers between pages."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from control.probe.comparison import (
    GONE,
    checksums_in,
    expected,
    needs_parsing,
    require_an_answer,
)
from control.probe.fetcher import Fetcher, NotAskedError, ProbeError, UrgentTerms
from prerender_core.clock import Clock
from prerender_core.inputs.answers import COOKIE, HEADER, ParsedAnswer
from prerender_core.inputs.requests import PageRequest, renewed, request_of
from prerender_core.settings.values import MINUTE
from protos.inputs_pb2 import AnswerChecksums, CarriedValue, Input

SHARED_ANSWERS_KEPT = 1024
SHARED_BYTES_KEPT = 32 << 20
# How long a pass uses an answer for other pages, and any check uses a token.
SHARED_FOR = MINUTE
# Each takes about a millisecond.
PARSED_ON_THE_LOOP_BYTES = 8 << 10
JSON_PARSED_ON_THE_LOOP_BYTES = 128 << 10

type Answered = ParsedAnswer | ProbeError


@dataclass
class _SharedAnswer:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    answer: Answered | None = None
    asked_at: float = 0.0


class SharedAnswers:
    """The latest answers to the requests that many pages make."""

    def __init__(self) -> None:
        self.requests: set[int] = set()
        """The ids of those requests."""
        self._kept: OrderedDict[Hashable, _SharedAnswer] = OrderedDict()
        self._kept_bytes = 0

    def entry(self, key: Hashable) -> _SharedAnswer:
        if (shared := self._kept.get(key)) is None:
            shared = self._kept[key] = _SharedAnswer()
        self._kept.move_to_end(key)
        while len(self._kept) > SHARED_ANSWERS_KEPT or self._kept_bytes > SHARED_BYTES_KEPT:
            self._kept_bytes -= _size(self._kept.popitem(last=False)[1].answer)
        return shared

    def store(self, key: Hashable, shared: _SharedAnswer, answer: Answered, at: float) -> None:
        if self._kept.get(key) is shared:
            self._kept_bytes += _size(answer) - _size(shared.answer)
        shared.answer, shared.asked_at = answer, at


class Repeater:
    """Makes the requests of one URL's check."""

    def __init__(
        self, fetcher: Fetcher, clock: Clock, shared: SharedAnswers, urgent: UrgentTerms | None
    ) -> None:
        self.requests = 0
        self.asked_at = clock.now()
        """When the oldest of its answers was asked for."""
        self.shared = shared.requests
        self.clock = clock
        self.urgent = urgent
        self._fetcher = fetcher
        self._answers = shared

    async def fetch(self, request: PageRequest, *, is_document: bool = False) -> Answered:
        self.requests += 1
        try:
            status, body, headers = await self._fetcher.fetch(request, self.urgent)
        except ProbeError as error:
            return error
        return ParsedAnswer(status, headers, body, is_document=is_document)

    async def fetch_shared(
        self,
        key: Hashable,
        request: PageRequest,
        not_before: float,
        stale: Answered | None = None,
        *,
        is_content: bool = True,
    ) -> Answered:
        """Fetch once for everyone with this key, unless the answer is too old or is `stale`."""
        shared = self._answers.entry(key)
        oldest = self.clock.now() - (
            self.urgent.shared_for if self.urgent and is_content else SHARED_FOR
        )
        async with shared.turn:
            now, answer = self.clock.now(), shared.answer
            is_usable = min(max(not_before, oldest), now) <= shared.asked_at <= now
            if answer is None or answer is stale or not is_usable:
                answer = await self.fetch(request)
                if not isinstance(answer, NotAskedError):
                    self._answers.store(key, shared, answer, now)
            elif is_content:
                self.asked_at = min(self.asked_at, shared.asked_at)
            return answer


def _size(answer: Answered | None) -> int:
    return len(answer.body) if isinstance(answer, ParsedAnswer) else 0


class PageRepeat:
    """One round of requests for one page."""

    def __init__(
        self,
        repeater: Repeater,
        inputs: Mapping[int, Input],
        hidden: Collection[int],
        rendered_at: float,
        occasion: Hashable,
    ) -> None:
        """Take the inputs to repeat, by their place. Answers are shared within one `occasion`."""
        self._repeater = repeater
        self._inputs = inputs
        self._hidden = hidden
        self._rendered_at = rendered_at
        self._occasion = occasion
        self._carried = [c for made in inputs.values() for c in made.carried[:] if c.source]
        self._latest: dict[int, tuple[Input, Answered]] = {}
        """By the input's id."""

    async def run(self, places: Iterable[int]) -> dict[int, Answered]:
        """Repeat these inputs, and whichever they take tokens from."""
        wanted, answers = self._with_sources(places), {}
        if self._repeater.urgent:  # somebody is waiting, so those that need no token go together
            free = [i for i in wanted if not any(c.source for c in self._inputs[i].carried[:])]
            answers = dict(zip(free, await asyncio.gather(*map(self._repeat, free)), strict=True))
        return {place: answers.get(place) or await self._repeat(place) for place in wanted}

    async def _repeat(self, place: int) -> Answered:
        made = self._inputs[place]
        sources = dict.fromkeys(each.source for each in made.carried[:] if each.source)
        for source in sources:
            if isinstance(failed := self._latest.get(source, (None, None))[1], NotAskedError):
                return failed
        answer = await self._ask(made)
        if sources and self._may_have_expired(made, answer):
            for source in sources:
                if source in self._latest:
                    await self._ask(*self._latest[source])
            answer = await self._ask(made, answer)
        return await self._accept(made, answer)

    def _with_sources(self, places: Iterable[int]) -> list[int]:
        if not self._carried:
            return sorted(places)
        wanted, sources = set(places), set[int]()
        for place, made in reversed(list(self._inputs.items())):
            if place in wanted or made.id in sources:
                wanted.add(place)
                sources.update(each.source for each in made.carried)
        return sorted(wanted)

    def _may_have_expired(self, made: Input, answer: Answered) -> bool:
        """Return whether a request was refused, with a token that was fetched for another page."""
        sources = (self._latest.get(each.source) for each in made.carried[:])
        if isinstance(answer, ProbeError) or all(not s or s[0].is_document for s in sources):
            return False
        try:
            require_an_answer(made, answer)
        except ProbeError as error:
            return not error.is_passing
        return answer.status in GONE and expected(made).status not in GONE

    async def _ask(self, made: Input, stale: Answered | None = None) -> Answered:
        request = request_of(made)
        if carried := made.carried[:]:
            request = renewed(request, ((each, self._value_now(each)) for each in carried))
        given = [each.field for each in self._carried if each.source == made.id]
        if not made.is_document and (given or made.id in self._repeater.shared):
            # Only pages that were given the same thing share an answer. The Referer may differ.
            unwatched = {*self._hidden, *made.token_fields}
            watched = frozenset(
                p for p in checksums_in(made.answer).items() if p[0] not in unwatched
            )
            key = made.id, watched, self._occasion
            is_content = made.is_quoted or bool(made.price_fields) or not given
            answer = await self._repeater.fetch_shared(
                key, request, self._rendered_at if is_content else 0, stale, is_content=is_content
            )
        else:
            if self._may_be_conditional(made, given):
                request.headers["if-none-match"] = expected(made).etag
            answer = await self._repeater.fetch(request, is_document=made.is_document)
            if isinstance(answer, ParsedAnswer) and self._may_mask(old := expected(made)):
                answer.try_masking(old)
        self._latest[made.id] = made, answer
        if given and isinstance(answer, ParsedAnswer) and needs_parsing(made, answer):
            await _parse(answer)
        return answer

    def _may_mask(self, old: AnswerChecksums) -> bool:
        masked = old.masked_fields[:]
        return bool(masked) and all(map(self._hidden.__contains__, masked))

    def _may_be_conditional(self, made: Input, given: list[str]) -> bool:
        """Return whether a 304 would say enough. It speaks for the body, not for the headers."""
        old = expected(made)
        if not old.etag or made.method != "GET" or old.status != 200:
            return False
        gives_headers = any(name.startswith((COOKIE, HEADER)) for name in given)
        is_current = not (given and made.HasField("latest"))
        return (
            is_current and not gives_headers and all(n in self._hidden for n in old.header_fields)
        )

    def _value_now(self, carried: CarriedValue) -> str:
        if not carried.source:
            in_milliseconds = len(carried.value) > 10
            return str(int(self._repeater.clock.now() * (1000 if in_milliseconds else 1)))
        _, answer = self._latest.get(carried.source, (None, None))
        values = answer.values_of(carried.field) if isinstance(answer, ParsedAnswer) else []
        value = str(values[carried.index]) if carried.index < len(values) else carried.value
        # It goes into a header, and an answer is not to be trusted with that.
        return value if value.isascii() and unquote(value).isprintable() else carried.value

    async def _accept(self, made: Input, answer: Answered) -> Answered:
        if isinstance(answer, ProbeError):
            old = expected(made).status
            # A request that failed for the render too leaves the page as it was.
            was_failing = (not old or old >= 500) and not isinstance(answer, NotAskedError)
            return ParsedAnswer(0, (), b"", is_document=False) if was_failing else answer
        if needs_parsing(made, answer):
            await _parse(answer)
        try:
            require_an_answer(made, answer)
        except ProbeError as error:
            return error
        return answer


async def _parse(answer: ParsedAnswer) -> None:
    is_json = answer.body.startswith((b"{", b"["))
    limit = JSON_PARSED_ON_THE_LOOP_BYTES if is_json else PARSED_ON_THE_LOOP_BYTES
    if len(answer.body) > limit and not answer.is_parsed:
        await asyncio.to_thread(lambda: (answer.checksums, answer.prices))
