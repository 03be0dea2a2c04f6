from collections.abc import Mapping

from control.store import Transaction
from prerender_core.settings.sites import ALL_ROUTES


def invalidations(tx: Transaction) -> dict[str, float]:
    """Scope to the moment that it was invalidated."""
    return dict(tx.db.rows("SELECT scope, at FROM invalidations"))


def latest_covering(route: str, scopes: Mapping[str, float]) -> float:
    return max(scopes.get(ALL_ROUTES, 0.0), scopes.get(route, 0.0))


def invalidate(tx: Transaction, scope: str, reason: str) -> None:
    """It covers every page whose render was granted by now, in flight or stored."""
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
