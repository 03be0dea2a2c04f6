"""Every metric. A label's values come from the settings or from a fixed set, never from a URL."""

from enum import StrEnum
from typing import NamedTuple

from prerender_core.settings.values import DAY, HOUR, MINUTE
from protos.edge_pb2 import Sample


class Kind(StrEnum):
    COUNTER = "counter"
    GAUGE = "gauge"
    HISTOGRAM = "histogram"


class Metric(NamedTuple):
    name: str
    kind: Kind
    role: str
    meaning: str
    labels: tuple[str, ...]
    buckets: tuple[float, ...]


CATALOGUE: dict[str, Metric] = {}
CLUSTER = "cluster"
"""The role of a figure that is read from the store, and so is the same on every control plane."""


def is_declared(sample: Sample) -> bool:
    """A process of another version may send what this one has never heard of."""
    metric = CATALOGUE.get(sample.metric)
    return (
        metric is not None
        and len(sample.labels) == len(metric.labels)
        and len(sample.buckets) == (len(metric.buckets) + 1 if metric.buckets else 0)
    )


def _declare(
    role: str, name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = ()
) -> Metric:
    kind = Kind.HISTOGRAM if buckets else Kind.COUNTER if name.endswith("_total") else Kind.GAUGE
    metric = Metric(f"prerender_{name}", kind, role, meaning, labels, buckets)
    CATALOGUE[metric.name] = metric
    return metric


REQUESTS = _declare(
    "proxy",
    "requests_total",
    "Requests answered, labelled as in the request log. `decision` is `hit`, `miss`, `bypass`,"
    " `shadow`, `pass` or `refused`. For a person, `crawler` and `route` are empty.",
    *("crawler", "route", "decision", "reason"),
)
ANSWER_SECONDS = _declare(
    "proxy",
    "answer_seconds",
    "Time taken to answer a crawler.",
    "decision",
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2, 8),
)
PAGE_AGE_SECONDS = _declare(
    "proxy",
    "page_age_seconds",
    "Time since the render of each page served.",
    buckets=(MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY),
)
CRAWLER_ANSWERS = _declare(
    "proxy",
    "crawler_answers_total",
    "Answers to crawlers for pages that we prerender. `kind` is `checked`, `patched`, `unchecked`,"
    " `shell` or `retry`, and `reason` says why an answer was unchecked.",
    *("kind", "reason"),
)
CHECK_AGE_SECONDS = _declare(
    "proxy",
    "check_age_seconds",
    "Time since the last check or render of each page served.",
    buckets=(10, MINUTE, 5 * MINUTE, HOUR, 6 * HOUR, DAY),
)
ORIGIN_ERRORS = _declare(
    "proxy",
    "origin_errors_total",
    "Requests that the origin failed, with a 5xx or with no answer.",
    "reason",
)

RESULTS = _declare("control", "results_total", "Results of render jobs.", "route", "outcome")
RENDER_SECONDS = _declare(
    "control",
    "render_seconds",
    "Time that one device took to render.",
    "device",
    buckets=(0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32),
)
CHANGE_TO_LIVE_SECONDS = _declare(
    "control",
    "change_to_live_seconds",
    "Time from a change being found to its render being stored.",
    buckets=(1, 10, MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR, DAY),
)
RENDER_SLOTS = _declare(
    "control", "render_slots", "Jobs that this control plane's renderers can hold at once."
)
RENDER_CAPACITY = _declare(
    "control", "render_capacity", "Jobs a second that those renderers could finish."
)
PROBES = _declare("control", "probes_total", "URLs that probe passes have walked.", "outcome")
PAGE_CHECKS = _declare(
    "control",
    "page_checks_total",
    "Checks of single pages. `cause` is `waiting`, `behind` or `hint`.",
    *("cause", "verdict"),
)
CANARY_TRIPS = _declare(
    "control", "canary_trips_total", "Routes that the canary invalidated.", "route"
)

HEALTH = _declare(CLUSTER, "health", "Each health check: 0 ok, 1 unknown, 2 watch, 3 bad.", "check")
URLS = _declare(CLUSTER, "urls", "Known URLs, by their state in the ledger.", "state")
UNSERVED = _declare(CLUSTER, "unserved_urls", "URLs that should have a page and have none.")
CHANGED = _declare(CLUSTER, "changed_urls", "URLs marked changed, which wait for a render.")
OLDEST_CHANGE_SECONDS = _declare(
    CLUSTER, "oldest_change_seconds", "How long the first of those has waited."
)
BACKLOG_SECONDS = _declare(
    CLUSTER,
    "backlog_seconds",
    "Time to render what is due. With no renderer, it is the time at `render.max_per_second`.",
)
PAUSED = _declare(CLUSTER, "paused", "1 while rendering is paused.")
HELD_ROUTES = _declare(CLUSTER, "held_routes", "Routes that the guard holds.")
STORE_BYTES = _declare(CLUSTER, "store_bytes", "The size of the store.")
SURVEYED_AT = _declare(
    CLUSTER, "surveyed_timestamp_seconds", "When these figures were read from the store."
)
EVENTS = _declare(
    CLUSTER,
    "events_total",
    "The counters of `prerender status`: shells served, the negative cache, and refusals.",
    "event",
)

LOOP_LAG_SECONDS = _declare(
    "every",
    "loop_lag_seconds",
    "How late the event loop ran in the last window. `stat` is `p99` or `max`.",
    "stat",
)
MEMORY_BYTES = _declare("every", "memory_bytes", "Resident memory, without child processes.")
CPU_SECONDS = _declare("every", "cpu_seconds_total", "CPU time, without child processes.")
SETTINGS_REFUSED = _declare(
    "every", "settings_refused", "1 while the settings file is invalid, and so is not in force."
)
LOG_LINES_DROPPED = _declare(
    "every", "log_lines_dropped_total", "Log lines lost because stdout did not take them."
)
