"""A crawler's request for a page: gather the facts, have them decided, and carry that out."""

from typing import TYPE_CHECKING

from prerender_core.crawlers.classify import Crawler
from prerender_core.freshness import Reading
from prerender_core.serving import DEAD_STATUSES, STORE_ERROR
from prerender_core.sites import Location
from prerender_core.urls import fold_escapes
from protos.edge_pb2 import Visit
from proxy_addons.negative.admission import OriginReply, PageQuery
from proxy_addons.negative.cache import NegativeLookup
from proxy_addons.policy import answers
from proxy_addons.policy.decision import Source, decide
from proxy_addons.policy.exchange import Bypass, Step
from proxy_addons.policy.messages import Answer, Headers, Request, by_name, without
from proxy_addons.policy.negotiation import prefers_markdown

if TYPE_CHECKING:
    from proxy_addons.policy.policy import Policy

STORE_TIMEOUT = 0.25

_GONE_STATUSES = DEAD_STATUSES | {301, 302, 303, 307, 308}
_PAGE_TYPES = (b"text/html", b"application/xhtml+xml")
# These describe a snapshot that the origin never saw, and would hide whether it has a page.
_CONDITIONS = frozenset(
    b"if-match if-modified-since if-none-match if-range if-unmodified-since range".split()
)
_VALIDATORS = frozenset({b"etag", b"last-modified"})
# After these, no 503 is owed: no render is coming, or the fault is ours.
_NO_RETRY = frozenset({"suppressed", "robots_txt", "discovery_budget", "control_unavailable"})


