"""The `sitemap` commands, which add, read, remove and export sitemaps."""

from collections.abc import Iterator
from typing import Annotated

from rich.filesize import decimal
from rich.table import Table
from typer import Argument, Option, Typer

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.admin.exports import export_sitemap
from prerender_cli.display import cell, facts, progress_bar, table, when
from prerender_core.wording import count, span
from protos import admin_pb2 as pb

sitemap = Typer(help="Follow sitemaps, or export one.", no_args_is_help=True)

Wait = Annotated[bool, Option("--wait", help="Show progress, and report when it has been read.")]


@sitemap.command()
@admin_command
def add(
    admin: AdminClient,
    url: Annotated[str, Argument(help="A sitemap, or a site whose robots.txt names some.")],
    wait: Wait = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what would be added, and what it would cost.")
    ] = False,
) -> None:
    """Follow a sitemap, and read it now."""
    walk = admin.stream(admin.stub.AddSitemap, pb.AddSitemapRequest(url=url, dry_run=dry_run))
    if wait or dry_run:
        _report(admin, _follow(walk), "A dry run: nothing was changed." if dry_run else "")
    elif (first := next(walk)).done and first.failed:
        _report(admin, first)
    else:
        admin.show(first, f"Following {url}. `prerender sitemap list` shows how it went.")


@sitemap.command()
@admin_command
def refresh(
    admin: AdminClient,
    url: Annotated[str, Argument(help="One followed sitemap. Without one, all of them.")] = "",
    confirm: Annotated[
        bool, Option("--confirm", help="Accept that a held sitemap has lost half its URLs.")
    ] = False,
) -> None:
    """Read followed sitemaps again now, and wait for the report."""
    request = pb.RefreshSitemapsRequest(url=url, confirm=confirm)
    _report(admin, _follow(admin.stream(admin.stub.RefreshSitemaps, request)))


@sitemap.command("list")
@admin_command
def list_sitemaps(admin: AdminClient) -> None:
    """List the followed sitemaps, and how each was last read."""
    answer = admin.call_all(admin.stub.ListSitemaps, pb.ListSitemapsRequest())
    rows = (
        (
            each.url,
            each.urls,
            each.last_walk.failed,
            each.last_walk.departures_held,
            when(each.refreshed_at) or "not yet",
            when(each.next_refresh_at),
        )
        for each in answer.sitemaps
    )
    admin.show(
        answer,
        table(["Sitemap", "URLs", "Failed files", "Departures held", "Read", "Next"], rows)
        or "No sitemap is followed. Add one with `prerender sitemap add URL`.",
        table(["Errors"], ([error] for s in answer.sitemaps for error in s.last_walk.errors)),
    )


@sitemap.command()
@admin_command
def remove(
    admin: AdminClient,
    url: Annotated[str, Argument(help="A followed sitemap.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would happen.")] = False,
) -> None:
    """Stop following a sitemap. Its URLs stay for at least retention.unvisited_for."""
    request = pb.RemoveSitemapRequest(url=url, preview=dry_run)
    answer = admin.call(admin.stub.RemoveSitemap, request, long=True)
    done = "Removing it would unlist" if dry_run else "Stopped following it, which unlisted"
    later = f" Those that no crawler asks for are retired {when(answer.retire_at)}."
    admin.show(answer, f"{done} {count(answer.departed, 'URL')}.{later if answer.departed else ''}")


sitemap.command("export")(export_sitemap)


def _follow(walk: Iterator[pb.SitemapProgress]) -> pb.SitemapProgress:
    """Draw a progress bar, and return the sum of every sitemap's last report."""
    latest = {}
    with progress_bar() as bar:
        task = bar.add_task("Fetching", total=None)
        for report in walk:
            latest[report.url] = report
            files = f"{report.files_read:,} of {count(report.files_found, 'file')}"
            bar.update(
                task,
                total=report.files_found or None,
                completed=report.files_read,
                description=f"{files}, {count(report.listed, 'URL')}",
            )
    return _sum_of(list(latest.values()))


def _sum_of(reports: list[pb.SitemapProgress]) -> pb.SitemapProgress:
    if len(reports) == 1:
        return reports[0]
    total = pb.SitemapProgress(done=True)
    for report in reports:
        total.errors.extend(report.errors)
        for why, urls in report.skipped.items():
            total.skipped[why] += urls
        for field, value in report.ListFields():
            if type(value) is int:
                setattr(total, field.name, getattr(total, field.name) + value)
    return total


def _report(admin: AdminClient, report: pb.SitemapProgress, note: str = "") -> None:
    unread = f"{count(report.failed, 'sitemap file')} could not be read; fix that, then try again"
    admin.show(
        report,
        _totals(report),
        table(["Errors"], ([error] for error in report.errors)),
        note,
        failure=unread if report.failed else "",
    )


def _totals(report: pb.SitemapProgress) -> Table:
    cost = report.cost
    estimate = (
        f"{count(cost.renders, 'render')}, {span(cost.seconds)}, {decimal(int(cost.disk_bytes))}"
    )
    deferred = f"{report.deferred:,}, behind sitemaps.max_admissions or a full disk"
    held = f"{report.departures_held:,}; accept them with `prerender sitemap refresh --confirm`"
    return facts(
        {
            "Files read": report.files_read,
            "URLs listed": report.listed,
            "New": report.added,
            "Updated": report.updated or None,
            "Born too old": report.born_too_old or None,
            "Deferred": cell(deferred, "yellow") if report.deferred else None,
            "Departed": report.departed or None,
            "Departures held": cell(held, "yellow") if report.departures_held else None,
            "Skipped": ", ".join(f"{n:,} {why}" for why, n in sorted(report.skipped.items()) if n),
            "Cost": estimate if report.HasField("cost") else None,
        }
    )
