"""Scopes that are under suspicion: one route, or all of them. No page is rewritten for one."""

from control.db.transaction import Transaction
from prerender_core.settings.sites import ALL_ROUTES

# URLs with pages, and those with only what their script declared, such as a 404.
_BETWEEN = """
    SELECT (
        SELECT count(*) FROM targets WHERE fresh_until > 0 AND {rows}
        AND verified_at > :after AND verified_at <= :until
    ) + (
        SELECT count(DISTINCT v.target_id) FROM verdicts v CROSS JOIN targets t
        WHERE t.id = v.target_id AND t.generation = v.generation AND t.fresh_until IS NULL
        AND {rows} AND v.verified_at > :after AND v.verified_at <= :until
    )
"""


class Scopes(dict[str, float]):
    """When each scope was invalidated."""

    def covering(self, route: str) -> float:
        """Return the latest invalidation that covers a route, or 0 if none does."""
        return max(self.get(ALL_ROUTES, 0.0), self.get(route, 0.0))


def in_force(tx: Transaction) -> Scopes:
    return Scopes(tx.db.rows("SELECT scope, at FROM invalidations"))


def with_reasons(tx: Transaction) -> list[tuple[str, float, str]]:
    return tx.db.rows("SELECT scope, at, reason FROM invalidations ORDER BY at DESC")


def invalidate(tx: Transaction, scope: str, reason: str) -> None:
    """Put under suspicion every page of a scope whose render was granted by now."""
    tx.db.run(
        "INSERT INTO invalidations VALUES (:scope, :now, :reason)"
        " ON CONFLICT (scope) DO UPDATE SET at = excluded.at, reason = excluded.reason",
        scope=scope,
        now=tx.now,
        reason=reason,
    )
    tx.log("invalidated", scope=scope, reason=reason)


def lift(tx: Transaction, scope: str) -> bool:
    lifted = tx.db.run("DELETE FROM invalidations WHERE scope = :scope", scope=scope) > 0
    if lifted:
        tx.log("invalidation_lifted", scope=scope)
    return lifted


def count_verified_between(
    tx: Transaction, route: str, after: float, until: float, *, only_changed: bool
) -> int:
    rows = "route = :route" + (" AND changed_at IS NOT NULL" if only_changed else "")
    return int(tx.db.value(_BETWEEN.format(rows=rows), route=route, after=after, until=until))
