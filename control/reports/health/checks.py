"""The list of health checks, and the verdict over all of them."""

from collections.abc import Callable

from control.model.timestamps import timestamp
from control.reports.health import patching, probing, rendering, running, serving
from control.reports.health.survey import CheckResult, Level, Survey, unknown
from protos.operations_pb2 import Check, Health

CHECKS: dict[str, tuple[str, Callable[[Survey], CheckResult]]] = {
    "changed_waiting": ("Changed pages waiting", rendering.changed_waiting),
    "backlog": ("Backlog time", rendering.backlog),
    "unserved": ("Unserved URLs", rendering.unserved),
    "born_too_old": ("Born too old", rendering.born_too_old),
    "renderers": ("Renderers", rendering.renderers),
    "render_failures": ("Render failures", rendering.render_failures),
    "holds": ("Guard holds", rendering.holds),
    "serve_mode": ("Mode", serving.mode),
    "old_service": ("Old service", serving.old_service),
    "current_share": ("Complete and current", serving.current_share),
    "checks": ("Checks missed", serving.checks),
    "cache_share": ("Cache share", serving.cache_share),
    "shells": ("Shells served", serving.shells),
    "crawler_traffic": ("Crawler traffic", serving.crawler_traffic),
    "origin_errors": ("Origin errors", serving.origin_errors),
    "not_vouched_for": ("Pages not fully covered", probing.vouched_for),
    "probe_errors": ("Failed checks", probing.failed_checks),
    "probe_coverage": ("Longest unprobed", probing.coverage),
    "probe_action_errors": ("Action errors", probing.action_errors),
    "probe_slot_wait": ("Waited for a slot", probing.slot_wait),
    "patches": ("Patched pages", patching.patches),
    "silent_nodes": ("Silent nodes", running.nodes),
    "failing_jobs": ("Failing jobs", running.jobs),
    "loop_lag": ("Loop lag", running.loop_lag),
    "store": ("Store", running.store),
    "disk": ("Disk", running.disk),
    "settings": ("Settings not in force", running.settings),
}


def run_check(name: str, survey: Survey) -> Check:
    return _as_check(name, CHECKS[name][1](survey))


def _as_check(name: str, result: CheckResult) -> Check:
    title, judge = CHECKS[name]
    advice = result.advice if result.level >= Level.WATCH else ""
    return Check(
        name=name,
        title=title,
        area=judge.__module__.rpartition(".")[2].title(),
        level=result.level.word,
        figure=result.figure,
        detail=f"{result.detail} {advice}".rstrip(),
        advice=advice,
        urls=result.urls,
    )


def judge_health(survey: Survey) -> Health:
    checks = [run_check(name, survey) for name in CHECKS]
    worst = max(map(level_of, checks))
    return Health(level=worst.word, checks=checks, checked_at=timestamp(survey.now))


def health_without_store(fault: str, now: float, *, is_damaged: bool) -> Health:
    """Report a store that cannot be surveyed as bad, and every other check as unknown."""
    results = dict.fromkeys(CHECKS, unknown("The store cannot be read."))
    results["store"] = running.unusable_store(fault, is_damaged=is_damaged)
    checks = [_as_check(name, result) for name, result in results.items()]
    return Health(level=Level.BAD.word, checks=checks, checked_at=timestamp(now))


def level_of(check: Check) -> Level:
    return Level[check.level.upper()]
