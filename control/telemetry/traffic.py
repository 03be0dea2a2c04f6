"""The series behind the console's charts, each a view of one metric."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from control.store import Transaction
from control.telemetry import series
from control.timestamps import timestamp
from prerender_core.errors import BadRequestError
from prerender_core.settings.values import HOUR, format_duration
from prerender_core.telemetry import catalogue
from prerender_core.telemetry.catalogue import REQUESTS, Metric
from protos.edge_pb2 import Sample
from protos.operations_pb2 import Line, Series, Traffic

MOST_STEPS = 120


class View(NamedTuple):
    title: str
    metric: Metric
    label: Callable[[dict[str, str]], str] | None = None
    """Names a sample's line, or gives "" to leave it out. A histogram's lines are its buckets."""


def _reason_of(decision: str) -> Callable[[dict[str, str]], str]:
    return lambda it: it["reason"] if it["decision"] == decision else ""


VIEWS = {
    "visitors": View("All requests", REQUESTS, lambda it: "crawler" if it["crawler"] else "person"),
    "crawlers": View("By crawler", REQUESTS, lambda it: it["crawler"]),
    "routes": View("By route", REQUESTS, lambda it: it["crawler"] and it["route"]),
    "decisions": View("By decision", REQUESTS, lambda it: it["crawler"] and it["decision"]),
    "miss_reasons": View("Miss reasons", REQUESTS, _reason_of("miss")),
    "origin_saved": View("Origin requests saved", REQUESTS, _reason_of("hit")),
    "shadow": View("What shadow mode would have served", REQUESTS, _reason_of("shadow")),
    "page_age": View("Age of the pages served", catalogue.PAGE_AGE_SECONDS),
    "latency": View("Time to answer a crawler", catalogue.ANSWER_SECONDS),
    "origin_errors": View("Origin errors", catalogue.ORIGIN_ERRORS, lambda it: it["reason"]),
    "results": View("Render results", catalogue.RESULTS, lambda it: it["outcome"]),
    # The ledger feeds this one itself, as it counts.
    series.EVENTS: View("Counters", catalogue.EVENTS, lambda _: ""),
}


def growth(before: Iterable[Sample], after: Iterable[Sample]) -> dict[tuple[str, str], float]:
    """What a process added to each line between two of its reports."""
    earlier = _line_totals(before)
    return {line: total - earlier[line] for line, total in _line_totals(after).items()}


def read_traffic(tx: Transaction, window: float) -> Traffic:
    window = window or HOUR
    if not 0 < window <= max(series.KEPT_FOR.values()):
        raise BadRequestError("traffic is kept for 31 days; ask for a window within that")
    stored_step = series.step_for(window)
    step = stored_step * math.ceil(window / stored_step / MOST_STEPS)
    steps = math.ceil(window / step)
    start = series.floor(tx.now, step) - (steps - 1) * step
    values: dict[str, dict[str, list[float]]] = {name: {} for name in VIEWS}
    for name, label, index, value in tx.db.rows(
        "SELECT name, label, (at - :start) / :step, sum(value) FROM series"
        " WHERE step = :stored_step AND at >= :start GROUP BY 1, 2, 3",
        start=start,
        step=step,
        stored_step=stored_step,
    ):
        if name in values and index < steps:
            values[name].setdefault(label, [0.0] * steps)[index] = value
    return Traffic(
        start=timestamp(start),
        step_seconds=step,
        series={name: _series(name, lines) for name, lines in values.items()},
    )


def _series(name: str, values: dict[str, list[float]]) -> Series:
    view = VIEWS[name]
    if view.label:
        labels = sorted(values, key=lambda label: (-sum(values[label]), label))
    else:
        labels = [label for label in _bucket_labels(view.metric) if label in values]
    lines = [Line(label=label, values=values[label], total=sum(values[label])) for label in labels]
    return Series(title=view.title, lines=lines, position=list(VIEWS).index(name))


def _line_totals(samples: Iterable[Sample]) -> defaultdict[tuple[str, str], float]:
    totals = defaultdict[tuple[str, str], float](float)
    for sample in samples:
        metric = catalogue.CATALOGUE[sample.metric]
        labels = dict(zip(metric.labels, sample.labels, strict=True))
        for name, view in VIEWS.items():
            if view.metric is not metric:
                continue
            if view.label is None:
                for label, count in zip(_bucket_labels(metric), sample.buckets, strict=True):
                    totals[name, label] += count
            elif label := view.label(labels):
                totals[name, label] += sample.value
    return totals


def _bucket_labels(metric: Metric) -> list[str]:
    bounds = [format_duration(bound) for bound in metric.buckets]
    return [*(f"up to {bound}" for bound in bounds), f"over {bounds[-1]}"]
