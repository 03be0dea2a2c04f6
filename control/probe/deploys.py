"""Notices a new script bundle, and refreshes the routes that it makes a difference to."""

import asyncio
from enum import StrEnum
from functools import partial
from typing import NamedTuple
from zlib import crc32

import ada_url
import orjson

from control.db import lanes, pages, samples, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.invalidation import actions
from control.model.target import Target
from control.model.transitions import file_first
from control.probe.answers import GONE, ProbeError, Reply, Request
from control.probe.fetcher import Fetcher
from control.probe.fields import document_fields
from control.probe.learning import STYLESHEETS, asset_urls, bundle_checksum
from prerender_core.freshness import Standing
from prerender_core.markup import parse_html
from prerender_core.settings.live import LiveSettings
from protos.baseline_pb2 import Baseline

SAMPLE_SIZE = 5
MAX_ASSETS = 20


class Effect(StrEnum):
    SAMPLING = "sampling"
    HARMLESS = "harmless"
    CONTENT_CHANGED = "content_changed"
    STYLESHEETS_GONE = "stylesheets_gone"


class Witness(NamedTuple):
    """The page whose document stands for its route."""

    route: str
    key: str
    bundle: int
    """Of the asset URLs that its last render saw."""
    checksum: int | None
    """Of those URLs and their bodies, at the last check."""


class Sampled(NamedTuple):
    id: int
    generation: int
    content: int


class Deploys:
    def __init__(self, store: Store, settings: LiveSettings, fetcher: Fetcher) -> None:
        self._store = store
        self._settings = settings
        self._fetcher = fetcher
        self._turn = asyncio.Lock()

    async def check(self) -> None:
        """Look at each route's bundle. One that cannot be fetched waits for the next check."""
        async with self._turn:
            bodies: dict[str, int] = {}
            for witness in await self._store.read(_witnesses):
                try:
                    await self._check(witness, bodies)
                except ProbeError:
                    continue

    async def conclude(self) -> None:
        """Refresh the routes whose samples call for it. The record is closed only afterwards."""
        store = self._store
        async with self._turn:
            for route, noticed_at, effect in await store.read(_conclusions):
                if effect is not Effect.HARMLESS:
                    await store.walk(
                        targets.on_route(route) & targets.rendered_between(0, noticed_at),
                        partial(actions.revalidate, reason="a new script bundle"),
                    )
                await store.write(samples.close_deploy, route, str(effect))

    async def _check(self, witness: Witness, bodies: dict[str, int]) -> None:
        named = await asyncio.to_thread(asset_urls, await self._body(witness.key.partition("#")[0]))
        checksum = bundle = bundle_checksum(named)
        # A deploy may change a script without renaming it.
        for url in self._our_own(witness.key, named):
            if url not in bodies:
                bodies[url] = crc32(await self._body(url))
            checksum = crc32(bodies[url].to_bytes(4), checksum)
        if witness.checksum == checksum:
            return
        if witness.checksum is None and witness.bundle == bundle:
            await self._store.write(_remember, witness, checksum)
            return
        sample, stylesheets = await self._store.read(_choose_sample, witness.route)
        gone = False
        for url in self._our_own(witness.key, stylesheets):
            reply = await self._get(url)
            # A single-page app's server answers with its shell for a file that is gone.
            gone |= reply.status in GONE or (reply.status == 200 and "html" in reply.content_type)
        await self._store.write(_open, witness, checksum, sample, stylesheets_gone=gone)

    def _our_own(self, page: str, references: list[str]) -> list[str]:
        served, urls = self._settings.current.served, []
        for reference in dict.fromkeys(references):
            try:
                url = ada_url.URL(reference, page)
            except ValueError:
                continue
            if served.first_party(url.host):
                urls.append(url.origin + url.pathname + url.search)
        return urls[:MAX_ASSETS]

    async def _get(self, url: str) -> Reply:
        return (await self._fetcher.fetch(Request("GET", url, {}))).reply

    async def _body(self, url: str) -> bytes:
        reply = await self._get(url)
        if reply.status >= 400 and reply.status not in GONE:
            raise ProbeError(f"the origin answered {reply.status}")
        return reply.body if reply.status == 200 else b""


def _witnesses(tx: Transaction) -> list[Witness]:
    checksums = samples.bundle_checksums(tx)
    return [
        Witness(route, key, bundle, checksums.get((route, key)))
        for route in sorted({lane.route for lane in lanes.heads(tx) if lane.is_page})
        for key, data in samples.first_rendered(tx, route)
        if (bundle := Baseline.FromString(data).bundle)
    ]


def _choose_sample(tx: Transaction, route: str) -> tuple[list[Sampled], list[str]]:
    """The oldest pages, which surely predate the deploy, and the stylesheets that they link to."""
    rows = samples.oldest_rendered(tx, route, SAMPLE_SIZE)
    pairs = [(row, _html(tx, row)) for row in rows]
    sample = [Sampled(row.id, row.generation, _content(html)) for row, html in pairs]
    return sample, [url for _, html in pairs for url in asset_urls(html, STYLESHEETS)]


def _remember(tx: Transaction, witness: Witness, checksum: int) -> None:
    samples.put_bundle(tx, witness.route, witness.key, checksum)


def _open(
    tx: Transaction,
    witness: Witness,
    checksum: int,
    sample: list[Sampled],
    *,
    stylesheets_gone: bool,
) -> None:
    _remember(tx, witness, checksum)
    text = orjson.dumps([stylesheets_gone, *map(list, sample)]).decode()
    samples.open_deploy(tx, witness.route, str(Effect.SAMPLING), text)
    edits = [
        (row, file_first(row, tx.now)) for row in targets.lock(tx, [page.id for page in sample])
    ]
    targets.save(tx, edits, "a sample of a new script bundle")
    tx.log("bundle_changed", route=witness.route, sample=len(edits))


def _conclusions(tx: Transaction) -> list[tuple[str, float, Effect]]:
    found: list[tuple[str, float, Effect]] = []
    for route, noticed_at, text in samples.deploys_with(tx, str(Effect.SAMPLING)):
        stylesheets_gone, *sample = orjson.loads(text)
        before = {page[0]: Sampled(*page) for page in sample}
        effect = Effect.STYLESHEETS_GONE if stylesheets_gone else _effect(tx, before)
        if effect is not Effect.SAMPLING:
            found.append((route, noticed_at, effect))
    return found


def _effect(tx: Transaction, before: dict[int, Sampled]) -> Effect:
    rows = targets.find_ids(tx, before)
    rendered = [r for r in rows if r.lease_token is None and r.due_at > tx.now and not r.strikes]
    # A page whose data changed meanwhile says nothing about the bundle.
    telling = [row for row in rendered if row.generation == before[row.id].generation]
    for row in telling:
        if (
            row.standing is not Standing.ACTIVE
            or _content(_html(tx, row)) != before[row.id].content
        ):
            return Effect.CONTENT_CHANGED
    waiting = [row for row in rows if row not in rendered]
    if waiting and not (telling and all(row.strikes for row in waiting)):
        return Effect.SAMPLING
    return Effect.HARMLESS if telling else Effect.CONTENT_CHANGED


def _content(html: bytes) -> int:
    """What a crawler reads. A build renames classes and stylesheets without changing that."""
    fields = document_fields(parse_html(html))
    return crc32(b"".join(sorted(orjson.dumps(v) for values in fields.values() for v in values)))


def _html(tx: Transaction, row: Target) -> bytes:
    return pages.html(tx, row.id, tx.settings.devices.default[0])
