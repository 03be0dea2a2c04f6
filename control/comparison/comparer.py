"""Chooses the URLs of a comparison, and gets our answer and the old service's for each."""

import asyncio
import gzip
import random
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import zip_longest

from control.comparison.differences import PageAnswer, differences
from control.db import pages, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.target import NOT_ADMITTED
from control.schedule.demand import Demand
from prerender_core import serving
from prerender_core.clock import Clock
from prerender_core.errors import BadRequestError, OperatorError
from prerender_core.freshness import Reading, header_lines
from prerender_core.old_service import (
    MAX_BODY_BYTES,
    OldServiceClient,
    OldServiceError,
)
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded, user_agent_for
from prerender_core.serving import AnswerSource, ServingDecision
from prerender_core.settings.live import LiveSettings
from prerender_core.sites import Location
from prerender_core.tasks import Tasks
from prerender_core.urls import InvalidUrlError
from protos.compare_pb2 import PageComparison

DEFAULT_SAMPLE = 20
MOST_URLS = 1000
IDS_DRAWN = 5000
# The old service may have to render each page, and is serving crawlers meanwhile.
AT_ONCE = 2
RENDER_WAIT = 60.0

_GOOGLEBOT = "(compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
_AGENTS = {
    "desktop": f"Mozilla/5.0 {_GOOGLEBOT}",
    "mobile": f"Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X) Mobile Safari/537.36 {_GOOGLEBOT}",
    "tablet": f"Mozilla/5.0 (iPad; CPU OS 17_0 like Mac OS X) {_GOOGLEBOT}",
}


class Comparer:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        demand: Demand,
        origin: OriginClient,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._demand = demand
        self._origin = origin

    async def compare(
        self, given: list[Location], sample: int, device: str
    ) -> AsyncGenerator[PageComparison]:
        """Compare the given pages in order, or else a sample of those that we know."""
        settings = self._settings.current
        if settings.old_service.url is None:
            raise OperatorError("there is nothing to compare with; set old_service.url")
        if max(len(given), sample) > MOST_URLS:
            raise BadRequestError(f"at most {MOST_URLS:,} URLs can be compared at a time")
        if device not in settings.devices.default:
            raise BadRequestError(f"we keep no pages for {device}; see devices.default")
        chosen = given or await self._store.read(_sample, sample or DEFAULT_SAMPLE)
        if not chosen:
            raise OperatorError("no URL is known yet; add a sitemap, or name some URLs")
        async with OldServiceClient(self._settings, self._clock) as old, Tasks() as tasks:
            for start in range(0, len(chosen), AT_ONCE):
                batch = chosen[start : start + AT_ONCE]
                for task in [tasks.start(self._compare_page(old, it, device)) for it in batch]:
                    compared = await task
                    compared.total = len(chosen)
                    yield compared

    async def _compare_page(
        self, old: OldServiceClient, location: Location, device: str
    ) -> PageComparison:
        url = location.key
        try:
            ours = await self._our_answer(location, device)
            reply = await old.fetch(url, _AGENTS[device], device)
        except OperatorError as error:
            return PageComparison(url=url, outcome="not_compared", reason=str(error))
        except OldServiceError as error:
            reason = f"the old service failed: {error}"
            return PageComparison(url=url, outcome="not_compared", reason=reason)
        theirs = PageAnswer(reply.status, list(reply.headers.items()), reply.body)
        found = await asyncio.to_thread(list, differences(url, ours, theirs))
        return PageComparison(url=url, outcome="different" if found else "same", differences=found)

    async def _our_answer(self, location: Location, device: str) -> PageAnswer:
        """Return what a crawler would get in the mode `on`, once any render had finished."""
        reading, decision = await self._store.read(_decide, location, device)
        if serving.is_private_link(location, reading):
            raise OperatorError("it seems to carry a credential, so neither service may render it")
        if decision.expects_render:
            try:
                async with asyncio.timeout(RENDER_WAIT):
                    await self._demand.render_now(location, device)
            except TimeoutError:
                raise OperatorError(f"we did not render it within {RENDER_WAIT:g}s") from None
            reading, decision = await self._store.read(_decide, location, device)
        if decision.source is AnswerSource.PAGE and (page := reading.page):
            html = await asyncio.to_thread(gzip.decompress, page.gzip)
            return PageAnswer(200, list(header_lines(page.headers)), html)
        declared = list(header_lines(reading.verdict.headers)) if reading.verdict else []
        if decision.source is AnswerSource.VERDICT and reading.verdict:
            return PageAnswer(reading.verdict.status, declared)
        added = declared if decision.adds_verdict_headers else []
        return await self._origins_answer(location.key, device, added)

    async def _origins_answer(
        self, url: str, device: str, added: list[tuple[str, str]]
    ) -> PageAnswer:
        try:
            asked = {"User-Agent": user_agent_for(device)}
            async with self._origin.request(url, headers=asked) as response:
                body = await read_bounded(response.content, MAX_BODY_BYTES)
                return PageAnswer(response.status, [*response.headers.items(), *added], body)
        except FETCH_ERRORS as error:
            raise OperatorError(f"the origin did not answer ({type(error).__name__})") from None


def _decide(tx: Transaction, location: Location, device: str) -> tuple[Reading, ServingDecision]:
    reading = pages.reading(tx, location, device)
    return reading, serving.choose_source(reading, False, tx.settings.serve, tx.now)


def _sample(tx: Transaction, size: int) -> list[Location]:
    """Choose admitted URLs at random, from each route in turn."""
    last = targets.last_id(tx)
    ids = random.sample(range(1, last + 1), min(last, IDS_DRAWN))
    # Retention leaves gaps in the ids, and the draw may have found little else.
    ids += targets.next_ids(tx, targets.ADMITTED, 0)[:size]
    rows = targets.find_ids(tx, set(ids))
    random.shuffle(rows)
    by_route: defaultdict[str, list[Location]] = defaultdict(list)
    for row in rows:
        with suppress(InvalidUrlError):  # its site has left the settings
            page = tx.settings.served.locate(row.key)
            is_public = row.listed or not page.has_credential
            if page.is_page and is_public and row.standing not in NOT_ADMITTED:
                by_route[page.route.name].append(page)
    return [page for turn in zip_longest(*by_route.values()) for page in turn if page][:size]
