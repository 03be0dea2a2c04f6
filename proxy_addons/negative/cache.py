"""The negative cache as the proxy sees it. No method raises, or waits past `negative.timeout`."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.origin_client import OriginClient
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from proxy_addons.negative import admission, expiry
from proxy_addons.negative.exchange import ALIVE_STATUSES, DEAD_STATUSES, Answer, Question, Reply
from proxy_addons.negative.expiry import Age
from proxy_addons.negative.keeper import Keeper
from proxy_addons.negative.rechecks import Rechecks
from proxy_addons.negative.store import Found
from proxy_addons.negative.tasks import Tasks


class Lookup(NamedTuple):
    """What to answer with, if anything, and what `learn` needs to know of this request."""

    question: Question
    started_at: float
    answer: Answer | None = None
    age: Age | None = None
    """Of the entry that this request could have had."""
    lease: str | None = None
    waited: float = 0.0


class NegativeCache:
    def __init__(
        self, settings: LiveSettings, *, count: Callable[[str], None], clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._count: Callable[[str], None] = lambda name: count(f"negative_{name}")
        self._origin = OriginClient(settings)
        self._rechecks = Rechecks(self._origin, clock, self._count)
        self._switches = Tasks()
        self._keeper: Keeper | None = None
        self._place: object = None
        self._is_running = False

    async def __aenter__(self) -> Self:
        await self._origin.__aenter__()
        self._is_running = True
        self._follow(self._settings.current)
        self._settings.on_change(self._follow)
        await self._switches.wait()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_running = False
        await self._rechecks.close()
        self._follow(self._settings.current)
        await self._switches.wait()
        await self._origin.__aexit__()

    def lookup_now(self, question: Question) -> Lookup | None:
        """The lookup, if it can be had without waiting. Make one before asking the origin."""
        now, keeper = self._clock.now(), self._keeper_for(question)
        if keeper is None or question.reading.listed:
            return Lookup(question, now)
        found = keeper.find_now(question.location.key, question.device)
        return found and self._judge(Lookup(question, now), keeper, found)

    async def lookup(self, question: Question) -> Lookup:
        if lookup := self.lookup_now(question):
            return lookup
        keeper, timeout = self._keeper, self._settings.current.negative.timeout
        assert keeper is not None
        began = time.monotonic()
        found = await keeper.find(question.location.key, question.device, timeout)
        lookup = Lookup(question, self._clock.now(), waited=time.monotonic() - began)
        if found is None:
            self._count("unavailable")
            return lookup
        return self._judge(lookup, keeper, found)

    def learn(self, lookup: Lookup, reply: Reply) -> asyncio.Future[Any] | None:
        """Take the origin's answer. Once any future is done, every worker knows of it."""
        keeper = self._keeper_for(lookup.question)
        if keeper is None:
            return None
        timeout = self._settings.current.negative.timeout - lookup.waited
        pending = None
        if reply.status in ALIVE_STATUSES:
            pending = self._learn_alive(keeper, lookup, timeout)
        elif reply.status in DEAD_STATUSES:
            pending = self._learn_dead(keeper, lookup, reply, timeout)
        return None if pending is None or pending.done() else pending

    def saw(self, host: str, target: str, status: int) -> None:
        """Take the status of any GET or HEAD that the origin answered without a lookup."""
        if status in ALIVE_STATUSES and self._keeper is not None:
            self._keeper.drop_soon(host, target)

    def _judge(self, lookup: Lookup, keeper: Keeper, found: Found) -> Lookup:
        question, policy = lookup.question, self._settings.current.negative
        lookup = lookup._replace(lease=found.lease)
        answer = found.answer
        if answer is None or not admission.may_answer(question, answer.confirmed_at, policy):
            return lookup
        age = expiry.age(answer.confirmed_at, policy, lookup.started_at)
        if age is Age.ENDED or policy.dry_run:
            return lookup._replace(age=age)
        if age is Age.DUE:
            self._rechecks.start(question, keeper, found.lease, policy)
        self._count("answers")
        return lookup._replace(age=age, answer=answer)

    def _learn_alive(self, keeper: Keeper, lookup: Lookup, timeout: float) -> asyncio.Future[Any]:
        if lookup.age is not None:
            self._count("expired_live" if lookup.age is Age.ENDED else "dry_run_wrong")
        return keeper.drop(lookup.question.location.key, timeout)

    def _learn_dead(
        self, keeper: Keeper, lookup: Lookup, reply: Reply, timeout: float
    ) -> asyncio.Future[Any] | None:
        question = lookup.question
        if lookup.age is Age.FRESH:
            # Only a dry run asks about a fresh entry. Renewing it would flatter the figures.
            self._count("dry_run_saved")
        elif question.method == "GET":
            if refusal := admission.refusal(question, reply):
                self._count(f"refused_{refusal}")
            elif lookup.lease is not None:
                return keeper.keep(question, reply, lookup.lease, lookup.started_at, timeout)
        return None

    def _keeper_for(self, question: Question) -> Keeper | None:
        return self._keeper if question.location.route.negative else None

    def _follow(self, settings: Settings) -> None:
        """Keep to the store that the settings name. Nothing moves between the two."""
        place: object = None
        if self._is_running and settings.negative.enabled:
            place = settings.redis if settings.negative.replicate else settings.data
        if place == self._place:
            return
        if self._keeper is not None:
            self._switches.start(self._keeper.close())
        self._place = place
        self._keeper = None if place is None else Keeper(self._settings, self._clock, self._count)
        if self._keeper is not None:
            self._switches.start(self._keeper.warm_up())
