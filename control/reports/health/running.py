"""Checks the processes, their settings, the store and the disk."""

from control.maintenance.disk import remedy
from control.reports.health.survey import CheckResult, Level, Survey, grade, percent, unknown
from prerender_core.serving import ServingReason
from prerender_core.telemetry.catalogue import LOOP_LAG_SECONDS
from prerender_core.wording import count, one_line, span


def nodes(survey: Survey) -> CheckResult:
    silent = [node for node in survey.nodes if node.silent]
    roles_alive = {node.report.role for node in survey.living}
    if silent:
        lost_a_role = any(node.report.role not in roles_alive for node in silent)
        names = (f"{node.report.name} for {span(survey.now - node.seen_at)}" for node in silent[:3])
        return CheckResult(
            Level.BAD if lost_a_role else Level.WATCH,
            f"{len(silent):,}",
            f"No heartbeat from {', '.join(names)}.",
            "It has died, frozen or lost its way here.",
        )
    if "proxy" not in roles_alive:
        return unknown("No proxy is reporting.")
    return CheckResult(Level.OK, "0", f"Heartbeats arrive from {count(len(survey.nodes), 'node')}.")


def jobs(survey: Survey) -> CheckResult:
    failing = [
        f"{job} on {node.report.name} raised {one_line(fault, 200)}."
        for node in survey.living
        for job, fault in sorted(node.report.failing_jobs.items())
    ]
    if not survey.living:
        return unknown("No process is reporting.")
    if not failing:
        return CheckResult(Level.OK, "0", "No background job has failed in the last minute.")
    advice = "See task_failed in that process's log."
    return CheckResult(Level.BAD, f"{len(failing):,}", " ".join(failing[:3]), advice)


def loop_lag(survey: Survey) -> CheckResult:
    lags = [
        (lag, node.report.name)
        for node in survey.living
        if (lag := node.total(LOOP_LAG_SECONDS, "p99")) is not None
    ]
    if not lags:
        return unknown("No process has finished a window of loop_lag.")
    lag, name = max(lags)
    return CheckResult(
        grade(lag, watch=0.1, bad=1),
        f"{lag * 1000:,.0f} ms",
        f"The worst 99th percentile, on {name}.",
        "That process is short of CPU.",
    )


def store(survey: Survey) -> CheckResult:
    if survey.store_damage:
        return unusable_store(survey.store_damage, is_damaged=True)
    # Only proxies read most pages, so they are the first to meet one that is corrupt.
    recent = survey.quarter_hour
    if not (failed := recent["miss_reasons"][ServingReason.STORE_ERROR]):
        return CheckResult(Level.OK, "0", "The store answers, and no proxy has failed to read it.")
    share = failed / max(failed, recent["decisions"]["hit"] + recent["decisions"]["miss"])
    return CheckResult(
        grade(share, watch=0, bad=0.1),
        f"{failed:,}",
        f"Proxies could not read {count(failed, 'page')} in the last 15 minutes.",
        "See store_unreadable in their logs.",
    )


def unusable_store(fault: str, *, is_damaged: bool) -> CheckResult:
    if is_damaged:
        advice = "Stop every role, then restore a backup, or delete the file to start afresh."
        return CheckResult(Level.BAD, "damaged", f"{fault}.", advice)
    detail = f"The store cannot be read: {one_line(fault, 200)}."
    return CheckResult(Level.BAD, "away", detail, "No other check can be made without it.")


def disk(survey: Survey) -> CheckResult:
    size = f"The store takes {survey.status.store_bytes / 1e6:,.1f} MB"
    if not survey.disk_share:
        return unknown(f"{size}. Set retention.disk_limit to have that judged.")
    return CheckResult(
        grade(survey.disk_share, watch=0.8, bad=1),
        percent(min(1, survey.disk_share)),
        f"{size}; new URLs are deferred at 100%.",
        remedy(survey.settings),
    )


def settings(survey: Survey) -> CheckResult:
    problems = [
        f"The override of {key} is ignored until it is cleared: {reason}."
        for key, reason in survey.ignored_overrides.items()
    ]
    for report in (node.report for node in survey.living):
        if report.settings_refused:
            problems.append(f"The file on {report.host} is refused: {report.settings_refused}.")
        if report.awaiting_restart:
            keys = ", ".join(report.awaiting_restart)
            problems.append(f"{report.host} needs a restart for {keys}.")
    problems = list(dict.fromkeys(problems))
    if problems:
        return CheckResult(Level.WATCH, f"{len(problems):,}", " ".join(problems[:3]))
    return CheckResult(Level.OK, "0", "Every process has its settings as they are written.")
