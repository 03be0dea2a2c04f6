"""The `probe` commands, which run and follow the search for changed pages."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from rich.table import Table
from rich.text import Text
from typer import Argument, Option, Typer

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.admin.urls import Limit
from prerender_cli.display import AlignedRows, cell, facts, progress_bar, table, when
from prerender_core.errors import OperatorError
from prerender_core.wording import count, span
from protos import probe_pb2 as pb

probe = Typer(help="Look for changes at the origin.", no_args_is_help=True)

PASSES_SHOWN = 10
TEMPLATES_SHOWN = 20


@probe.command()
@admin_command
def run(
    admin: AdminClient,
    wait: Annotated[bool, Option("--wait", help="Show progress, and report at the end.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only report what has changed.")] = False,
    reseed: Annotated[
        bool, Option("--reseed", help="File changed URLs, but take no page out of service.")
    ] = False,
) -> None:
    """Probe every URL now. A scheduled pass waits for this one."""
    reports = admin.stream(admin.stub.RunProbe, pb.RunProbeRequest(dry_run=dry_run, reseed=reseed))
    if not (wait or dry_run):
        report = next(reports)
        admin.show(report, f"Started pass {report.id}. `prerender probe status` shows how it goes.")
        return
    report = _follow(reports)
    if report.state == "cancelled":
        raise OperatorError(f"pass {report.id} was cancelled; `prerender audit` says by whom")
    if report.state != "finished":
        raise OperatorError(f"pass {report.id} is suspended; it goes on once probe.enabled is true")
    failures = f"{report.errors:,} of {count(report.probed, 'check')} ended in an error"
    examples = ((each.key, each.outcome, each.reason) for each in report.examples)
    admin.show(
        report,
        _totals(report),
        table(["For example", "Outcome", "Because"], examples),
        "A dry run: nothing was changed." if dry_run else "",
        f"`prerender probe urls {report.id}` lists them all." if report.examples else "",
        failure=f"pass {report.id} failed: {failures}" if report.failed else "",
    )


@probe.command()
@admin_command
def cancel(
    admin: AdminClient,
    number: Annotated[
        int, Argument(metavar="[PASS]", min=0, max=2**31 - 1, help="By default, the running one.")
    ] = 0,
) -> None:
    """End a pass where it is. What it has acted on stays so."""
    report = admin.call(admin.stub.CancelProbe, pb.CancelProbeRequest(id=number))
    admin.show(report, f"Cancelled pass {report.id}, after {count(report.probed, 'URL')}.")


@probe.command()
@admin_command
def urls(
    admin: AdminClient,
    number: Annotated[int, Argument(metavar="PASS", min=1, max=2**31 - 1)],
    only: Annotated[
        str, Option(metavar="WHICH", help="Only changed, failed, unknown or mismatched.")
    ] = "",
    cause: Annotated[str, Option(metavar="NAME", help="Only unknown URLs with this cause.")] = "",
    limit: Limit = 50,
) -> None:
    """List the URLs that a pass found changed or could not check, and why."""
    request = pb.ListPassUrlsRequest(pass_id=number, only=only, cause=cause, locate=True)
    answer = admin.call_all(admin.stub.ListPassUrls, request, limit)
    rows = ((url.key, url.outcome, url.reason) for url in answer.urls)
    admin.show(
        answer,
        table(["URL", "Outcome", "Because"], rows) or f"Pass {number} lists no such URL.",
        answer.next_page_token and f"There are {answer.position.total:,}; raise --limit.",
    )


@probe.command()
@admin_command
def status(admin: AdminClient) -> None:
    """Show passes, requests by host, gaps in coverage, templates and the canary."""
    answer = admin.call(admin.stub.GetProbeStatus, pb.GetProbeStatusRequest())
    past = (
        (p.id, _kind(p), _state(p), when(p.started_at), p.probed, p.triggered, p.unknown, p.errors)
        for p in answer.passes[:PASSES_SHOWN]
    )
    deploys = ((it.route, it.template, when(it.noticed_at), it.outcome) for it in answer.deploys)
    hosts = ((it.host, it.requests_per_day, f"{it.rate_per_second:g}") for it in answer.hosts)
    gaps = ((it.cause, it.urls, it.coverage, it.description) for it in answer.gaps)
    templates = (
        (
            it.id,
            it.urls,
            "under way" if it.untried else it.experiments,
            it.hidden_fields,
            it.example,
        )
        for it in answer.templates[:TEMPLATES_SHOWN]
    )
    admin.show(
        answer,
        _health(answer),
        _totals(answer.running) if answer.HasField("running") else None,
        table(["Pass", "Kind", "State", "Started", "Probed", "Changed", "Unknown", "Errors"], past),
        table(["Host", "Requests in 24 hours", "Rate"], hosts),
        table(["Gap", "URLs", "Coverage", "Because"], gaps),
        table(["Template", "URLs", "Experiments", "Hidden fields", "For example"], templates),
        _canary(answer.canary),
        table(["New bundle on", "Template", "Noticed", "Outcome"], deploys),
    )


@probe.command()
@admin_command
def canary(admin: AdminClient) -> None:
    """Take the canary's sample now. It invalidates a route if most of its pages have changed."""
    answer = admin.call(admin.stub.RunCanary, pb.RunCanaryRequest(), long=True)
    admin.show(answer, _canary(answer.canary) or "No URL has anything to watch yet.")


