"""The probe's status, how far it covers the site, and what it watches for one URL."""

from collections import Counter
from collections.abc import Iterator

from control.db import baselines, pass_urls, passes, samples, templates
from control.db.baselines import Subject
from control.db.passes import PASSES_KEPT
from control.db.positions import PASS_URLS, Position
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.coverage import Coverage, GapCause, coverage_of
from control.model.passes import next_start, period
from control.model.target import Target
from control.model.timestamps import timestamp
from control.probe.comparison import DOCUMENT_CODE, checksums_in
from control.probe.coverage import TemplateFindings, Treatment, plan_inputs
from control.probe.fetcher import allowed_rate
from control.probe.prober import Prober
from control.probe.rules import Rulebook
from control.probe.watches.fields import field_of, matcher
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.redaction import redact_url
from prerender_core.settings.sites import ALL_ROUTES
from prerender_core.wording import no_such
from protos.baseline_pb2 import Template, Watch
from protos.probe_pb2 import (
    CoverageGap,
    Deploy,
    ListPassUrlsRequest,
    ProbeExample,
    ProbePass,
    ProbeStatus,
    WatchedRequest,
    Watching,
)

TEMPLATES_SHOWN = 50
DEPLOYS_SHOWN = 50
FIELDS_SHOWN = 100


async def probe_status(store: Store, prober: Prober, *, in_full: bool = False) -> ProbeStatus:
    """Report on the probe. Templates and hosts cost more, and are listed only `in_full`."""
    status = await store.read(_stored_status)
    if in_full:
        await store.read(_add_lists, status, prober.uncounted_requests)
    status.current_rate_per_second = prober.rate
    if status.HasField("running") and prober.actions_in_flight:  # stuck ones stop the heartbeat
        status.running.actions_in_flight = prober.actions_in_flight
    return status


def list_pass_urls(
    tx: Transaction, asked: ListPassUrlsRequest, after: int, size: int
) -> tuple[ProbePass, list[tuple[int, ProbeExample]], Position | None]:
    """Return a pass, a page of its URLs and one more, and where that page lies if asked."""
    if not (asked.pass_id and (found := passes.read(tx, asked.pass_id))):
        raise NotFoundError(f"there is no pass {asked.pass_id}; the last {PASSES_KEPT} are kept")
    selection = pass_urls.of_pass(asked.pass_id)
    if asked.only:
        if asked.only not in pass_urls.GROUPS:
            raise BadRequestError(
                f"{asked.only[:80]!r} is not one of {', '.join(pass_urls.GROUPS)}"
            )
        selection &= pass_urls.GROUPS[asked.only]
    if asked.cause:
        if asked.cause not in found[0].causes:
            raise NotFoundError(no_such("cause in this pass", asked.cause[:80], found[0].causes))
        selection &= pass_urls.with_cause(asked.cause)
    urls = pass_urls.following(tx, selection, after, size + 1)
    return found[0], urls, PASS_URLS.position(tx, after, size, selection) if asked.locate else None


def count_coverage(tx: Transaction, total: int) -> dict[str, int]:
    """Count `total` URLs by their coverage. One that has not been rendered has none."""
    counts = Counter[Coverage]()
    for cause, urls in baselines.count_gaps(tx).items():
        counts[coverage_of(cause, tx.settings.probe.render_share)] += urls
    counts[Coverage.NONE] += max(0, total - counts.total())
    return {coverage.value: counts[coverage] for coverage in Coverage}


def coverage_by_id(tx: Transaction, ids: list[int]) -> dict[int, tuple[Coverage, str]]:
    """Return the coverage and the template of each of these URLs."""
    stored, share = baselines.summaries(tx, ids), tx.settings.probe.render_share
    return {
        i: (coverage_of(cause, share), template)
        for i in ids
        for template, cause in [stored.get(i, ("", GapCause.NOT_WATCHED))]
    }


def _stored_status(tx: Transaction) -> ProbeStatus:
    settings, kept = tx.settings.probe, passes.read(tx)
    gaps = baselines.count_gaps(tx)
    gaps.pop(GapCause.NOT_A_PAGE, 0)
    watched = sum(gaps.values()) - gaps.get(GapCause.NOT_WATCHED, 0)
    key, checked_at = baselines.longest_unchecked(tx)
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
        longest_unprobed_since=timestamp(checked_at),
        rate_per_second=settings.rate_per_second,
        needed_rate_per_second=watched * per_url / period(settings),
        canary=samples.readings(tx),
        deploys=map(_deploy, templates.latest_deploys(tx, DEPLOYS_SHOWN)),
        gaps=[_gap(tx, cause, urls) for cause, urls in Counter(gaps).most_common() if cause],
    )


