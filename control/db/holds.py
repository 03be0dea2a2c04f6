"""Held routes and sites, whose pages do not expire.

A held site is a row whose `route` is the site's URL with a slash, which no route's name can be.
"""

from collections.abc import Iterable
from typing import NamedTuple

from control.db.transaction import Transaction
from control.model.route_health import TRIAL_INTERVAL


class HoldRow(NamedTuple):
    route: str
    since: float
    reason: str
    good_trials: int
    next_trial_at: float
    tried_due_at: float
    tried_id: int
    """With `tried_due_at`, the place of the last URL tried, so that trials go round the route."""


def in_force(tx: Transaction) -> dict[str, HoldRow]:
    rows = tx.db.rows(f"SELECT {', '.join(HoldRow._fields)} FROM holds ORDER BY route")
    return {row[0]: HoldRow._make(row) for row in rows}


def hold(tx: Transaction, route: str, reason: str) -> None:
    tx.db.run(
        "INSERT INTO holds (route, since, reason, good_trials, next_trial_at)"
        " VALUES (:route, :now, :reason, 0, :trial_at) ON CONFLICT DO NOTHING",
        route=route,
        now=tx.now,
        reason=reason,
        trial_at=tx.now + TRIAL_INTERVAL,
    )
    tx.log(f"{_kind(route)}_held", **{_kind(route): route}, reason=reason)


def note_tried(tx: Transaction, route: str, due_at: float, target_id: int) -> None:
    tx.db.run(
        "UPDATE holds SET next_trial_at = :at, tried_due_at = :due_at, tried_id = :id"
        " WHERE route = :route",
        at=tx.now + TRIAL_INTERVAL,
        due_at=due_at,
        id=target_id,
        route=route,
    )


def count_trial(tx: Transaction, route: str, *, good: bool) -> int:
    """Count a trial's result, and return how many in a row have been good."""
    in_a_row = tx.db.value(
        "UPDATE holds SET good_trials = CASE WHEN :good THEN good_trials + 1 ELSE 0 END"
        " WHERE route = :route RETURNING good_trials",
        good=good,
        route=route,
    )
    return int(in_a_row or 0)


def release(tx: Transaction, route: str, reason: str) -> bool:
    released = tx.db.run("DELETE FROM holds WHERE route = :route", route=route) > 0
    if released:
        tx.log(f"{_kind(route)}_released", **{_kind(route): route}, reason=reason)
        tx.made_work_due = True
    return released


def keep_only(tx: Transaction, routes: Iterable[str]) -> None:
    tx.db.run("DELETE FROM holds WHERE NOT route IN :routes", routes=list(routes))


def _kind(name: str) -> str:
    return "site" if name.endswith("/") else "route"
