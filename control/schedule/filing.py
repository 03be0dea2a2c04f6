"""How a row is admitted, gated and filed due."""

from typing import Any

from control.schedule.cadence import cadence_for
from control.schedule.target import NOT_A_PAGE, NOT_ADMITTED, Cause, Target
from prerender_core.freshness import Standing
from prerender_core.settings.sites import Route
from prerender_core.sites import Location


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


def file_now(target: Target, now: float) -> Target:
    """The one way to make a URL due. It lifts any gate, and a row already due keeps its place."""
    if target.cause is Cause.SETTINGS:
        return target
    target = admit(target, now)
    return target._replace(
        due_at=min(target.due_at, now), gate_at=None, refiled=target.lease_token is not None
    )


def mark_changed(target: Target, now: float) -> Target:
    """Make every page wrong, until a render granted after this moment."""
    changed_at = now if target.changed_at is None else target.changed_at
    return _next_generation(target, now, changed_at=changed_at)


def mark_purged(target: Target, now: float) -> Target:
    return _next_generation(target, now, purged_at=now, suspicion="")


def want(target: Target, until: float, *, unlisted: bool, now: float) -> Target:
    """Note that somebody is waiting. The better claim and the later deadline win."""
    if target.wanted_until is not None and target.wanted_until > now:
        until = max(until, target.wanted_until)
        unlisted = unlisted and target.wanted_unlisted
    return target._replace(wanted_until=until, wanted_unlisted=unlisted)


def without_pages(target: Target, now: float) -> Target:
    """The row of a URL that has no page that is right."""
    since = now if target.unserved_since is None else target.unserved_since
    owed = target.standing not in NOT_A_PAGE
    return target._replace(
        fresh_until=None, verified_at=None, unserved_since=since if owed else None
    )


def admit(target: Target, now: float) -> Target:
    if target.standing not in NOT_ADMITTED:
        return target
    return target._replace(standing=Standing.ACTIVE, due_at=now)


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


def _next_generation(target: Target, now: float, **marks: Any) -> Target:
    bare = without_pages(file_now(target, now), now)
    return bare._replace(generation=target.generation + 1, **marks)
