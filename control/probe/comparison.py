"""What the origin's answers mean for a URL."""

from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from control.db.baselines import Subject
from control.probe.answers import STATUS, Seen
from control.probe.claims import disagreement
from control.probe.fields import field_of, number_of
from control.probe.rules import Ruled
from prerender_core.settings.values import HOUR, MINUTE
from prerender_core.wording import one_line
from protos.baseline_pb2 import Baseline, Watch
from protos.render_pb2 import ProductOffer

NAMES_IN_A_REASON = 5


class Outcome(StrEnum):
    UNCHANGED = "unchanged"
    CHANGED = "changed"
    SOFT = "soft"
    SEEDED = "seeded"
    MISMATCHED = "mismatched"
    UNWATCHED = "unwatched"
    """What could be asked has not moved, but the page's content comes from elsewhere."""
    NOTHING_TO_ASK = "nothing_to_ask"
    FAILED = "failed"
    ACTION_FAILED = "action_failed"


class Look(NamedTuple):
    """One request, repeated."""

    seen: Seen | None
    """None if the answer is the baseline's, or if the request failed."""
    asked_at: float
    differing: Set[int] = frozenset()
    """The fields that are not as in the baseline."""
    noise: Set[int] = frozenset()
    """The fields that differ between back-to-back fetches."""
    shared: bool = False
    failure: str = ""


class Finding(NamedTuple):
    outcome: Outcome
    reason: str = ""
    baseline: Baseline | None = None
    """Set if there is something to write."""
    asked_at: float = 0.0
    """When the earliest of its requests was made."""


def judge_by_rule(subject: Subject, ruled: Ruled, look: Look) -> Finding:
    old = subject.baseline
    if old.recipe == ruled.recipe and old.watches:
        return _judge(subject, {0: look}, ruled.recipe)
    assert look.seen is not None
    if not look.seen.fields:
        return Finding(Outcome.UNWATCHED)
    new = _copy(old)
    new.rule, new.recipe, new.partial = ruled.rule.name, ruled.recipe, False
    del new.watches[:]
    look.seen.store_in(new.watches.add().answer)
    mismatch = _mismatch(subject, look.seen.offers)
    if mismatch not in ("", old.mismatch):
        return _change(Outcome.CHANGED, mismatch, new)
    # An answer from after the render says nothing of the page, unless their offers agree.
    new.vouches = bool(look.seen.offers and any(subject.offers()) and not mismatch)
    new.vouches &= not old.awaits_render
    return Finding(Outcome.SEEDED, "", new, look.asked_at)


def judge_learned(subject: Subject, recipe: int, looks: Mapping[int, Look]) -> Finding:
    """`looks` is by the id of the watch."""
    finding = _judge(subject, looks, recipe)
    if subject.baseline.recipe == recipe or any(look.failure for look in looks.values()):
        return finding
    # `probe.ignore` was edited. The fields that both answers have are compared all the same.
    new = finding.baseline or _copy(subject.baseline)
    new.recipe = recipe
    for watch in new.watches:
        if (look := looks.get(watch.id)) and look.seen:
            look.seen.store_in(watch.answer, watch.price_fields)
    return finding if finding.baseline else Finding(Outcome.SEEDED, "", new, finding.asked_at)


def _judge(subject: Subject, looks: Mapping[int, Look], recipe: int) -> Finding:
    old = subject.baseline
    hard: list[str] = []
    soft: list[str] = []
    answers: dict[int, Seen] = {}
    mismatch = ""
    for watch in old.watches[:]:
        if (look := looks.get(watch.id)) is None or look.failure:
            continue
        if seen := look.seen:
            numbers = set(look.differing).difference(look.noise, watch.noise[:])
            if recipe != old.recipe and number_of(STATUS) not in numbers:
                numbers = {n for n in numbers if n in seen.sums and n in watch.answer.fields}
            if numbers:
                answers[watch.id] = seen
                _sort_changes(numbers, watch, look, hard, soft, learned=not old.rule)
        if not (hard or mismatch):
            mismatch = _mismatch(subject, _on_offer(watch, look))

    if not hard and mismatch not in ("", old.mismatch):
        return _change(Outcome.CHANGED, mismatch, _with_answers(old, answers))
    if names := hard or soft:
        outcome = Outcome.CHANGED if hard else Outcome.SOFT
        return _change(outcome, _reason(names), _with_answers(old, answers))
    return _no_change(old, looks, mismatch)


def _reason(names: list[str]) -> str:
    if STATUS in names:
        return "its data was withdrawn, redirected or restored"
    return one_line(", ".join(list(dict.fromkeys(names))[:NAMES_IN_A_REASON]) + " moved")


def _no_change(old: Baseline, looks: Mapping[int, Look], mismatch: str) -> Finding:
    for look in looks.values():
        if look.failure:
            return Finding(Outcome.FAILED, look.failure)
    asked_at = min(look.asked_at for look in looks.values())
    if mismatch:
        return Finding(Outcome.MISMATCHED, mismatch, None, asked_at)
    return Finding(Outcome.UNWATCHED if old.partial else Outcome.UNCHANGED, "", None, asked_at)


def _sort_changes(
    numbers: set[int], watch: Watch, look: Look, hard: list[str], soft: list[str], *, learned: bool
) -> None:
    assert look.seen is not None
    fields = look.seen.fields
    changed = {field_of(number) for number in numbers}
    if number_of(STATUS) in changed:
        (soft if look.shared else hard).append(STATUS)
        return
    for name, values in fields.items():
        if (number := number_of(name)) in changed:
            changed.remove(number)
            is_soft = look.shared or number in look.seen.soft
            # Only a re-render proves a coarse clock noise, but it is no reason to stop serving.
            is_soft = is_soft or (learned and _tells_the_time(values[0], look.asked_at))
            (soft if is_soft else hard).append(name)
            if not changed:
                break
    if changed:
        is_soft = look.shared or changed <= set(watch.answer.soft_fields)
        (soft if is_soft else hard).append("a field that is gone")


def _tells_the_time(value: Any, now: float) -> bool:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value).timestamp() if ":" in value else float(value)
        except (ValueError, OverflowError):
            return False
    if not isinstance(value, int | float):
        return False
    seconds = value / 1000 if value > 2 * now else value
    return now - HOUR <= seconds <= now + MINUTE


def _on_offer(watch: Watch, look: Look) -> Sequence[ProductOffer]:
    """What the origin offers now. A price that is never the same twice says nothing."""
    prices = watch.price_fields[:]
    if not look.noise.isdisjoint(prices):
        return ()
    if look.seen and not (prices and look.differing.isdisjoint(prices)):
        return look.seen.stated_offers(prices)
    return watch.answer.offers


def _mismatch(subject: Subject, stated: Sequence[ProductOffer]) -> str:
    if not stated or subject.baseline.awaits_render:
        return ""
    for offers in subject.offers():
        if found := disagreement(offers, stated):
            return one_line(found)
    return ""


def _change(outcome: Outcome, reason: str, new: Baseline) -> Finding:
    new.vouches, new.awaits_render = False, True
    return Finding(outcome, reason, new)


def _with_answers(old: Baseline, answers: Mapping[int, Seen]) -> Baseline:
    new = _copy(old)
    for watch in new.watches[:]:
        if seen := answers.get(watch.id):
            if not watch.HasField("rendered"):
                watch.rendered.CopyFrom(watch.answer)
            seen.store_in(watch.answer, watch.price_fields[:])
    return new


def _copy(baseline: Baseline) -> Baseline:
    copy = Baseline()
    copy.CopyFrom(baseline)
    return copy
