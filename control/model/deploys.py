"""What new code can turn out to do to a template's pages."""

from collections.abc import Sequence
from enum import StrEnum

from protos.baseline_pb2 import Baseline, Template


class DeployOutcome(StrEnum):
    """From the mildest to the worst. A template's outcome only ever gets worse."""

    SAMPLING = "sampling"
    HARMLESS = "harmless"
    STYLESHEETS_GONE = "stylesheets_gone"
    CONTENT_CHANGED = "content_changed"
    PRICES_CHANGED = "prices_changed"


def deploys_since(baseline: Baseline, template: Template) -> Sequence[int]:
    """Return the checksums of the new code that has been noticed since a page was rendered.

    If a deploy was taken back and the page rendered again, the same code is news once more.
    """
    is_over = template.deploy_outcome != DeployOutcome.SAMPLING
    return (
        () if is_over and baseline.rendered_at > template.deploy_noticed_at else template.new_code
    )


def sampled_moves(template: Template) -> frozenset[tuple[int, int, int]]:
    """Return what moved alike on every sampled page, as each field and its two checksums."""
    return frozenset((each.field, each.before, each.after) for each in template.deploy_moves[:])


def template_under(code: int | None, template: Template) -> str:
    """Name the template whose experiments speak for a template's pages under the site's `code`.

    After a harmless deploy that is the one which its sample moved to, since the new code may treat
    other values differently. It is "" if there is no such template, or more than one.
    """
    if code is None:
        return template.id
    is_harmless = template.deploy_outcome == DeployOutcome.HARMLESS
    is_known = is_harmless and template.new_code[-1:] == [code] and len(template.successors) == 1
    return template.successors[0] if is_known else ""
