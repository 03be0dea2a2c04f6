"""How a URL joins the schedule, and what sitemaps, visits and new settings do to its row."""

from typing import NamedTuple

from control.model.cadence import DEFAULT_CADENCE, cadence_for, spread
from control.model.target import NEVER, NOT_A_PAGE, NOT_ADMITTED, Cause, Target
from control.model.transitions import admit, end_lease, file_now, without_pages
from prerender_core.freshness import Standing
from prerender_core.settings.sites import Route
from prerender_core.settings.values import DAY, HOUR
from prerender_core.sites import Location
from protos.edge_pb2 import Visit

# Retention counts in days, so a row is not rewritten for every visit.
VISIT_RESOLUTION = HOUR
# A report travels for a moment. One that arrives this soon after a render predates it.
REPORT_DELAY = 5.0
# Bounds the renders spent on an origin that answers crawlers and the renderer differently.
# After these, a visit brings the weekly recheck forward by five days at most.
MOST_EARLY_RECHECKS = 6


class Listing(NamedTuple):
    """One entry of a sitemap."""

    location: Location
    lastmod: float | None
    changefreq: float | None


def new_target(
    location: Location,
    now: float,
    *,
    listed: bool = False,
    lastmod: float | None = None,
    changefreq: float | None = None,
) -> Target:
    return Target(
        id=0,
        key=location.key,
        route=location.route.name,
        cadence=cadence_for(location.route, changefreq),
        due_at=now,
        first_seen_at=now,
        unserved_since=now,
        lastmod=lastmod,
        changefreq=changefreq,
        listed=listed,
    )


def discover(location: Location, now: float, *, visited: bool, admitting: bool) -> Target:
    """Make the row of a URL that a crawler or a redirect has named, and no sitemap."""
    target = new_target(location, now)._replace(last_visit_at=now if visited else None)
    return target if admitting else set_aside(target, Standing.DEFERRED)


def set_aside(target: Target, standing: Standing) -> Target:
    """Keep a row from being claimed. A deferred one still ages towards its gate."""
    gate_at = target.gate_at if standing is Standing.DEFERRED else None
    return target._replace(standing=standing, due_at=target.first_seen_at, gate_at=gate_at)


def is_gated(target: Target) -> bool:
    return target.standing in (Standing.BORN_TOO_OLD, Standing.AGED_OUT)


def apply_gate(target: Target, route: Route, now: float, *, defer: bool) -> Target:
    """Judge a row that has never been rendered by its age, as it stands under `route`."""
    published = target.first_seen_at if target.lastmod is None else target.lastmod
    gate_at = None if route.max_age is None else published + route.max_age
    if gate_at is not None and gate_at <= now:
        born_so = gate_at <= target.first_seen_at
        return set_aside(target, Standing.BORN_TOO_OLD if born_so else Standing.AGED_OUT)
    entering = target.id == 0 or is_gated(target)
    if gate_at != target.gate_at:
        target = target._replace(gate_at=gate_at)
    if not entering:
        return target
    return set_aside(target, Standing.DEFERRED) if defer else admit(target, now)


def lift_gate(target: Target, due_at: float) -> Target:
    """File a row that was held back. Its first result restores its own cadence."""
    return file_now(target, due_at)._replace(cadence=DEFAULT_CADENCE)


def newly_listed(listing: Listing, now: float, *, defer: bool) -> Target:
    location, lastmod, changefreq = listing
    target = new_target(location, now, listed=True, lastmod=lastmod, changefreq=changefreq)
    return apply_gate(target, location.route, now, defer=defer)


def listed_again(target: Target, listing: Listing, now: float, *, defer: bool) -> Target:
    """Apply a sitemap's entry to a known URL, which is filed only if the entry has news."""
    route, lastmod = listing.location.route, listing.lastmod
    row = target if target.listed else target._replace(listed=True)
    if listing.changefreq != row.changefreq:
        cadence = cadence_for(route, listing.changefreq)
        row = row._replace(changefreq=listing.changefreq, cadence=cadence)

    is_news = False
    if lastmod is not None and (row.lastmod is None or lastmod > row.lastmod):
        is_news = row.lastmod is not None or lastmod > (row.rendered_at or row.first_seen_at)
        row = row._replace(lastmod=lastmod)
        if row.lease_token is None and (row.standing in NOT_ADMITTED or row.gate_at is not None):
            return apply_gate(row, route, now, defer=defer)
    if is_news or (row.standing is Standing.SUPPRESSED and not target.listed):
        return file_now(row, now)
    return row


def unlist(target: Target, now: float) -> Target:
    return target._replace(listed=False, unlisted_at=now) if target.listed else target


def after_visit(
    target: Target,
    kind: Visit.Kind.ValueType,
    now: float,
    *,
    served: bool,
    admitting: bool,
    verdict_in_doubt: bool = False,
) -> Target:
    if target.last_visit_at is None or abs(now - target.last_visit_at) >= VISIT_RESOLUTION:
        target = target._replace(last_visit_at=now)
    if kind == Visit.KIND_MISSED and (admitting or target.standing is Standing.ACTIVE):
        target = admit(target, now)._replace(gate_at=None)
    if kind == Visit.KIND_SEEN or served or target.strikes or target.lease_token is not None:
        return target
    if target.standing in NOT_A_PAGE:
        if verdict_in_doubt:
            return file_now(target, now)
        revived = kind == Visit.KIND_MISSED and target.cause is Cause.ORIGIN
        may_recheck = target.rechecks < MOST_EARLY_RECHECKS or target.due_at < now + 5 * DAY
        if revived and target.due_at > now and may_recheck:
            return file_now(target, now)._replace(rechecks=target.rechecks + 1)
        return target
    return file_now(target, now) if target.standing is Standing.ACTIVE else target


def was_just_rendered(target: Target, invalidated_at: float, stale_for: float, now: float) -> bool:
    """Tell whether a reported miss must predate the pages that the URL now has."""
    if target.rendered_at is None or target.fresh_until is None or target.verified_at is None:
        return False
    return (
        0 <= now - target.rendered_at < REPORT_DELAY
        and now < target.fresh_until + stale_for
        and target.verified_at > invalidated_at
    )


def reason_not_to_wait(target: Target, now: float, *, held: bool) -> str | None:
    """Say why no render is on its way for a URL that a crawler has just missed, if none is."""
    if target.standing is not Standing.ACTIVE:
        return target.standing
    if target.strikes:
        return "backing_off"
    if target.lease_token is None and target.due_at > now:
        return "rendered"
    return "held" if held else None


def park(target: Target, now: float) -> Target:
    """Set aside a URL that the settings no longer prerender. Its pages are kept."""
    parked = end_lease(target)._replace(
        standing=Standing.SUPPRESSED,
        cause=Cause.SETTINGS,
        reason="the settings no longer prerender this URL",
        due_at=NEVER,
        gate_at=None,
        # The mark goes, so pages that were served in spite of it must not come back without it.
        generation=target.generation + (target.changed_at is not None),
        changed_at=None,
        wanted_until=None,
    )
    return without_pages(parked, now)


def reroute(target: Target, route: Route, now: float, *, was_gated: bool, defer: bool) -> Target:
    """Move a row to the route that new settings give it."""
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
    at_gate = is_gated(target) or target.gate_at is not None or (meets_gate and unasked)
    if at_gate and target.lease_token is None:
        return apply_gate(target, route, now, defer=defer)
    return target
