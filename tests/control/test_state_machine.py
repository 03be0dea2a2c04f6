"""Random histories of the whole schedule, checked against a model of what crawlers may be told."""

import asyncio
import gzip
import shutil
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from control.ledger import admissions, retention
from control.ledger.status import read_status
from control.results import rollback
from control.results.decision import Outcome
from control.results.recorder import Delivery, Recorder
from control.schedule import actions, claims, leases, targets, visits
from control.sitemaps import catalogue, listing
from control.store import Transaction
from prerender_core.freshness import Freshness, freshness
from prerender_core.settings.loading import check_settings
from prerender_core.settings.values import DAY, HOUR
from prerender_core.store.connection import connect, sqlite_file
from prerender_core.store.migrations import upgrade_store
from prerender_core.store.reader import SqlitePageReader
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
SET_ASIDE = ("born_too_old", "aged_out", "deferred")
BAD = {"fail": failure(), "absent": None}
VERDICTS = {"404": gone(), "script 404": gone(by_script=True), "moved": redirect(KEYS[0])}

keys = st.sampled_from(KEYS)
sights = st.sampled_from(["page"] * 6 + [*BAD, *VERDICTS])


@cache
def empty_store():
    with tempfile.TemporaryDirectory() as folder:
        blank = check_settings(TREE | {"data": folder})
        upgrade_store(blank)
        return sqlite_file(blank).read_bytes()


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
        sitemap = self.do(catalogue.follow, f"{SITE}/sitemap.xml", from_settings=False)
        self.file = self.do(catalogue.open_file, sitemap, f"{SITE}/sitemap.xml", 1)

        self.version = Counter()  # of each URL's data at the origin
        self.marked = set()
        self.jobs = []  # every grant, with the version that its render would see
        self.live = set()

    def do(self, work, *args, **kwargs):
        with self.db.transaction(writes=True):
            return work(Transaction(self.db, self.now, self.settings), *args, **kwargs)

    def rows(self):
        return self.do(targets.select, "")

    def on_known(self, key, action, *args):
        return self.do(lambda tx: action(tx, list(targets.lock_keys(tx, [key]).values()), *args))

    def stored(self, key):
        route = self.settings.served.locate(key).route.name
        read = partial(self.reader.read, key, route=route, timeout=1)
        return {device: self.loop.run_until_complete(read(device)) for device in DEVICES}

    def served(self, key):
        """The versions that crawlers would be given."""
        return [
            int(gzip.decompress(reading.page.gzip).split()[0])
            for reading in self.stored(key).values()
            if reading.page
            and freshness(reading.page, reading, 7 * DAY, self.now)
            in (Freshness.FRESH, Freshness.STALE)
        ]

    @initialize(known=st.sets(keys, min_size=1))
    def start_with_work(self, known):
        for key in sorted(known):
            self.visit(key, Visit.KIND_MISSED)
        self.claim(2)

    @rule(key=keys, age=st.sampled_from([None, 0, 13 * DAY, 20 * DAY]), defer=st.booleans())
    def list_in_sitemap(self, key, age, defer):
        lastmod = None if age is None else self.now - age
        entry = listing.Listing(self.settings.served.locate(key), lastmod, None)
        self.do(listing.record, [entry], self.file, defer=defer)

    @rule(key=keys, kind=st.sampled_from([Visit.KIND_SEEN, Visit.KIND_MISSED, Visit.KIND_GONE]))
    def visit(self, key, kind):
        before = self.do(targets.find, key)
        sighting = visits.Sighting(self.settings.served.locate(key), kind)
        discovered = [key] if kind == Visit.KIND_MISSED else []
        self.do(visits.record, [sighting], discovered, admitting=True)
        if before and before.strikes and before.standing not in SET_ASIDE:
            assert self.do(targets.find, key).due_at == before.due_at

    @rule(slots=st.integers(1, 3))
    def claim(self, slots):
        def score(row):
            lateness = (self.now - row.due_at) * (1 if row.listed else 0.5)
            return -(lateness / row.cadence + (row.changed_at is not None)), row.id

        self.do(claims.age_out)
        waiting = [r for r in self.rows() if r.lease_token is None and r.standing not in SET_ASIDE]
        expected = sorted((row for row in waiting if row.due_at <= self.now), key=score)[:slots]
        grants = self.do(claims.claim, claims.Room(slots)).grants
        assert [grant.key for grant in grants] == [row.key for row in expected]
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
        elif recorded.outcome in (Outcome.RENDERED, Outcome.REDIRECTED, Outcome.SUPPRESSED):
            self.marked.discard(grant.key)
        if not {desktop, mobile} & VERDICTS.keys():
            for device, sight in zip(DEVICES, (desktop, mobile), strict=True):
                assert sight == "page" or after[device].page == before[device].page
        self.live.discard(grant.token)

    @precondition(lambda self: self.jobs)
    @rule(blame=st.booleans())
    def break_stream(self, blame):
        grant, _ = self.jobs[-1]
        self.do(leases.give_back, [grant], "test", blame=blame)
        self.live.discard(grant.token)

    @rule(key=keys)
    def change(self, key):
        if self.on_known(key, actions.mark_changed, "test"):
            self.version[key] += 1
            self.marked.add(key)

    @rule(key=keys)
    def purge(self, key):
        self.do(actions.purge_url, self.settings.served.locate(key))
        self.version[key] += 1

    @rule(key=keys, by_rollback=st.booleans())
    def revalidate_or_roll_back(self, key, by_rollback):
        before = self.stored(key)
        if by_rollback:
            self.do(rollback.roll_back_url, key, 0)
            if (row := self.do(targets.find, key)) and row.changed_at:
                self.marked.add(key)
        else:
            self.on_known(key, actions.revalidate, "test")
        for device, reading in self.stored(key).items():
            assert not reading.page or reading.page.fresh_until <= before[device].page.fresh_until

    @rule(seconds=st.sampled_from([1, 40, 3 * HOUR, 2 * DAY, 9 * DAY, 31 * DAY]))
    def time_passes(self, seconds):
        self.now += seconds
        self.live -= set(self.do(leases.reclaim, self.now, "expired", blame=True))
        known = {row.key for row in self.rows()}
        self.do(retention.retire, self.rows())
        retired = known - {row.key for row in self.rows()}
        assert retired <= set(self.db.column("SELECT key FROM retired"))
        self.marked -= retired

    @invariant()
    def no_wrong_page_is_served(self):
        for key in KEYS:
            assert set(self.served(key)) <= {self.version[key]}

    @invariant()
    def the_ledger_hides_nothing(self):
        status, rows = self.do(read_status), self.rows()
        assert +Counter(dict(status.states)) == Counter(row.state(self.now) for row in rows)
        assert status.total == len(rows)
        assert status.due_changed == len(self.marked)
        owed = [row for row in rows if row.standing not in ("redirected", "suppressed")]
        assert status.unserved == sum(not self.served(row.key) for row in owed)

    @invariant()
    def every_body_is_used_and_present(self):
        used = self.db.column("SELECT digest FROM pages UNION SELECT digest FROM previous_pages")
        assert set(used) == set(self.db.column("SELECT digest FROM bodies"))

    def teardown(self):
        """Whatever happened, no URL is stuck: a week and a backfill later, all get rendered."""
        try:
            self.do(leases.reclaim, self.now + DAY, "test", blame=False)
            self.now += 7 * DAY
            self.do(claims.age_out)
            self.do(admissions.lift_gates, self.rows(), self.now)
            claimed = self.do(claims.claim, claims.Room(len(KEYS))).grants
            assert {grant.key for grant in claimed} == {row.key for row in self.rows()}
        finally:
            self.loop.run_until_complete(self.reader.close())
            self.loop.close()
            self.db.close()
            shutil.rmtree(self.settings.data)


TestSchedule = Schedule.TestCase
TestSchedule.settings = settings(max_examples=40, stateful_step_count=50)
