"""Checks that changes are being found and acted on."""

from control.db.passes import has_failed
from control.model.coverage import Coverage, GapCause
from control.model.timestamps import moment_of
from control.reports.health.survey import CheckResult, Level, Survey, grade, percent, unknown
from prerender_core.settings.values import MINUTE
from prerender_core.wording import count, span
from protos.operations_pb2 import SearchUrlsRequest
from protos.probe_pb2 import ProbePass

CAUSES_SHOWN = 3

_NO_PASS = "No probe pass has run yet."


def action_errors(survey: Survey) -> CheckResult:
    passes = _recent_passes(survey)
    if not passes:
        return unknown(_NO_PASS)
    worst = max(passes, key=lambda it: it.action_errors)
    acted = "would act" if worst.dry_run else "acted"
    return CheckResult(
        Level.WATCH if worst.action_errors else Level.OK,
        f"{worst.action_errors:,}",
        f"Pass {worst.id} {acted} on {count(worst.triggered, 'change')}.",
        "Those that failed stay served until the next pass finds them; see the log.",
    )


def slot_wait(survey: Survey) -> CheckResult:
    passes = _recent_passes(survey)
    if not passes:
        return unknown(_NO_PASS)

    def judge(it: ProbePass) -> CheckResult:
        ended = moment_of(it.finished_at) if it.HasField("finished_at") else survey.now
        lasted = max(0, ended - moment_of(it.started_at)) if it.HasField("started_at") else 0
        return CheckResult(
            Level.WATCH if it.slot_wait_seconds > max(lasted / 10, MINUTE) else Level.OK,
            span(it.slot_wait_seconds),
            f"Time with every action slot busy, out of the {span(lasted)} of pass {it.id}.",
            "The store is slow, or probe.concurrency is too low.",
        )

    return max(map(judge, passes), key=lambda finding: finding.level)


def coverage(survey: Survey) -> CheckResult:
    probe = survey.probe
    if not probe.enabled:
        return unknown("The probe is off, so a change is found only by the next render.")
    if not probe.longest_unprobed_key:
        return unknown("No URL has anything to watch yet.")
    needed, allowed = probe.needed_rate_per_second, probe.current_rate_per_second
    shown = max(round(needed, 3), 0.001)
    is_dated = probe.HasField("longest_unprobed_since")
    return CheckResult(
        Level.WATCH if needed > allowed else Level.OK,
        span(max(0, survey.now - moment_of(probe.longest_unprobed_since))) if is_dated else "never",
        f"The interval needs {shown:g} probes a second, and {allowed:,g} are allowed.",
        "Raise probe.rate_per_second, or lengthen the interval.",
    )


def vouched_for(survey: Survey) -> CheckResult:
    """Grade the share of pages that a check cannot vouch for, and name the commonest causes."""
    probe, settings = survey.probe, survey.settings.probe
    if not (settings.learn or settings.rules):
        return unknown("probe.learn is off and there is no rule, so no page is checked.")
    gaps = [gap for gap in probe.gaps if gap.coverage != Coverage.FULL]
    pages = probe.watched + sum(gap.urls for gap in gaps if gap.cause == GapCause.NOT_WATCHED)
    if not pages:
        return unknown("No page has been rendered yet.")
    urls, worst = sum(gap.urls for gap in gaps), gaps[:CAUSES_SHOWN]
    # Experiments settle these within moments, or else their template is no longer untried.
    waiting = sum(gap.urls for gap in gaps if gap.cause == GapCause.UNTRIED)
    lasting = urls - (waiting if survey.status.templates_untried else 0)
    causes = " ".join(f"For {count(gap.urls, 'page')}, {gap.description}." for gap in worst)
    return CheckResult(
        max(grade(urls / pages, watch=0.05), grade(lasting / pages, watch=0.05, bad=0.25)),
        percent(urls / pages),
        causes or "A check repeats every input of every page.",
        " ".join(dict.fromkeys(gap.advice for gap in worst)),
        SearchUrlsRequest(coverage=worst[0].cause) if worst else None,
    )


def failed_checks(survey: Survey) -> CheckResult:
    passes = [it for it in _recent_passes(survey) if it.probed]
    if not passes:
        return unknown(_NO_PASS)
    worst = max(passes, key=lambda it: it.errors / it.probed)
    example = next((f" {it.reason}." for it in worst.examples if it.outcome == "failed"), "")
    return CheckResult(
        Level.BAD if has_failed(worst) else grade(worst.errors / worst.probed, watch=0.1),
        percent(worst.errors / worst.probed),
        f"In pass {worst.id}, {worst.errors:,} of {count(worst.probed, 'check')} failed.{example}",
        "Their pages are served unchecked. Let the control plane reach the hosts that they ask.",
    )


def _recent_passes(survey: Survey) -> list[ProbePass]:
    """Return the running pass and the last, so that a new one does not wipe out bad news."""
    probe = survey.probe
    started = [it for it in probe.passes if it.HasField("started_at")]
    return ([probe.running] if probe.HasField("running") else []) + started[:1]
