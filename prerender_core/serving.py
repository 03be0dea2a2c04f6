"""The serving rule: what a crawler gets for a URL, from top to bottom.

There is one pure function for each moment of a request. The proxy, its express lane, the service
listener and `prerender explain` gather the facts, call these functions and add nothing to them.

    on_request            the request arrives
    after_store           the store has answered
    before_serving        it has a page, which may have changed since it was last checked
    wait_for_check        that page is about to be checked
    after_check           the check or render that the crawler waited for has ended
    after_origin          the origin has answered
    after_origin_failure  the origin has failed
    wait_for_render       the origin has answered with a shell
    after_wait            the wait for a render has ended without a page

While a site moves from another rendering service, `uses_old_service` and `old_service_takes_miss`
say when that service is asked in place of the origin.
"""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from prerender_core.crawlers.known import UNLISTED
from prerender_core.freshness import (
    Freshness,
    Reading,
    Standing,
    Volatility,
    doubt,
    freshness,
    is_within,
)
from prerender_core.negative.expiry import Age, age
from prerender_core.settings.negative import NegativeSettings
from prerender_core.settings.old_service import OldServiceSettings
from prerender_core.settings.serving import ServeSettings
from prerender_core.settings.values import DAY, HOUR
from prerender_core.sites import Location
from protos.edge_pb2 import AwaitRenderResponse

DEAD_STATUSES = frozenset({404, 410})

_PAGE_TYPES = (b"text/html", b"application/xhtml+xml")
# The control plane's reasons for ending a wait that leave the URL on its way to a render.
_RENDER_IS_COMING = frozenset({"busy", "timeout"})
_RENDER_IS_OWED = _RENDER_IS_COMING | {
    "no_renderer",
    "paused",
    "held",
    "backing_off",
    "discovery_rate",
}
# These fill a shell in for themselves. A crawler that middleware does not name may be one of them.
_RUN_SCRIPTS = frozenset({"googlebot", "google-inspectiontool", "bingbot", "applebot", "service"})
# A crawler that meets 503 for long drops the URL, and slows down on the whole site.
_LONGEST_RETRYING = HOUR
# A template counts as changing for this long after a check has found one of its pages changed.
_CHANGING_FOR = DAY
_USUAL_CHECK_AFTER = ServeSettings().check_after or 0.0


class BypassReason(StrEnum):
    """Why a crawler's request goes to the origin without a look at the store."""

    METHOD = auto()
    AUTHORIZATION = auto()
    WEBSOCKET = auto()
    REQUEST_BODY = auto()
    URL = auto()
    ROUTE = auto()
    ASSET = auto()
    OFF = auto()


class AnswerSource(Enum):
    """Where the answer to a request for a page comes from."""

    PAGE = auto()
    VERDICT = auto()
    """The status that the page's own script declared."""
    NEGATIVE = auto()
    """A remembered 404 or 410."""
    ORIGIN = auto()


class ServingReason(StrEnum):
    """Why the answer comes from there, in the words of the log and of `Cache-Status`."""

    # Hits
    FRESH = auto()
    STALE = auto()
    PATCHED = auto()
    NEGATIVE = auto()
    REDIRECT = auto()
    DECLARED = auto()
    ORIGIN_FAILED = auto()
    # Misses
    RENDERED = auto()
    NEW = auto()
    EXPIRED = auto()
    CHANGED = auto()
    INVALIDATED = auto()
    SUPPRESSED = auto()
    REDIRECTED = auto()
    STORE_ERROR = auto()
    # Neither
    PRIVATE_LINK = auto()


class ServingDecision(NamedTuple):
    """Where an answer comes from, and what may still happen if that is the origin."""

    source: AnswerSource
    reason: ServingReason
    expects_render: bool = False
    """The origin's 200 would be a shell that a render is going to replace."""
    may_wait: bool = False
    """That render is worth waiting for."""
    page_if_origin_fails: bool = False
    adds_verdict_headers: bool = False
    """The origin's page is sent with the headers that its script declared, such as noindex."""


