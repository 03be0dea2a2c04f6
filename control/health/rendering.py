"""Is what is owed being rendered?"""

from control.health.finding import Finding, Level, grade, percent, unknown
from control.health.survey import Survey
from control.results.decision import Outcome
from control.schedule.target import State
from control.timestamps import moment_of
from prerender_core.settings.values import DAY, HOUR
from prerender_core.wording import count, span

_NO_URLS = "No URL is known yet. Add a sitemap, or wait for a crawler."
_MORE_RATE = "Add renderers, or raise render.max_per_second."


def renderers(survey: Survey) -> Finding:
    if not survey.has_renderers:
        return Finding(Level.BAD, "none", "No renderer is taking jobs.", "See the renderer's log.")
    if survey.status.paused:
        return Finding(Level.WATCH, "paused", "Rendering is paused.", "Resume it when you can.")
    return Finding(
        Level.OK,
        f"{survey.queue.rate_per_second:.3g}/s",
        "The jobs that they can finish, within render.max_per_second.",
    )


def changed_waiting(survey: Survey) -> Finding:
    """Judged by the worse of two: a fresh wave has no old member, and a stuck URL has no bulk."""
    waiting = survey.status.due_changed
    if not waiting:
        return Finding(Level.OK, "0", "No changed page waits for a render.")
    waited, to_render = survey.oldest_change_seconds, waiting / survey.queue.rate_per_second
    return Finding(
        grade(max(waited, to_render), watch=2 * HOUR, bad=8 * HOUR),
        f"{waiting:,}",
        f"The oldest has waited {span(waited)}; rendering all of them takes {span(to_render)}.",
        _MORE_RATE if to_render > waited else "Search for changed URLs to see what holds them.",
    )


def backlog(survey: Survey) -> Finding:
    queue = survey.queue
    if not survey.status.total:
        return unknown(_NO_URLS)
    if queue.due and (survey.status.paused or not survey.has_renderers):
        detail = f"{count(queue.due, 'URL')} due, and nothing is being rendered."
        return Finding(Level.WATCH, "stopped", detail)
    return Finding(
        grade(queue.backlog_seconds, watch=6 * HOUR, bad=DAY),
        span(queue.backlog_seconds),
        f"To render the {count(queue.due, 'URL')} now due." if queue.due else "Nothing is due.",
        _MORE_RATE,
    )


def unserved(survey: Survey) -> Finding:
    status = survey.status
    if not status.total:
        return unknown(_NO_URLS)
    if not status.unserved:
        return Finding(Level.OK, "0", "Every URL that should have a page has one.")
    waited = max(0, survey.now - moment_of(status.oldest_unserved_at))
    return Finding(
        grade(waited, watch=HOUR, bad=DAY),
        f"{status.unserved:,}",
        f"No page to serve; the longest wait is {span(waited)}.",
        "Look at the backlog, and at URLs that are retrying.",
    )


def born_too_old(survey: Survey) -> Finding:
    status = survey.status
    gated = status.states[State.BORN_TOO_OLD] + status.states[State.AGED_OUT]
    if not gated:
        return Finding(Level.OK, "0", "No listed URL is too old for its first render.")
    return Finding(
        Level.BAD if gated > status.total / 2 else Level.WATCH,
        f"{gated:,}",
        "They are past their route's max_age, and will be retired without a render.",
        "Backfill them, or raise max_age.",
    )


def render_failures(survey: Survey) -> Finding:
    results = survey.quarter_hour["results"]
    failed = results[Outcome.FAILED] + results[Outcome.AUTH_FAILED]
    if not results:
        retrying = survey.status.states[State.RETRYING]
        if survey.queue.due or retrying or not survey.status.total:
            return unknown("No render has ended in the last 15 minutes.")
        return Finding(Level.OK, "0", "Nothing is due, and no URL is failing.")
    share = failed / results.total()
    return Finding(
        min(grade(share, watch=0.05, bad=0.25), grade(failed, watch=1, bad=5)),
        percent(share),
        f"{failed:,} of {count(results.total(), 'job')} in the last 15 minutes.",
        "Search for URLs that are retrying; each gives its reason.",
    )


def holds(survey: Survey) -> Finding:
    held = survey.status.holds
    if not held:
        return Finding(Level.OK, "0", "No route is held.")
    return Finding(
        Level.BAD,
        f"{len(held):,}",
        " ".join(f"{hold.route}: {hold.reason}." for hold in held[:3]),
        "Old pages are served meanwhile. Fix the site, or release the route.",
    )
