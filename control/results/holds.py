"""A route whose renders have mostly gone bad is held, so that one deploy cannot ruin its pages."""

from collections import Counter, defaultdict

from control.ledger import notes
from control.results.findings import FAILED
from control.schedule.claims import TRIAL_INTERVAL
from control.store import Transaction
from prerender_core.settings.values import DAY

WINDOW = 50
FEWEST_URLS = 20
GOOD_TRIALS_TO_RELEASE = 3
ACCEPTED_FOR = DAY


class RouteHealth:
    """Each route's latest results, one per URL so that a few retrying URLs cannot fill the window.

    It lives in the writer's thread. Noting a result twice is harmless, so a retry may.
    """

    def __init__(self) -> None:
        self._windows: defaultdict[str, dict[int, str]] = defaultdict(dict)

    def note(self, route: str, target_id: int, symptom: str) -> str | None:
        """Returns why the route should be held, if it now should."""
        window = self._windows[route]
        window.pop(target_id, None)
        window[target_id] = symptom
        if len(window) > WINDOW:
            del window[next(iter(window))]
        if not symptom or len(window) < FEWEST_URLS:
            return None
        symptoms = Counter(filter(None, window.values()))
        if symptoms.total() * 2 <= len(window):
            return None
        found = ", ".join(f"{count} {name}" for name, count in symptoms.most_common())
        return f"of the last {len(window)} URLs rendered, {found}"

    def forget(self, route: str) -> None:
        self._windows.pop(route, None)


def held_routes(tx: Transaction) -> dict[str, str]:
    """Route to reason."""
    return dict(tx.db.rows("SELECT route, reason FROM holds"))


def hold(tx: Transaction, route: str, reason: str) -> None:
    tx.db.run(
        "INSERT INTO holds (route, since, reason, good_trials, next_trial_at)"
        " VALUES (:route, :now, :reason, 0, :trial_at) ON CONFLICT DO NOTHING",
        route=route,
        now=tx.now,
        reason=reason,
        trial_at=tx.now + TRIAL_INTERVAL,
    )
    tx.log("route_held", route=route, reason=reason)


def note_trial(tx: Transaction, route: str, *, good: bool) -> bool:
    """Returns whether this trial ended the hold."""
    in_a_row = tx.db.value(
        "UPDATE holds SET good_trials = CASE WHEN :good THEN good_trials + 1 ELSE 0 END"
        " WHERE route = :route RETURNING good_trials",
        good=good,
        route=route,
    )
    if (in_a_row or 0) < GOOD_TRIALS_TO_RELEASE:
        return False
    return release(tx, route, f"{in_a_row} good trials")


def release(tx: Transaction, route: str, reason: str) -> bool:
    released = tx.db.run("DELETE FROM holds WHERE route = :route", route=route) > 0
    if released:
        tx.log("route_released", route=route, reason=reason)
        tx.made_work_due = True
    return released


def overrule(tx: Transaction, route: str) -> bool:
    """An operator's release. What the route was held for is taken as meant, for a day."""
    if reason := held_routes(tx).get(route):
        notes.put(tx, f"accepted {route}", f"{tx.now + ACCEPTED_FOR} {reason}")
    return release(tx, route, "operator")


def is_accepted(tx: Transaction, route: str, symptom: str) -> bool:
    """Failure is never meant, and holding on it costs no page."""
    until, _, reason = (notes.get(tx, f"accepted {route}") or "0").partition(" ")
    return symptom != FAILED and symptom in reason and tx.now < float(until)
