"""How far checks can vouch for a page, and why some cannot."""

from enum import StrEnum

from prerender_core.settings.values import DAY, HOUR


class Coverage(StrEnum):
    FULL = "full"
    """A check repeats every input that can reach the page's content."""
    BY_RENDER = "by_render"
    """Only a render can tell, so each pass files one."""
    NONE = "none"


class GapCause(StrEnum):
    """Why a page is not fully covered."""

    STREAM = "stream"
    SIGNED = "signed"
    WRITE = "write"
    LISTED = "never_repeat"
    TOO_LARGE = "too_large"
    UNTRIED = "untried"
    REFUSED = "refused"
    FAILED = "failed"
    FAILING = "failing"
    RESTLESS = "restless"
    COUNTER = "counter"
    DISPUTED = "disputed"
    UNEXPLAINED = "unexplained"
    NEW_CODE = "new_code"
    OLD_BASELINE = "old_baseline"
    NOT_WATCHED = "not_watched"
    NOT_A_PAGE = "not_a_page"

    @property
    def description(self) -> str:
        return _WORDS[self][0]

    @property
    def advice(self) -> str:
        return _WORDS[self][1]


_RULE = "Add a rule under probe.rules that asks for the same data in another way."
_WORDS = {
    GapCause.STREAM: ("it shows data from a WebSocket or a stream", _RULE),
    GapCause.SIGNED: ("its script signs a request", _RULE),
    GapCause.WRITE: ("it shows the answer to a request that may change something", _RULE),
    GapCause.LISTED: ("it needs a request that probe.never_repeat lists", _RULE),
    GapCause.TOO_LARGE: ("it has over 100 inputs, or an answer over 16 MiB", _RULE),
    GapCause.UNTRIED: (
        "no experiment has shown yet whether it displays one of its inputs",
        "This ends by itself. If it lasts, drop what the page picks at random with page.remove.",
    ),
    GapCause.REFUSED: ("the origin refuses one of its requests when it is repeated", _RULE),
    GapCause.FAILED: ("its last check failed", "The next pass tries again."),
    GapCause.FAILING: (
        "one of its requests keeps failing",
        "See `prerender explain`, and check that the control plane can reach the host.",
    ),
    GapCause.RESTLESS: (
        "a watched field is different on every fetch",
        "If crawlers can do without that field, name it in probe.ignore.",
    ),
    GapCause.COUNTER: (
        "it shows the answer to a POST that is different each time, and may be counting",
        "Take that part out of the snapshot with page.remove, or add a rule under probe.rules.",
    ),
    GapCause.DISPUTED: (
        "the origin answers a check and a render differently",
        "Let the control plane past bot protection and caches, as the renderers are.",
    ),
    GapCause.UNEXPLAINED: (
        "its prices have changed while its inputs did not",
        "Look for a price that depends on the date, or that comes through a frame.",
    ),
    GapCause.NEW_CODE: (
        "its scripts have changed since it was rendered",
        "This ends when the deploy has been judged, or the page is rendered.",
    ),
    GapCause.OLD_BASELINE: (
        "release 0.1.0 rendered it, and did not record every input",
        "This ends with the page's next render, once every renderer is upgraded.",
    ),
    GapCause.NOT_WATCHED: (
        "nothing is recorded for it",
        "Leave probe.learn on, or correct its rule. It is covered from its next render.",
    ),
    GapCause.NOT_A_PAGE: ("it is not a page", ""),
}


def coverage_of(cause: GapCause | None, render_share: float) -> Coverage:
    if cause in (None, GapCause.FAILED):
        return Coverage.FULL
    is_beyond_renders = cause in (GapCause.NOT_WATCHED, GapCause.NOT_A_PAGE) or not render_share
    return Coverage.NONE if is_beyond_renders else Coverage.BY_RENDER


def render_check_rank(rendered_at: float, last_visit_at: float | None, now: float) -> float:
    """Rank a page that waits to be checked by a render. The highest goes first.

    The rank is the time since its render, times the visits a day that its last visit suggests.
    """
    gap = 30 * DAY if last_visit_at is None else max(now - last_visit_at, HOUR)
    return max(now - rendered_at, 1.0) * DAY / min(gap, 30 * DAY)
