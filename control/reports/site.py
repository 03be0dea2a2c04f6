"""The site report, as its last analysis left it."""

from typing import NamedTuple, Self

from control.db import site_findings, templates
from control.db.site_findings import FindingFilter
from control.db.transaction import Transaction
from control.model.fault_kinds import FAULT_KINDS
from control.model.timestamps import timestamp
from prerender_core.errors import BadRequestError, NotFoundError
from prerender_core.settings.values import MINUTE, parse_duration
from prerender_core.wording import no_such
from protos.site_pb2 import ListFindingsRequest, SiteReport, UrlFinding

DEFAULT_SINCE = "24h"
ONE_DEPLOY_WITHIN = 30 * MINUTE
TEMPLATES_READ = 100


class FindingPlace(NamedTuple):
    """Where a list of findings has got to."""

    kind: str = ""
    since: float = 0.0
    target_id: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, since, target_id = text.split(" ")
        if kind not in FAULT_KINDS or not 0 <= int(target_id) < 1 << 63:
            raise ValueError(text)
        return cls(kind, float(since), int(target_id))

    def __str__(self) -> str:
        return f"{self.kind} {self.since!r} {self.target_id}"


def read_site_report(tx: Transaction, since: str = "") -> SiteReport:
    report, moment = site_findings.report_summary(tx), _moment(tx, since or DEFAULT_SINCE)
    deployed_at = timestamp(_last_deploy(tx) or None)
    report.MergeFrom(SiteReport(new_since=timestamp(moment), last_deploy_at=deployed_at))
    for finding in report.findings:
        if kind := FAULT_KINDS.get(finding.kind):  # a newer control plane may know more
            finding.severity, finding.title = kind.severity, kind.summary
            finding.advice = kind.advice
        # An analysis in progress has written findings that the summary does not count yet.
        finding.new_urls = min(finding.urls, site_findings.count_since(tx, finding.kind, moment))
    return report


def list_findings(
    tx: Transaction, asked: ListFindingsRequest, after: FindingPlace, most: int
) -> list[tuple[FindingPlace, UrlFinding]]:
    if asked.kind and asked.kind not in FAULT_KINDS:
        raise NotFoundError(no_such("kind of finding", asked.kind[:80], FAULT_KINDS))
    if not (asked.cause + asked.template).isprintable():
        raise BadRequestError("a cause or a template is one line of text")
    kinds = list(FAULT_KINDS)
    moment = _moment(tx, asked.since) if asked.since else 0.0
    found: list[tuple[FindingPlace, UrlFinding]] = []
    for kind in kinds[kinds.index(after.kind) if after.kind else 0 :]:
        if asked.kind not in ("", kind) or len(found) == most:
            continue
        start = after[1:] if kind == after.kind else (moment, 0)
        only = FindingFilter(kind, asked.cause, asked.template)
        for stored, key, route in site_findings.following(tx, only, *start, most - len(found)):
            finding = UrlFinding(
                kind=kind,
                url=key,
                causes=stored.causes.splitlines(),
                detail=stored.detail,
                template=stored.template,
                route=route,
                since=timestamp(stored.since),
            )
            found.append((FindingPlace(kind, stored.since, stored.target_id), finding))
    return found


def _moment(tx: Transaction, since: str) -> float:
    if since == "deploy":
        if deployed_at := _last_deploy(tx):
            return deployed_at
        raise NotFoundError("no deploy has been noticed yet; give a duration, such as 24h")
    try:
        return max(0.0, tx.now - parse_duration("24h" if since == "yesterday" else since))
    except ValueError:
        complaint = f"{since[:80]!r} is neither `deploy` nor a duration, such as 24h or 7d"
        raise BadRequestError(complaint) from None


def _last_deploy(tx: Transaction) -> float:
    """Return when the last deploy was first noticed, since each template notices it by itself."""
    noticed = [it.deploy_noticed_at for it in templates.latest_deploys(tx, TEMPLATES_READ)]
    return min((at for at in noticed if at >= noticed[0] - ONE_DEPLOY_WITHIN), default=0.0)
