"""Builds and prints the report of what each policy saved and got wrong."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from prerender_cli.display import plain
from prerender_cli.replay.simulation import run_passes, simulations
from prerender_cli.replay.visits import LogSummary
from prerender_core.clock import iso_time
from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import DAY, format_duration

type Report = dict[str, Any]

_FIGURES = ("origin_requests", "stale_answers")


def replay_logs(settings: Settings, files: Sequence[Path], nodes: int | None = None) -> Report:
    summary, figures = run_passes(settings, files, nodes)
    _require_requests(summary)
    # A few hours say little about a whole day, so they are not scaled up to one.
    days = max(1.0, (summary.last - summary.first) / DAY)
    names = ["none", *(policy.name for policy in simulations(settings.negative))]
    return {
        "lines": summary.lines,
        "unreadable": summary.unreadable,
        "unreadable_examples": [example._asdict() for example in summary.examples],
        "skipped": dict(sorted(summary.skipped.items())),
        "first_at": iso_time(summary.first),
        "last_at": iso_time(summary.last),
        "days": round(days, 2),
        "nodes": summary.nodes,
        "fresh_for": format_duration(settings.negative.fresh_for),
        "max_age": format_duration(settings.negative.max_age),
        "timezone": settings.negative.expiry_timezone,
        "policies": {
            name: {figure: figures[name, figure] for figure in _FIGURES}
            | {f"{figure}_per_day": round(figures[name, figure] / days, 1) for figure in _FIGURES}
            for name in names
        },
    }


def show(report: Report) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(
        f"{report['lines']:,} lines from {report['first_at'][:16]}Z to {report['last_at'][:16]}Z, "
        f"on {report['nodes']} node{'s' * (report['nodes'] != 1)}\n"
    )
    console.print(_table(report))
    if report["skipped"]:
        reasons = (f"{n:,} {why.replace('_', ' ')}" for why, n in report["skipped"].items())
        console.print(f"\nSkipped: {', '.join(reasons)}")
    console.print(f"\nUnreadable lines: {report['unreadable']:,}")
    for example in report["unreadable_examples"]:
        console.print(plain("  {file}, line {line}: {problem}: {text}".format(**example)))


def _table(report: Report) -> Table:
    rechecks = f", rechecks to {report['max_age']}" * (report["max_age"] != report["fresh_for"])
    titles = {
        "none": "no cache",
        "window": f"window {report['fresh_for']}{rechecks}",
        "midnight_per_node": f"midnight per node ({report['timezone']})",
        "midnight_shared": f"midnight shared ({report['timezone']})",
    }
    table = Table("Policy", box=None, pad_edge=False)
    for heading in ("Origin requests a day", "Saved", "Stale answers a day"):
        table.add_column(heading, justify="right")
    uncached = report["policies"]["none"]["origin_requests"]
    for name, figures in report["policies"].items():
        table.add_row(
            titles[name],
            f"{figures['origin_requests_per_day']:,.0f}",
            f"{1 - figures['origin_requests'] / uncached:.0%}" if uncached else "-",
            f"{figures['stale_answers_per_day']:,.1f}",
        )
    return table


def _require_requests(summary: LogSummary) -> None:
    if summary.first <= summary.last:
        return
    cause = "the logs hold no requests"
    if summary.examples:
        file, line, problem, _ = summary.examples[0]
        cause = f"no request could be read ({file}, line {line}: {problem})"
    raise OperatorError(f"{cause}; name an nginx or Apache combined log, or the proxy's JSON log")
