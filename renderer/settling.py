"""The rule for when a page is done."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from renderer.calls import Call, Importance

# A page that looks complete waits this long for a request, which may be one that never ends.
REQUEST_PATIENCE = 4.0
# With no request ending, timers and DOM changes hold a page this long at most.
RESTLESS_SECONDS = 4.0
# The same, for each round of lazy content.
RESTLESS_AGAIN_SECONDS = 1.5
# An animation that a script draws may hold it this long.
ANIMATION_SECONDS = 7.0
# An empty page with nothing pending gets this long, for work that we cannot see.
EMPTY_GRACE = 1.5
# What Prerender allows after `prerenderReady` turns true.
READY_GRACE = 1.0

type Tags = Sequence[Sequence[str]]


@dataclass(frozen=True)
class PageState:
    """What page/agent.js reports."""

    url: str
    parsed: bool = True
    quiet: bool = True
    """No timers, streams or DOM changes are worth waiting for."""
    ready: bool | None = None
    """`window.prerenderReady`, if the page uses it."""
    missing: list[str] = field(default_factory=list)
    """Required selectors that match nothing."""
    empty: bool = False
    loading: bool = False
    """A loading placeholder is showing."""
    shows_error: bool = False
    """The page is short, and reads like an error message."""
    expecting: bool = False
    """A longer timer or an open stream could still bring something."""
    lazy: bool = False
    """Something may be waiting to be scrolled into view."""
    error: str = ""
    """The first error that the page's scripts did not catch."""
    destination: str | None = None
    """Where the page tried to navigate."""
    declared: Tags = ()
    """The name and content of each status and header meta tag."""
    declared_on_leaving: Tags = ()
    only_boilerplate: bool = False
    """The page shows nothing but the site's header, navigation or footer."""
    short: bool = False
    """It has no more than 50 words besides those."""
    says_not_found: bool = False
    """Its heading, or the text of a short page, says that something was not found."""
    animating: bool = False
    frame_loading: bool = False

    @property
    def lacks_content(self) -> bool:
        return self.empty or self.only_boilerplate


def is_done(
    state: PageState,
    awaited: Sequence[Call],
    *,
    now: float,
    idle_for: float,
    ready_for: float,
    restless: float,
) -> bool:
    """Return whether the page can be captured now.

    `idle_for` is the time since an awaited request ended, and `ready_for` the time since the ready
    flag turned true. Timers and DOM changes hold the page for `restless` seconds at most.
    """
    if state.destination:
        return True
    if not state.parsed or state.ready is False or state.missing:
        return False
    if state.ready and ready_for >= READY_GRACE and not state.empty:
        return True
    if any(holds(call, state, now) for call in awaited):
        return False
    if state.lacks_content and (state.frame_loading or idle_for < EMPTY_GRACE):
        return False
    if state.empty:
        return not state.expecting
    if state.animating and not state.quiet and idle_for < ANIMATION_SECONDS:
        return False
    expects_more = state.loading or state.only_boilerplate
    is_waiting = not state.quiet or (expects_more and state.expecting and not state.ready)
    return not is_waiting or idle_for >= restless


def holds(call: Call, state: PageState, now: float) -> bool:
    """Whether a request in flight is still worth waiting for."""
    is_needed = call.importance is Importance.OWN and (state.loading or call.kind == "script")
    return state.lacks_content or is_needed or now - call.started < REQUEST_PATIENCE
