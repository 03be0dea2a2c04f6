"""The one outcome that a render's result has for its URL."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from control.model.findings import Finding, FindingKind, bad_news
from protos.render_pb2 import Facts


class Outcome(StrEnum):
    RENDERED = "rendered"
    REDIRECTED = "redirected"
    SUPPRESSED = "suppressed"
    UNCONFIRMED = "unconfirmed"
    FAILED = "failed"
    AUTH_FAILED = "auth_failed"
    HELD = "held"
    SUPERSEDED = "superseded"
    """The URL changed or was purged, or its devices were parted, while it was being rendered."""
    DOUBTED = "doubted"
    """Nothing was recorded yet, because the site's other pages have to be asked first."""
    LOST = "lost"
    """The lease ended before a result was recorded."""

    @property
    def is_decided(self) -> bool:
        return self not in (Outcome.SUPERSEDED, Outcome.DOUBTED, Outcome.LOST)


# The first kind that any device found decides the URL.
PRECEDENCE = {
    FindingKind.REDIRECT: Outcome.REDIRECTED,
    FindingKind.NOT_INDEXABLE: Outcome.SUPPRESSED,
    FindingKind.AUTH_FAILED: Outcome.AUTH_FAILED,
    FindingKind.FAILED: Outcome.FAILED,
    FindingKind.UNCONFIRMED: Outcome.UNCONFIRMED,
    FindingKind.PAGE: Outcome.RENDERED,
}


class Decision(NamedTuple):
    outcome: Outcome
    decisive: Finding
    findings: Mapping[str, Finding]
    """By device."""
    suspicion: str
    """The bad news that the next render has to repeat."""

    @property
    def ends_pages(self) -> bool:
        return self.outcome in (Outcome.REDIRECTED, Outcome.SUPPRESSED)

    @property
    def is_whole(self) -> bool:
        """Whether it settles the URL on every device."""
        return self.ends_pages or self.outcome is Outcome.RENDERED

    @property
    def declared_errors(self) -> dict[str, Finding]:
        return {device: found for device, found in self.findings.items() if found.is_declared_error}

    def of_kind(self, *kinds: FindingKind) -> dict[str, Finding]:
        return {device: found for device, found in self.findings.items() if found.kind in kinds}


def decide(findings: Mapping[str, Finding], good: Mapping[str, Facts], suspicion: str) -> Decision:
    """Decide a result, given the stored pages' facts and the last render's bad news."""
    heard = suspicion.split("\n")
    believed, unconfirmed = dict(findings), []
    for device, finding in findings.items():
        # A verdict takes every device's page with it, so any of them is reason for care.
        at_stake = good.get(device) or next(iter(good.values()), None)
        if at_stake is None or (finding.kind is FindingKind.PAGE and device not in good):
            continue
        if (news := bad_news(finding, at_stake)) and f"{device}: {news}" not in heard:
            unconfirmed.append(f"{device}: {news}")
            believed[device] = Finding(FindingKind.UNCONFIRMED, f"unconfirmed: {news}")
        elif news and finding.is_declared_error:  # the page stays, so this would be doubted anew
            unconfirmed.append(f"{device}: {news}")

    order = list(PRECEDENCE)
    decisive = min(believed.values(), key=lambda finding: order.index(finding.kind))
    return Decision(PRECEDENCE[decisive.kind], decisive, believed, "\n".join(unconfirmed))
