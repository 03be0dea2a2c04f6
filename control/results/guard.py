"""Holds a route whose renders have mostly gone bad, and releases it when they are good again."""

from collections.abc import Mapping

from control.db import holds, notes
from control.db.transaction import Transaction
from control.model.findings import FAILED, Finding, FindingKind, symptom
from control.model.jobs import Grant
from control.model.route_health import (
    ACCEPTED_FOR,
    GOOD_TRIALS_TO_RELEASE,
    Symptoms,
    has_a_say,
    reason_to_hold,
    with_result,
)
from control.model.target import Target
from protos.render_pb2 import Facts


class RouteGuard:
    """Weighs one transaction's results. `latest` changes only once that transaction commits."""

    def __init__(self, tx: Transaction, latest: dict[str, Symptoms]) -> None:
        self.held = {route: hold.reason for route, hold in holds.in_force(tx).items()}
        """Why each held route is held."""
        self._tx = tx
        self._latest = dict(latest)
        tx.after_commit.append(lambda: latest.update(self._latest))

    def weigh(
        self, grant: Grant, row: Target, findings: Mapping[str, Finding], good: Mapping[str, Facts]
    ) -> str | None:
        """Count a result towards its route's health. Return why the route is held, if it is."""
        symptoms = (symptom(finding, good.get(device)) for device, finding in findings.items())
        sign = next(filter(None, symptoms), "")
        if not has_a_say(row):
            pass
        elif row.route not in self.held:
            self._note(row, sign)
        # A 404 for a URL that never had a page shows neither harm nor health.
        elif grant.trial and (sign or all(it.kind is FindingKind.PAGE for it in findings.values())):
            self._note_trial(row.route, good=not sign)
        return self.held.get(row.route)

    def _note(self, row: Target, sign: str) -> None:
        tx, route = self._tx, row.route
        # The retries of a few broken URLs come in a bunch, and are not news.
        is_known = sign and (row.strikes or _is_accepted(tx, route, sign))
        if is_known or not tx.settings.guard.hold_routes:
            return
        self._latest[route] = with_result(self._latest.get(route, {}), row.id, sign)
        if sign and (reason := reason_to_hold(self._latest[route])):
            holds.hold(tx, route, reason)
            self.held[route], self._latest[route] = reason, {}

    def _note_trial(self, route: str, *, good: bool) -> None:
        in_a_row = holds.count_trial(self._tx, route, good=good)
        if in_a_row >= GOOD_TRIALS_TO_RELEASE:
            holds.release(self._tx, route, f"{in_a_row} good trials")
            del self.held[route]


def overrule(tx: Transaction, route: str) -> bool:
    """Release a route for an operator, and take what it was held for as meant, for a day."""
    if hold := holds.in_force(tx).get(route):
        notes.put(tx, f"accepted {route}", f"{tx.now + ACCEPTED_FOR} {hold.reason}")
    return holds.release(tx, route, "operator")


def _is_accepted(tx: Transaction, route: str, sign: str) -> bool:
    until, _, reason = (notes.get(tx, f"accepted {route}") or "0").partition(" ")
    # Failure is never meant, and holding on it costs no page.
    return sign != FAILED and sign in reason and tx.now < float(until)