class PageExchange(Bypass):
    decision = "miss"
    _reading = Reading()
    _decided = STORE_ERROR
    _lookup: NegativeLookup | None = None
    _is_reported = False

    def __init__(
        self, policy: "Policy", request: Request, location: Location, crawler: Crawler
    ) -> None:
        super().__init__(policy, request, location.site, "store_error", crawler)
        self.location, self.route = location, location.route.name
        settings = policy.settings.current
        device = settings.devices.serving(crawler.device)
        self._markdown = prefers_markdown(request) and settings.serve.markdown
        self._page_id = (location.key, device, location.route.name, self._markdown)

    def look_up(self) -> Step:
        try:
            reading = self._policy.pages.read_now(*self._page_id)
            if reading is None:
                return self._look_up_remotely(None)
            if not self._decide(reading):
                self._lookup = self._policy.negative.lookup_now(self._question())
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
        if status >= 500:
            self._fall_back()
            return None
        if status in _GONE_STATUSES and self._reading.standing and self._origin_saw_the_key():
            self._report(Visit.KIND_GONE)
        if status in DEAD_STATUSES:
            self.wants_body = self._lookup is not None and self._origin_saw_the_key(query=False)
            self._dead = (status, headers)
            return None
        learning = self._lookup and self._policy.negative.learn(self._lookup, OriginReply(status))
        content_type = by_name(headers).get(b"content-type", b"").lower()
        if status == 200 and content_type.startswith(_PAGE_TYPES):
            return self._replace_shell(learning)
        return learning

    def origin_finished(self, body: bytes) -> Step:
        return self._learn_dead(body, complete=True)

    def origin_failed(self, cause: str) -> None:
        if self.wants_body:
            self._learn_dead(b"", complete=False)
        super().origin_failed(cause)

    def _learn_dead(self, body: bytes, *, complete: bool) -> Step:
        assert self._lookup is not None
        status, headers = self._dead
        text = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
        return self._policy.negative.learn(self._lookup, OriginReply(status, text, body, complete))

    async def _look_up_remotely(self, reading: Reading | None) -> None:
        try:
            reading = reading or await self._read()
            if not self._decide(reading):
                self._lookup = await self._policy.negative.lookup(self._question())
                self._decide(reading)
        except Exception as error:
            self._store_failed(error)

    async def _read(self) -> Reading:
        return await self._policy.pages.read(*self._page_id, timeout=STORE_TIMEOUT)

    def _decide(self, reading: Reading, *, waited: bool = False) -> bool:
        """Returns whether that produced an answer."""
        now, serve = self._policy.clock.now(), self._policy.settings.current.serve
        is_dead = self._lookup is not None and self._lookup.answer is not None
        self._reading, self._decided = reading, decide(reading, is_dead, serve, now)
        return self._carry_out(now, waited=waited)

    def _carry_out(self, now: float, *, waited: bool) -> bool:
        decided, reading = self._decided, self._reading
        entry = self._lookup and self._lookup.answer
        if decided.source is Source.PAGE and reading.page:
            answer = answers.snapshot(reading.page, self.request, now, self._markdown)
            self._policy.figures.page_served(now - reading.page.rendered_at)
        elif decided.source is Source.VERDICT and reading.verdict:
            answer = answers.verdict(reading.verdict, now)
        elif decided.source is Source.NEGATIVE and entry:
            answer = answers.remembered(entry, self.request, now)
        else:
            self._label_miss(decided.reason)
            return False
        if waited:
            self._label_miss("rendered")
            self._answer_with(answer)
        else:
            self._hit(decided.reason, answer)
        return True

    async def _replace_shell(self, learning: Step) -> None:
        """The origin has a page. Answer with its render, if one can be had in time."""
        edge, serve = self._policy.edge, self._policy.settings.current.serve
        if learning:
            await learning
        if not self._decided.may_wait:
            self._report(Visit.KIND_MISSED)
        else:
            self._is_reported = True
            outcome = await edge.await_render(self.location.key, serve.miss_wait)
            if outcome.reason:
                self._remarks["wait"] = outcome.reason
            try:
                if outcome.finished and self._decide(await self._read(), waited=True):
                    return
            except Exception as error:
                self._store_failed(error)
        if self._decided.expects_render:
            if serve.on_miss == "retry_later" and self._remarks.get("wait") not in _NO_RETRY:
                edge.visits.count("asked_to_retry")
                self._ask_to_retry()
                return
            edge.visits.count("shells_served")
        # The crawler would later offer the shell's validators for a snapshot.
        self.relayed_headers = without(self.relayed_headers[:-1], _VALIDATORS)
        if self._decided.adds_verdict_headers and self._reading.verdict:
            self.relayed_headers += answers.declared(self._reading.verdict.headers, b"content-type")
        self.relayed_headers.append((b"Cache-Status", self._cache_status))

    def _answer_failure(self, status: int) -> None:
        if not self._fall_back():
            self._ask_to_retry()

    def _fall_back(self) -> bool:
        if not self._decided.page_if_origin_fails:
            return False
        try:
            # The origin may have taken a minute to fail, and the page been found wrong since.
            if (reading := self._policy.pages.read_now(*self._page_id)) is None:
                return False
            if self._decide(reading):
                return True
            if reading.page and self._decided.page_if_origin_fails:
                now = self._policy.clock.now()
                self._hit(
                    "stale", answers.snapshot(reading.page, self.request, now, self._markdown)
                )
                self.reason = "origin_failed"
        except Exception as error:
            self._store_failed(error)
        return self.answer is not None

    def _hit(self, reason: str, answer: Answer) -> None:
        self.decision, self.reason = "hit", reason
        self._cache_status = answers.HIT_STATUS[reason]
        self._answer_with(answer)

    def _label_miss(self, reason: str) -> None:
        self.reason = reason
        self._cache_status = b"prerender; fwd=miss; detail=" + reason.encode()

    def _store_failed(self, error: Exception) -> None:
        """Whatever went wrong, in the store or in what it held, the origin answers."""
        self._policy.complain("store_unreadable", error)
        self._decided = PageExchange._decided
        self._label_miss(self._decided.reason)

    def _question(self) -> PageQuery:
        request, crawler = self.request, self.crawler
        has_cookie = b"cookie" in request.fields
        return PageQuery(
            self.location, self._reading, crawler.name, crawler.device, request.method, has_cookie
        )

    def _origin_saw_the_key(self, *, query: bool = True) -> bool:
        """A 404 for `/a/../b`, or for `/b?utm_source=x`, says nothing about `/b`."""
        path = fold_escapes(self.request.target.decode().partition("?")[0])
        return path == self.location.path and not (query and self.location.dropped_parameters)

    def _report(self, kind: Visit.Kind.ValueType) -> None:
        self._is_reported = True
        self._policy.edge.visits.add(self.location.key, kind)

    def _url(self) -> str:
        return self.location.key

    def finish(self, status: int, error: str | None = None) -> None:
        if not self._is_reported:
            self._report(Visit.KIND_SEEN)
        super().finish(status, error)