def _deploy(template: Template) -> Deploy:
    return Deploy(
        route=template.route,
        template=template.id,
        noticed_at=timestamp(template.deploy_noticed_at),
        outcome=template.deploy_applied or "sampling",
    )


def _add_lists(tx: Transaction, status: ProbeStatus, uncounted: Counter[str]) -> None:
    for host, requests in (passes.requests_in_a_day(tx) + uncounted).most_common():
        status.hosts.add(
            host=host,
            requests_per_day=requests,
            rate_per_second=allowed_rate(tx.settings.probe, host),
            first_party=tx.settings.served.first_party(host) is not None,
        )
    for template, urls in templates.largest(tx, TEMPLATES_SHOWN):
        status.templates.add(
            id=template.id,
            route=template.route,
            example=template.example,
            urls=urls,
            untried=templates.is_untried(template),
            experiments=template.experiments,
            loads=template.loads,
            hidden_fields=len(template.hidden),
            withdrawals=template.withdrawals,
        )


def _gap(tx: Transaction, cause: GapCause, urls: int) -> CoverageGap:
    return CoverageGap(
        cause=cause,
        coverage=coverage_of(cause, tx.settings.probe.render_share),
        urls=urls,
        description=cause.description,
        advice=cause.advice,
    )


def watching(tx: Transaction, target: Target) -> Watching:
    """List a URL's inputs, each with what is watched in it and why."""
    found = baselines.subjects(tx, [target.id])
    if not found:
        return Watching(mode="unwatched")
    [subject] = found
    baseline = subject.baseline
    report = Watching(
        mode="unwatched",
        probed_at=timestamp(checked_at(target, tx.now)),
        mismatch="" if baseline.awaits_render else baseline.mismatch,
        gap=_gap(tx, subject.cause, 1) if subject.cause else None,
    )
    if match := Rulebook(tx.settings).find(target.key):
        report.mode, report.rule = "rule", match.rule.name
        is_current = baseline.recipe == match.recipe and baseline.watches
        watch = baseline.watches[0] if is_current else Watch()
        watch.method, watch.url = match.request.method, match.request.url
        report.requests.append(_watch(watch, "its rule names it", shared=False))
    elif (baseline.inputs or baseline.watches) and not baseline.rule and tx.settings.probe.learn:
        report.mode = "learned"
        shared = baselines.shared_requests(tx, found, ())
        report.requests.extend(_inputs(tx, subject, shared))
        report.requests.extend(
            _watch(watch, "release 0.1.0 recorded it", shared=watch.id in shared)
            for watch in baseline.watches
        )
    return report


def checked_at(target: Target, now: float) -> float | None:
    """Return when a URL was last checked. A time in the future counts as never."""
    return target.checked_at if (target.checked_at or 0) <= now else None


def _inputs(tx: Transaction, subject: Subject, shared: list[int]) -> Iterator[WatchedRequest]:
    baseline, settings = subject.baseline, tx.settings.probe
    template = templates.load(tx, [baseline.template]).get(baseline.template, Template())
    findings, names = TemplateFindings(template), template.field_names
    plans = plan_inputs(baseline, findings, settings, subject.cause)
    hidden, is_ignored = findings.hidden_on(baseline), matcher(settings.ignore)
    for made, plan in zip(baseline.inputs, plans, strict=True):
        fields = checksums_in(made.answer).keys() - {DOCUMENT_CODE}
        watched = {
            number
            for number in fields.difference(hidden, made.token_fields)
            if plan.treatment is Treatment.REPEATED and not is_ignored(names.get(number, ""))
        }
        yield WatchedRequest(
            method=made.method,
            url=redact_url(made.url) if made.url != subject.key else made.url,
            status=made.answer.status,
            fields=len(fields),
            noise_fields=len(fields - watched),
            shared=made.id in shared,
            treatment=plan.treatment,
            reason=plan.reason,
            watched=sorted(names[n] for n in watched if n in names)[:FIELDS_SHOWN],
            unwatched=sorted(names[n] for n in fields - watched if n in names)[:FIELDS_SHOWN],
            carries=sorted({carried.field or "(the time)" for carried in made.carried}),
        )


def _watch(watch: Watch, reason: str, *, shared: bool) -> WatchedRequest:
    return WatchedRequest(
        method=watch.method,
        url=redact_url(watch.url),
        status=watch.answer.status,
        fields=len({field_of(number) for number in watch.answer.fields}),
        noise_fields=len({field_of(number) for number in watch.noise}),
        shared=shared,
        treatment=Treatment.REPEATED,
        reason=reason,
    )
