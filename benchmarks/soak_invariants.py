"""What a soak saw, and each invariant as a pure function of that.

A check yields one item for each thing that it examined: None, or what was wrong with it.
"""

import math
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.soak_shop import CHANGING, GONE, OUTAGES, PRODUCTS, STEADY, WITHDRAWN

KNOWN_WITHIN = 1.0
CHECK_AFTER = 3
LONGEST_STALL = 0.5
# A killed worker may still accept a connection in the moment that it takes to die.
DYING_SECONDS = 0.5
DEVICES = ("desktop", "mobile")
TROUBLES = (*OUTAGES, "stuck log", "clock back", "clock ahead")
CACHED = ("hit", "hit; detail=stale", "hit; detail=patched", "fwd=miss; detail=rendered")


class Answer(NamedTuple):
    who: str
    """A device, or "person"."""
    path: str
    sent_at: float
    ended_at: float
    status: int | str
    """Or the error that ended the request."""
    source: str = ""
    """What Cache-Status said."""
    edition: int | None = None
    is_untouched: bool = False
    """Whether its status, body and header names were the origin's."""
    client: str = ""
    """An address of its own, by which its line in the log is found."""

    def __str__(self):
        return f"{self.path} for {self.who} at {self.sent_at:.3f} ({self.status} {self.source})"


class Change(NamedTuple):
    """From `known_at`, the system knew that every edition before `edition` was wrong."""

    path: str
    edition: int
    known_at: float
    overtook_a_read: bool = False


@dataclass
class Record:
    answers: list = field(default_factory=list)
    changes: list = field(default_factory=list)
    repriced_at: dict = field(default_factory=dict)
    """By path, when each edition began."""
    kills: list = field(default_factory=list)
    """Each is the kind of process, and the time."""
    troubles: list = field(default_factory=list)
    """Each is one of TROUBLES, with the times that it began and ended."""
    events: list = field(default_factory=list)
    """The log."""
    stderr: list = field(default_factory=list)
    statuses: list = field(default_factory=list)
    explanations: list = field(default_factory=list)
    census: tuple = ()
    """A status and every URL's explanation, taken while rendering was paused."""
    bad_settings: list = field(default_factory=list)
    """Each is where it was offered, and whether it was refused."""
    endings: list = field(default_factory=list)
    """Each is a product's last edition, and a crawler's answer once the work was done."""
    admin_errors: list = field(default_factory=list)
    """Of calls to a control plane that had not just been killed."""
    store_faults: list = field(default_factory=list)
    survivors: list = field(default_factory=list)
    """The processes that outlived the supervisor."""

    def logged(self, name):
        return [event for event in self.events if event["event"] == name]

    def met_an_outage(self, answer):
        return any(
            kind in OUTAGES and answer.sent_at <= ended and began <= answer.ended_at
            for kind, began, ended in self.troubles
        )


def people_never_notice(record):
    """Also, a crawler gets no error of ours. Only a killed worker's own requests may break."""
    deaths = [at for kind, at in record.kills if kind == "proxy"]
    for answer in record.answers:
        if isinstance(answer.status, str):
            was_killed = any(answer.sent_at - DYING_SECONDS < at < answer.ended_at for at in deaths)
            yield None if was_killed else f"{answer} broke on a living worker"
        elif answer.who == "person":
            yield None if answer.is_untouched else f"{answer} is not what the origin sent"
        elif answer.source.startswith("fwd=") and record.met_an_outage(answer):
            yield None  # there was no page to serve, so it got the origin's trouble
        else:
            fitting = (404,) if answer.path in GONE else (200,)
            fitting += (404,) if answer.path in WITHDRAWN else ()
            yield None if answer.status in fitting else f"{answer} has the wrong status"


def wrong_pages_are_not_served(record):
    return _served_after(record, record.changes)


def bad_renders_replace_nothing(record):
    """Every snapshot is whole, and a product that never changes never loses its own."""
    if not any(result["outcome"] == "failed" for result in record.logged("result")):
        return  # no render was bad, so nothing has been shown
    stored_at = {}
    for answer in record.answers:
        if answer.path not in PRODUCTS or answer.who == "person" or isinstance(answer.status, str):
            continue
        if answer.source in CACHED:
            stored_at.setdefault(answer.path, answer.ended_at)
            yield None if answer.edition is not None else f"{answer} does not show the product"
        elif answer.path in STEADY and stored_at.get(answer.path, answer.sent_at) < answer.sent_at:
            yield f"{answer} has lost its page"


def decisions_are_whole(record):
    """A URL that is fresh has all that its render should have committed."""
    yield from record.store_faults
    for url in record.explanations:
        if url.state == "fresh":
            pages = {page.device for page in url.pages if page.freshness != "changed"}
            parts = {
                "a page for each device": pages == set(DEVICES),
                "a clean row": not url.changed and not url.strikes,
                "a baseline": url.watching.requests,
            }
            missing = [name for name, is_there in parts.items() if not is_there]
            yield f"{url.key} is fresh without {' or '.join(missing)}" if missing else None


def work_is_not_dropped(record):
    for edition, answer in record.endings:
        yield None if answer.edition == edition else f"{answer} never reached edition {edition}"


