"""Random histories of the whole schedule, checked against a model of what crawlers may be told."""

import asyncio
import gzip
import shutil
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from control.db import holds, invalidations, pages, patches, sitemaps, targets
from control.db.transaction import Transaction
from control.invalidation import actions
from control.invalidation.purging import purge_url
from control.maintenance import admissions, rerouting
from control.maintenance.admissions import age_out
from control.maintenance.patches import withdraw_patches
from control.maintenance.rounds import retire
from control.model.admission import Listing
from control.model.decision import Outcome
from control.model.jobs import FreeSlots
from control.outages import end_outage
from control.probe.patching import Patch, commit_patches
from control.reports.status import read_status
from control.results import rollback
from control.results.guard import overrule
from control.results.recorder import Delivery, Recorder
from control.schedule import claims
from control.schedule.demand import CrawlerVisit, record_visits
from control.sitemaps import listing
from prerender_core.freshness import Freshness, freshness
from prerender_core.settings.loading import check_settings
from prerender_core.settings.values import DAY, HOUR
from prerender_core.store.connection import connect, sqlite_file
from prerender_core.store.migrations import upgrade_store
from prerender_core.store.reader import SqlitePageReader
from protos.baseline_pb2 import Baseline
from protos.edge_pb2 import Visit
from protos.render_pb2 import Job
from tests.kit.clock import START
from tests.kit.control import SITE
from tests.kit.renderer import failure, gone, page, redirect, result_for

DEVICES = ("desktop", "mobile")
KEYS = [f"{SITE}{path}" for path in ("/a", "/b", "/news/1", "/news/2")]
TREE = {
    "origin": "http://127.0.0.1:1",
    "site": SITE,
    "routes": [{"name": "news", "prefix": "/news/", "interval": "2h", "max_age": "14d"}],
    "render": {"max_per_second": 1e6},
}
NEWS_PASSED = [{"name": "news", "prefix": "/news/", "mode": "pass"}]
SET_ASIDE = ("born_too_old", "aged_out", "deferred")
BAD = {"fail": failure(), "absent": None}
VERDICTS = {"404": gone(), "script 404": gone(by_script=True), "moved": redirect(KEYS[0])}

keys = st.sampled_from(KEYS)
routes = st.sampled_from(["news", "default"])
sights = st.sampled_from(["page"] * 6 + [*BAD, *VERDICTS])


@cache
def empty_store():
    with tempfile.TemporaryDirectory() as folder:
        blank = check_settings(TREE | {"data": folder})
        upgrade_store(blank)
        return sqlite_file(blank).read_bytes()


def version_of(stored):
    return int(gzip.decompress(stored.gzip).split()[0])


