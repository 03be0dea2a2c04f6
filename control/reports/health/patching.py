"""Checks that renders bear out the patches which they replace."""

from control.model.timestamps import moment_of
from control.reports.health.survey import CheckResult, Level, Survey
from prerender_core.settings.values import DAY
from prerender_core.wording import count
from protos.operations_pb2 import SearchUrlsRequest


def patches(survey: Survey) -> CheckResult:
    """A mismatch is bad for a day, since crawlers may have been given a wrong page."""
    status = survey.status
    if not status.patch_mismatches:
        waiting = f"Patches stand in for the renders of {count(status.patched, 'URL')}."
        detail = waiting if survey.settings.serve.patch else "serve.patch is off."
        urls = SearchUrlsRequest(patched=True) if status.patched else None
        return CheckResult(Level.OK, f"{status.patched:,}", detail, urls=urls)
    latest = status.patch_mismatches[0]
    return CheckResult(
        Level.BAD if survey.now - moment_of(latest.at) < DAY else Level.WATCH,
        f"off for {count(len(status.patch_mismatches), 'template')}",
        f"A render of {latest.key} did not match its patch: {latest.difference}.",
        "That template's changed pages now wait for renders, until its next deploy. If the"
        " difference is a part that varies by itself, take it out with page.remove.",
        SearchUrlsRequest(template=latest.template),
    )
