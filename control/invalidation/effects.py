"""How many URLs a scope keeps from being served, or would."""

from collections.abc import Mapping

from control.invalidation.scopes import invalidations, latest_covering
from control.store import Transaction
from control.timestamps import timestamp
from prerender_core.settings.sites import ALL_ROUTES
from protos.probe_pb2 import InvalidateResponse, Invalidation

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
_ALL = _BETWEEN.format(rows="route = :route")
# Only a reseed marks a row changed and leaves it its pages.
_WAITING = _BETWEEN.format(rows="route = :route AND changed_at IS NOT NULL")


def of_invalidating(tx: Transaction, scope: str) -> InvalidateResponse:
    now = invalidations(tx)
    return InvalidateResponse(scope=scope, urls=_count(tx, now, now | {scope: tx.now}, _ALL))


def of_lifting(tx: Transaction, scope: str) -> InvalidateResponse:
    now = invalidations(tx)
    without = {name: at for name, at in now.items() if name != scope}
    urls, waiting = (_count(tx, without, now, query) for query in (_ALL, _WAITING))
    return InvalidateResponse(scope=scope, urls=urls, still_waiting=waiting)


def in_force(tx: Transaction) -> list[Invalidation]:
    return [
        Invalidation(
            scope=scope,
            at=timestamp(at),
            reason=reason,
            urls=(effect := of_lifting(tx, scope)).urls,
            still_waiting=effect.still_waiting,
        )
        for scope, at, reason in tx.db.rows(
            "SELECT scope, at, reason FROM invalidations ORDER BY at DESC"
        )
    ]


def _count(
    tx: Transaction, fewer: Mapping[str, float], more: Mapping[str, float], query: str
) -> int:
    """The URLs that are served under `fewer` invalidations, and not under `more`."""
    total = 0
    for route in {*tx.settings.served.routes, *more} - {ALL_ROUTES}:
        after, until = latest_covering(route, fewer), latest_covering(route, more)
        if until > after:
            total += tx.db.value(query, route=route, after=after, until=until)
    return total
