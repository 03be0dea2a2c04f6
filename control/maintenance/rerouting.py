"""Moves the rows that were sorted under old sites and routes to where new settings put them."""

import hashlib

import structlog

from control.db import holds, invalidations, notes, pages, sitemaps, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.admission import park, reroute
from control.model.page import summarised
from control.model.target import Cause, Edit, Target
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import ALL_ROUTES, Route
from prerender_core.urls import InvalidUrlError

log = structlog.get_logger()

_NOTE = "routing"
_GATED_ROUTES = "gated routes"


async def reroute_if_needed(store: Store, settings: Settings) -> None:
    routing = _fingerprint(settings)
    if await store.read(notes.get, _NOTE) != routing:
        moved = await store.walk(targets.EVERY, reroute_rows)
        await store.write(finish, routing)
        if moved:
            log.info("urls_rerouted", urls=moved)


def reroute_rows(tx: Transaction, rows: list[Target]) -> int:
    defer = tx.settings.sitemaps.max_admissions is not None
    gated = (notes.get(tx, _GATED_ROUTES) or "").split()
    edits = []
    for row in rows:
        if route := _route_of(tx.settings, row.key):
            new = reroute(row, route, tx.now, was_gated=row.route in gated, defer=defer)
            if row.cause is Cause.SETTINGS:
                kept = pages.load(tx, [row.id])[row.id]
                new = summarised(new, kept, tx.settings.devices.default, tx.now)
        else:
            new = park(row, tx.now)
        edits.append((row, new))
    _keep_covered(tx, edits)
    return targets.save(tx, edits, "the settings changed")


def finish(tx: Transaction, routing: str) -> None:
    notes.put(tx, _NOTE, routing)
    notes.put(tx, _GATED_ROUTES, " ".join(r.name for r in tx.settings.routes if r.max_age))
    served = tx.settings.served
    holds.keep_only(tx, [*served.routes, *(f"{site.url.text}/" for site in served.all)])
    for scope in invalidations.in_force(tx).keys() - {ALL_ROUTES, *served.routes}:
        # The URLs that the settings no longer prerender keep their route, and may come back.
        if not targets.next_ids(tx, targets.on_route(scope), 0):
            invalidations.lift(tx, scope)
    sitemaps.forget_validators(tx)  # an unchanged sitemap may now list different pages


def _keep_covered(tx: Transaction, edits: list[Edit]) -> None:
    """Extend an invalidation to each route that takes over URLs which it keeps out of service."""
    scopes = invalidations.in_force(tx)
    for old, new in edits if scopes else ():
        at = scopes.get(old.route, 0)
        # A URL with no page may have a verdict, or a render in flight, from before then.
        if scopes.get(new.route, 0) < at and (new.verified_at or 0) <= at:
            invalidations.extend(tx, old.route, new.route)
            scopes[new.route] = at


def _route_of(settings: Settings, key: str) -> Route | None:
    try:
        location = settings.served.locate(key)
    except InvalidUrlError:
        return None
    return location.route if location.is_page and location.key == key else None


def _fingerprint(settings: Settings) -> str:
    sites = [site.url.text for site in settings.served.all]
    routes = [route.model_dump_json(exclude={"page", "negative"}) for route in settings.routes]
    return hashlib.sha256(repr((sites, routes, settings.urls)).encode()).hexdigest()
