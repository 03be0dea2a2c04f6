"""Are the processes, their settings and the disk in order?"""

from control.health.finding import Finding, Level, grade, percent, unknown
from control.health.survey import Survey
from control.ledger.disk import remedy
from prerender_core.telemetry.catalogue import LOOP_LAG_SECONDS
from prerender_core.wording import count, span


def nodes(survey: Survey) -> Finding:
    silent = [node for node in survey.nodes if node.silent]
    roles_alive = {node.report.role for node in survey.living}
    if silent:
        lost_a_role = any(node.report.role not in roles_alive for node in silent)
        names = (f"{node.report.name} for {span(survey.now - node.seen_at)}" for node in silent[:3])
        return Finding(
            Level.BAD if lost_a_role else Level.WATCH,
            f"{len(silent):,}",
            f"No heartbeat from {', '.join(names)}.",
            "It has died, frozen or lost its way here.",
        )
    if "proxy" not in roles_alive:
        return unknown("No proxy is reporting.")
    return Finding(Level.OK, "0", f"Heartbeats arrive from {count(len(survey.nodes), 'node')}.")


def loop_lag(survey: Survey) -> Finding:
    lags = [
        (lag, node.report.name)
        for node in survey.living
        if (lag := node.total(LOOP_LAG_SECONDS, "p99")) is not None
    ]
    if not lags:
        return unknown("No process has finished a window of loop_lag.")
    lag, name = max(lags)
    return Finding(
        grade(lag, watch=0.1, bad=1),
        f"{lag * 1000:,.0f} ms",
        f"The worst 99th percentile, on {name}.",
        "That process is short of CPU.",
    )


def disk(survey: Survey) -> Finding:
    size = f"The store takes {survey.status.store_bytes / 1e6:,.1f} MB"
    if not survey.disk_share:
        return unknown(f"{size}. Set retention.disk_limit to have that judged.")
    return Finding(
        grade(survey.disk_share, watch=0.8, bad=1),
        percent(min(1, survey.disk_share)),
        f"{size}; new URLs are deferred at 100%.",
        remedy(survey.settings),
    )


def settings(survey: Survey) -> Finding:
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
        return Finding(Level.WATCH, f"{len(problems):,}", " ".join(problems[:3]))
    return Finding(Level.OK, "0", "Every process has its settings as they are written.")
