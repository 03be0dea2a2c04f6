"""What a check that finds no change does to a URL.

Only the verdict `same` heals an invalidated page or postpones a render. `unknown` lowers the page's
coverage, and puts it in line to be checked by a render.
"""

from collections.abc import Sequence

from control.db import baselines, dispatch, invalidations, pages, targets
from control.db.baselines import Subject
from control.db.transaction import Transaction
from control.model.coverage import Coverage, coverage_of, render_check_rank
from control.model.page import Pages, summarised
from control.model.target import NOT_A_PAGE, State, Target
from control.model.transitions import postpone
from control.probe import deploys
from control.probe.verdicts import CheckVerdict, PageCheck

type Checked = tuple[Subject, PageCheck]


def confirm(tx: Transaction, checked: Sequence[Checked]) -> tuple[int, int]:
    """Store what some checks found. Return how many URLs were healed, and how many postponed."""
    if new_code := {
        (subject.baseline.template, check.new_code): subject
        for subject, check in reversed(checked)
        if check.new_code is not None
    }:
        deploys.notice(tx, new_code)
    _note_coverage(tx, checked)
    same = {s.id: (s, check) for s, check in checked if check.verdict is CheckVerdict.SAME}
    baselines.note_checked(tx, [(s.id, c.asked_at) for s, c in checked if c.is_conclusive])
    scopes, max_age = invalidations.in_force(tx), tx.settings.probe.postpone_up_to
    if not (scopes or max_age):
        return 0, 0
    ids = [i for i, (subject, _) in same.items() if max_age or scopes.covering(subject.route)]
    rows = targets.lock(tx, ids)
    revisions, stored = baselines.revisions(tx, ids), pages.load(tx, ids)
    healed = postponed = 0
    edits, rewritten = [], []
    stamp = dispatch.next_stamp(tx) if scopes and rows else 0.0
    for row in rows:
        (subject, check), before = same[row.id], stored[row.id]
        if revisions.get(row.id) != subject.revision + (check.baseline is not None):
            continue
        digests = (check.baseline or subject.baseline).pages
        vouched = {
            device: page
            for device, page in before.items()
            if page.generation == row.generation and page.digest in digests
        }
        # A sample may have missed what new code does, and the invalidation may be about just that.
        if check.new_code is None and 0 < subject.invalidated_at == scopes.covering(row.route):
            healed += heal(tx, row, vouched, subject.invalidated_at, stamp)
        new = row
        if max_age and vouched.keys() >= set(tx.settings.devices.default):
            new = _postpone(row, vouched, max_age, tx.now)
            postponed += new.due_at > row.due_at
        rewritten += [page for device, page in vouched.items() if page != before[device]]
        edits.append((row, summarised(new, before | vouched, tx.settings.devices.default, tx.now)))
    pages.put(tx, rewritten)
    targets.save(tx, edits, "the probe found it unchanged")
    return healed, postponed


def _note_coverage(tx: Transaction, checked: Sequence[Checked]) -> None:
    gaps, ranked, covered = [], [], []
    for subject, check in checked:
        if check.cause is None and not check.saw_everything:
            continue
        baseline = check.baseline or subject.baseline
        if check.cause is not subject.cause:
            gaps.append((subject.id, subject.revision + (check.baseline is not None), check.cause))
        if coverage_of(check.cause, tx.settings.probe.render_share) is not Coverage.BY_RENDER:
            covered += [subject.id] if subject.cause else []
        elif subject.revision and not baseline.awaits_render:
            rank = render_check_rank(baseline.rendered_at, subject.last_visit_at, tx.now)
            ranked.append((subject.id, rank))
    baselines.set_gaps(tx, gaps)
    baselines.queue_render_checks(tx, ranked)
    baselines.drop_render_checks(tx, covered)


def heal(tx: Transaction, row: Target, among: Pages, invalidated_at: float, stamp: float) -> bool:
    """Verify those of a URL's pages that an invalidation covers. The caller stores them."""
    doubted = [page for page in among.values() if page.verified_at <= invalidated_at]
    among.update({page.device: page._replace(verified_at=stamp) for page in doubted})
    verdicts = row.standing in NOT_A_PAGE and pages.verify_verdicts(tx, row, invalidated_at, stamp)
    return bool(doubted or verdicts)


def _postpone(row: Target, vouched: Pages, max_age: float, now: float) -> Target:
    """Put off a URL's render, unless it is due already: somebody may have filed it."""
    if row.state(now) is not State.FRESH or row.rendered_at is None:
        return row
    for device, page in vouched.items():
        fresh_until = min(now + row.cadence, page.rendered_at + max_age)
        vouched[device] = page._replace(fresh_until=max(page.fresh_until, fresh_until))
    return postpone(row, max_age, now)