class Schedule(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.settings = check_settings(TREE | {"data": Path(tempfile.mkdtemp())})
        sqlite_file(self.settings).write_bytes(empty_store())
        self.db = connect(self.settings)
        self.db.run("PRAGMA synchronous = OFF")
        self.reader = SqlitePageReader(sqlite_file(self.settings))
        self.loop = asyncio.new_event_loop()
        self.recorder = Recorder(SimpleNamespace(full=False, tight=False))
        self.now = START
        sitemap = self.do(sitemaps.follow, f"{SITE}/sitemap.xml", from_settings=False)
        self.file = self.do(sitemaps.open_file, sitemap, f"{SITE}/sitemap.xml", 1)

        self.version = Counter()  # of each URL's data at the origin
        self.marked = set()
        self.patches = []  # made, and not committed yet
        self.mismatches = 0  # each stands for a deploy too, which brings a new template
        self.jobs = []  # every grant, with the version that its render would see
        self.live = set()
        self.reprieved = {}  # by key and device, an older version that a reseed left in service
        self.last_suspect = Counter()  # by route, the last job that an invalidation covers

    def do(self, work, *args, **kwargs):
        with self.db.transaction(writes=True):
            tx = Transaction(self.db, self.now, self.settings)
            outcome = work(tx, *args, **kwargs)
        for callback in tx.after_commit:
            callback()
        return outcome

    def rows(self):
        return self.do(targets.select, "")

    def on_known(self, key, action, *args, **kwargs):
        """Nothing acts on a URL that the settings do not prerender."""
        rows = [row for row in self.rows() if row.key == key and self.is_page(key)]
        return self.do(action, rows, *args, **kwargs)

    def is_page(self, key):
        return self.settings.served.locate(key).is_page

    def stored(self, key):
        route = self.settings.served.locate(key).route.name
        read = partial(self.reader.read, key, route=route, timeout=1)
        return {device: self.loop.run_until_complete(read(device)) for device in DEVICES}

    def served(self, key):
        """The version that each device's crawlers would be given."""
        return {
            device: version_of(reading.page)
            for device, reading in self.stored(key).items()
            if reading.page
            and freshness(reading.page, reading, 7 * DAY, self.now)
            in (Freshness.FRESH, Freshness.STALE)
        }

    def end_reprieve(self, key, devices=DEVICES):
        for device in devices:
            self.reprieved.pop((key, device), None)

    @initialize(known=st.sets(keys, min_size=1), rendered=st.booleans())
    def start_with_work(self, known, rendered):
        for key in sorted(known):
            self.visit(key, Visit.KIND_MISSED)
        if rendered:
            self.render_all_that_is_due("page")
        self.claim(2)

    @rule(key=keys, age=st.sampled_from([None, 0, 13 * DAY, 20 * DAY]), defer=st.booleans())
    def list_in_sitemap(self, key, age, defer):
        if self.is_page(key):
            lastmod = None if age is None else self.now - age
            entry = Listing(self.settings.served.locate(key), lastmod, None)
            self.do(listing.record, [entry], self.file, defer=defer)

    @rule(key=keys, kind=st.sampled_from([Visit.KIND_SEEN, Visit.KIND_MISSED, Visit.KIND_GONE]))
    def visit(self, key, kind):
        if not self.is_page(key):
            return
        before = self.do(targets.find, key)
        visit = CrawlerVisit(self.settings.served.locate(key), kind)
        discovered = [key] if kind == Visit.KIND_MISSED else []
        self.do(record_visits, [visit], discovered, admitting=True)
        if before and before.strikes and before.standing not in SET_ASIDE:
            assert self.do(targets.find, key).due_at == before.due_at

    @rule(slots=st.integers(1, 3))
    def claim(self, slots):
        def score(row):
            lateness = (self.now - row.due_at) * (1 if row.listed else 0.5)
            head_start = -1 if row.patched_at else row.changed_at is not None
            return -(lateness / row.cadence + head_start), row.id

        self.do(age_out)
        held = self.do(holds.in_force)
        waiting = [r for r in self.rows() if r.lease_token is None and r.standing not in SET_ASIDE]
        due = sorted(
            (r for r in waiting if r.due_at <= self.now and r.route not in held), key=score
        )
        grants = self.do(claims.claim, FreeSlots(slots)).grants
        trials = [grant for grant in grants if grant.trial]
        assert Counter(grant.route for grant in trials) <= Counter(list(held))
        assert [grant.key for grant in grants[len(trials) :]] == [
            row.key for row in due[: slots - len(trials)]
        ]
        for grant in grants:
            assert all(grant.token > earlier.token for earlier, _ in self.jobs)
            self.jobs.append((grant, self.version[grant.key]))
            self.live.add(grant.token)

    @precondition(lambda self: self.jobs)
    @rule(back=st.integers(0, 2), desktop=sights, mobile=sights, wording=st.booleans())
    def deliver(self, back, desktop, mobile, wording):
        grant, version = self.jobs[-1 - back % len(self.jobs)]
        seen = BAD | VERDICTS | {"page": page(f"{version} {wording}")}
        job = Job(token=grant.token, devices=grant.devices)
        result = result_for(job, desktop=seen[desktop], mobile=seen[mobile])
        before = self.stored(grant.key)
        [recorded] = self.do(self.recorder.record, [Delivery(grant, result)])
        after = self.stored(grant.key)

        if grant.token not in self.live or version < self.version[grant.key]:
            assert not recorded.outcome.is_decided
            assert after == before
        elif recorded.outcome is Outcome.HELD:
            assert [it.page for it in after.values()] == [it.page for it in before.values()]
        elif recorded.outcome in (Outcome.RENDERED, Outcome.REDIRECTED, Outcome.SUPPRESSED):
            self.marked.discard(grant.key)
            self.end_reprieve(grant.key)
        if recorded.outcome is Outcome.RENDERED:
            assert not any(reading.verdict for reading in after.values())
            is_suspect = grant.token <= self.last_suspect[grant.route]
            assert self.served(grant.key) == ({} if is_suspect else dict.fromkeys(DEVICES, version))
        if not {desktop, mobile} & VERDICTS.keys():
            for device, sight in zip(DEVICES, (desktop, mobile), strict=True):
                assert sight == "page" or after[device].page == before[device].page
        self.live.discard(grant.token)

    @rule(sight=st.sampled_from(["page", "page", "script 404"]))
    def render_all_that_is_due(self, sight):
        self.now += 1
        self.claim(len(KEYS))
        for back, (grant, _) in enumerate(reversed(self.jobs)):
            if grant.token in self.live:
                self.deliver(back, sight, sight, wording=True)

    @precondition(lambda self: self.jobs)
    @rule(blame=st.booleans())
    def break_stream(self, blame):
        grant, _ = self.jobs[-1]
        self.do(claims.give_back, [grant], "test", blame=blame)
        self.live.discard(grant.token)

    @rule(key=keys)
    def change(self, key):
        if self.on_known(key, actions.mark_changed, "test"):
            self.version[key] += 1
            self.marked.add(key)
            self.end_reprieve(key)

    @rule(key=keys, at_once=st.booleans())
    def make_patch(self, key, at_once):
        row = self.do(targets.find, key)
        stored = self.do(pages.load, [row.id])[row.id] if row and self.is_page(key) else {}
        if len(stored) == len(DEVICES):
            digests = {device: each.digest for device, each in stored.items()}
            self.patches.append((key, digests, f"template {self.mismatches}"))
            if at_once:
                self.commit_patch()

    @precondition(lambda self: self.patches)
    @rule()
    def commit_patch(self):
        key, digests, template = self.patches.pop()
        before, row = self.stored(key), self.do(targets.find, key)
        was_served, version = self.served(key), self.version[key] + 1
        snapshots = dict.fromkeys(DEVICES, page(f"{version} patched").snapshot)
        patch = Patch(digests, snapshots, Baseline(template=template), "test", template)
        if row and self.do(commit_patches, [(row, patch)]):
            assert template == f"template {self.mismatches}"
            assert all(it.page.generation == it.generation for it in before.values())
            assert self.served(key) == dict.fromkeys(was_served, version)
            assert all(it.page.patched for it in self.stored(key).values())
            self.version[key] = version
            self.marked.add(key)
            self.end_reprieve(key)
        else:
            assert self.stored(key) == before

    @rule()
    def contradict_a_patch(self):
        template = f"template {self.mismatches}"
        self.mismatches += 1
        self.do(patches.add_mismatch, patches.Mismatch(template, self.now, KEYS[0], "test"))
        for key in KEYS:
            assert not any(self.stored(key)[device].page.patched for device in self.served(key))
        before = {row.key: row.generation for row in self.rows()}
        self.do(withdraw_patches)
        for row in self.rows():
            self.version[row.key] += row.generation - before[row.key]

    @rule(then_render=st.booleans())
    def reseed(self, then_render):
        for key in KEYS:
            served = self.served(key)
            for device, reading in self.stored(key).items():
                if reading.page and reading.page.generation == reading.generation:
                    self.reprieved[key, device] = version_of(reading.page)
            if self.on_known(key, actions.mark_changed, "test", keep_serving=True):
                self.version[key] += 1
                self.marked.add(key)
            assert self.served(key) == served
        if then_render:
            self.render_all_that_is_due("page")

    @rule(key=keys)
    def purge(self, key):
        if self.is_page(key):
            self.do(purge_url, self.settings.served.locate(key))
            self.version[key] += 1
            self.end_reprieve(key)

    @rule(by_rollback=st.booleans())
    def revalidate_or_roll_back(self, by_rollback):
        for key in KEYS:
            before = self.stored(key)
            if by_rollback:
                self.on_known(key, rollback.roll_back, 0)
            else:
                self.on_known(key, actions.revalidate, "test")
            for device, reading in self.stored(key).items():
                was = before[device]
                fresh_until = was.page.fresh_until if was.page else self.now
                assert not reading.page or reading.page.fresh_until <= fresh_until
            if reading.generation > was.generation:  # what came back is known to be wrong
                self.version[key] += 1
                self.marked.add(key)

    @rule(route=routes, lift=st.booleans())
    def invalidate_or_lift(self, route, lift):
        self.last_suspect[route] = 0 if lift or not self.jobs else self.jobs[-1][0].token
        if lift:
            self.do(invalidations.lift, route)
        else:
            self.do(invalidations.invalidate, route, "test")
            assert not any(self.served(row.key) for row in self.rows() if row.route == route)

    @rule(route=routes | st.just(f"{SITE}/"), release=st.booleans())
    def hold_or_release(self, route, release):
        if release and route.startswith(SITE):
            self.do(end_outage, route, "test")
        elif release:
            self.do(overrule, route)
        else:
            self.do(holds.hold, route, "test")

    @rule(passed=st.sampled_from([[True], [False], [True, False]]))
    def reroute(self, passed):
        for is_passed in passed:
            routes = NEWS_PASSED if is_passed else TREE["routes"]
            self.settings = check_settings(TREE | {"data": self.settings.data, "routes": routes})
            self.do(rerouting.reroute_rows, self.rows())
            self.do(rerouting.finish, "test")
            self.marked = set(filter(self.is_page, self.marked))
            self.live -= {grant.token for grant, _ in self.jobs if not self.is_page(grant.key)}

    @rule(seconds=st.sampled_from([-40, 1, 40, 3 * HOUR, 2 * DAY, 9 * DAY, 31 * DAY]))
    def time_passes(self, seconds):
        self.now += seconds
        self.do(claims.claim, FreeSlots(0))  # the render rate notices a clock that was set back
        self.now += 0.001
        self.live -= set(self.do(claims.reclaim, self.now, "expired", blame=True))
        known = {row.key for row in self.rows()}
        self.do(retire, self.rows())
        retired = known - {row.key for row in self.rows()}
        assert retired <= set(self.db.column("SELECT key FROM retired"))
        self.marked -= retired

    @invariant()
    def no_wrong_page_is_served(self):
        for key in KEYS:
            for device, version in self.served(key).items():
                assert version in (self.version[key], self.reprieved.get((key, device)))

    @invariant()
    def the_ledger_hides_nothing(self):
        status, rows, held = self.do(read_status), self.rows(), self.do(holds.in_force)
        states = Counter(row.state(self.now, held=row.route in held) for row in rows)
        assert +Counter(dict(status.states)) == states
        assert status.total == len(rows)
        assert status.due_changed == len(self.marked)
        assert all(row.changed_at for row in rows if row.patched_at)
        assert status.patched == sum(
            any(it.page and it.page.patched and it.page.generation == it.generation for it in read)
            for read in (self.stored(row.key).values() for row in rows)
        )
        owed = [row for row in rows if row.standing not in ("redirected", "suppressed")]
        assert status.unserved == sum(not self.served(row.key) for row in owed)

    @invariant()
    def every_body_is_used_and_present(self):
        used = self.db.column("SELECT digest FROM pages UNION SELECT digest FROM previous_pages")
        assert set(used) == set(self.db.column("SELECT digest FROM bodies"))

    def teardown(self):
        """Whatever happened, no URL is stuck: a week and a backfill later, all get rendered."""
        try:
            self.reroute([False])
            self.do(holds.keep_only, [])
            self.do(claims.reclaim, self.now + DAY, "test", blame=False)
            self.now += 8 * DAY
            self.do(age_out)
            self.do(admissions.lift_gates, [row.id for row in self.rows()], self.now)
            claimed = self.do(claims.claim, FreeSlots(len(KEYS))).grants
            assert {grant.key for grant in claimed} == {row.key for row in self.rows()}
        finally:
            self.loop.run_until_complete(self.reader.close())
            self.loop.close()
            self.db.close()
            shutil.rmtree(self.settings.data)


TestSchedule = Schedule.TestCase
TestSchedule.settings = settings(
    max_examples=100, stateful_step_count=50, phases=[Phase.generate], report_multiple_bugs=False
)
