"""Checks that what is owed is being rendered."""

from control.model.decision import Outcome
from control.model.target import NOT_ADMITTED, State
from control.model.timestamps import moment_of
from control.reports.health.survey import CheckResult, Level, Survey, grade, percent, unknown
from prerender_core.settings.values import DAY, HOUR
from prerender_core.wording import count, span
from protos.operations_pb2 import SearchUrlsRequest

_NO_URLS = "No URL is known yet. Add a sitemap, or wait for a crawler."


def renderers(survey: Survey) -> CheckResult:
    if not survey.has_renderers:
        return CheckResult(
            Level.BAD, "none", "No renderer is taking jobs.", "See the renderer's log."
        )
    if survey.status.paused:
        return CheckResult(Level.WATCH, "paused", "Rendering is paused.", "Resume it when you can.")
    return CheckResult(
        Level.OK,
        f"{survey.queue.rate_per_second:.3g}/s",
        "The jobs that they can finish, within render.max_per_second.",
    )


def changed_waiting(survey: Survey) -> CheckResult:
    """Judge by both age and number: a fresh wave has no old URL, and a stuck one is only one."""
    waiting = survey.status.due_changed
    if not waiting:
        return CheckResult(Level.OK, "0", "No changed page waits for a render.")
    waited, to_render = survey.oldest_change_seconds, waiting / survey.queue.rate_per_second
    outlook = "" if survey.queue.obstacles else f"; rendering all of them takes {span(to_render)}"
    return CheckResult(
        grade(max(waited, to_render), watch=2 * HOUR, bad=8 * HOUR),
        f"{waiting:,}",
        f"The oldest has waited {span(waited)}{outlook}.",
        _remedy(survey),
        SearchUrlsRequest(changed=True),
    )


def backlog(survey: Survey) -> CheckResult:
    queue, urls = survey.queue, SearchUrlsRequest(due=True)
    if not survey.status.total:
        return unknown(_NO_URLS)
    if queue.due and (survey.status.paused or not survey.has_renderers):
        detail = f"{count(queue.due, 'URL')} due, and nothing is being rendered."
        return CheckResult(Level.WATCH, "stopped", detail, _remedy(survey), urls)
    if queue.held:
        figure = "stopped" if queue.held == queue.due else span(queue.backlog_seconds)
        level = max(Level.WATCH, grade(queue.backlog_seconds, watch=6 * HOUR, bad=DAY))
        return CheckResult(level, figure, " ".join(queue.obstacles), _remedy(survey), urls)
    return CheckResult(
        grade(queue.backlog_seconds, watch=6 * HOUR, bad=DAY),
        span(queue.backlog_seconds),
        f"To render the {count(queue.due, 'URL')} now due." if queue.due else "Nothing is due.",
        _remedy(survey),
        urls if queue.due else None,
    )


def unserved(survey: Survey) -> CheckResult:
    status = survey.status
    if not status.total:
        return unknown(_NO_URLS)
    if not status.unserved:
        return CheckResult(Level.OK, "0", "Every URL that should have a page has one.")
    waited = max(0, survey.now - moment_of(status.oldest_unserved_at))
    return CheckResult(
        grade(waited, watch=HOUR, bad=DAY),
        f"{status.unserved:,}",
        f"No page to serve; the longest wait is {span(waited)}.",
        _remedy(survey),
        SearchUrlsRequest(unserved=True),
    )


def born_too_old(survey: Survey) -> CheckResult:
    status = survey.status
    gated = status.states[State.BORN_TOO_OLD] + status.states[State.AGED_OUT]
    if not gated:
        return CheckResult(Level.OK, "0", "No listed URL is too old for its first render.")
    return CheckResult(
        Level.BAD if gated > status.total / 2 else Level.WATCH,
        f"{gated:,}",
        "They are past their route's max_age, and will be retired without a render.",
        "Backfill them, or raise max_age.",
        SearchUrlsRequest(held_back=True),
    )


def render_failures(survey: Survey) -> CheckResult:
    results = survey.quarter_hour["results"]
    failed = results[Outcome.FAILED] + results[Outcome.AUTH_FAILED]
    if not results:
        retrying = survey.status.states[State.RETRYING]
        if survey.queue.due or retrying or not survey.status.total:
            return unknown("No render has ended in the last 15 minutes.")
        return CheckResult(Level.OK, "0", "Nothing is due, and no URL is failing.")
    share = failed / results.total()
    return CheckResult(
        min(grade(share, watch=0.05, bad=0.25), grade(failed, watch=1, bad=5)),
        percent(share),
        f"{failed:,} of {count(results.total(), 'job')} in the last 15 minutes.",
        "Search for URLs that are retrying; each gives its reason.",
        SearchUrlsRequest(state=State.RETRYING) if failed else None,
    )


def holds(survey: Survey) -> CheckResult:
    held = survey.status.holds
    if not held:
        return CheckResult(Level.OK, "0", "No route is held, and no site is having an outage.")
    return CheckResult(
        Level.BAD,
        f"{len(held):,}",
        " ".join(f"{hold.route}: {hold.reason}." for hold in held[:3]),
        "Old pages are served meanwhile, and the hold ends once the site is fixed."
        " If the change is meant, run prerender release with that name.",
        SearchUrlsRequest(state=State.RETRYING if held[0].route.endswith("/") else State.HELD),
    )


def _remedy(survey: Survey) -> str:
    """Say what would get the waiting URLs rendered, by the first cause that applies."""
    status, queue = survey.status, survey.queue
    held_back = sum(status.states[standing] for standing in NOT_ADMITTED)
    if status.paused:
        return "Resume rendering."
    if not survey.has_renderers:
        return "Start a renderer, or see its log for why it is not connected."
    if queue.held:
        return "Fix the site, or release the held route."
    if max(held_back, status.states[State.RETRYING]) > queue.due:
        if held_back > status.states[State.RETRYING]:
            return "An age gate, a cap or the disk limit holds them back; backfill them."
        return "Their renders keep failing; each URL gives its reason."
    if not queue.due:
        return "None is due, so see whether an invalidation covers them."
    if queue.rate_per_second < survey.settings.render.max_per_second:
        return "The renderers are the limit; add more."
    return "Raise render.max_per_second, if the site's API can take it."
