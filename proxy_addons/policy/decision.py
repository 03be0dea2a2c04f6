"""The serving policy, top to bottom. Every transport calls these, and adds nothing to them."""

from enum import Enum, auto
from typing import NamedTuple

from prerender_core.freshness import Freshness, Reading, Standing, doubt, freshness
from prerender_core.settings.serving import ServeSettings
from prerender_core.sites import Location
from proxy_addons.negative.exchange import DEAD_STATUSES
from proxy_addons.policy.messages import Request


class Source(Enum):
    PAGE = auto()
    VERDICT = auto()
    NEGATIVE = auto()
    ORIGIN = auto()


class Decision(NamedTuple):
    source: Source
    reason: str
    expects_render: bool = False
    """The origin's 200 would be a shell that a render is going to replace."""
    may_wait: bool = False
    """That render is worth waiting for."""
    page_if_origin_fails: bool = False
    adds_verdict_headers: bool = False


BYPASSING_HEADERS = frozenset(b"authorization content-length transfer-encoding upgrade".split())
"""Every header that `bypass_reason` may object to."""

_FRESH = Decision(Source.PAGE, "fresh")
_STALE = Decision(Source.PAGE, "stale")


def bypass_reason(request: Request, location: Location | None) -> str | None:
    """Why a crawler's request is not for a page that we prerender."""
    fields = request.fields
    if request.method not in ("GET", "HEAD"):
        return "method"
    if b"authorization" in fields:
        return "authorization"
    if b"upgrade" in fields and b"sec-websocket-key" in fields:
        return "websocket"
    if b"transfer-encoding" in fields or fields.get(b"content-length", b"0") != b"0":
        return "request_body"
    if location is None:
        return "url"
    if not location.is_page:
        return "route" if location.route.mode == "pass" else "asset"
    return None


def decide(reading: Reading, remembered_dead: bool, serve: ServeSettings, now: float) -> Decision:
    """Where the answer to a crawler's request for a page comes from."""
    page, verdict = reading.page, reading.verdict

    # What the page's own script declared, which the origin's shell would contradict.
    if verdict and not doubt(verdict, reading):
        if verdict.status == 200:
            return Decision(Source.ORIGIN, "suppressed", adds_verdict_headers=True)
        return Decision(
            Source.VERDICT, "negative" if verdict.status in DEAD_STATUSES else "redirect"
        )

    state = freshness(page, reading, serve.stale_for, now) if page else None
    if state is Freshness.FRESH:
        return _FRESH
    if state is Freshness.STALE:
        return _STALE

    if remembered_dead:
        return Decision(Source.NEGATIVE, "negative")

    if reading.standing in (Standing.SUPPRESSED, Standing.REDIRECTED):
        return Decision(Source.ORIGIN, reading.standing.value)
    return Decision(
        Source.ORIGIN,
        state.value if state else "new",
        expects_render=True,
        may_wait=serve.miss_wait > 0 and not (reading.backing_off or reading.held),
        # Old is better than an error. Wrong is not.
        page_if_origin_fails=state is Freshness.EXPIRED,
    )
