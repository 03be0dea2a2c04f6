"""The probe's status, and what it watches for one URL."""

from control.probe import baselines, canary, deploys, passes
from control.probe.baselines import PROBED
from control.probe.fields import field_of
from control.probe.learning import worth_asking
from control.probe.rules import Rulebook
from control.probe.timing import next_start, period
from control.schedule.target import Target
from control.store import Transaction
from control.timestamps import timestamp
from prerender_core.settings.sites import ALL_ROUTES
from protos.baseline_pb2 import Watch
from protos.probe_pb2 import ProbeStatus, WatchedRequest, Watching

_LONGEST_UNPROBED = f"""
    SELECT t.key, b.probed_at FROM baselines b JOIN targets t ON t.id = b.target_id
    WHERE b.probed_at IS NOT NULL AND {PROBED} ORDER BY b.probed_at LIMIT 1
"""


def read_status(tx: Transaction) -> ProbeStatus:
    settings, kept = tx.settings.probe, passes.read(tx)
    watched = tx.db.value("SELECT count(*) FROM baselines WHERE probed_at IS NOT NULL")
    key, probed_at = tx.db.row(_LONGEST_UNPROBED) or ("", None)
    # A URL may take several requests, or share one. The last whole pass knows how many.
    whole = (p for p in kept if p.state == "finished" and p.scope == ALL_ROUTES and p.probed)
    per_url = next((report.requests / report.probed for report in whole), 1.0)
    due_at = next_start(settings, passes.last_start(tx) or tx.now) if settings.enabled else None
    return ProbeStatus(
        enabled=settings.enabled,
        mode=settings.mode,
        running=next((report for report in kept if report.state == "running"), None),
        passes=[report for report in kept if report.state != "running"],
        next_pass_at=timestamp(due_at),
        watched=watched,
        longest_unprobed_key=key,
        longest_unprobed_since=timestamp(probed_at),
        rate_per_second=settings.rate_per_second,
        needed_rate_per_second=watched * per_url / period(settings),
        canary=canary.readings(tx),
        deploys=deploys.latest(tx),
    )


def watching(tx: Transaction, target: Target) -> Watching:
    found = baselines.subjects(tx, [target.id])
    if not found:
        return Watching(mode="unwatched")
    baseline = found[0].baseline
    query = "SELECT probed_at FROM baselines WHERE target_id = :id"
    report = Watching(
        mode="unwatched",
        probed_at=timestamp(tx.db.value(query, id=target.id)),
        mismatch="" if baseline.awaits_render else baseline.mismatch,
    )
    if ruled := Rulebook(tx.settings).find(target.key):
        report.mode, report.rule = "rule", ruled.rule.name
        is_current = baseline.recipe == ruled.recipe and baseline.watches
        watch = baseline.watches[0] if is_current else Watch()
        watch.method, watch.url = ruled.request.method, ruled.request.url
        report.requests.append(_described(watch, shared=False))
    elif baseline.watches and not baseline.rule and tx.settings.probe.learn:
        report.mode = "unwatched" if baseline.partial else "learned"
        shared = baselines.shared_requests(tx, found, ())
        report.requests.extend(
            _described(watch, shared=watch.id in shared) for watch in worth_asking(baseline, shared)
        )
    return report


def _described(watch: Watch, *, shared: bool) -> WatchedRequest:
    return WatchedRequest(
        method=watch.method,
        url=watch.url,
        status=watch.answer.status,
        fields=len({field_of(number) for number in watch.answer.fields}),
        noise_fields=len({field_of(number) for number in watch.noise}),
        shared=shared,
    )
