"""One page, from navigation to capture."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from prerender_core.links import leads_to, made_public
from prerender_core.markup import parse_html
from prerender_core.settings.schema import Settings
from prerender_core.sites import Location
from protos.render_pb2 import Failure, Redirect, Snapshot
from renderer.browser.tab import Tab
from renderer.calls import Call
from renderer.details import read_details
from renderer.egress.relay import RelayedRequest
from renderer.guard import blocking_faults, faults, faults_worth_reporting
from renderer.markdown.layout import split_capture
from renderer.settling import RESTLESS_AGAIN_SECONDS, RESTLESS_SECONDS, PageState, is_done
from renderer.traffic import StandIn, Traffic
from renderer.verdict import (
    MAX_HTML_BYTES,
    Outcome,
    declared_outcome,
    failure,
    judge_document,
    judge_page,
)

MAX_RELOADS = 3
# Each round may reveal more that is lazy. An endless feed gets this many pages.
REVEAL_ROUNDS = 3
# The page and the network are each waited for in slices, so that neither hides the other.
SLICE_SECONDS = 0.5


class Visit:
    def __init__(
        self, settings: Settings, location: Location, stand_in: StandIn | None = None
    ) -> None:
        self.page = location.route.page.over(location.site.page)
        self.timeout = self.page.timeout or settings.renderer.timeout
        self._key = location.key
        self._sites = settings.served
        self.traffic = Traffic(settings, self.page, location.key, stand_in)

    async def run(self, tab: Tab) -> Outcome:
        self._tab = tab
        self._deadline = time.monotonic() + self.timeout
        with tab.reporting_to(self.traffic):
            await tab.set_cookies(self.page.cookies)
            url = self._key
            for _ in range(1 + MAX_RELOADS):
                outcome = await self._load(url)
                if not isinstance(outcome, Redirect):
                    return outcome
                url = outcome.location = made_public(self._sites, outcome.location)
                if not leads_to(self._sites, url, self._key):
                    return outcome
        return failure("redirect_loop", "the page keeps redirecting to itself")

    async def _load(self, url: str) -> Outcome:
        self.traffic.expect_document()
        browser_error = await self._tab.navigate(url)
        document = self.traffic.document
        if outcome := judge_document(document, browser_error):
            return outcome
        assert document is not None
        state, in_time = await self._settle(RESTLESS_SECONDS)
        if in_time and not state.empty and not declared_outcome(url, state):
            state = await self._reveal(state)
        capture = "" if declared_outcome(url, state) else await self._capture()
        judge = partial(
            self._judge, document, state, [*self.traffic.calls], capture, in_time=in_time
        )
        return judge_document(document, "") or await asyncio.to_thread(judge)

    async def _capture(self, *, is_arrival: bool = False) -> str:
        """Return the page as HTML with layout hints, or have the page keep it if `is_arrival`."""
        request = {"remove": self.page.remove, "url": self._key, "isArrival": is_arrival}
        capture = await self._tab.call("capture", **request)
        if capture is None:
            sheets = await self._tab.stylesheets()
            capture = await self._tab.call("capture", **request, sheets=sheets)
        return str(capture)

    async def _reveal(self, arrival: PageState) -> PageState:
        """Set off lazy content, and go back to the top. Return the page's state after that."""
        if not arrival.lazy:
            return arrival
        await self._capture(is_arrival=True)
        state = arrival
        for _ in range(REVEAL_ROUNDS):
            is_late = time.monotonic() >= self._deadline
            if is_late or not state.lazy or not await self._tab.call("reveal"):
                break
            state, _ = await self._settle(RESTLESS_AGAIN_SECONDS)
        if state is not arrival and await self._tab.call("returnToArrival"):
            state, _ = await self._settle(RESTLESS_AGAIN_SECONDS)
        # What the page declares further down is about its next article.
        return replace(state, declared=arrival.declared)

    async def _settle(self, restless: float) -> tuple[PageState, bool]:
        """Wait until the page is done. Return its last state, and whether it met the deadline."""
        traffic = self.traffic
        began = not_ready_at = time.monotonic()
        while True:
            await traffic.wait_until_idle(SLICE_SECONDS)
            asked, went_on = time.monotonic(), traffic.goes_on
            last_ended = max(began, traffic.last_ended)
            answer = await self._tab.call(
                "settle",
                waitMs=SLICE_SECONDS * 1000,
                idleMs=(asked - last_ended) * 1000,
                networkGoesOn=went_on,
                require=self.page.require,
                remove=self.page.remove,
            )
            state, now = PageState(**answer), time.monotonic()
            if traffic.last_ended > asked or traffic.goes_on != went_on:  # news to the page
                state = replace(state, quiet=False)
            if not state.ready:
                not_ready_at = now
            idle_for, ready_for = now - max(began, traffic.last_ended), now - not_ready_at
            awaited = traffic.awaited()
            if is_done(
                state, awaited, now=now, idle_for=idle_for, ready_for=ready_for, restless=restless
            ):
                return state, True
            if now >= self._deadline or (state.quiet and not awaited and self._is_hopeless(state)):
                return state, False

    def _is_hopeless(self, state: PageState) -> bool:
        """Whether the render is lost already, or will never match its route's selectors."""
        if declared_outcome(self._key, state) and state.ready is not False:
            return True
        found = blocking_faults(faults(self.traffic.calls), withdrawn=False, looks_broken=False)
        return not state.expecting and any(not fault.is_lasting for fault in found)

    def _judge(
        self,
        document: RelayedRequest,
        state: PageState,
        calls: Sequence[Call],
        capture: str,
        *,
        in_time: bool,
    ) -> Outcome:
        html, hinted = split_capture(capture)
        laid_out = parse_html(hinted if len(html) <= MAX_HTML_BYTES else b"")
        outcome = judge_page(document, state, calls, html, in_time=in_time, laid_out=laid_out)
        # The control plane may store the page of a render that failed.
        page = (
            outcome.page if isinstance(outcome, Failure) and outcome.HasField("page") else outcome
        )
        if isinstance(page, Snapshot):
            failed = map(str, faults_worth_reporting(faults(calls)))
            details = read_details(
                laid_out, self._key, page.facts, self._sites, state.error, failed
            )
            page.details.CopyFrom(details)
        return outcome
