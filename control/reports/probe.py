"""The probe's status, and what it watches for one URL."""

from control.db import baselines, passes, samples
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.passes import next_start, period
from control.model.target import Target
from control.model.timestamps import timestamp
from control.probe.fields import field_of
from control.probe.learning import worth_asking
from control.probe.prober import Prober
from control.probe.rules import Rulebook
from prerender_core.settings.sites import ALL_ROUTES
from protos.baseline_pb2 import Watch
from protos.probe_pb2 import ProbeStatus, WatchedRequest, Watching


async def probe_status(store: Store, prober: Prober) -> ProbeStatus:
    status = await store.read(_stored_status)
    status.current_rate_per_second = prober.rate
    if status.HasField("running") and prober.actions_in_flight:  # stuck ones stop the heartbeat
        status.running.actions_in_flight = prober.actions_in_flight
    return status


def _stored_status(tx: Transaction) -> ProbeStatus:
    settings, kept = tx.settings.probe, passes.read(tx)
    watched = baselines.count_watched(tx)
    key, probed_at = baselines.longest_unprobed(tx)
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
        canary=samples.readings(tx),
        deploys=samples.latest_deploys(tx),
    )


def watching(tx: Transaction, target: Target) -> Watching:
    found = baselines.subjects(tx, [target.id])
    if not found:
        return Watching(mode="unwatched")
    baseline = found[0].baseline
    report = Watching(
        mode="unwatched",
        probed_at=timestamp(baselines.probed_at(tx, target.id)),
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
