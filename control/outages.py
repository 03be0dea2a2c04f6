"""Asks a site's good pages before bad news about one is believed, and holds a site in an outage.

While a site is held, bad news about its pages is set aside and asked for again, its pages do not
expire, and proxies remember no 404s. Good news is taken as usual.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from control.db import holds, notes, pages, purges, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.outages import (
    FEWEST_WITNESSES,
    WITNESSES_FETCHED,
    WITNESSES_RENDERED,
    Inquiry,
    InquiryState,
    Testimony,
    inquiry_state,
    notice_in,
    outage_in,
    section_of,
    site_of,
)
from control.model.route_health import ACCEPTED_FOR
from control.model.target import Target
from control.model.transitions import file_first
from control.pacing import Alarm, repeat
from prerender_core.clock import Clock
from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import MINUTE

LOOK_EVERY = 2.0
FETCH_TIMEOUT = 5.0
MAX_DOCUMENT_BYTES = 4 << 20
CANDIDATES = 200
# Witnesses that all rendered badly are replaced after this long, in case they really have gone.
WITNESSES_KEPT_FOR = MINUTE

type CheckInputs = Callable[[Target], Awaitable[str]]
"""Repeats a page's requests, and says how they have lost its content, if they have."""


@dataclass
class _Round:
    """The latest fetch of a section's witnesses, which everybody who asked before it shares."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    number: int = 0
    outage: str = ""


class OutageWatch:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        client: OriginClient,
        check_inputs: CheckInputs,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._client = client
        self._check_inputs = check_inputs
        self._round = lru_cache(256)(lambda _: _Round())

    async def run(self) -> None:
        await repeat("outages", Alarm(self._clock), self._end_those_that_are_over)

    async def explains(self, key: str, since: float) -> str:
        """Return the outage that explains bad news which was asked for at `since`, if any does."""
        if not self._settings.current.guard.hold_sites:
            return ""
        shared = self._round(section_of(key))
        before = shared.number
        async with shared.turn:
            if known := await self._store.read(_known_outage, site_of(key), since):
                return known
            if shared.number == before:  # or else a round has begun since the news came
                shared.number += 1
                shared.outage = await self._fetch_witnesses(key)
                if shared.outage and not await self._store.write(_begin, key, shared.outage):
                    shared.outage = ""
            return shared.outage

    async def _end_those_that_are_over(self) -> float:
        for site, key in (await self._store.read(_outages)).items():
            goes_on = await self._store.write(_renders_still_fail, key) or (
                self._settings.current.guard.hold_sites and await self._fetch_witnesses(key)
            )
            if not goes_on:
                await self._store.write(end_outage, site, "its pages are good again")
        return self._clock.now() + LOOK_EVERY

    async def _fetch_witnesses(self, key: str) -> str:
        """Fetch the first by itself, since one good page is enough and is the usual answer."""
        witnesses = await self._store.read(_choose, key, WITNESSES_FETCHED)
        if len(witnesses) < FEWEST_WITNESSES:
            return ""
        first = await self._hear(witnesses[0])
        if first == Testimony():
            return ""
        return outage_in([first, *await asyncio.gather(*map(self._hear, witnesses[1:]))])

    async def _hear(self, witness: Target) -> Testimony:
        url = witness.key.partition("#")[0]
        try:
            async with self._client.request(url, timeout=FETCH_TIMEOUT) as response:
                if response.status != 200:
                    return Testimony(f"answer {response.status}")
                document = await read_bounded(response.content, MAX_DOCUMENT_BYTES)
        except FETCH_ERRORS:
            return Testimony("do not answer")
        if notice := await asyncio.to_thread(notice_in, document):
            return Testimony(notice=notice)
        return Testimony(await self._check_inputs(witness))


def awaits_witnesses(tx: Transaction, key: str) -> bool:
    """Tell whether witnesses that were filed for this URL's site have yet to render well."""
    return _inquiry(tx, site_of(key))[0] is not InquiryState.HEALTHY


def suspect(tx: Transaction, key: str) -> None:
    """Follow up a render's first bad news: file witnesses, or hold the site if they show it too."""
    match _inquiry(tx, site_of(key)):
        case InquiryState.HEALTHY, _ if _may_hold(tx, site_of(key)):
            _file_witnesses(tx, key)
        case InquiryState.OUTAGE, Inquiry(ids=ids):
            _begin(tx, key, f"{len(ids)} other pages that were good render badly too")


