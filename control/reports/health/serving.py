"""Checks what crawlers are getting."""

from collections import Counter

from control.model.traffic import EVENTS
from control.reports.health.survey import CheckResult, Level, Survey, grade, percent, unknown
from prerender_core.serving import CheckStatus
from prerender_core.wording import count

# With fewer requests than this, a share says too little to be bad.
ENOUGH_REQUESTS = 100
# A crawler that usually comes this often in an hour is missed when it does not.
REGULAR_PER_HOUR = 20

_NO_PAGES = "No crawler was served a page in the last hour."
_MODES = {
    "on": "Crawlers get snapshots",
    "shadow": "Pages are rendered and decided, but crawlers get {}",
    "off": "Crawlers get {}",
}
_MISSED_CHECKS = {
    CheckStatus.BUDGET: "The probe's rate was spent. Raise probe.rate_per_second or"
    " serve.check_after.",
    CheckStatus.TIMEOUT: "The origin was too slow. Raise serve.check_wait.",
    CheckStatus.AWAY: "The proxies could not reach a control plane; see their logs.",
    CheckStatus.UNKNOWN: "Their inputs could not all be repeated; prerender probe status says why."
    " If they use other hosts, consider serve.check_other_hosts.",
    CheckStatus.OFF: "Checks are off. Set serve.check_after, and leave probe.enabled true.",
}


def mode(survey: Survey) -> CheckResult:
    """Warn of a plain `off`, which was probably forgotten. Anything else is a roll-out."""
    serve = survey.settings.serve
    fallback = "the old service" if survey.settings.old_service.url else "the origin"
    but = f", except under {count(len(serve.rollout), 'roll-out rule')}" if serve.rollout else ""
    return CheckResult(
        Level.WATCH if serve.mode == "off" and not serve.rollout else Level.OK,
        serve.mode,
        f"{_MODES[serve.mode].format(fallback)}{but}.",
        "Set serve.mode to on when you can.",
    )


def old_service(survey: Survey) -> CheckResult:
    if survey.settings.old_service.url is None:
        return CheckResult(Level.OK, "none", "No old service is named.")
    events = survey.quarter_hour[EVENTS]
    failed = events["old_service_failures"]
    if not (asked := failed + events["old_service_answers"]):
        return unknown("It was not asked in the last 15 minutes.")
    return CheckResult(
        _tempered(grade(failed / asked, watch=0.02, bad=0.2), asked),
        percent(failed / asked),
        f"It failed {failed:,} of {count(asked, 'request')} in the last 15 minutes.",
        "Those crawlers got the origin's page; see old_service_failed in a proxy's log.",
    )


def shells(survey: Survey) -> CheckResult:
    pages, served = _page_requests(survey), survey.hour[EVENTS]["shells_served"]
    if not pages:
        return unknown(_NO_PAGES)
    share = min(1, served / pages)
    return CheckResult(
        _tempered(grade(share, watch=0.02, bad=0.2), pages),
        f"{served:,}",
        f"{percent(share)} of crawlers' pages in the last hour went out unrendered.",
        "The miss reasons under Traffic say why. With serve.on_miss: auto, crawlers that run no"
        " scripts are asked to come back instead.",
    )


def current_share(survey: Survey) -> CheckResult:
    """Report the share of crawlers' answers that were known to be complete and current."""
    answers = survey.hour["answers"]
    if not (total := answers.total()):
        return unknown(_NO_PAGES)
    # A page without offers that is checked after its answer is working as it should.
    behind = survey.hour["unchecked_reasons"][CheckStatus.BEHIND]
    known = answers["checked"] + answers["patched"]
    empty = answers["shell"] + answers["retry"]
    return CheckResult(
        _tempered(grade(1 - (known + behind) / total, watch=0.2, bad=0.6), total),
        percent(known / total),
        f"Of {count(total, 'answer')} in the last hour, {known:,} were checked or patched,"
        f" {answers['unchecked']:,} unchecked and {empty:,} had no page.",
        "See Shells served." if empty > answers["unchecked"] - behind else "See Checks missed.",
    )


def checks(survey: Survey) -> CheckResult:
    """Report the crawlers that should have waited for a check, and went without."""
    pages = _page_requests(survey)
    missed = Counter({why: survey.hour["unchecked_reasons"][why] for why in _MISSED_CHECKS})
    if not pages:
        return unknown(_NO_PAGES)
    [(commonest, _)] = missed.most_common(1)
    share = min(1, missed.total() / pages)
    return CheckResult(
        _tempered(grade(share, watch=0.1, bad=0.5), pages),
        f"{missed.total():,}",
        f"{percent(share)} of crawlers' pages in the last hour were due a check and had none.",
        _MISSED_CHECKS[commonest],
    )


def cache_share(survey: Survey) -> CheckResult:
    pages = _page_requests(survey)
    if not pages:
        return unknown(_NO_PAGES)
    share = survey.hour["decisions"]["hit"] / pages
    return CheckResult(
        _tempered(grade(1 - share, watch=0.3, bad=0.7), pages),
        percent(share),
        f"Of {count(pages, 'crawler request')} for pages in the last hour.",
        "Add the sitemaps, so that pages are ready before crawlers ask.",
    )


def crawler_traffic(survey: Survey) -> CheckResult:
    """Notice crawlers that stop coming, as when a change at the CDN sends them around us."""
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
        return CheckResult(Level.BAD, figure, detail, advice)
    if missing:
        detail = f"Under a tenth of the usual in the last hour: {', '.join(missing)}."
        return CheckResult(Level.WATCH, figure, detail, advice)
    return CheckResult(
        Level.OK, figure, f"Requests in the last hour, from {count(len(recent), 'crawler')}."
    )


def origin_errors(survey: Survey) -> CheckResult:
    recent = survey.quarter_hour
    errors = recent["origin_errors"].total()
    asked = max(errors, recent["visitors"].total() - recent["decisions"]["hit"])
    if not asked:
        return unknown("No request went to the origin in the last 15 minutes.")
    return CheckResult(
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