def every_url_has_one_state(record):
    for status in record.statuses:
        if sum(status.states.values()) != status.total or status.total < len(PRODUCTS):
            yield f"the states {dict(status.states)} do not account for {status.total} URLs"
        elif bool(status.due_changed) != status.HasField("oldest_changed_at"):
            yield f"due_changed is {status.due_changed}, and oldest_changed_at disagrees"
        else:
            yield None
    status, urls = record.census
    told = Counter(url.state for url in urls if url.state != "unknown")
    told["changed"] = sum(url.changed for url in urls)
    counted = Counter(dict(status.states), changed=status.due_changed)
    yield None if +told == +counted else f"status counts {+counted}, and the URLs say {+told}"


def no_loop_is_held(record):
    for window in record.logged("loop_lag"):
        stall = f"the {window['role']} stalled for {window['max_ms']} ms by {window['timestamp']}"
        yield stall if window["max_ms"] > LONGEST_STALL * 1000 else None


def late_news_loses(record):
    """A price that was overtaken on its way to the browser is not served, and none goes back."""
    yield from _served_after(record, [each for each in record.changes if each.overtook_a_read])
    newest = {}
    for answer in _snapshots(record):
        earlier = newest.setdefault(answer.path + answer.who, answer)
        if answer.edition > earlier.edition:
            newest[answer.path + answer.who] = answer
        elif answer.edition < earlier.edition and answer.sent_at > earlier.ended_at + KNOWN_WITHIN:
            yield f"{answer} went back from edition {earlier.edition} to {answer.edition}"


def bad_settings_are_refused(record):
    for where, was_refused in record.bad_settings:
        yield None if was_refused else f"a bad value in {where} was not refused"


def checked_pages_are_current(record):
    """An answer that the log calls checked has no price that had ended `check_after` before."""
    checked = {
        line["client"] for line in record.logged("request") if line.get("check") == "checked"
    }
    for answer in _snapshots(record):
        if answer.client in checked:
            ended_at = [*record.repriced_at[answer.path], math.inf][answer.edition + 1]
            late = answer.sent_at - ended_at - CHECK_AFTER
            yield f"{answer} was vouched for {late:.1f} s too long" if late > KNOWN_WITHIN else None


def patches_are_right(record):
    """Each patched page is whole, and no render has contradicted one."""
    for answer in record.answers:
        if answer.source == "hit; detail=patched":
            yield None if answer.edition is not None else f"{answer} does not show one price"
    yield from map(str, record.logged("patch_mismatch"))


def outages_cost_no_page(record):
    """No product is ever taken for gone, and the run has met every kind of trouble."""
    met = {kind for kind, *_ in record.troubles}
    yield from (None if kind in met else f"the run never had {kind}" for kind in TROUBLES)
    for result in record.logged("result"):
        if result.get("key", "").endswith(tuple(PRODUCTS)):
            is_lost = result["outcome"] in ("suppressed", "redirected")
            yield f"{result['key']} was {result['outcome']}" if is_lost else None


def nothing_crashes(record):
    killed = Counter(kind for kind, _ in record.kills)
    died = Counter(event["name"] for event in record.logged("role_died"))
    yield from (f"a {role} died by itself" for role in (died - killed).elements())
    yield from (f"process {pid} outlived the supervisor" for pid in record.survivors)
    yield from record.admin_errors
    yield from (f"on stderr: {line.strip()}" for line in record.stderr)
    for event in record.events:
        is_crash = "exception" in event or event["event"] in ("role_killed", "role_failed_to_start")
        yield str(event) if is_crash else None


def longest_wrong(record):
    """The longest after a change was known that a request was still given an older page."""
    return max((late for _, late in _lateness(record, record.changes)), default=0.0)


def _served_after(record, changes):
    for answer, late in _lateness(record, changes):
        yield f"{answer} was known wrong for {late:.1f} s" if late > KNOWN_WITHIN else None


def _lateness(record, changes):
    by_path = defaultdict(list)
    for change in changes:
        by_path[change.path].append(change)
    for answer in _snapshots(record):
        if known := by_path[answer.path]:
            since = [change.known_at for change in known if change.edition > answer.edition]
            yield answer, max(0.0, answer.sent_at - min(since, default=answer.sent_at))


def _snapshots(record):
    return (a for a in record.answers if a.edition is not None and a.path in CHANGING)


def found_change(path, logged_at, repriced_at):
    """Any render granted after a change was logged sees at least the price of a moment before."""
    return Change(path, bisect(repriced_at, logged_at - KNOWN_WITHIN) - 1, logged_at)


CHECKS = {
    "1 People never notice us": people_never_notice,
    "2 A page known to be wrong is not served": wrong_pages_are_not_served,
    "3 A bad render never replaces a good page": bad_renders_replace_nothing,
    "4 One decision is one transaction (in part)": decisions_are_whole,
    "5 Work is not dropped (in part)": work_is_not_dropped,
    "6 Every URL is in one state": every_url_has_one_state,
    "7 Nothing holds an event loop (in part)": no_loop_is_held,
    "8 Late news loses (in part)": late_news_loses,
    "9 Settings are checked once (in part)": bad_settings_are_refused,
    "10 Unknown is never unchanged (in part)": checked_pages_are_current,
    "- A patch is never wrong": patches_are_right,
    "- An origin's bad minute costs no page": outages_cost_no_page,
    "  Nothing crashes unless it is killed": nothing_crashes,
}
