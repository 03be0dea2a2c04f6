"""A crawler's request for a page: gather the facts, ask the serving rule, and carry that out."""

import asyncio

from prerender_core import serving
from prerender_core.crawlers.classify import Crawler
from prerender_core.crawlers.fetches import FetchResult, fetch_result
from prerender_core.freshness import Reading, Standing
from prerender_core.markup import is_empty_shell
from prerender_core.serving import (
    AnswerSource,
    CheckStatus,
    MissAnswer,
    OriginOutcome,
    ServingReason,
)
from prerender_core.sites import Location
from prerender_core.store.connection import StoreError
from prerender_core.store.reader import PageReader
from prerender_core.urls import fold_escapes
from protos.edge_pb2 import AwaitRenderResponse, Visit
from proxy_addons.edge.client import EdgeClient
from proxy_addons.negative.admission import OriginReply, PageQuery, decoded_body
from proxy_addons.negative.cache import NegativeLookup
from proxy_addons.policy import answers
from proxy_addons.policy.exchange import CrawlerExchange, Exchange, ExchangeParts, Step
from proxy_addons.policy.messages import Headers, Request, by_name, without

STORE_TIMEOUT = 0.25

_GONE_STATUSES = serving.DEAD_STATUSES | {301, 302, 303, 307, 308}
# These describe a snapshot that the origin never saw, and would hide whether it has a page.
_CONDITIONS = frozenset(
    b"if-match if-modified-since if-none-match if-range if-unmodified-since range".split()
)
_VALIDATORS = frozenset({b"etag", b"last-modified"})
HIT_STATUS = {
    ServingReason.FRESH: b"prerender; hit",
    ServingReason.REDIRECT: b"prerender; hit",
    ServingReason.PATCHED: b"prerender; hit; detail=patched",
    ServingReason.STALE: b"prerender; hit; detail=stale",
    ServingReason.ORIGIN_FAILED: b"prerender; hit; detail=stale",
    ServingReason.DECLARED: b"prerender; hit; detail=declared",
    ServingReason.NEGATIVE: b"prerender; hit; detail=negative",
}


