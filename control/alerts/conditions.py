"""What is watched: health checks, holds, the canary and the site report."""

from collections.abc import Collection, Iterable, Iterator

from control.alerts.rules import Condition
from prerender_core.wording import count
from protos.admin_pb2 import Hold
from protos.operations_pb2 import Health
from protos.probe_pb2 import CanaryReading
from protos.site_pb2 import SiteReport

# Each hold is announced by itself, so this check would only repeat the first.
_ABOUT_HOLDS = {"holds"}


def of_health(health: Health) -> Iterator[Condition]:
    for check in health.checks:
        if check.name not in _ABOUT_HOLDS:
            is_bad = None if check.level == "unknown" else check.level == "bad"
            state = "is bad" if is_bad else "has recovered"
            title = f"Health check {state}: {check.title} ({check.figure})"
            yield Condition("health", check.name, is_bad, title, check.detail)


def of_holds(holds: Iterable[Hold], remembered: Collection[str]) -> Iterator[Condition]:
    held = {hold.route: hold.reason for hold in holds}
    for name in sorted(held.keys() | _subjects("hold", remembered)):
        scope = f"The {'site' if name.endswith('/') else 'route'} {name}"
        if name in held:
            detail = f"The reason: {held[name]}. Its stored pages are served meanwhile."
            yield Condition("hold", name, True, f"{scope} is held", detail)
        else:
            yield Condition("hold", name, False, f"{scope} is no longer held")


def of_canary(
    readings: Iterable[CanaryReading], remembered: Collection[str]
) -> Iterator[Condition]:
    tripped = {reading.route: reading for reading in readings if reading.tripped}
    for route, reading in tripped.items():
        detail = (
            f"{reading.moved:,} of {count(reading.compared, 'sampled page')} changed, so the"
            " route's pages are not served until each is checked or rendered."
        )
        yield Condition("canary", route, True, f"The canary tripped on {route}", detail, "probe")
    for route in _subjects("canary", remembered) - tripped.keys():
        yield Condition("canary", route, False)


def of_report(
    report: SiteReport, remembered: Collection[str], least_urls: int, *, is_first: bool
) -> Iterator[Condition]:
    """What the first report finds is how the site has been, and so is not announced."""
    findings = {it.kind: it for it in report.findings if it.severity != "notice"}
    for kind, finding in findings.items():
        if finding.urls >= least_urls:
            title = "" if is_first else f"New on {count(finding.urls, 'URL')}: {finding.title}"
            detail = " ".join([finding.advice, *(f"See {url}" for url in finding.examples[:1])])
            yield Condition("finding", kind, True, title, detail, "report")
    for kind in _subjects("finding", remembered):
        # Well under the limit, or a count that hovers around it would be news again and again.
        if kind not in findings or findings[kind].urls < least_urls / 2:
            yield Condition("finding", kind, False)


def _subjects(kind: str, names: Iterable[str]) -> set[str]:
    return {name.removeprefix(f"{kind} ") for name in names if name.startswith(f"{kind} ")}