class CheckStatus(StrEnum):
    """Whether a page that is served is known to be current, and if not, why."""

    CHECKED = auto()
    BEHIND = auto()
    """It is checked after the answer, because it has no offers and seldom changes."""
    UNKNOWN = auto()
    """A check could not see all of its inputs, or it has none that a check can repeat."""
    TIMEOUT = auto()
    BUDGET = auto()
    """The probe's rate is spent."""
    AWAY = auto()
    """The control plane is not answering."""
    OFF = auto()


class OriginOutcome(Enum):
    """What the origin's answer to a miss amounts to."""

    FAILURE = auto()
    """A stored page may stand in for it: see `after_origin_failure`."""
    DEAD = auto()
    """It is relayed, and may be remembered."""
    SHELL = auto()
    """A render may replace it: see `after_wait`."""
    OTHER = auto()
    """It is relayed."""


class MissAnswer(Enum):
    """What a crawler gets when the origin has a page and we have no snapshot of it."""

    ORIGIN = auto()
    """The origin's page, which no snapshot is meant to replace."""
    SHELL = auto()
    """The origin's page, for want of a snapshot."""
    RETRY_LATER = auto()
    """503 with Retry-After."""
    RETRY_IF_EMPTY = auto()
    """That 503 if the shell's body turns out to have no content, and otherwise the shell."""


STORE_ERROR = ServingDecision(AnswerSource.ORIGIN, ServingReason.STORE_ERROR)
"""The decision when the store cannot be read."""

_FRESH = ServingDecision(AnswerSource.PAGE, ServingReason.FRESH)
_PATCHED = ServingDecision(AnswerSource.PAGE, ServingReason.PATCHED)
_STALE = ServingDecision(AnswerSource.PAGE, ServingReason.STALE)


def on_request(
    method: str,
    headers: Mapping[bytes, bytes],
    location: Location | None,
    crawler: str,
    serve: ServeSettings,
) -> BypassReason | Literal["on", "shadow"]:
    """Return why a crawler's request bypasses the store, or else the mode in which it is served.

    `headers` has lower-case names. `location` is None for a URL that cannot be a page's key.
    """
    if method not in ("GET", "HEAD"):
        return BypassReason.METHOD
    if b"authorization" in headers:
        return BypassReason.AUTHORIZATION
    if b"upgrade" in headers and b"sec-websocket-key" in headers:
        return BypassReason.WEBSOCKET
    if b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0":
        return BypassReason.REQUEST_BODY
    if location is None:
        return BypassReason.URL
    if not location.is_page:
        return BypassReason.ROUTE if location.route.mode == "pass" else BypassReason.ASSET
    mode = serve.mode_for(location.route.name, crawler, location.key)
    return BypassReason.OFF if mode == "off" else mode


def after_store(
    location: Location,
    crawler: str,
    reading: Reading,
    remembered_dead: bool,
    serve: ServeSettings,
    now: float,
) -> ServingDecision:
    """Decide where the answer comes from. `remembered_dead` is `answers_from_memory`'s result."""
    if is_private_link(location, reading):
        return ServingDecision(AnswerSource.ORIGIN, ServingReason.PRIVATE_LINK)
    decision = choose_source(reading, remembered_dead, serve, now)
    if crawler == UNLISTED:  # anybody can call itself a crawler, so that alone starts no render
        return decision._replace(expects_render=False, may_wait=False)
    return decision


def is_private_link(location: Location, reading: Reading) -> bool:
    """Say whether a URL must not be rendered, stored or logged in full."""
    return not reading.listed and location.has_credential


