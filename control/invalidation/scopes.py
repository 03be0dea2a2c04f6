from collections.abc import Mapping

from control.store import Transaction
from prerender_core.settings.sites import ALL_ROUTES


def invalidations(tx: Transaction) -> dict[str, float]:
    """Scope to the moment that it was invalidated."""
    return dict(tx.db.rows("SELECT scope, at FROM invalidations"))


def latest_covering(route: str, scopes: Mapping[str, float]) -> float:
    return max(scopes.get(ALL_ROUTES, 0.0), scopes.get(route, 0.0))
