"""Checks that changes are being found and acted on."""

from control.model.timestamps import moment_of
from control.reports.health.survey import CheckResult, Level, Survey, unknown
from prerender_core.settings.values import MINUTE
from prerender_core.wording import count, span
from protos.probe_pb2 import ProbePass

_NO_PASS = "No probe pass has run yet."


def action_errors(survey: Survey) -> CheckResult:
    passes = _recent_passes(survey)
    if not passes:
        return unknown(_NO_PASS)
    worst = max(passes, key=lambda it: it.action_errors)
    return CheckResult(
        Level.WATCH if worst.action_errors else Level.OK,
        f"{worst.action_errors:,}",
        f"Pass {worst.id} acted on {count(worst.triggered, 'change')}.",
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
    return CheckResult(
        Level.WATCH if needed > allowed else Level.OK,
        span(max(0, survey.now - moment_of(probe.longest_unprobed_since))),
        f"The interval needs {shown:g} probes a second, and {allowed:,g} are allowed.",
        "Raise probe.rate_per_second, or lengthen the interval.",
    )


def _recent_passes(survey: Survey) -> list[ProbePass]:
    """Return the running pass and the last, so that a new one does not wipe out bad news."""
    probe = survey.probe
    return ([probe.running] if probe.HasField("running") else []) + probe.passes[:1]