def choose_source(
    reading: Reading, remembered_dead: bool, serve: ServeSettings, now: float
) -> ServingDecision:
    """Decide from what is stored, whoever is asking."""
    page, verdict = reading.page, reading.verdict
    state = freshness(page, reading, serve.stale_for, now) if page else None

    # What the page's own script declared comes first, because the shell would contradict it.
    if verdict and not doubt(verdict, reading):
        # A page that says "try later" has not changed, and an old page is better than an error.
        if verdict.status == 503 and page and not doubt(page, reading):
            return _FRESH if state is Freshness.FRESH else _STALE
        if verdict.status == 200:
            reason = ServingReason.SUPPRESSED
            return ServingDecision(AnswerSource.ORIGIN, reason, adds_verdict_headers=True)
        if verdict.status in DEAD_STATUSES:
            return ServingDecision(AnswerSource.VERDICT, ServingReason.NEGATIVE)
        reason = ServingReason.REDIRECT if verdict.status < 400 else ServingReason.DECLARED
        return ServingDecision(AnswerSource.VERDICT, reason)

    if page and page.patched and state in (Freshness.FRESH, Freshness.STALE):
        return _PATCHED
    if state is Freshness.FRESH:
        return _FRESH
    if state is Freshness.STALE:
        return _STALE

    if remembered_dead:
        return ServingDecision(AnswerSource.NEGATIVE, ServingReason.NEGATIVE)

    if reading.standing in (Standing.SUPPRESSED, Standing.REDIRECTED):
        return ServingDecision(AnswerSource.ORIGIN, ServingReason(reading.standing))
    return ServingDecision(
        AnswerSource.ORIGIN,
        ServingReason(state) if state else ServingReason.NEW,
        expects_render=True,
        may_wait=serve.miss_wait > 0 and not (reading.backing_off or reading.held),
        # An old page is better than an error, but a wrong one is not.
        page_if_origin_fails=state is Freshness.EXPIRED,
    )


def before_serving(reading: Reading, serve: ServeSettings, now: float) -> CheckStatus | None:
    """Say how current a page that can be served is, or return None if it is to be checked first."""
    if serve.check_after is None:
        is_recent = is_within(_USUAL_CHECK_AFTER, reading.last_seen, now)
        return CheckStatus.CHECKED if is_recent else CheckStatus.OFF
    if is_within(serve.check_after, reading.last_seen, now):
        return CheckStatus.CHECKED
    return CheckStatus.UNKNOWN if reading.checked_at is None else None


def may_be_checked(decision: ServingDecision) -> bool:
    """Say whether a check could change the answer: there is a page to confirm, or to restore."""
    return decision.source is AnswerSource.PAGE or decision.reason is ServingReason.INVALIDATED


def wait_for_check(
    reading: Reading, volatility: Volatility, serve: ServeSettings, now: float
) -> float | None:
    """Return how long the crawler waits for that check, or None if there is to be none.

    With 0, the check follows the answer. A page that the canary has invalidated is restored by its
    check or its patch. What an operator has invalidated stays so until a pass or a render.
    """
    if reading.page and doubt(reading.page, reading):
        is_canarys = reading.page.verified_at > volatility.operator_invalidated_at
        return serve.check_wait if is_canarys else None
    is_changing = is_within(_CHANGING_FOR, volatility.template_changed_at, now)
    return serve.check_wait if volatility.has_offers or is_changing else 0.0


def after_check(reading: Reading, serve: ServeSettings, waited_since: float) -> CheckStatus:
    """Say how current a page is after a wait. What was waited for may have begun long before."""
    longest = _USUAL_CHECK_AFTER if serve.check_after is None else serve.check_after
    is_recent = reading.last_seen >= waited_since - longest
    return CheckStatus.CHECKED if is_recent else CheckStatus.TIMEOUT


def remembered_age(
    confirmed_at: float, reading: Reading, crawler: str, negative: NegativeSettings, now: float
) -> Age | None:
    """Return the age of a 404 that was confirmed at that time, or None if it does not apply."""
    # A verdict comes from a render, for which the origin must have answered 200.
    rendered_at = reading.verdict.verified_at if reading.verdict else 0.0
    applies = (
        not reading.listed
        and not reading.held  # the origin may be saying 404 to everything
        and reading.page is None
        and confirmed_at > max(reading.purged_at, reading.invalidated_at, rendered_at)
        and crawler.lower() not in negative.exclude_crawlers
    )
    return age(confirmed_at, negative, now) if applies else None


