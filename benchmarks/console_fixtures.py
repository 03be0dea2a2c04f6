"""A store in which every page of the console has much to show.

It is the schedule benchmark's, where three URLs in ten are due. On top of that, one route is
invalidated, a pass has found six pages in ten changed, three in ten have each of two faults, and a
month of traffic and a full audit log are kept.
"""

import time

from benchmarks.schedule_fixtures import churn
from benchmarks.site_report_fixtures import FETCHED, loading
from control.db import audit, invalidations, passes, site_findings, templates
from control.db.transaction import Transaction
from control.maintenance.rerouting import _fingerprint, finish
from control.model.timestamps import timestamp
from control.model.traffic import KEPT_FOR, VIEWS, step_start
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import connect
from protos.baseline_pb2 import Template
from protos.operations_pb2 import Change
from protos.site_pb2 import ListCrawlersResponse, SiteReport
from tests.kit.control import SITE

SITEMAP = f"{SITE}/sitemap.xml"
TEMPLATES = 20
LINES_PER_SERIES = 6
BASELINE_BYTES = 400

_ACTIVE = "FROM targets WHERE standing = 'active'"
_STATEMENTS = (
    "INSERT INTO sitemaps (id, url, from_settings, walk, next_refresh_at)"
    f" VALUES (1, '{SITEMAP}', FALSE, 1, 1e11)",
    "INSERT INTO sitemap_files (id, sitemap_id, url, etag, last_modified, children, entries,"
    f" complete_walk) VALUES (1, 1, '{SITEMAP}', '', '', '', 0, 1)",
    "INSERT INTO listings SELECT id, 1, 1 FROM targets WHERE listed ORDER BY id",
    "INSERT INTO baselines (target_id, revision, rule, acted_in, template, cause, has_offers, data)"
    f" SELECT id, 1, '', 0, 't' || (id % {TEMPLATES}),"
    f" CASE WHEN id % 10 = 3 THEN 'stream' ELSE '' END, TRUE, :baseline {_ACTIVE} ORDER BY id",
    "INSERT INTO page_details SELECT id, rendered_at, '',"
    f" CASE WHEN id % 200 = 0 THEN :now + 60 ELSE 1 END, :nothing {_ACTIVE} ORDER BY id",
    "INSERT INTO site_findings SELECT id, 'missing_description', :now, '', '', ''"
    f" {_ACTIVE} AND id % 10 < 3 ORDER BY id",
    "INSERT INTO site_findings SELECT id, 'script_error', :now,"
    " CASE WHEN id % 100000 = 9 THEN 'rare' ELSE 'TypeError: price is undefined' END, '', ''"
    f" {_ACTIVE} AND id % 10 > 6 ORDER BY id",
    "INSERT INTO pass_urls (pass_id, outcome, cause, key, reason)"
    " SELECT 1, CASE WHEN id % 1000 = 0 THEN 'failed' ELSE 'changed' END, '', key, 'price moved'"
    f" {_ACTIVE} AND id % 10 < 6 ORDER BY id",
)
_FETCHES = """
    INSERT INTO fetches SELECT id, :crawler, :now - id % 40 * 86400, 200, 'page'
    FROM targets WHERE id % 100 < :share
"""


def fill(settings: Settings, urls: int) -> None:
    churn(settings, urls)
    db, now = connect(settings, patience=3600), time.time()
    with loading(db, settings):
        tx = Transaction(db, now, settings)
        # One unknown field, which stands for the weight of a page's inputs.
        baseline = b"\xfa\x07\x90\x03" + bytes(BASELINE_BYTES)
        for statement in _STATEMENTS:
            db.run(statement, now=now, baseline=baseline, nothing=b"")
        for crawler, share in zip(settings.crawlers.tracked, FETCHED, strict=False):
            db.run(_FETCHES, crawler=crawler, now=now, share=share)
        with templates.editing(tx, []) as learned:
            for name in (f"t{number}" for number in range(TEMPLATES)):
                learned[name] = Template(id=name, route="products", example=f"{SITE}/")
        passes.finish(tx, passes.begin(tx, passes.request(tx, passes.OPERATOR)))
        invalidations.invalidate(tx, "categories", "a bad import")
        for _ in range(audit.KEPT_CHANGES):
            audit.add(tx, Change(by="admin", method="Revalidate", outcome="ok"))
        _summarise(tx, urls)
        _add_traffic(tx)
        finish(tx, _fingerprint(settings))  # or the control plane would first reroute every row
    if settings.store.url:
        db.run("VACUUM ANALYZE")
    db.close()


def _summarise(tx: Transaction, urls: int) -> None:
    report = SiteReport(analysed_at=timestamp(tx.now), pages=urls)
    for kind in ("script_error", "missing_description"):
        report.findings.add(kind=kind, urls=site_findings.count_since(tx, kind, 0))
    coverage = ListCrawlersResponse(analysed_at=timestamp(tx.now), listed=urls)
    site_findings.put_summaries(tx, report, coverage)


def _add_traffic(tx: Transaction) -> None:
    tx.db.run_many(
        "INSERT INTO series (step, at, name, label, value) VALUES (?, ?, ?, ?, 100)",
        [
            (step, step_start(tx.now - ago, step), name, f"line {line}")
            for step, kept_for in KEPT_FOR.items()
            for ago in range(0, int(kept_for), step)
            for name, view in VIEWS.items()
            if view.label
            for line in range(LINES_PER_SERIES)
        ],
    )
