"""What operators, the probe and renderers do to a URL's row."""

from typing import Any

from control.model.cadence import back_off, spread
from control.model.target import NOT_A_PAGE, NOT_ADMITTED, Cause, Target
from prerender_core.freshness import Standing
from prerender_core.settings.values import HOUR

# A job may be a bystander to a crash once or twice. After that it is the suspect.
FORGIVEN_LOSSES = 2
# Jobs that were lost together twice run apart the third time, so that only the culprit is blamed.
SUSPECTS_APART = 10.0

_PAST = ("first_seen_at", "last_visit_at", "changed_at", "rendered_at", "unserved_since")


def file_now(target: Target, now: float) -> Target:
    """Make a URL due, lifting any gate. A row that is already due keeps its place."""
    if target.cause is Cause.SETTINGS:
        return target
    target = admit(target, now)
    return target._replace(
        due_at=min(target.due_at, now), gate_at=None, refiled=target.lease_token is not None
    )


def revalidate(target: Target, now: float) -> Target:
    """End the freshness of a URL's pages, which are still served, and file it."""
    fresh_until = None if target.fresh_until is None else min(target.fresh_until, now)
    return file_now(target, now)._replace(fresh_until=fresh_until)


def mark_changed(target: Target, now: float, *, keep_serving: bool = False) -> Target:
    """Record a change, which only a render granted after this moment can catch up with.

    The new generation makes every page and every render in flight wrong. With `keep_serving`, the
    caller moves the current pages to that generation too.
    """
    filed = file_now(target, now)
    return (filed if keep_serving else without_pages(filed, now))._replace(
        generation=target.generation + 1,
        changed_at=now if target.changed_at is None else target.changed_at,
    )


def void_negative_entries(target: Target, now: float) -> Target:
    """Stop every proxy from answering with a 404 that it remembers from before now."""
    return target._replace(purged_at=now)


def purge(target: Target, now: float) -> Target:
    """File a URL whose pages are being deleted, and forget what was known against it."""
    bare = void_negative_entries(without_pages(file_now(target, now), now), now)
    return bare._replace(generation=target.generation + 1, suspicion="")


def want(target: Target, until: float, now: float, *, unlisted: bool = False) -> Target:
    """Note that somebody waits for the render. The stronger claim and later deadline win."""
    if target.wanted_until is not None and target.wanted_until > now:
        until = max(until, target.wanted_until)
        unlisted = unlisted and target.wanted_unlisted
    return target._replace(wanted_until=until, wanted_unlisted=unlisted)


def file_first(target: Target, now: float) -> Target:
    """File a URL ahead of the queue, where it stays for up to an hour."""
    return want(file_now(target, now), now + HOUR, now)


def forget_future(target: Target, now: float) -> Target:
    """File a URL whose times are from a clock that has since been set back."""
    past: dict[str, Any] = {
        name: min(at, now) for name in _PAST if (at := getattr(target, name)) is not None
    }
    return revalidate(target, now)._replace(**past)


def postpone(target: Target, max_age: float, now: float) -> Target:
    """Put off the render of a fresh URL by one cadence, until its pages are `max_age` old."""
    assert target.rendered_at is not None
    by_cadence = now + spread(target.key, target.cadence)
    by_age = target.rendered_at + spread(target.key, max_age)
    return target._replace(due_at=max(target.due_at, min(by_cadence, by_age)))


def without_pages(target: Target, now: float) -> Target:
    """Note that a URL has no page that may be served."""
    since = now if target.unserved_since is None else target.unserved_since
    owed = target.standing not in NOT_A_PAGE
    return target._replace(
        fresh_until=None, verified_at=None, patched_at=None, unserved_since=since if owed else None
    )


def admit(target: Target, now: float) -> Target:
    """Let a row that a gate or a cap held back be claimed."""
    if target.standing not in NOT_ADMITTED:
        return target
    return target._replace(standing=Standing.ACTIVE, due_at=now)


def lease(target: Target, token: int, until: float) -> Target:
    return target._replace(lease_token=token, lease_until=until, refiled=False)


def end_lease(target: Target) -> Target:
    return target._replace(lease_token=None, lease_until=None, refiled=False)


def lose_lease(target: Target, now: float, place: int) -> Target:
    """End the lease of a job whose renderer went away. It was that renderer's `place`-th job."""
    target = end_lease(target)._replace(lost_leases=target.lost_leases + 1)
    if target.lost_leases == FORGIVEN_LOSSES and place:
        return target._replace(due_at=now + place * SUSPECTS_APART, wanted_until=None)
    if target.lost_leases <= FORGIVEN_LOSSES:
        return target
    return strike(target, now)._replace(
        wanted_until=None,
        outcome="failed",
        reason=f"renderer_lost: {target.lost_leases} renderers in a row were lost with this job",
    )


def strike(target: Target, now: float) -> Target:
    """Count one more failed render, and wait longer before the next."""
    target = target._replace(strikes=target.strikes + 1)
    return target._replace(due_at=now + back_off(target))
