"""One soak: the traffic, the changes and the faults, and a record of what came of them."""

import asyncio
import itertools
import json
import random
import sqlite3
import time
from contextlib import closing, suppress
from datetime import datetime
from ipaddress import ip_network

import aiohttp
import grpc
import psutil

from benchmarks.soak_clock import SteppedClock
from benchmarks.soak_growth import ROLES, Gauge, processes_by_kind
from benchmarks.soak_invariants import (
    CHECK_AFTER,
    DEVICES,
    TROUBLES,
    Answer,
    Change,
    Record,
    found_change,
)
from benchmarks.soak_shop import CHANGING, GONE, OUTAGES, PRODUCTS, WITHDRAWN, Shop, edition_in
from prerender_core.rpc import bearer, open_channel
from prerender_core.settings.values import DAY, HOUR, Address
from protos import admin_pb2 as admin
from protos.admin_pb2_grpc import AdminStub
from tests.kit.control import TOKEN, merged
from tests.kit.proxy import GOOGLEBOT, GOOGLEBOT_PHONE, PERSON
from tests.kit.system import System

AGENTS = {"person": PERSON, "desktop": GOOGLEBOT, "mobile": GOOGLEBOT_PHONE}
PATHS = PRODUCTS + WITHDRAWN + GONE
CLIENTS = 4
VICTIMS = (*ROLES, "driver", "browser")
KILL_EVERY = 20
CLOCK_STEPS = {"clock back": -HOUR, "clock ahead": DAY}
PATIENCE = 150
# Shares of the run. A new process hides the leak of the one that it replaced, so the kills end
# early, and the last window is compared with one on each side of them.
KILLS = (0.2, 0.5)
WINDOWS = ((0.1, 0.2), (0.6, 0.7), (0.9, 1.0))
SETTINGS = {
    "routes": [{"name": "products", "prefix": "/p/", "interval": "1m"}],
    "proxy": {"workers": 2, "trusted_proxies": ["127.0.0.1"]},
    "serve": {"miss_wait": "2s", "check_after": f"{CHECK_AFTER}s"},
    "renderer": {"slots": 1, "recycle_after": 100},
    "negative": {"fresh_for": "20s"},
    "sitemaps": {"urls": ["/sitemap.txt"], "refresh": "30s"},
    "probe": {"interval": "15s", "rate_per_second": 40},
    "console": {"listen": None},
    "loop_lag": {"window": "5s"},
}


async def soak(folder, seconds, seed):
    """Returns the record, and the gauge's readings in each of the windows."""
    (folder / "tmp").mkdir(parents=True)
    config = folder / "prerender.yaml"
    config.write_text(json.dumps(SETTINGS))
    clock = SteppedClock(folder / "clock")
    env = {"PRERENDER_TOKEN": TOKEN, "TMPDIR": str(folder / "tmp")} | clock.env
    async with Shop() as shop:
        system = System.up(folder, shop.url, "--config", config, "--data", "data", env=env)
        async with (
            system,
            open_channel(Address.parse(system.ready["control"])) as channel,
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session,
        ):
            gauge = Gauge(psutil.Process(system.process.pid), folder / "data", folder / "tmp")
            run = _Run(shop, system, config, AdminStub(channel), session, gauge, clock)
            try:
                await run.warm_up()
                await run.disturb(seconds, seed)
                await run.take_census()
                await run.finish_the_work()
            finally:
                await system.stop()
                (folder / "log").write_text("".join(system.lines + system.errors))
    run.read_what_is_left()
    return run.record, run.windows


