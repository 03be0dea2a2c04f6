"""What a check of one page can find."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from control.model.coverage import GapCause
from control.probe.fetcher import NotAskedError, ProbeError
from prerender_core.inputs.answers import ParsedAnswer
from prerender_core.redaction import redact_text
from prerender_core.wording import one_line
from protos.baseline_pb2 import Baseline

NAMES_IN_A_REASON = 5
STATUS = "(status)"


class CheckVerdict(StrEnum):
    SAME = "same"
    """Every input that can reach the page gives what the page was made from."""
    CHANGED = "changed"
    UNKNOWN = "unknown"


class CheckOutcome(StrEnum):
    """A verdict in the detail that passes count and metrics show."""

    UNCHANGED = "unchanged"
    CHANGED = "changed"
    SOFT = "soft"
    """Changed, in a way that lets the page be served until its render."""
    SEEDED = "seeded"
    MISMATCHED = "mismatched"
    UNKNOWN = "unknown"
    """Nothing was seen to move, but not everything could be seen."""
    UNWATCHED = "unwatched"
    """The answer has none of its rule's fields."""
    NOTHING_TO_ASK = "nothing_to_ask"
    NOT_ASKED = "not_asked"
    """An urgent check's terms kept it from making one of its requests."""
    FAILED = "failed"
    ACTION_FAILED = "action_failed"


class PageCheck(NamedTuple):
    outcome: CheckOutcome
    reason: str = ""
    baseline: Baseline | None = None
    """Set if there is one to write."""
    cause: GapCause | None = None
    """What kept the check from seeing everything."""
    vouches: bool = False
    """The answers are those that the stored page was made from."""
    new_code: int | None = None
    """A checksum of the page's code, if that is no longer the code that it was rendered with."""
    is_loss: bool = False
    """The change is that content has gone, which is also how an origin's outage looks."""
    requests: int = 0
    is_conclusive: bool = False
    """Once it is committed, no crawler gets what is outdated. It sets the URL's `checked_at`."""
    answers: Mapping[int, ParsedAnswer] = {}
    """Of a change: the answers that moved, by their place among the baseline's inputs."""
    saw_everything: bool = False
    """Every input that can reach the page gave an answer that could be compared."""
    asked_at: float = 0.0
    """When the oldest of the answers was asked for."""

    @property
    def verdict(self) -> CheckVerdict:
        if self.outcome in (CheckOutcome.CHANGED, CheckOutcome.SOFT):
            return CheckVerdict.CHANGED
        return CheckVerdict.SAME if self.vouches else CheckVerdict.UNKNOWN


def change(outcome: CheckOutcome, reason: str, new: Baseline) -> PageCheck:
    """Report a change, with a baseline that vouches for nothing until the page is rendered."""
    new.vouches, new.awaits_render = False, True
    return PageCheck(outcome, one_line(reason), new)


def doubt(cause: GapCause, reason: str = "", *, failed: bool = False) -> PageCheck:
    outcome = CheckOutcome.FAILED if failed else CheckOutcome.UNKNOWN
    return PageCheck(outcome, one_line(redact_text(reason or cause.description)), cause=cause)


def failure(
    error: ProbeError, before: GapCause | None, url: str = "", *, is_data: bool = False
) -> PageCheck:
    """Report a request that gave no answer. `before` is the gap that the page had until now."""
    reason = f"{url[:500]}: {error}" if url else str(error)
    if isinstance(error, NotAskedError):
        return PageCheck(CheckOutcome.NOT_ASKED, str(error))
    if error.is_passing:
        cause = {None: GapCause.FAILED, GapCause.FAILED: GapCause.FAILING}.get(before, before)
        return doubt(cause or GapCause.FAILED, reason, failed=True)
    is_refused = is_data and 400 <= error.status < 500
    return doubt(GapCause.REFUSED if is_refused else GapCause.FAILING, reason, failed=True)


def what_moved(names: list[str]) -> str:
    if STATUS in names:
        return "its data was withdrawn, redirected or restored"
    return ", ".join(list(dict.fromkeys(names))[:NAMES_IN_A_REASON]) + " moved"


def copy_of(baseline: Baseline) -> Baseline:
    copy = Baseline()
    copy.CopyFrom(baseline)
    return copy
