"""Rewrite docs/metrics.md from the catalogue. With --check, fail if it is stale."""

import sys
from collections.abc import Iterator
from pathlib import Path

from prerender_core.settings.values import format_duration
from prerender_core.telemetry.catalogue import CATALOGUE, CLUSTER

PAGE = Path(__file__).parents[1] / "docs/metrics.md"

INTRODUCTION = """# Metrics

<!-- Written by scripts/metrics_reference.py from prerender_core/telemetry/catalogue.py. -->

[Monitoring](monitoring.md) says where to scrape. Except for the cluster's, every metric also has
the label `node`: the process, as `ROLE-HOST-PID`. No label's value comes from a URL or a header.
"""
SECTIONS = {
    CLUSTER: "The cluster\n\nEach control plane reads these from the store; combine with `max`.",
    "proxy": "Each proxy worker",
    "control": "Each control plane",
    "every": "Every process",
}


def describe() -> Iterator[str]:
    yield INTRODUCTION
    roles = list(SECTIONS)
    role = None
    for metric in sorted(CATALOGUE.values(), key=lambda metric: roles.index(metric.role)):
        if metric.role != role:
            role = metric.role
            yield f"\n## {SECTIONS[role]}\n\n"
            yield "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
        labels = ", ".join(f"`{label}`" for label in metric.labels)
        buckets = ", ".join(map(format_duration, metric.buckets))
        meaning = metric.meaning + (f" Buckets: {buckets}." if buckets else "")
        yield f"| `{metric.name}` | {metric.kind} | {labels} | {meaning} |\n"


def main() -> None:
    current = "".join(describe())
    if "--check" not in sys.argv:
        PAGE.write_text(current, "utf-8")
    elif current != PAGE.read_text("utf-8"):
        sys.exit(
            "docs/metrics.md is out of date. Run .venv/bin/python scripts/metrics_reference.py"
        )


if __name__ == "__main__":
    main()