def answers_from_memory(remembered: Age | None, negative: NegativeSettings) -> bool:
    """Say whether a remembered 404 of that age answers a request."""
    return remembered in (Age.FRESH, Age.DUE) and not negative.dry_run


def reports_visit(decision: ServingDecision, crawler: str) -> bool:
    """Say whether the control plane hears of a request, and so may render its URL."""
    return crawler != UNLISTED and decision.reason is not ServingReason.PRIVATE_LINK


def after_origin(status: int, content_type: bytes) -> OriginOutcome:
    """Classify the head of the origin's answer to a miss."""
    if status >= 500:
        return OriginOutcome.FAILURE
    if status in DEAD_STATUSES:
        return OriginOutcome.DEAD
    if status == 200 and content_type.lower().startswith(_PAGE_TYPES):
        return OriginOutcome.SHELL
    return OriginOutcome.OTHER


def after_origin_failure(decision: ServingDecision) -> ServingDecision:
    """Let an expired page stand in for an origin that is down or answers 5xx."""
    if decision.page_if_origin_fails:
        return ServingDecision(AnswerSource.PAGE, ServingReason.ORIGIN_FAILED)
    return decision


def may_ask_to_retry(crawler: str, serve: ServeSettings) -> bool:
    """Say whether the settings ever give this crawler a 503 in place of a shell."""
    return crawler not in _RUN_SCRIPTS if serve.on_miss == "auto" else serve.on_miss != "origin"


def wait_for_render(decision: ServingDecision, crawler: str, serve: ServeSettings) -> float | None:
    """Return how long to wait for a shell's render, or None if the control plane is not asked.

    Only the control plane knows whether a render is coming, so it is asked before any 503.
    """
    if decision.may_wait:
        return serve.miss_wait
    return 0.0 if decision.expects_render and may_ask_to_retry(crawler, serve) else None


def after_wait(
    decision: ServingDecision, crawler: str, wait: AwaitRenderResponse, serve: ServeSettings
) -> MissAnswer:
    """Choose between the shell and a 503, which is a promise that a render is coming."""
    if not decision.expects_render:
        return MissAnswer.ORIGIN
    if not may_ask_to_retry(crawler, serve):
        return MissAnswer.SHELL
    if serve.on_miss == "auto":
        is_recent = wait.HasField("unserved_seconds") and wait.unserved_seconds < _LONGEST_RETRYING
        is_coming = is_recent and wait.reason in _RENDER_IS_COMING
        return MissAnswer.RETRY_IF_EMPTY if is_coming else MissAnswer.SHELL
    # A render that finished without giving a page has failed, and will be tried again.
    is_owed = wait.finished or wait.reason in _RENDER_IS_OWED
    return MissAnswer.RETRY_LATER if is_owed else MissAnswer.SHELL


def uses_old_service(mode: str, old_service: OldServiceSettings, crawler: str = "") -> bool:
    """Say whether the old service may answer a request, given what `on_request` returned for it."""
    if old_service.url is None or crawler == UNLISTED:  # it would render the page
        return False
    return mode in ("shadow", BypassReason.OFF) or (mode == "on" and old_service.misses)


def old_service_takes_miss(decision: ServingDecision, reading: Reading) -> bool:
    """Say whether it may answer a miss. Where our copy is in doubt, so is the one that it keeps."""
    if decision.reason is ServingReason.NEW:  # which is also what a deleted page looks like
        was_doubted = reading.generation or reading.purged_at or reading.invalidated_at
        return decision.expects_render and not was_doubted
    return decision.expects_render and decision.reason is ServingReason.EXPIRED