class _Run:
    def __init__(self, shop, system, config, stub, session, gauge, clock):
        self.record, self.windows = Record(), [[] for _ in WINDOWS]
        self._shop, self._system, self._config = shop, system, config
        self._stub, self._session, self._gauge = stub, session, gauge
        self._clock = clock
        self._from_origin = shop.answers
        self._reading_the_log = asyncio.Lock()
        self._clients = ip_network("10.0.0.0/8").hosts()
        self._troubles = itertools.cycle(TROUBLES)

    async def warm_up(self):
        assert await _within(PATIENCE, self._is_up_to_date), "the shop was never rendered"

    async def disturb(self, seconds, seed):
        self._began, self._seconds = time.monotonic(), seconds
        steps = [self._change_a_price, self._break_the_api, self._offer_bad_settings]
        steps += [self._make_trouble, self._audit, self._measure, *[self._visit] * CLIENTS]

        async def repeat(step, choose):
            while self._progress < 1:
                await step(choose)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._kill_in_turn(random.Random(seed)))
            for number, step in enumerate(steps):
                tasks.create_task(repeat(step, random.Random(f"{seed} {number}")))

    async def take_census(self):
        """With rendering paused and changes owed, the status must agree with the URLs."""
        await self._admin("Pause", admin.PauseRequest())
        for path in CHANGING[:3]:
            await self._reprice_and_report(path)

        async def stood_still():
            before, status, after = [
                await read() for read in (self._explain_all, self._status, self._explain_all)
            ]
            self.record.census = status, after
            return before == after

        await _within(PATIENCE, stood_still)
        await self._admin("Resume", admin.ResumeRequest())

    async def finish_the_work(self):
        """Nobody asks for a page meanwhile, since that would file it again."""
        await _within(PATIENCE, self._is_up_to_date)
        for path, device in itertools.product(PRODUCTS, DEVICES):
            self.record.endings.append((self._shop.edition(path), await self._ask(device, path)))

    def read_what_is_left(self):
        record, shop, system = self.record, self._shop, self._system
        record.events, record.stderr = list(map(json.loads, system.lines)), system.errors
        for event in record.logged("change_found"):
            if (path := event["key"].removeprefix(shop.url)) in CHANGING:
                logged_at = datetime.fromisoformat(event["timestamp"]).timestamp()
                record.changes.append(found_change(path, logged_at, shop.repriced_at[path]))
        record.repriced_at = shop.repriced_at
        record.survivors = [process.pid for process in self._gauge.survivors()]
        with closing(sqlite3.connect(system.folder / "data/store.sqlite")) as db:
            for pragma in ("integrity_check", "foreign_key_check"):
                faults = set(db.execute(f"PRAGMA {pragma}")) - {("ok",)}
                record.store_faults += [f"SQLite's {pragma} says {fault}" for fault in faults]

    @property
    def _progress(self):
        return (time.monotonic() - self._began) / self._seconds

    async def _now_and_then(self, choose, every):
        """More often in a short run, and never past its end."""
        wait = choose.uniform(0.5, 1.5) * min(every, self._seconds / 6)
        await asyncio.sleep(min(wait, (1 - self._progress) * self._seconds))

    async def _visit(self, choose):
        paths = choose.choices((PRODUCTS, GONE, WITHDRAWN), weights=(16, 3, 1))[0]
        self.record.answers.append(await self._ask(choose.choice([*AGENTS]), choose.choice(paths)))
        await asyncio.sleep(choose.uniform(0.05, 0.25))

    async def _change_a_price(self, choose):
        path, kind = choose.choice(CHANGING), choose.choice(("silent", "reported", "twice"))
        if kind == "silent":  # for the probe to find
            self._shop.reprice(path)
        else:
            await self._reprice_and_report(path)
        if kind == "twice":
            with suppress(TimeoutError):
                await asyncio.wait_for(self._shop.next_read(path), 5)
                await self._reprice_and_report(path, overtook_a_read=True)
        await asyncio.sleep(choose.uniform(1, 4))

    async def _break_the_api(self, choose):
        await self._now_and_then(choose, every=30)
        self._shop.fault = choose.choice((500, 503, "reset"))
        await asyncio.sleep(3)
        self._shop.fault = None

    async def _make_trouble(self, choose):
        """Go round the troubles that surround a proxy: outages, a stuck log and clock steps."""
        trouble, began = next(self._troubles), time.time()
        lasting = asyncio.sleep(min(choose.uniform(10, 25), self._seconds / 15))
        if trouble in OUTAGES:
            self._shop.outage = trouble
            await lasting
            self._shop.outage = None
        elif trouble in CLOCK_STEPS:
            self._clock.set_ahead_by(CLOCK_STEPS[trouble])
            await lasting
            self._clock.set_ahead_by(0)
        else:
            async with self._reading_the_log:
                with self._system.not_reading_the_log():
                    await lasting
        self.record.troubles.append((trouble, began, time.time()))
        await self._now_and_then(choose, every=min(45, self._seconds / 15))

    async def _offer_bad_settings(self, choose):
        await self._now_and_then(choose, every=60)
        try:
            await self._admin(
                "UpdateSettings", admin.UpdateSettingsRequest(set={"serve.miss_wait": "soon"})
            )
            self.record.bad_settings.append(("an override", False))
        except grpc.aio.AioRpcError as error:
            self.record.bad_settings.append(("an override", "serve.miss_wait" in error.details()))

        async def is_refused():
            return any("settings_refused" in line for line in self._system.lines[logged:])

        # Were half of this file applied, crawlers would lose their pages.
        async with self._reading_the_log:
            logged, bad = len(self._system.lines), {"serve": {"mode": "off", "miss_wait": "soon"}}
            self._write_settings(merged(SETTINGS, bad))
            self.record.bad_settings.append(("the file", await _within(10, is_refused)))
        await asyncio.sleep(2)
        self._write_settings(SETTINGS)

    async def _audit(self, choose):
        self.record.statuses.append(await self._status())
        self.record.explanations.append(await self._explain(choose.choice(PRODUCTS)))
        await asyncio.sleep(0.5)

    async def _measure(self, _):
        progress, reading = self._progress, await asyncio.to_thread(self._gauge.read)
        for (start, end), readings in zip(WINDOWS, self.windows, strict=True):
            if start <= progress < end:
                readings.append(reading)
        await asyncio.sleep(1)

    async def _kill_in_turn(self, choose):
        start, end = (share * self._seconds for share in KILLS)
        rounds = max(1, round((end - start) / KILL_EVERY / len(VICTIMS)))
        kinds = choose.sample(VICTIMS * rounds, len(VICTIMS) * rounds)
        moments = sorted(choose.uniform(start, end) for _ in kinds)
        for kind, moment in zip(kinds, moments, strict=True):
            await asyncio.sleep(self._began + moment - time.monotonic())
            assert await _within(PATIENCE, self._kill, kind), f"the {kind} never came back"

    async def _kill(self, kind):
        """Only once its role has finished starting. The first worker is never killed."""
        system, role = self._system, kind if kind in ROLES else "renderer"
        restarts = system.events("role_restarted", name=role)
        if len(restarts) < sum(killed == role for killed, _ in self.record.kills):
            return False
        with suppress(IndexError, psutil.NoSuchProcess):
            found = processes_by_kind(psutil.Process(system.process.pid))[kind]
            if kind == role:
                newest = restarts[-1]["pid"] if restarts else system.ready["pids"][role][-1]
                found = [process for process in found if process.pid == newest]
            found[0].kill()
            self.record.kills.append((kind, time.time()))
            return True
        return False

    async def _ask(self, who, path):
        url, sent_at = f"http://{self._system.ready['listen']}{path}", time.time()
        client = str(next(self._clients))
        headers = {"User-Agent": AGENTS[who], "X-Forwarded-For": client}
        try:
            async with self._session.get(url, headers=headers, allow_redirects=False) as reply:
                text = await reply.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            return Answer(who, path, sent_at, time.time(), repr(error))
        return Answer(
            *(who, path, sent_at, time.time(), reply.status),
            source=reply.headers.get("Cache-Status", "").removeprefix("prerender; "),
            edition=edition_in(path, text),
            is_untouched=(reply.status, text, set(reply.headers)) in self._from_origin[path],
            client=client,
        )

    async def _reprice_and_report(self, path, overtook_a_read=False):
        edition = self._shop.reprice(path)
        await self._admin("ReportChanged", admin.ReportChangedRequest(urls=[path]))
        self.record.changes.append(Change(path, edition, time.time(), overtook_a_read))

    async def _is_up_to_date(self):
        """By the stored pages, and not by the system's own idea of what is owed."""
        for path, device in itertools.product(PRODUCTS, DEVICES):
            try:
                request = admin.GetSnapshotRequest(url=path, device=device)
                html = (await self._admin("GetSnapshot", request)).html
            except grpc.aio.AioRpcError:  # it has none yet
                return False
            if edition_in(path, html) != self._shop.edition(path):
                return False
        return not (await self._status()).due_changed

    async def _status(self):
        return await self._admin("GetStatus", admin.GetStatusRequest())

    async def _explain(self, path):
        return await self._admin("Explain", admin.ExplainRequest(url=path))

    async def _explain_all(self):
        return [await self._explain(path) for path in PATHS]

    async def _admin(self, method, request):
        """Waits for a control plane that is being restarted."""
        call = getattr(self._stub, method)
        while True:
            try:
                return await call(
                    request, metadata=bearer(TOKEN), timeout=PATIENCE, wait_for_ready=True
                )
            except grpc.aio.AioRpcError as error:
                if error.code() is not grpc.StatusCode.UNAVAILABLE:
                    raise
                lately = [kind for kind, at in self.record.kills if at > time.time() - 10]
                if "control" not in lately:
                    self.record.admin_errors.append(f"{method} failed: {error.details()}")

    def _write_settings(self, settings):
        draft = self._config.with_suffix(".draft")
        draft.write_text(json.dumps(settings))
        draft.replace(self._config)


async def _within(seconds, condition, *arguments):
    deadline = time.monotonic() + seconds
    while not await condition(*arguments):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.5)
    return True
