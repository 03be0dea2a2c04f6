"""A real control plane on loopback, and short ways to talk to it."""

import asyncio
from contextlib import AsyncExitStack
from functools import cache
from tempfile import TemporaryDirectory

from control.db import targets
from control.invalidation import actions
from control.model.jobs import FreeSlots
from control.plane import ControlPlane
from control.results.recorder import Delivery
from control.schedule import claims
from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from prerender_core.store.connection import sqlite_file
from prerender_core.store.migrations import upgrade_store
from prerender_core.store.reader import open_page_reader
from protos import admin_pb2, edge_pb2, render_pb2
from protos.admin_pb2_grpc import AdminStub
from protos.edge_pb2_grpc import EdgeStub
from tests.kit.renderer import ScriptedRenderer, page, result_for
from tests.kit.waiting import eventually

TOKEN = "test-token"
SITE = "https://shop.example"

DEFAULTS = {
    "control": {"listen": "127.0.0.1:0"},
    "console": {"listen": None},
    # A fake clock stands still, so the rate has to allow everything within one instant.
    "render": {"max_per_second": 1e6},
    # Scripted renders have no pages behind them at the origin, which would look like an outage.
    "guard": {"hold_sites": False},
}


def merged(base, changes):
    tree = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        tree[key] = merged(base[key], value) if nested else value
    return tree


class Control:
    """URLs are given as paths. `tree` holds the settings that other roles need to join it."""

    def __init__(self, clock, **tree):
        self.clock = clock
        self.tree = merged(DEFAULTS, tree)

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        self.settings = LiveSettings(check_settings(self.tree))
        _skip_the_migrations(self.settings.current)
        plane = ControlPlane(self.settings, token=TOKEN, clock=self.clock)
        self.plane = await self._stack.enter_async_context(plane)
        self.tree = merged(self.tree, {"control": {"listen": str(plane.address)}})
        channel = open_channel(plane.address, self.settings.current.control.tls)
        self.channel = await self._stack.enter_async_context(channel)
        self._reader = open_page_reader(self.settings.current)
        self._stack.push_async_callback(self._reader.close)
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def restart(self, **changes):
        """On the same port and store."""
        await self.__aexit__()
        self.tree = merged(self.tree, changes)
        await self.__aenter__()

    def change_settings(self, **changes):
        self.tree = merged(self.tree, changes)
        self.settings.replace(check_settings(self.tree))

    def key(self, path):
        return self.settings.current.served.locate_claimed(path).key

    async def admin(self, method, **fields):
        """Call an Admin method by name. Of a stream, this returns the last message."""
        descriptor = admin_pb2.DESCRIPTOR.services_by_name["Admin"].methods_by_name[method]
        request = getattr(admin_pb2, descriptor.input_type.name)(**fields)
        call = getattr(AdminStub(self.channel), method)(
            request, metadata=bearer(TOKEN), timeout=600
        )
        return (
            [message async for message in call][-1] if descriptor.server_streaming else await call
        )

    async def status(self):
        return await self.admin("GetStatus")

    async def states(self):
        """The states that have any URLs."""
        return {state: n for state, n in (await self.status()).states.items() if n}

    async def explain(self, path):
        return await self.admin("Explain", url=path)

    async def reaches(self, path, state):
        async def explained():
            explanation = await self.explain(path)
            return explanation if explanation.state == state else None

        return await eventually(explained)

    async def visit(self, *paths, kind=edge_pb2.Visit.KIND_MISSED, **counts):
        visits = [edge_pb2.Visit(key=self.key(path), kind=kind) for path in paths]
        request = edge_pb2.ReportVisitsRequest(visits=visits, counts=counts)
        await EdgeStub(self.channel).ReportVisits(request, metadata=bearer(TOKEN))

    async def await_render(self, path, seconds=30):
        request = edge_pb2.AwaitRenderRequest(key=self.key(path), wait_seconds=seconds)
        return await EdgeStub(self.channel).AwaitRender(request, metadata=bearer(TOKEN))

    async def mark_changed(self, *paths):
        """What the probe does on finding a change."""

        def mark(tx):
            rows = targets.lock_keys(tx, map(self.key, paths))
            actions.mark_changed(tx, list(rows.values()), "test")

        await self.plane.store.write(mark)

    async def row(self, path):
        return await self.plane.store.read(targets.find, self.key(path))

    async def read(self, path, device="desktop"):
        """What a proxy would read from the store."""
        location = self.settings.current.served.locate_claimed(path)
        return await self._reader.read(location.key, device, location.route.name, timeout=30)

    async def renderer(self, **options):
        """Connect a ScriptedRenderer, and wait until its slots count."""
        renderer = ScriptedRenderer(self.plane.address, TOKEN, **options)
        fleet = self.plane.dispatcher.fleet
        known = set(fleet.renderers)
        await self._stack.enter_async_context(renderer)
        if options.get("slots", 1):
            await eventually(lambda: any(r.offered for r in set(fleet.renderers) - known))
        return renderer

    async def render(self, path, seen=None, device="", **by_device):
        """Render one URL now with the given outcomes, touching no other. Returns the response."""
        key = self.key(path)
        async with ScriptedRenderer(self.plane.address, TOKEN, slots=0) as renderer:
            call = asyncio.create_task(self.admin("RenderNow", url=path, device=device))
            await eventually(lambda: call.done() or self.plane.store.read(_is_wanted, key))
            await renderer.offer(1)
            while (job := await renderer.next_job()).url != key:
                await renderer.send(release=render_pb2.Release(tokens=[job.token]))
            await renderer.offer(0)
            await renderer.finish(job, seen, **by_device)
            return await call

    async def claim(self, slots=100):
        """The grants of one claim, as a fleet with that many free slots would get them."""
        return (await self.plane.store.write(claims.claim, FreeSlots(slots))).grants

    async def render_due(self, script=lambda job, device: page(job.url)):
        """Render everything that is due, one URL at a time. Returns their paths, in order."""
        paths = []
        while grants := await self.claim(1):
            paths.append(grants[0].key.removeprefix(SITE))
            await self.deliver(
                grants[0], **{d: script(_job(grants[0]), d) for d in grants[0].devices}
            )
        return paths

    async def deliver(self, grant, seen=None, **by_device):
        """Commit a result for a grant from `claim`, and return its outcome."""
        delivery = Delivery(grant, result_for(_job(grant), seen, **by_device))
        [recorded] = await self.plane.store.write(self.plane.recorder.record, [delivery])
        return recorded.outcome

    async def deliver_all(self, seen_by_grant):
        """Commit many results at once, and return what was recorded."""
        deliveries = [Delivery(g, result_for(_job(g), seen)) for g, seen in seen_by_grant.items()]
        return await self.plane.store.write(self.plane.recorder.record, deliveries)


def _skip_the_migrations(settings):
    """They take longer than most tests do, so a new SQLite store starts as a copy."""
    file = sqlite_file(settings)
    if not settings.store.url and file.parent.is_dir() and not file.exists():
        file.write_bytes(_migrated_store())


@cache
def _migrated_store():
    with TemporaryDirectory() as folder:
        settings = check_settings({"data": folder})
        upgrade_store(settings)
        return sqlite_file(settings).read_bytes()


def _job(grant):
    return render_pb2.Job(token=grant.token, url=grant.key, devices=grant.devices)


def _is_wanted(tx, key):
    row = targets.find(tx, key)
    return row and ((row.wanted_until or 0) > tx.now or tx.db.row("SELECT 1 FROM one_offs"))