def _follow(reports: Iterator[pb.ProbePass]) -> pb.ProbePass:
    """Draw a progress bar, and return the last report."""
    report = pb.ProbePass()
    with progress_bar() as bar:
        task = bar.add_task("Starting", total=None)
        for report in reports:
            done = f"{report.probed:,} probed, {report.triggered:,} changed"
            text = done if report.state == "running" else "Waiting for another pass"
            bar.update(
                task, total=report.last_row or None, completed=report.cursor, description=text
            )
    return report


def _health(answer: pb.ProbeStatus) -> Table:
    rate, needed = answer.current_rate_per_second, answer.needed_rate_per_second
    shown = f"{needed:,.0f}" if needed >= 10 else f"{needed:.2g}"
    slowed = ", slowed by the origin's errors" if rate < answer.rate_per_second else ""
    unprobed = f"{answer.longest_unprobed_key}, {when(answer.longest_unprobed_since)}"
    return facts(
        {
            "Mode": answer.mode if answer.enabled else cell("disabled", "yellow"),
            "Next pass": when(answer.next_pass_at),
            "Watched": count(answer.watched, "URL"),
            "Longest unprobed": unprobed if answer.longest_unprobed_key else None,
            "Rate": f"{rate:,g} a second{slowed}",
            "Rate needed": cell(f"{shown} a second", "yellow" if needed > rate else ""),
        }
    )


def _totals(report: pb.ProbePass) -> Table:
    is_running = report.state == "running"
    resumed = f"{when(report.resumed_at)}, from row {report.resumed_from_cursor:,}"
    causes = ", ".join(f"{urls:,} {cause}" for cause, urls in sorted(report.causes.items()))
    waited = report.slot_wait_seconds
    return facts(
        {
            "Pass": cell(
                f"{report.id} ({_kind(report)}), started {when(report.started_at)}", "bold"
            ),
            "Cursor": f"row {report.cursor:,} of {report.last_row:,}" if is_running else None,
            "Resumed": resumed if report.resumes else None,
            "Probed": report.probed,
            "Would act on" if report.dry_run else "Acted on": report.triggered,
            "Of those, soft": report.soft or None,
            "Errors": cell(report.errors, "red" if report.errors else ""),
            "Of those, actions": report.action_errors or None,
            "Unchanged": report.unchanged,
            "Unknown": cell(f"{report.unknown:,} ({causes})", "yellow") if report.unknown else None,
            "Unwatched": report.unwatched or None,
            "New baselines": report.seeded or None,
            "Still mismatched": report.mismatched or None,
            "Healed": report.healed or None,
            "Postponed": report.postponed or None,
            "Actions in flight": report.actions_in_flight if is_running else None,
            "Most in flight": report.most_actions_in_flight or None,
            "Waited for a slot": span(waited) if waited >= 1 else None,
        }
    )


def _state(report: pb.ProbePass) -> Text:
    return cell("failed", "red") if report.failed else cell(report.state)


def _kind(report: pb.ProbePass) -> str:
    terms = [report.started_by, "dry run" * report.dry_run, "reseed" * report.reseed]
    return ", ".join(filter(None, terms)) + ("" if report.scope == "all" else f" of {report.scope}")


def _canary(readings: Iterable[pb.CanaryReading]) -> AlignedRows | None:
    rows = (
        (
            r.route,
            r.rule or "learned",
            r.template,
            when(r.at),
            r.sampled,
            r.changed,
            f"{r.moved:,} of {r.compared:,}",
            r.errors,
            r.tripped,
        )
        for r in readings
    )
    headings = [
        "Canary",
        "Rule",
        "Template",
        "Taken",
        "Sampled",
        "Changed",
        "Since the last",
        "Errors",
        "Tripped",
    ]
    return table(headings, rows)
