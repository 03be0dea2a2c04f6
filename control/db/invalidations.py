"""Scopes that are under suspicion: one route, or all of them. No page is rewritten for one."""

from collections.abc import Mapping

from control.db import dispatch
from control.db.targets import Selection
from control.db.transaction import Transaction
from prerender_core.settings.sites import ALL_ROUTES

# URLs with pages, and those with only what their script declared, such as a 404.
_BETWEEN = """
    SELECT (
        SELECT count(*) FROM targets WHERE {served} AND {rows}
        AND verified_at > :after AND verified_at <= :until
    ) + (
        SELECT count(DISTINCT v.target_id) FROM verdicts v CROSS JOIN targets t
        WHERE t.id = v.target_id AND t.generation = v.generation AND t.fresh_until IS NULL
        AND {rows} AND v.verified_at > :after AND v.verified_at <= :until
    )
"""
# An operator's suspicion is not made the canary's by a later trip.
_UNLESS_OLDER = """
    ON CONFLICT (scope) DO UPDATE SET at = excluded.at, reason = excluded.reason,
        by_canary = excluded.by_canary AND invalidations.by_canary
    WHERE invalidations.at < excluded.at
"""


class Scopes(dict[str, float]):
    """The stamp at which each scope was invalidated: see `dispatch.next_stamp`."""

    def covering(self, route: str) -> float:
        """Return the latest invalidation that covers a route, or 0 if none does."""
        return max(self.get(ALL_ROUTES, 0.0), self.get(route, 0.0))


def in_force(tx: Transaction) -> Scopes:
    return Scopes(tx.db.rows("SELECT scope, at FROM invalidations"))


def with_reasons(tx: Transaction) -> list[tuple[str, float, str]]:
    return tx.db.rows("SELECT scope, at, reason FROM invalidations ORDER BY at DESC")


def canary_stamps(tx: Transaction) -> list[float]:
    return tx.db.column("SELECT at FROM invalidations WHERE by_canary")


def invalidate(
    tx: Transaction, scope: str, reason: str, stamp: float | None = None, *, by_canary: bool = False
) -> None:
    """Put under suspicion every page of a scope whose render was granted by now, or by `stamp`."""
    tx.db.run(
        f"INSERT INTO invalidations VALUES (:scope, :stamp, :reason, :by_canary) {_UNLESS_OLDER}",
        scope=scope,
        stamp=stamp or dispatch.next_stamp(tx),
        reason=reason,
        by_canary=by_canary,
    )
    tx.log("invalidated", scope=scope, reason=reason)


def extend(tx: Transaction, scope: str, to_route: str) -> None:
    """Have a route's invalidation also cover another route, to which some of its URLs move."""
    tx.db.run(
        "INSERT INTO invalidations SELECT :route, at, reason, by_canary FROM invalidations"
        f" WHERE scope = :scope {_UNLESS_OLDER}",
        scope=scope,
        route=to_route,
    )
    tx.log("invalidated", scope=to_route, reason=f"it took over URLs of {scope}")


def lift(tx: Transaction, scope: str) -> bool:
    lifted = tx.db.run("DELETE FROM invalidations WHERE scope = :scope", scope=scope) > 0
    if lifted:
        tx.log("invalidation_lifted", scope=scope)
    return lifted


def pages_under(scopes: Mapping[str, float]) -> Selection:
    """Select the URLs whose pages one of these invalidations keeps from being served."""
    covered = Selection("FALSE")
    for scope, at in scopes.items():
        name = f"scope_{scope.encode().hex()}"  # selections that are joined share their parameters
        within = "" if scope == ALL_ROUTES else f"route = :{name} AND "
        covered |= Selection(f"{within}verified_at <= :{name}_at", {name: scope, f"{name}_at": at})
    return covered & Selection("fresh_until > 0")


def verdicts_under(scope: str) -> Selection:
    """Select the URLs with no page, whose script's verdict a scope's invalidation covers."""
    return Selection(
        "fresh_until IS NULL AND EXISTS (SELECT 1 FROM verdicts v, invalidations i"
        " WHERE v.target_id = targets.id AND v.generation = targets.generation AND i.scope = :scope"
        f" AND i.scope IN ('{ALL_ROUTES}', targets.route) AND i.at >= v.verified_at)",
        {"scope": scope},
    )


def count_verified_between(
    tx: Transaction, route: str, after: float, until: float, *, only_changed: bool
) -> int:
    rows = "route = :route" + (" AND changed_at IS NOT NULL" if only_changed else "")
    # An expression keeps SQLite off the index of served rows, since far fewer have changed.
    served = "coalesce(fresh_until, 0) > 0" if only_changed else "fresh_until > 0"
    query = _BETWEEN.format(rows=rows, served=served)
    return int(tx.db.value(query, route=route, after=after, until=until))
