"""What finding no change does to a URL: it heals an invalidated page, and may postpone a render."""

from collections.abc import Sequence

from control.db import baselines, invalidations, pages, targets
from control.db.baselines import Subject
from control.db.transaction import Transaction
from control.model.page import Pages, summarised
from control.model.target import NOT_A_PAGE, State, Target
from control.model.transitions import postpone
from control.probe.comparison import Finding, Outcome

type Probed = tuple[Subject, Finding]


def confirm(tx: Transaction, probed: Sequence[Probed]) -> tuple[int, int]:
    """Note the URLs that answered. Returns how many were healed, and how many postponed."""
    agreed = {subject.id: (subject, finding) for subject, finding in probed if finding.asked_at}
    baselines.note_probed(tx, list(agreed))
    scopes, max_age = invalidations.in_force(tx), tx.settings.probe.postpone_up_to
    if not (scopes or max_age):
        return 0, 0
    ids = [i for i, (s, _) in agreed.items() if max_age or scopes.covering(s.route)]
    rows = targets.lock(tx, ids)
    revisions, stored = baselines.revisions(tx, ids), pages.load(tx, ids)
    healed = postponed = 0
    edits, rewritten = [], []
    for row in rows:
        (subject, finding), before = agreed[row.id], stored[row.id]
        if not _vouches(subject, finding, revisions.get(row.id)):
            continue
        digests = (finding.baseline or subject.baseline).pages
        vouched = {
            device: page
            for device, page in before.items()
            if page.generation == row.generation and page.digest in digests
        }
        invalidated_at = scopes.covering(row.route)
        healed += _heal(tx, row, vouched, invalidated_at, finding.asked_at)
        new = row
        if max_age and vouched.keys() >= set(tx.settings.devices.default):
            new = _postpone(row, vouched, max_age, tx.now)
            postponed += new.due_at > row.due_at
        rewritten += [page for device, page in vouched.items() if page != before[device]]
        edits.append((row, summarised(new, before | vouched, tx.settings.devices.default, tx.now)))
    pages.put(tx, rewritten)
    targets.save(tx, edits, "the probe found it unchanged")
    return healed, postponed


def _vouches(subject: Subject, finding: Finding, revision: int | None) -> bool:
    """Whether the origin still gives the answers that the baseline's pages were made from."""
    baseline = finding.baseline or subject.baseline
    is_current = revision == subject.revision + (finding.baseline is not None)
    is_doubted = baseline.partial or finding.outcome is Outcome.MISMATCHED
    return is_current and baseline.vouches and not is_doubted


def _heal(
    tx: Transaction, row: Target, vouched: Pages, invalidated_at: float, asked_at: float
) -> bool:
    if not 0 < invalidated_at < asked_at:
        return False
    doubted = [page for page in vouched.values() if page.verified_at <= invalidated_at]
    vouched.update({page.device: page._replace(verified_at=asked_at) for page in doubted})
    verdicts = row.standing in NOT_A_PAGE and pages.verify_verdicts(
        tx, row, invalidated_at, asked_at
    )
    return bool(doubted or verdicts)


def _postpone(row: Target, vouched: Pages, max_age: float, now: float) -> Target:
    """A row that is already due stays due: somebody may have filed it."""
    if row.state(now) is not State.FRESH or row.rendered_at is None:
        return row
    for device, page in vouched.items():
        fresh_until = min(now + row.cadence, page.rendered_at + max_age)
        vouched[device] = page._replace(fresh_until=max(page.fresh_until, fresh_until))
    return postpone(row, max_age, now)
