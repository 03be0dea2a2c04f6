"""The commands that describe the whole system, from `status` to `negative`."""

from collections.abc import Sequence
from itertools import batched
from math import ceil
from typing import Annotated

from google.protobuf.timestamp_pb2 import Timestamp
from rich.filesize import decimal
from rich.table import Table
from typer import Option

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.display import cell, facts, level, table, when
from prerender_core.errors import OperatorError
from prerender_core.settings.values import parse_duration
from prerender_core.wording import count, span
from protos import admin_pb2
from protos import operations_pb2 as pb

_BARS = " ▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 20


@admin_command
def status(admin: AdminClient) -> None:
    """Count the known URLs by state, and show what still needs rendering."""
    answer = admin.call(admin.stub.GetStatus, admin_pb2.GetStatusRequest())
    states = sorted(answer.states.items(), key=lambda state: (-state[1], state[0]))
    holds = ((h.route, when(h.since), h.good_trials, h.reason) for h in answer.holds)
    counters = ((name, round(value)) for name, value in sorted(answer.counters.items()) if value)
    admin.show(
        answer,
        _status_summary(answer),
        table(["State", "URLs"], [*states, (cell("total", "bold"), answer.total)]),
        table(["Renderer", "Slots", "Jobs"], ((r.name, r.slots, r.jobs) for r in answer.renderers)),
        table(["Held", "Since", "Good trials", "Reason"], holds),
        table(["Keeps killing renderers"], ([url] for url in answer.renderer_killers)),
        table(["Retired", "URLs"], sorted(answer.retired.items())),
        table(["Counter", "Total"], counters),
    )


def _status_summary(answer: admin_pb2.Status) -> Table:
    rendering = cell("running", "green")
    if answer.paused:
        rendering = cell("paused, until `prerender resume`", "yellow")
    elif not answer.renderers:
        rendering = cell("no renderer is connected", "red")
    store = decimal(int(answer.store_bytes))
    retiring = (
        f"{count(answer.retiring_unrendered, 'URL')}, the first {when(answer.first_retirement_at)}"
        f" and the last {when(answer.last_retirement_at)}; see `prerender backfill`"
    )
    return facts(
        {
            "Rendering": rendering,
            "Without a page": _backlog(answer.unserved, answer.oldest_unserved_at),
            "Changed, waiting": _backlog(answer.due_changed, answer.oldest_changed_at),
            "Coverage": ", ".join(
                f"{answer.coverage[level]:,} {level}" for level in ("full", "by_render", "none")
            ),
            "Templates untried": answer.templates_untried or None,
            "Served from a patch": count(answer.patched, "URL") if answer.patched else None,
            "Retiring unrendered": cell(retiring, "yellow") if answer.retiring_unrendered else None,
            "Store": cell(f"{store}, and out of room; see `prerender health`", "red")
            if answer.disk_full
            else store,
        }
    )


def _backlog(urls: int, oldest: Timestamp) -> str:
    return f"{count(urls, 'URL')}, the oldest from {when(oldest)}" if urls else "none"


@admin_command
def health(admin: AdminClient) -> None:
    """Show each health check as ok, watch, bad or unknown, and fail if any is bad."""
    answer = admin.call(admin.stub.GetHealth, pb.GetHealthRequest())
    rows = ((level(it.level), it.title, it.figure, it.detail) for it in answer.checks)
    bad = ", ".join(check.name for check in answer.checks if check.level == "bad")
    admin.show(
        answer, table(["Level", "Check", "Figure", ""], rows), failure=bad and f"unhealthy: {bad}"
    )


