"""What are crawlers getting?"""

from control.health.finding import Finding, Level, grade, percent, unknown
from control.health.survey import Survey
from control.telemetry.series import EVENTS
from prerender_core.wording import count

# With fewer requests than this, a share says too little to be bad.
ENOUGH_REQUESTS = 100
# A crawler that usually comes this often in an hour is missed when it does not.
REGULAR_PER_HOUR = 20

_NO_PAGES = "No crawler was served a page in the last hour."
_MODES = {
    "on": "Crawlers get snapshots",
    "shadow": "Pages are rendered and decided, but crawlers get the origin",
    "off": "Crawlers get the origin",
}


def mode(survey: Survey) -> Finding:
    """Shadow mode and exceptions are a roll-out. A plain `off` is a brake that was left on."""
    serve = survey.settings.serve
    but = f", except under {count(len(serve.rollout), 'roll-out rule')}" if serve.rollout else ""
    return Finding(
        Level.WATCH if serve.mode == "off" and not serve.rollout else Level.OK,
        serve.mode,
        f"{_MODES[serve.mode]}{but}.",
        "Set serve.mode to on when you can.",
    )


def shells(survey: Survey) -> Finding:
    pages, served = _page_requests(survey), survey.hour[EVENTS]["shells_served"]
    if not pages:
        return unknown(_NO_PAGES)
    share = min(1, served / pages)
    return Finding(
        _tempered(grade(share, watch=0.02, bad=0.2), pages),
        f"{served:,}",
        f"{percent(share)} of crawlers' pages in the last hour went out unrendered.",
        "The miss reasons under Traffic say why.",
    )


def cache_share(survey: Survey) -> Finding:
    pages = _page_requests(survey)
    if not pages:
        return unknown(_NO_PAGES)
    share = survey.hour["decisions"]["hit"] / pages
    return Finding(
        _tempered(grade(1 - share, watch=0.3, bad=0.7), pages),
        percent(share),
        f"Of {count(pages, 'crawler request')} for pages in the last hour.",
        "Add the sitemaps, so that pages are ready before crawlers ask.",
    )


def crawler_traffic(survey: Survey) -> Finding:
    """A change at the CDN can send crawlers around us, and then nothing else looks wrong."""
    recent, day = survey.hour["crawlers"], survey.day["crawlers"]
    if not day:
        return unknown("No crawler has been seen in the last day.")
    usual = {name: (total - recent[name]) / 23 for name, total in day.items()}
    missing = [
        name
        for name, hourly in sorted(usual.items())
        if hourly >= REGULAR_PER_HOUR and recent[name] < hourly / 10
    ]
    figure, advice = f"{recent.total():,}", "Check that the CDN or balancer still sends them here."
    if not recent and sum(usual.values()) >= REGULAR_PER_HOUR:
        detail = f"No crawler came in the last hour; {sum(usual.values()):,.0f} is usual."
        return Finding(Level.BAD, figure, detail, advice)
    if missing:
        detail = f"Under a tenth of the usual in the last hour: {', '.join(missing)}."
        return Finding(Level.WATCH, figure, detail, advice)
    return Finding(
        Level.OK, figure, f"Requests in the last hour, from {count(len(recent), 'crawler')}."
    )


def origin_errors(survey: Survey) -> Finding:
    recent = survey.quarter_hour
    errors = recent["origin_errors"].total()
    asked = max(errors, recent["visitors"].total() - recent["decisions"]["hit"])
    if not asked:
        return unknown("No request went to the origin in the last 15 minutes.")
    return Finding(
        _tempered(grade(errors / asked, watch=0.01, bad=0.1), asked),
        percent(errors / asked),
        f"{errors:,} of {count(asked, 'request')} in the last 15 minutes got a 5xx or no answer.",
        "See the origin's log.",
    )


def _page_requests(survey: Survey) -> int:
    decisions = survey.hour["decisions"]
    return decisions["hit"] + decisions["miss"]


def _tempered(level: Level, requests: int) -> Level:
    return level if requests >= ENOUGH_REQUESTS else min(level, Level.WATCH)
