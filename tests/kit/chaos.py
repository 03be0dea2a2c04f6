"""Kills and freezes each part of a cluster in turn, under traffic and a wave of changes.

Every page shows its version, so each answer can be judged against when that version was reported
wrong. A late result that had been accepted would show in the same way. Half of the changes are not
reported, and an answer that the log calls checked is judged against those.
"""

import asyncio
import math
import random
import re
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from ipaddress import ip_network

import aiohttp
from aiohttp import web

from protos.admin_pb2 import GetStatusRequest
from protos.probe_pb2 import ReportChangedRequest
from tests.kit.cluster import Cluster, frozen, killed
from tests.kit.services import free_port
from tests.kit.system import CRAWLER, PERSON
from tests.kit.waiting import eventually

BOUND = 1.0
BOUND_WHILE_STORE_IS_AWAY = 30.0
CHECK_AFTER = 1
FIRST_PRICE = 200
CLIENTS = 8
SHELL = """<!doctype html><title>Shop</title><h1>Loading</h1><script>
fetch('/api' + location.pathname).then(r => r.json()).then(({price}) => {
  document.querySelector('h1').textContent = `The page ${location.pathname}`;
  const add = (tag, fields) => document.body.append(
    Object.assign(document.createElement(tag), fields));
  const offers = {'@type': 'Offer', price: price.toFixed(2), priceCurrency: 'EUR'};
  add('p', {textContent: `Price: ${offers.price}`});
  add('script', {type: 'application/ld+json', text: JSON.stringify({'@type': 'Product', offers})});
});</script>"""
SETTINGS = {
    "devices": {"default": ["desktop"]},
    "serve": {"miss_wait": "1s", "check_after": f"{CHECK_AFTER}s"},
    "proxy": {"trusted_proxies": ["127.0.0.1"]},
    "render": {"lease": "4s", "max_per_second": 20},
    "renderer": {"slots": 1},
    "control": {"failover_after": "2s"},
    "sitemaps": {"urls": ["/sitemap.txt"], "refresh": "5s"},
    "probe": {"interval": "4s", "rate_per_second": 50, "canary": {"enabled": False}},
}


@dataclass
class Report:
    faults: list = field(default_factory=list)
    answers: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    changes: int = 0
    longest_wrong: float = 0.0
    """After a change was acknowledged, with the database there."""
    violations: list = field(default_factory=list)


def version_in(html):
    price = re.search(r"Price: (\d+)\.25<", html)
    return int(price[1]) - FIRST_PRICE if price else None


@asynccontextmanager
async def versioned_site(versions):
    async def shell(_):
        return web.Response(text=SHELL, content_type="text/html")

    async def api(request):
        version = versions[request.path.removeprefix("/api")]
        await asyncio.sleep(0.2)  # long enough for a change to overtake the render
        return web.json_response({"price": FIRST_PRICE + version + 0.25})

    async def sitemap(_):
        return web.Response(text="".join(f"{url}{path}\n" for path in versions))

    app, port = web.Application(), free_port()
    url = f"http://127.0.0.1:{port}"
    for path, handler in (("/p/{n}", shell), ("/api/p/{n}", api), ("/sitemap.txt", sitemap)):
        app.router.add_get(path, handler)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield url
    finally:
        await runner.cleanup()


async def run_chaos(folder, *, seed, urls, fault_seconds, every_member):
    """Each kind is killed once and frozen once; with `every_member`, each member is."""
    versions = {f"/p/{number}": 0 for number in range(urls)}
    async with (
        versioned_site(versions) as origin,
        Cluster(folder, origin=origin, **SETTINGS) as cluster,
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=20)) as session,
    ):
        chaos = _Chaos(cluster, session, versions, seed)
        await chaos.settle()
        await chaos.disturb(fault_seconds, every_member)
        await chaos.find_the_last_changes()
        await chaos.settle()
        await chaos.check_every_page()
        return chaos.finish()


