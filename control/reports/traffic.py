"""Requests over time, and the negative cache as an operator sees it."""

import math
from collections.abc import Iterator, Mapping

from control.db import telemetry
from control.db.transaction import Transaction
from control.model.timestamps import timestamp
from control.model.traffic import EVENTS, KEPT_FOR, VIEWS, bucket_labels, step_for, step_start
from prerender_core.errors import BadRequestError
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import HOUR, format_duration
from protos.operations_pb2 import Line, NegativeCacheStatus, Series, Traffic

MOST_STEPS = 120
_NEGATIVE = "negative_"


def read_traffic(tx: Transaction, window: float) -> Traffic:
    window = window or HOUR
    if not 0 < window <= max(KEPT_FOR.values()):
        raise BadRequestError("traffic is kept for 31 days; ask for a window within that")
    stored_step = step_for(window)
    step = stored_step * math.ceil(window / stored_step / MOST_STEPS)
    steps = math.ceil(window / step)
    start = step_start(tx.now, step) - (steps - 1) * step
    values: dict[str, dict[str, list[float]]] = {name: {} for name in VIEWS}
    for name, label, index, value in telemetry.steps(tx, stored_step, start, step):
        if name in values and index < steps:
            values[name].setdefault(label, [0.0] * steps)[index] = value
    return Traffic(
        start=timestamp(start),
        step_seconds=step,
        series={name: _series(name, lines) for name, lines in values.items()},
    )


def read_negative_cache(tx: Transaction, window: float) -> NegativeCacheStatus:
    totals: Mapping[str, float] = (
        {line.label: line.total for line in read_traffic(tx, window).series[EVENTS].lines}
        if window
        else telemetry.counters(tx)
    )
    counts = {
        name.removeprefix(_NEGATIVE): count
        for name, count in totals.items()
        if name.startswith(_NEGATIVE)
    }
    return NegativeCacheStatus(
        policy=describe_policy(tx.settings),
        saved=max(0, counts.get("answers", 0) - counts.get("rechecks", 0)),
        answers=counts.pop("answers", 0),
        stores=counts.pop("stores", 0),
        recheck_live=counts.pop("recheck_live", 0),
        expired_live=counts.pop("expired_live", 0),
        others=counts,
    )


def describe_policy(settings: Settings) -> Iterator[str]:
    policy = settings.negative
    if not policy.enabled:
        yield "The negative cache is off: the origin is asked about every dead URL."
        return
    if policy.dry_run:
        yield "This is a dry run: entries are stored, but the origin is always asked."
    if policy.expiry == "midnight":
        yield (
            f"A 404 or 410 answers until the next midnight in {policy.expiry_timezone},"
            " with no background checks."
        )
    else:
        yield (
            f"A 404 or 410 answers for {format_duration(policy.fresh_for)}, and then until"
            f" {format_duration(policy.max_age)} while a background check asks the origin."
        )
    yield (
        "One copy in Redis serves the whole cluster."
        if policy.replicate
        else "Each node keeps its own entries, which its workers share."
    )
    if routes := [route.name for route in settings.routes if not route.negative]:
        yield f"These routes opt out: {', '.join(routes)}."
    if policy.exclude_crawlers:
        yield f"These crawlers always reach the origin: {', '.join(policy.exclude_crawlers)}."


def _series(name: str, values: dict[str, list[float]]) -> Series:
    view = VIEWS[name]
    if view.label:
        labels = sorted(values, key=lambda label: (-sum(values[label]), label))
    else:
        labels = [label for label in bucket_labels(view.metric) if label in values]
    lines = [Line(label=label, values=values[label], total=sum(values[label])) for label in labels]
    return Series(title=view.title, lines=lines, position=list(VIEWS).index(name))
