"""How many URLs a scope keeps from being served, or would."""

from control.db import invalidations
from control.db.invalidations import Scopes
from control.db.transaction import Transaction
from control.model.target import NEVER
from control.model.timestamps import timestamp
from prerender_core.settings.sites import ALL_ROUTES
from protos.probe_pb2 import InvalidateResponse, Invalidation


def effect_of_invalidating(tx: Transaction, scope: str) -> InvalidateResponse:
    now = invalidations.in_force(tx)
    urls = _count(tx, now, Scopes(now | {scope: NEVER}))
    covered = _count(tx, Scopes(), Scopes({scope: NEVER})) if now else urls
    return InvalidateResponse(scope=scope, urls=urls, overlap=covered - urls)


def effect_of_lifting(tx: Transaction, scope: str) -> InvalidateResponse:
    now = invalidations.in_force(tx)
    own = Scopes((name, at) for name, at in now.items() if name == scope)
    others = Scopes((name, at) for name, at in now.items() if name != scope)
    urls = _count(tx, others, now)
    return InvalidateResponse(
        scope=scope,
        urls=urls,
        # Only a reseed marks a row changed and leaves it its pages.
        still_waiting=_count(tx, others, now, only_changed=True),
        overlap=_count(tx, Scopes(), own) - urls if others else 0,
    )


def list_invalidations(tx: Transaction) -> list[Invalidation]:
    now, listed = invalidations.in_force(tx), []
    for scope, at, reason in invalidations.with_reasons(tx):
        own, others = Scopes({scope: at}), Scopes(it for it in now.items() if it[0] != scope)
        urls = _count(tx, Scopes(), own)
        listed.append(
            Invalidation(
                scope=scope,
                at=timestamp(at),
                reason=reason,
                urls=urls,
                still_waiting=_count(tx, Scopes(), own, only_changed=True),
                overlap=urls - _count(tx, others, now) if others else 0,
            )
        )
    return listed


def _count(tx: Transaction, fewer: Scopes, more: Scopes, *, only_changed: bool = False) -> int:
    """Count the URLs that are served under `fewer` invalidations, and not under `more`."""
    return sum(
        invalidations.count_verified_between(tx, route, after, until, only_changed=only_changed)
        for route in {*tx.settings.served.routes, *more} - {ALL_ROUTES}
        if (until := more.covering(route)) > (after := fewer.covering(route))
    )
