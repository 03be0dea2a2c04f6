"""Files the pages that only a render can check, within their share of the render rate."""

from control.db import baselines, dispatch, notes, targets
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.target import State
from control.model.transitions import file_now
from prerender_core.settings.values import MINUTE

# Unused share is saved up for this long, so a small site's pages are all filed by their pass.
SAVED_FOR = MINUTE

_SPENT_UNTIL = "render_checks_spent_until"


def file_render_checks(tx: Transaction, *, even_if_paused: bool = False) -> int:
    """File as many waiting pages as the share allows, highest rank first. Return how many."""
    rate = tx.settings.probe.render_share * tx.settings.render.max_per_second
    if not rate or (dispatch.is_paused(tx) and not even_if_paused):
        return 0
    saved_for = max(SAVED_FOR, 1 / rate)
    spent_until = min(max(float(notes.get(tx, _SPENT_UNTIL) or 0), tx.now - saved_for), tx.now)
    most = min(int((tx.now - spent_until) * rate + 1e-6), 4 * BATCH_ROWS)
    if not (ids := baselines.first_render_checks(tx, most)):
        return 0
    baselines.drop_render_checks(tx, ids)
    # A page that is due, retrying or being rendered needs no filing.
    rows = [row for row in targets.lock(tx, sorted(ids)) if row.state(tx.now) in _IDLE]
    targets.save(tx, ((row, file_now(row, tx.now)) for row in rows), "only a render can check it")
    notes.put(tx, _SPENT_UNTIL, repr(spent_until + len(rows) / rate))
    return len(rows)


_IDLE = (State.FRESH, State.SUPPRESSED, State.REDIRECTED)
