"""What new sites and routes do to the rows that were sorted under the old ones."""

import hashlib

import structlog

from control.ledger import notes
from control.results import pages
from control.schedule import filing, targets
from control.schedule.cadence import cadence_for, spread
from control.schedule.target import NEVER, Cause, Target
from control.sitemaps import catalogue
from control.store import Store, Transaction
from prerender_core.freshness import Standing
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Route
from prerender_core.urls import InvalidUrlError

log = structlog.get_logger()

_NOTE = "routing"
_GATED_ROUTES = "gated routes"


def rerouted(
    target: Target, route: Route | None, now: float, *, was_gated: bool, defer: bool
) -> Target:
    """`route` is None for a key that the settings no longer prerender."""
    if route is None:
        parked = target._replace(
            standing=Standing.SUPPRESSED,
            cause=Cause.SETTINGS,
            reason="the settings no longer prerender this URL",
            due_at=NEVER,
            gate_at=None,
            changed_at=None,
            wanted_until=None,
            lease_token=None,
            lease_until=None,
        )
        return filing.without_pages(parked, now)
    # A row that waits with no gate on a gated route was let through on purpose.
    meets_gate = target.cause is Cause.SETTINGS or not was_gated
    unasked = target.listed and not (target.outcome or target.last_visit_at or target.wanted_until)
    if target.cause is Cause.SETTINGS:
        target = target._replace(standing=Standing.ACTIVE, cause=Cause.NONE, reason="", due_at=now)
    cadence = cadence_for(route, target.changefreq)
    if cadence < target.cadence and target.outcome == "rendered" and target.rendered_at is not None:
        sooner = max(now, target.rendered_at + spread(target.key, cadence))
        target = target._replace(due_at=min(target.due_at, sooner))
    target = target._replace(route=route.name, cadence=cadence)
    at_gate = filing.is_gated(target) or target.gate_at is not None or (meets_gate and unasked)
    if at_gate and target.lease_token is None:
        return filing.apply_gate(target, route, now, defer=defer)
    return target


async def reroute_if_needed(store: Store) -> None:
    routing = _fingerprint(store.settings.current)
    if await store.read(notes.get, _NOTE) != routing:
        moved = await targets.walk(store, "TRUE", _reroute)
        await store.write(_finish, routing)
        if moved:
            log.info("urls_rerouted", urls=moved)


def _reroute(tx: Transaction, rows: list[Target]) -> int:
    defer = tx.settings.sitemaps.max_admissions is not None
    gated = (notes.get(tx, _GATED_ROUTES) or "").split()
    edits = []
    for row in rows:
        route = _route_of(tx.settings, row.key)
        new = rerouted(row, route, tx.now, was_gated=row.route in gated, defer=defer)
        if row.cause is Cause.SETTINGS and new.cause is not Cause.SETTINGS:
            new = pages.summarised(tx, new, pages.load(tx, [row.id])[row.id])
        edits.append((row, new))
    return targets.save(tx, edits, "the settings changed")


def _finish(tx: Transaction, routing: str) -> None:
    notes.put(tx, _NOTE, routing)
    notes.put(tx, _GATED_ROUTES, " ".join(r.name for r in tx.settings.routes if r.max_age))
    tx.db.run(
        "DELETE FROM holds WHERE NOT route IN :routes", routes=list(tx.settings.served.routes)
    )
    catalogue.forget_validators(tx)  # an unchanged sitemap may now list different pages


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