class PageExchange(CrawlerExchange):
    """Answers from the store or the negative cache, or else from the origin or a new render."""

    decision = "miss"
    _reading = Reading()
    _decided = serving.STORE_ERROR
    _lookup: NegativeLookup | None = None
    _check: CheckStatus | None = None
    _is_reported = False

    def __init__(
        self,
        parts: ExchangeParts,
        request: Request,
        location: Location,
        crawler: Crawler,
        pages: PageReader,
        edge: EdgeClient,
        reading: Reading | None,
    ) -> None:
        super().__init__(parts, request, location.site, self._decided.reason, crawler)
        self._pages = pages
        self._edge = edge
        self.location = location
        self.route = route = location.route.name
        device = request.sender.settings.devices.serving(crawler.device)
        self._page_id = (location.key, device, route, request.sender.gets_markdown)
        self._first_reading = reading

    def look_up(self) -> Step:
        try:
            reading = self._first_reading or self._pages.read_now(*self._page_id)
            if reading is None or self._awaits_check(reading):
                return self._look_up_remotely(reading)
            if not self._decide(reading):
                self._lookup = self._negative.lookup_now(self._query())
                if self._lookup is None:
                    return self._look_up_remotely(reading)
                self._decide(reading)
        except Exception as error:
            self._store_failed(error)
        return None

    def headers_for_origin(self) -> Headers:
        return without(super().headers_for_origin(), _CONDITIONS)

    def origin_answered(self, status: int, headers: Headers) -> Step:
        self._relay(status, headers)
        self._origin_head = status, headers
        self._outcome = outcome = serving.after_origin(
            status, by_name(headers).get(b"content-type", b"")
        )
        if outcome is OriginOutcome.FAILURE:
            self._fall_back()
            return None
        if status in _GONE_STATUSES and self._reading.standing and self._origin_saw_the_key():
            self._report(Visit.KIND_GONE)
        if outcome is OriginOutcome.DEAD:
            self.wants_body = self._lookup is not None and self._origin_saw_the_key(query=False)
            return None
        learning = self._lookup and self._negative.learn(self._lookup, OriginReply(status))
        return self._replace_shell(learning) if outcome is OriginOutcome.SHELL else learning

    def origin_finished(self, body: bytes) -> Step:
        if self._outcome is OriginOutcome.SHELL:
            return self._judge_shell(body)
        return self._learn_dead(body, complete=True)

    def origin_failed(self, cause: str) -> None:
        if self.wants_body and self._outcome is OriginOutcome.DEAD:
            self._learn_dead(b"", complete=False)
        super().origin_failed(cause)

    def finish(self, status: int, error: str | None = None) -> None:
        if not self._is_reported:
            self._report(Visit.KIND_SEEN)
        if not self._is_finished:
            self._note_fetch(status)
        super().finish(status, error)

    async def await_render(self, seconds: float) -> AwaitRenderResponse:
        """Report a miss to the control plane, and wait for the page's render."""
        return await self._edge.await_render(self.location.key, seconds)

    async def _look_up_remotely(self, reading: Reading | None) -> None:
        try:
            reading = reading or await self._read()
            if self._awaits_check(reading):
                reading = await self._have_checked(reading)
            if not self._decide(reading):
                self._lookup = await self._negative.lookup(self._query())
                self._decide(reading)
        except Exception as error:
            self._store_failed(error)

    def _awaits_check(self, reading: Reading) -> bool:
        """Say whether the store has a page that must be checked first."""
        location, serve, now = self.location, self._serve, self._clock.now()
        decided = serving.after_store(location, self.crawler.name, reading, False, serve, now)
        if not serving.may_be_checked(decided):
            return False
        self._check = self._edge.checks.status_now(location.key, reading, serve, now)
        return self._check is None

    async def _have_checked(self, reading: Reading) -> Reading:
        """Ask for the page's check, and return what the store says after any wait for it."""
        key, checks = self.location.key, self._edge.checks
        try:
            volatility = await self._pages.read_volatility(key, timeout=STORE_TIMEOUT)
        except StoreError:  # the page came from memory, and may outlast the store for a while
            self._check = CheckStatus.AWAY
            return reading
        now = self._clock.now()
        seconds = serving.wait_for_check(reading, volatility, self._serve, now)
        if seconds:
            self._check = await checks.wait_for(key, seconds)
            reading = await self._read()
            if self._check is CheckStatus.CHECKED:
                self._check = serving.after_check(reading, self._serve, now)
            return reading
        if seconds is not None:
            self._check = checks.check_behind(key)
        return reading

    async def _read(self) -> Reading:
        return await self._pages.read(*self._page_id, timeout=STORE_TIMEOUT)

    def _decide(self, reading: Reading, *, waited: bool = False, origin_down: bool = False) -> bool:
        """Ask the serving rule about a reading, and return whether that ends the look-up."""
        now = self._clock.now()
        is_dead = self._lookup is not None and self._lookup.answer is not None
        decided = serving.after_store(
            self.location, self.crawler.name, reading, is_dead, self._serve, now
        )
        self._reading = reading
        self._decided = serving.after_origin_failure(decided) if origin_down else decided
        if decided.reason is ServingReason.PRIVATE_LINK:
            self.decision, self.reason = "bypass", decided.reason
            return True
        return self._carry_out(now, waited)

    def _carry_out(self, now: float, waited: bool) -> bool:
        decided, reading = self._decided, self._reading
        if decided.source is AnswerSource.PAGE and (page := reading.page):
            answer = answers.snapshot(page, self.request, now)
            check = self._remarks["check"] = self._check or CheckStatus.UNKNOWN
            self._log.page_served(reading, decided.reason, check, now)
        elif decided.source is AnswerSource.VERDICT and reading.verdict:
            answer = answers.verdict(reading.verdict, now)
        elif decided.source is AnswerSource.NEGATIVE and self._lookup and self._lookup.answer:
            answer = answers.remembered(self._lookup.answer, self.request, now)
        else:
            self._label_miss(decided.reason)
            return False
        if waited:
            self._label_miss(ServingReason.RENDERED)
        else:
            self.decision, self.reason = "hit", decided.reason
            self._cache_status = HIT_STATUS[decided.reason]
        self._answer_with(answer)
        return True

    async def _replace_shell(self, learning: Step) -> None:
        """Answer with a render of the origin's page, if one can be had in time."""
        if learning:
            await learning
        wait = AwaitRenderResponse()
        if (
            seconds := serving.wait_for_render(self._decided, self.crawler.name, self._serve)
        ) is None:
            self._report(Visit.KIND_MISSED)
        else:
            self._is_reported, began = True, self._clock.now()
            wait = await self.await_render(seconds)
            if wait.reason:
                self._remarks["wait"] = wait.reason
            try:
                if wait.finished:
                    reading = await self._read()
                    self._check = serving.after_check(reading, self._serve, began)
                    if self._decide(reading, waited=True):
                        return
            except Exception as error:
                self._store_failed(error)
        await self._answer_miss(wait)

    async def _answer_miss(self, wait: AwaitRenderResponse) -> None:
        answer = serving.after_wait(self._decided, self.crawler.name, wait, self._serve)
        self.wants_body = answer is MissAnswer.RETRY_IF_EMPTY and self.request.method == "GET"
        if answer is not MissAnswer.ORIGIN and not self.wants_body:
            self._end_miss(retry=answer is MissAnswer.RETRY_LATER)
        # The crawler would later offer the shell's validators for a snapshot.
        self.relayed_headers = without(self.relayed_headers[:-1], _VALIDATORS)
        if self._decided.adds_verdict_headers and self._reading.verdict:
            self.relayed_headers += answers.declared(self._reading.verdict.headers, b"content-type")
        self.relayed_headers.append((b"Cache-Status", self._cache_status))

    async def _judge_shell(self, body: bytes) -> None:
        html = decoded_body(self._reply(body))
        is_empty = isinstance(html, bytes) and await asyncio.to_thread(is_empty_shell, html)
        self._end_miss(retry=is_empty)

    def _end_miss(self, *, retry: bool) -> None:
        self._edge.visits.count("asked_to_retry" if retry else "shells_served")
        self._log.page_missed(retry=retry)
        if retry:
            self._ask_to_retry()

    def _answer_failure(self, status: int) -> None:
        if not self._fall_back():
            self._ask_to_retry()

    def _fall_back(self) -> bool:
        """Answer with a stored page in place of a failing origin, and return whether it did."""
        if self._decided.page_if_origin_fails:
            try:
                # The origin may have taken a minute to fail, and the page been found wrong since.
                if reading := self._pages.read_now(*self._page_id):
                    self._decide(reading, origin_down=True)
            except Exception as error:
                self._store_failed(error)
        return self.answer is not None

    def _learn_dead(self, body: bytes, *, complete: bool) -> Step:
        assert self._lookup is not None
        return self._negative.learn(self._lookup, self._reply(body, complete))

    def _reply(self, body: bytes, complete: bool = True) -> OriginReply:
        status, headers = self._origin_head
        text = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
        return OriginReply(status, text, body, complete)

    def _label_miss(self, reason: ServingReason) -> None:
        self.reason = reason
        self._cache_status = b"prerender; fwd=miss; detail=" + reason.encode()

    def _store_failed(self, error: Exception) -> None:
        """Leave the answer to the origin, whatever went wrong in the store or in what it held."""
        self._log.warn("store_unreadable", error)
        self._decided = serving.STORE_ERROR
        self._label_miss(self._decided.reason)

    def _query(self) -> PageQuery:
        request, crawler = self.request, self.crawler
        has_cookie = b"cookie" in request.fields
        return PageQuery(
            self.location, self._reading, crawler.name, crawler.device, request.method, has_cookie
        )

    def _origin_saw_the_key(self, *, query: bool = True) -> bool:
        """A 404 for `/a/../b`, or for `/b?utm_source=x`, says nothing about `/b`."""
        path = fold_escapes(self.request.target.decode().partition("?")[0])
        return path == self.location.path and not (query and self.location.dropped_parameters)

    def _note_fetch(self, status: int) -> None:
        reading, was_rendered = self._reading, self.reason is ServingReason.RENDERED
        got = fetch_result(status, is_hit=self.decision == "hit", was_rendered=was_rendered)
        is_content = got in (FetchResult.PAGE, FetchResult.RENDERED, FetchResult.ORIGIN)
        is_not_a_page = self.location.dropped_parameters or reading.standing is Standing.SUPPRESSED
        may_have_a_row = reading.standing or (
            is_content and serving.reports_visit(self._decided, self.crawler.name)
        )
        key = self.location.key if may_have_a_row else None
        digest = reading.page.digest if reading.page and got is FetchResult.PAGE else ""
        is_junk = is_content and is_not_a_page
        self._edge.visits.fetches.note(self.crawler.name, key, status, got, is_junk, digest)

    def _report(self, kind: Visit.Kind.ValueType) -> None:
        self._is_reported = True
        if serving.reports_visit(self._decided, self.crawler.name):
            self._edge.visits.add(self.location.key, kind)

    def _url(self) -> str | None:
        if serving.is_private_link(self.location, self._reading):
            return super()._url()
        return self.location.key


class ShadowExchange(PageExchange):
    """Decides, reports and logs as if serving, while the origin answers as it would without us."""

    decision = "shadow"
    _cache_status = b"prerender; fwd=bypass; detail=shadow"

    def headers_for_origin(self) -> Headers:
        return Exchange.headers_for_origin(self)

    def _awaits_check(self, reading: Reading) -> bool:
        return False

    def _carry_out(self, now: float, waited: bool) -> bool:
        self.reason = self._decided.reason
        return self._decided.source is not AnswerSource.ORIGIN

    async def _replace_shell(self, learning: Step) -> None:
        if self._decided.source is not AnswerSource.PAGE:
            self._report(Visit.KIND_MISSED)

    def _fall_back(self) -> bool:
        return False

    def _label_miss(self, reason: ServingReason) -> None:
        self.reason = reason
