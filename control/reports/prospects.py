"""What a crawler would get for a URL now. It reads what a proxy reads, and says it in words."""

from collections.abc import Iterator

from control.db import pages
from control.db.transaction import Transaction
from prerender_core.freshness import Freshness, Reading, Standing, doubt, freshness
from prerender_core.settings.serving import ServeSettings
from prerender_core.sites import Location
from protos.operations_pb2 import Prospect

_WORDS = {
    "fresh": "the snapshot, which is fresh",
    "stale": "the snapshot, which is past its freshness but may still be served",
    "negative": "the 404 or 410 that the page's script declared",
    "redirect": "the redirect that the page's script declared",
    "suppressed": "the origin's answer, because the page is not one to index",
    "redirected": "the origin's redirect",
    "new": "no snapshot, because there is none yet",
    "expired": "no snapshot, because it is older than serve.stale_for allows",
    "changed": "no snapshot, because the page has changed since its render",
    "invalidated": "no snapshot, because an invalidation covers it",
    "route": "the origin's answer, because its route's mode is pass",
    "asset": "the origin's answer, because it is not a page",
    "off": "the origin's answer, because serve.mode is off for it",
}
_EXPECT_A_RENDER = ("new", "expired", "changed", "invalidated")


def read_prospects(tx: Transaction, location: Location, crawler: str) -> list[Prospect]:
    return list(_prospects(tx, location, crawler))


def _prospects(tx: Transaction, location: Location, crawler: str) -> Iterator[Prospect]:
    serve, key, route = tx.settings.serve, location.key, location.route
    mode = serve.mode_for(route.name, crawler, key)
    for device in tx.settings.devices.default:
        reading = pages.reading(tx, location, device)
        if not location.is_page:
            decision, reason = "bypass", "route" if route.mode == "pass" else "asset"
        elif mode == "off":
            decision, reason = "bypass", "off"
        else:
            decision, reason = from_store(reading, serve, tx.now)
        detail = _WORDS[reason]
        if mode == "shadow" and decision != "bypass":
            decision, detail = "shadow", f"the origin's answer; out of shadow mode, {detail}"
        elif reason in _EXPECT_A_RENDER:
            detail += f"; {_on_a_miss(reading, serve)}"
            if reason == "new" and tx.settings.negative.enabled:
                detail += ", unless a proxy remembers a 404 for it"
        yield Prospect(device=device, decision=decision, reason=reason, detail=detail)


def from_store(reading: Reading, serve: ServeSettings, now: float) -> tuple[str, str]:
    """The decision and reason that the proxy would log. A test holds the two together."""
    page, verdict = reading.page, reading.verdict
    if verdict and not doubt(verdict, reading):
        if verdict.status == 200:
            return "miss", "suppressed"
        return "hit", "negative" if verdict.status in (404, 410) else "redirect"
    state = freshness(page, reading, serve.stale_for, now) if page else "new"
    if state in (Freshness.FRESH, Freshness.STALE):
        return "hit", state
    if reading.standing in (Standing.SUPPRESSED, Standing.REDIRECTED):
        return "miss", reading.standing
    return "miss", state


def _on_a_miss(reading: Reading, serve: ServeSettings) -> str:
    fallback = "the origin's shell" if serve.on_miss == "origin" else "a 503"
    if not serve.miss_wait or reading.backing_off or reading.held:
        return f"so it gets {fallback}"
    return f"it waits for a render, and gets {fallback} if that takes too long"