@admin_command
def queue(admin: AdminClient) -> None:
    """Show what is due, by class, and how long it will take."""
    answer = admin.call(admin.stub.GetQueue, pb.GetQueueRequest())
    changed = answer.changed
    backlog = f"{span(answer.backlog_seconds)} at {answer.rate_per_second:.3g} a second"
    if answer.obstacles:
        backlog = f"which will not all be rendered. {' '.join(answer.obstacles)}"
    waiting = "" if changed.figure == "0" else f"{changed.figure}. "
    summary = {
        "Due": f"{count(answer.due, 'URL')}, {backlog}" if answer.due else "nothing",
        "Changed, waiting": level(changed.level) + cell(f": {waiting}{changed.detail}"),
    }
    rows = (
        (
            cell(it.route) + cell(", changed" if it.changed else "", "yellow"),
            "held" if it.held else it.kind,
            it.listed,
            span(it.cadence_seconds),
            it.due,
            span(it.late_seconds),
        )
        for it in answer.classes
    )
    headings = ["Route", "Kind", "Listed", "Every", "Due", "Late by"]
    admin.show(answer, facts(summary), table(headings, rows))


@admin_command
def nodes(admin: AdminClient) -> None:
    """List the processes of the cluster, and when each was last heard from."""
    answer = admin.call_all(admin.stub.ListNodes, pb.ListNodesRequest())
    rows = (
        (
            it.name,
            when(it.started_at),
            cell(when(it.seen_at), "red" if it.silent else ""),
            round(it.requests),
            decimal(int(it.memory_bytes)),
            f"{it.loop_lag_p99_seconds * 1000:.0f} ms"
            if it.HasField("loop_lag_p99_seconds")
            else "",
            _trouble(it),
        )
        for it in answer.nodes
    )
    headings = ["Node", "Started", "Heard", "Requests", "Memory", "Lag p99", ""]
    admin.show(answer, table(headings, rows) or "No process is reporting.")


def _trouble(node: pb.Node) -> str:
    if node.silent:
        return "silent"
    restart = node.awaiting_restart and f"needs a restart for {', '.join(node.awaiting_restart)}"
    return node.settings_refused or restart or ""


@admin_command
def traffic(
    admin: AdminClient,
    last: Annotated[str, Option(metavar="TIME", help="How far back to look, up to 31d.")] = "1h",
) -> None:
    """Count requests by crawler, route and decision, with miss reasons, page age and latency."""
    answer = admin.call(admin.stub.GetTraffic, pb.GetTrafficRequest(window_seconds=_window(last)))
    rows = [
        ("" if number else series.title, line.label, round(line.total), _sparkline(line.values))
        for series in sorted(answer.series.values(), key=lambda it: it.position)
        for number, line in enumerate(series.lines)
    ]
    found = table(["", "", "Total", f"Over the last {last}"], rows)
    admin.show(answer, found or f"Nothing was reported in the last {last}.")


@admin_command
def negative(
    admin: AdminClient,
    last: Annotated[str, Option(metavar="TIME", help="Count only this far back, up to 31d.")] = "",
) -> None:
    """Show the negative cache's policy, and what it has answered and got wrong."""
    request = pb.GetNegativeCacheRequest(window_seconds=_window(last) if last else 0)
    answer = admin.call(admin.stub.GetNegativeCache, request)
    counts = {
        "saved": answer.saved,
        "answers": answer.answers,
        "stores": answer.stores,
        "recheck_live": answer.recheck_live,
        "expired_live": answer.expired_live,
        **dict(sorted(answer.others.items())),
    }
    admin.show(answer, " ".join(answer.policy), facts({k: round(n) for k, n in counts.items()}))


def _window(last: str) -> float:
    try:
        window = parse_duration(last)
    except ValueError as error:
        raise OperatorError(f"--last: {error}") from None
    if not window:
        raise OperatorError("--last must be longer than 0s")
    return window


def _sparkline(values: Sequence[float]) -> str:
    sums = [sum(group) for group in batched(values, ceil(len(values) / _SPARKLINE_WIDTH))]
    return "".join(_BARS[ceil(value / max(sums) * (len(_BARS) - 1))] for value in sums)
