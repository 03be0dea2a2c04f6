"""`prerender health`, `queue` and `nodes`."""

from rich.filesize import decimal

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import cell, facts, level, table, when
from prerender_core.wording import count, span
from protos import operations_pb2 as pb


@admin_command
def health(admin: Admin) -> None:
    """Every health check: ok, watch, bad or unknown. It fails if any is bad."""
    answer = admin.call(admin.stub.GetHealth, pb.GetHealthRequest())
    rows = ((level(it.level), it.title, it.figure, it.detail) for it in answer.checks)
    bad = ", ".join(check.name for check in answer.checks if check.level == "bad")
    admin.show(
        answer, table(["Level", "Check", "Figure", ""], rows), failure=bad and f"unhealthy: {bad}"
    )


@admin_command
def queue(admin: Admin) -> None:
    """What is due, by class, and how long it will take."""
    answer = admin.call(admin.stub.GetQueue, pb.GetQueueRequest())
    changed = answer.changed
    backlog = f"{span(answer.backlog_seconds)} at {answer.rate_per_second:.3g} a second"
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
def nodes(admin: Admin) -> None:
    """The processes of the cluster, and when each was last heard from."""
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
