"""The series behind the console's charts, and the nodes whose heartbeats feed them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from control.model.timestamps import timestamp
from prerender_core.settings.values import DAY, HOUR, format_duration
from prerender_core.telemetry import catalogue
from prerender_core.telemetry.catalogue import REQUESTS, Metric
from protos.edge_pb2 import NodeReport, Sample
from protos.operations_pb2 import Node

KEPT_FOR = {10: HOUR, 300: DAY, 3600: 31 * DAY}
"""Seconds in a step, to how long such steps are kept."""
EVENTS = "events"
"""The series of the ledger's counters."""

type Totals = defaultdict[str, Counter[str]]
"""Series to label to count."""

MISSED_HEARTBEATS = 3


class NodeState(NamedTuple):
    report: NodeReport
    seen_at: float
    silent: bool

    def total(self, metric: Metric, *labels: str) -> float | None:
        """Add up the series that start with these labels, or return None if there are none."""
        values = [
            sample.value
            for sample in self.report.samples
            if sample.metric == metric.name and tuple(sample.labels[: len(labels)]) == labels
        ]
        return sum(values) if values else None

    def summary(self) -> Node:
        report = self.report
        return Node(
            name=report.name,
            role=report.role,
            host=report.host,
            started_at=timestamp(report.started_at),
            seen_at=timestamp(self.seen_at),
            silent=self.silent,
            loop_lag_p99_seconds=self.total(catalogue.LOOP_LAG_SECONDS, "p99"),
            memory_bytes=self.total(catalogue.MEMORY_BYTES) or 0,
            requests=self.total(catalogue.REQUESTS) or 0,
            settings_refused=report.settings_refused,
            awaiting_restart=report.awaiting_restart,
        )


def current_nodes(reports: Iterable[tuple[NodeReport, float]], now: float) -> list[NodeState]:
    """Keep the nodes that are alive, and the silent ones that no other has replaced."""
    found = [
        NodeState(report, at, now - at > MISSED_HEARTBEATS * max(report.interval_seconds, 1))
        for report, at in reports
        if not report.leaving
    ]
    return [node for node in found if not any(_replaces(other, node) for other in found)]


class View(NamedTuple):
    title: str
    metric: Metric
    label: Callable[[dict[str, str]], str] | None = None
    """Names a sample's line, or gives "" to leave it out. A histogram's lines are its buckets."""


def _reason_of(decision: str) -> Callable[[dict[str, str]], str]:
    return lambda it: it["reason"] if it["decision"] == decision else ""


VIEWS = {
    "answers": View("What crawlers got", catalogue.CRAWLER_ANSWERS, lambda it: it["kind"]),
    "check_age": View("Time since the last check", catalogue.CHECK_AGE_SECONDS),
    "unchecked_reasons": View(
        "Why pages went out unchecked", catalogue.CRAWLER_ANSWERS, lambda it: it["reason"]
    ),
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
    EVENTS: View("Counters", catalogue.EVENTS, lambda _: ""),
}


def growth(before: Iterable[Sample], after: Iterable[Sample]) -> dict[tuple[str, str], float]:
    """Return what a process added to each line between two of its reports."""
    earlier = _line_totals(before)
    return {line: total - earlier[line] for line, total in _line_totals(after).items()}


def bucket_labels(metric: Metric) -> list[str]:
    bounds = [format_duration(bound) for bound in metric.buckets]
    return [*(f"up to {bound}" for bound in bounds), f"over {bounds[-1]}"]


def step_for(window: float) -> int:
    """Return the finest resolution that reaches that far back."""
    return next(step for step, kept_for in KEPT_FOR.items() if window <= kept_for)


def step_start(moment: float, step: int) -> int:
    return int(moment // step) * step


def _replaces(new: NodeState, old: NodeState) -> bool:
    return (
        old.silent
        and (new.report.host, new.report.role) == (old.report.host, old.report.role)
        and new.report.started_at > old.seen_at
    )


def _line_totals(samples: Iterable[Sample]) -> defaultdict[tuple[str, str], float]:
    totals = defaultdict[tuple[str, str], float](float)
    for sample in samples:
        metric = catalogue.CATALOGUE[sample.metric]
        labels = dict(zip(metric.labels, sample.labels, strict=True))
        for name, view in VIEWS.items():
            if view.metric is not metric:
                continue
            if view.label is None:
                for label, count in zip(bucket_labels(metric), sample.buckets, strict=True):
                    totals[name, label] += count
            elif label := view.label(labels):
                totals[name, label] += sample.value
    return totals