class _Chaos:
    def __init__(self, cluster, session, versions, seed):
        self._report = Report()
        self._cluster, self._session, self._versions = cluster, session, versions
        self._seed = seed
        self._wrong_since = defaultdict(dict)
        self._ended_at = defaultdict(dict)
        self._overdue = {}
        """By client, what would be wrong with its answer if the log called that checked."""
        self._clients = ip_network("10.0.0.0/8").hosts()
        self._outages = defaultdict(list)
        self._is_over = False

    async def settle(self):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            status = await self._cluster.admin("GetStatus", GetStatusRequest())
            if status.states["fresh"] == status.total == len(self._versions):
                return
            await asyncio.sleep(0.25)
        raise AssertionError(f"not every URL became fresh: {status}")

    async def disturb(self, seconds, every_member):
        choose = random.Random(self._seed)
        plan = [
            (kind, member, fault)
            for kind, members in self._cluster.members.items()
            for fault in (killed, frozen)
            for member in (members if every_member else [choose.choice(members)])
        ]
        choose.shuffle(plan)
        async with asyncio.TaskGroup() as load:
            for number in range(CLIENTS):
                load.create_task(self._send_requests(random.Random(f"{self._seed} {number}")))
            load.create_task(self._change_pages(random.Random(f"{self._seed} changes")))
            for kind, member, fault in plan:
                self._outages[member].append(outage := [time.monotonic(), math.inf])
                async with fault(member):
                    await asyncio.sleep(seconds)
                outage[1] = time.monotonic()
                self._report.faults.append(f"{kind} {fault.__name__}")
                await asyncio.sleep(seconds / 3)
            self._is_over = True

    async def find_the_last_changes(self):
        """The second pass began after the last change."""
        passes = len(self._cluster.events("probe_finished"))
        await eventually(lambda: len(self._cluster.events("probe_finished")) >= passes + 2, 120)

    async def check_every_page(self):
        await asyncio.sleep(BOUND)
        for proxy in self._cluster.members["proxy"]:
            for path, version in self._versions.items():
                answer = await proxy.get(path)
                if version_in(answer.text) != version:
                    self._report.violations.append(f"{path} did not end at {version}: {answer}")

    def finish(self):
        report, events = self._report, self._cluster.events
        report.events.update(f"result {event['outcome']}" for event in events("result"))
        for name in ("lease_taken", "lease_lost", "probe_finished", "probe_resumed"):
            report.events[name] = len(events(name))
        report.events.update(f"check {it['check']}" for it in events("request") if "check" in it)
        checked = {line["client"] for line in events("request") if line.get("check") == "checked"}
        report.violations += [self._overdue[client] for client in checked & self._overdue.keys()]
        report.violations += map(str, events("patch_mismatch"))
        for system in self._cluster.systems:
            lines = [line for line in system.lines + system.errors if "Traceback" in line]
            # gRPC itself logs this one when a caller dies just as its answer is being sent.
            report.violations += [line for line in lines if "ExecuteBatchError raised" not in line]
        return report

    async def _change_pages(self, choose):
        paths = list(self._versions)
        while not self._is_over:
            # Half of the changes fall on two pages, so that some land on a render in flight.
            path = choose.choice(paths[:2] if choose.random() < 0.5 else paths)
            self._versions[path] += 1
            self._ended_at[path][self._versions[path] - 1] = time.monotonic()
            if choose.random() < 0.5:
                await self._report_changed(path)
            self._report.changes += 1
            await asyncio.sleep(choose.uniform(0.1, 0.8))

    async def _report_changed(self, path):
        answer = await self._cluster.admin("ReportChanged", ReportChangedRequest(urls=[path]))
        assert answer.marked == 1, answer
        for version in range(self._versions[path]):
            self._wrong_since[path].setdefault(version, time.monotonic())

    async def _send_requests(self, choose):
        while not self._is_over:
            proxy, path = map(choose.choice, (self._cluster.members["proxy"], [*self._versions]))
            agent = choose.choice((PERSON, CRAWLER, CRAWLER, CRAWLER))
            path = path.replace("/p/", "/dead/") if choose.random() < 0.2 else path
            if not self._was_out(proxy, time.monotonic(), math.inf):
                await self._request(proxy, path, agent)
            await asyncio.sleep(0.05)

    async def _request(self, proxy, path, agent):
        report, sent_at = self._report, time.monotonic()
        url = f"http://{proxy.ready['listen']}{path}"
        headers = {"User-Agent": agent, "X-Forwarded-For": (client := str(next(self._clients)))}
        try:
            async with self._session.get(url, headers=headers) as response:
                text, status = await response.text(), response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            status, text = repr(error), ""
        if status != (200 if path in self._versions else 404):
            if not self._was_out(proxy, sent_at, time.monotonic()):
                report.violations.append(f"{path} on a living proxy: {status}")
            return
        report.answers[response.headers.get("Cache-Status", "person")] += 1
        if (version := version_in(text)) is not None:
            self._judge(path, version, sent_at)
            if (age := sent_at - self._ended_at[path].get(version, math.inf)) > CHECK_AFTER + BOUND:
                self._overdue[client] = f"{path} was called checked {age:.1f}s after it changed"

    def _judge(self, path, version, sent_at):
        since = self._wrong_since[path].get(version, math.inf)
        [postgres] = self._cluster.members["postgresql"]
        # A proxy that could not hear of the change may take a moment more to see the database back.
        is_excused = self._was_out(postgres, since, since + BOUND) and self._was_out(
            postgres, sent_at - 2 * BOUND, sent_at
        )
        if not is_excused:
            self._report.longest_wrong = max(self._report.longest_wrong, sent_at - since)
        if sent_at - since > (BOUND_WHILE_STORE_IS_AWAY if is_excused else BOUND):
            self._report.violations.append(f"{path} was served {sent_at - since:.1f}s too late")

    def _was_out(self, member, start, end):
        return any(began <= end and start <= ended for began, ended in self._outages[member])
