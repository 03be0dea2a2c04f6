"""When a condition becomes a message, and when a message is tried again."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from control.model.timestamps import moment_of, timestamp
from prerender_core.settings.alerts import AlertSettings
from prerender_core.settings.values import DAY, HOUR, MINUTE
from protos.alerts_pb2 import Alert

FIRING, RECOVERED = "firing", "recovered"
WAITING, DELIVERED, ABANDONED = "waiting", "delivered", "abandoned"

FIRST_RETRY = 15.0
LONGEST_RETRY = 15 * MINUTE
ABANDON_AFTER = DAY
# A trouble that returns within this long is a relapse, and must then stay away for longer.
RELAPSE_WITHIN = 6 * HOUR
RELAPSE_FACTOR = 4


class Condition(NamedTuple):
    """What one subject is like now."""

    kind: str
    subject: str
    is_bad: bool | None
    """None if it cannot be told, which neither begins nor ends a trouble."""
    title: str = ""
    """Empty if this state is never announced."""
    detail: str = ""
    page: str = "health"

    @property
    def name(self) -> str:
        return f"{self.kind} {self.subject}"


class Trouble(NamedTuple):
    """What is remembered of a subject that is bad, or lately was."""

    bad_since: float | None = None
    good_since: float | None = None
    is_firing: bool = False
    recoveries: int = 0
    recovered_at: float = 0.0


class DeliveryFailure(NamedTuple):
    reason: str
    retry_after: float = 0.0
    is_final: bool = False
    """The webhook objects to this message, and would do so again."""


def observe(
    troubles: Mapping[str, Trouble],
    conditions: Iterable[Condition],
    settings: AlertSettings,
    now: float,
) -> tuple[dict[str, Trouble], list[Condition]]:
    """Return what is to be remembered, and the conditions that are to be announced."""
    remembered, news = dict(troubles), []
    for condition in conditions:
        if condition.is_bad is None:
            continue
        before = remembered.pop(condition.name, Trouble())
        # A hold, a trip and a finding are each the outcome of a judgement of their own.
        bad_for = settings.bad_for if condition.kind == "health" else 0.0
        if condition.is_bad:
            after = _when_bad(before, bad_for, now)
        else:
            after = _when_good(before, bad_for, settings.good_for, now)
        if after != Trouble():
            remembered[condition.name] = after
        if after.is_firing != before.is_firing and condition.title:
            news.append(condition)
    return remembered, news


def _when_bad(trouble: Trouble, bad_for: float, now: float) -> Trouble:
    since = now if trouble.bad_since is None else min(trouble.bad_since, now)
    is_firing = trouble.is_firing or now - since >= bad_for
    return trouble._replace(bad_since=since, good_since=None, is_firing=is_firing)


def _when_good(trouble: Trouble, bad_for: float, good_for: float, now: float) -> Trouble:
    if trouble.bad_since is None:
        return trouble if now - trouble.recovered_at < RELAPSE_WITHIN else Trouble()
    since = now if trouble.good_since is None else min(trouble.good_since, now)
    if trouble.is_firing:
        longer = min(good_for * RELAPSE_FACTOR ** min(trouble.recoveries, 8), RELAPSE_WITHIN)
        if now - since >= max(good_for, longer):
            return Trouble(recoveries=trouble.recoveries + 1, recovered_at=now)
    elif now - since >= bad_for:  # a shorter lull does not hide a check that comes and goes
        return trouble._replace(bad_since=None, good_since=None)
    return trouble._replace(good_since=since)


def is_due(alert: Alert, now: float) -> bool:
    """A wait longer than any that we set means that the clock was put back."""
    return not 0 < moment_of(alert.next_attempt_at) - now <= LONGEST_RETRY


def after_attempt(alert: Alert, failure: DeliveryFailure | None, now: float) -> Alert:
    """Return an alert as it stands after one more attempt to deliver it."""
    after = Alert()
    after.CopyFrom(alert)
    after.attempts += 1
    after.error = failure.reason if failure else ""
    after.ClearField("next_attempt_at")
    if failure is None:
        after.delivery = DELIVERED
    elif failure.is_final or now - moment_of(alert.at) >= ABANDON_AFTER:
        after.delivery = ABANDONED
    else:
        wait = max(FIRST_RETRY * 2 ** min(alert.attempts, 8), failure.retry_after)
        after.MergeFrom(Alert(next_attempt_at=timestamp(now + min(wait, LONGEST_RETRY))))
    return after
