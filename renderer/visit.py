"""One page, from navigation to capture."""

import asyncio
import gzip
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from prerender_core.settings.schema import Settings
from prerender_core.sites import Location
from protos.render_pb2 import Redirect, Snapshot
from renderer.browser.tab import Tab
from renderer.calls import Call
from renderer.details import read_details
from renderer.guard import blocking_faults, faults, faults_worth_reporting
from renderer.links import leads_to, made_public
from renderer.settling import RESTLESS_AGAIN_SECONDS, RESTLESS_SECONDS, PageState, is_done
from renderer.traffic import Traffic
from renderer.verdict import Outcome, declared_outcome, failure, judge_document, judge_page

MAX_RELOADS = 3
# Each round may reveal more that is lazy. An endless feed gets this many pages.
REVEAL_ROUNDS = 3
# The page and the network are each waited for in slices, so that neither hides the other.
SLICE_SECONDS = 0.5


class Visit:
    def __init__(self, settings: Settings, location: Location) -> None:
        self.page = location.route.page.over(location.site.page)
        self.timeout = self.page.timeout or settings.renderer.timeout
        self._key = location.key
        self._sites = settings.served
        self._script_error = ""
        self.traffic = Traffic(settings, self.page, location.key)

    async def run(self, tab: Tab) -> Outcome:
        self._tab = tab
        self._deadline = time.monotonic() + self.timeout
        with tab.reporting_to(self.traffic):
            await tab.set_cookies(self.page.cookies)
            url = self._key
            for _ in range(1 + MAX_RELOADS):
                outcome = await self._load(url)
                if isinstance(outcome, Snapshot):
                    await asyncio.to_thread(self._add_details, outcome, [*self.traffic.calls])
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
        html = ""
        if in_time and not state.empty and not declared_outcome(url, state):
            state = await self._reveal(state)
        if not declared_outcome(url, state):
            html = await self._tab.call("capture", remove=self.page.remove, url=self._key)
        judge = partial(judge_page, document, state, [*self.traffic.calls], in_time=in_time)
        return judge_document(document, "") or await asyncio.to_thread(judge, html.encode())

    async def _reveal(self, state: PageState) -> PageState:
        for _ in range(REVEAL_ROUNDS):
            is_late = time.monotonic() >= self._deadline
            if is_late or not state.lazy or not await self._tab.call("reveal"):
                break
            revealed, _ = await self._settle(RESTLESS_AGAIN_SECONDS)
            # A feed that changes the URL as it is scrolled has not redirected.
            state = replace(revealed, url=state.url, destination=None)
        return state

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
            self._script_error = state.error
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
        return not state.expecting and any(found)

    def _add_details(self, page: Snapshot, calls: Sequence[Call]) -> None:
        failed = map(str, faults_worth_reporting(faults(calls)))
        html, error = gzip.decompress(page.gzip), self._script_error
        page.details.CopyFrom(read_details(html, self._key, page.facts, self._sites, error, failed))