def end_outage(tx: Transaction, site: str, reason: str) -> bool:
    if released := holds.release(tx, site, reason):
        notes.put(tx, f"outage ended {site}", repr(tx.now))
        notes.delete(tx, [f"outage {site}", f"witnesses {site}"])
        _void_negative_entries(tx, site)
    return released


def overrule_outage(tx: Transaction, site: str) -> bool:
    """Release a site for an operator, and believe the news about its pages for a day."""
    if released := end_outage(tx, site, "operator"):
        notes.put(tx, f"accepted {site}", repr(tx.now + ACCEPTED_FOR))
        notes.delete(tx, [f"outage ended {site}"])
    return released


def _may_hold(tx: Transaction, site: str) -> bool:
    accepted_for = float(notes.get(tx, f"accepted {site}") or 0) - tx.now
    return tx.settings.guard.hold_sites and not 0 < accepted_for <= ACCEPTED_FOR


def _begin(tx: Transaction, key: str, reason: str) -> bool:
    site = site_of(key)
    if not _may_hold(tx, site):
        return False
    if site not in holds.in_force(tx):
        holds.hold(tx, site, f"outage: {reason}")
        notes.put(tx, f"outage {site}", key)
        _void_negative_entries(tx, site)
    return True


def _void_negative_entries(tx: Transaction, site: str) -> None:
    """Make proxies forget the 404s that they took in before they knew of the outage."""
    purges.void_negative_entries(tx, purges.like_pattern([site, ""]))


def _outages(tx: Transaction) -> dict[str, str]:
    """Return each held site with the URL whose bad news began its outage."""
    sites = [name for name in holds.in_force(tx) if name.endswith("/")]
    return {site: notes.get(tx, f"outage {site}") or site for site in sites}


def _known_outage(tx: Transaction, site: str, since: float) -> str:
    if hold := holds.in_force(tx).get(site):
        return hold.reason
    ended_at = float(notes.get(tx, f"outage ended {site}") or 0)
    return "outage: it has only just ended" if since < ended_at <= tx.now else ""


def _choose(tx: Transaction, key: str, most: int, *, unstruck: bool = False) -> list[Target]:
    """Choose pages that differ from each other, from the URL's own section if that has enough."""
    chosen: dict[str, Target] = {}
    for prefix in dict.fromkeys((section_of(key), site_of(key))):
        rows = [row for row in targets.sample_rendered(tx, prefix, CANDIDATES) if row.key != key]
        random.shuffle(rows)
        rows = [row for row in rows if not (unstruck and row.strikes)]
        rows = sorted(rows, key=lambda row: bool(row.strikes))[: 2 * most]
        stored = pages.load(tx, [row.id for row in rows])
        for row in rows:
            if page := next(iter(stored[row.id].values()), None):
                chosen.setdefault(page.digest, row)
        if len(chosen) > FEWEST_WITNESSES:
            break
    return list(chosen.values())[:most]


def _inquiry(tx: Transaction, site: str) -> tuple[InquiryState, Inquiry | None]:
    if not (tx.settings.guard.hold_sites and (note := notes.get(tx, f"witnesses {site}"))):
        return InquiryState.HEALTHY, None
    inquiry = Inquiry(*orjson.loads(note))
    return inquiry_state(inquiry, targets.find_ids(tx, inquiry.ids), tx.now), inquiry


def _file_witnesses(tx: Transaction, key: str) -> None:
    chosen = _choose(tx, key, WITNESSES_RENDERED, unstruck=True)
    if len(chosen) >= FEWEST_WITNESSES:
        rows = targets.lock_free(tx, [row.id for row in chosen])
        edits = ((row, file_first(row, tx.now)) for row in rows)
        targets.save(tx, edits, "it may show whether the site is having an outage")
        note = orjson.dumps([tx.now, [row.id for row in rows]]).decode()
        notes.put(tx, f"witnesses {site_of(key)}", note)


def _renders_still_fail(tx: Transaction, key: str) -> bool:
    state, inquiry = _inquiry(tx, site_of(key))
    is_old = inquiry and abs(tx.now - inquiry.began_at) > WITNESSES_KEPT_FOR
    if state is InquiryState.OUTAGE and is_old:
        _file_witnesses(tx, key)
    return state is not InquiryState.HEALTHY
