"""The commands that say what is wrong with a site and what crawlers have seen, and crawl it."""

from collections.abc import Iterator
from typing import Annotated

from rich.console import Group, RenderableType
from rich.text import Text
from typer import Argument, Option

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.admin.exports import AsCsv, print_csv
from prerender_cli.admin.urls import Limit
from prerender_cli.display import cell, facts, progress_bar, table, when
from prerender_core.errors import OperatorError
from prerender_core.wording import count
from protos import site_pb2 as pb

Refresh = Annotated[
    bool, Option("--refresh", help="Analyse a large site now, in place of the last analysis.")
]

GROUPS_SHOWN = 3
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "notice": "bold"}
_MORE = "There are more; raise --limit, or use --csv."
_SKIPPED = {
    "max_depth": "raise --depth",
    "max_pages": "raise --max-pages",
    "discovery_budget": "raise discovery.budget",
    "disk_full": "raise retention.disk_limit",
    "private_link": "see a route's private_links",
}


@admin_command
def report(
    admin: AdminClient,
    kind: Annotated[str, Argument(help="List the URLs of one kind, such as broken_link.")] = "",
    since: Annotated[
        str, Option(metavar="WHEN", help="What is new: since a duration ago, or since `deploy`.")
    ] = "",
    cause: Annotated[str, Option(metavar="TEXT", help="List only URLs with this cause.")] = "",
    template: Annotated[str, Option(metavar="ID", help="List only URLs of this template.")] = "",
    limit: Limit = 50,
    as_csv: AsCsv = False,
    refresh: Refresh = False,
) -> None:
    """Show what is wrong with the site, as crawlers see it."""
    asked = pb.GetSiteReportRequest(since=since, refresh=refresh)
    summary = admin.call(admin.stub.GetSiteReport, asked, long=True)
    if not summary.HasField("analysed_at"):
        asked.refresh = True
        summary = admin.call(admin.stub.GetSiteReport, asked, long=True)
    listing = pb.ListFindingsRequest(kind=kind, since=since, cause=cause, template=template)
    if as_csv:
        print_csv(admin, pb.ExportCsvRequest(findings=listing))
    elif kind or cause or template:
        _list_findings(admin, listing, summary, limit)
    else:
        shown = [it for it in summary.findings if it.new_urls or not since]
        hint = "`prerender report KIND` lists the URLs." if shown else _why_nothing(summary)
        admin.show(summary, *map(_finding, shown), _basis(summary), hint)


def _why_nothing(summary: pb.SiteReport) -> str:
    if summary.findings:
        return "Nothing new was found."
    if summary.pages:
        return "No fault was found."
    return "There is no page to judge yet; add a sitemap, or run `prerender crawl /`."


def _list_findings(
    admin: AdminClient, listing: pb.ListFindingsRequest, summary: pb.SiteReport, limit: int
) -> None:
    answer = admin.call_all(admin.stub.ListFindings, listing, limit)
    rows = (
        (it.url, when(it.since), "; ".join(filter(None, (*it.causes, it.detail))))
        for it in answer.findings
    )
    admin.show(
        answer,
        *(f"{it.title}. {it.advice}" for it in summary.findings if it.kind == listing.kind),
        table(["URL", "Since", ""], rows) or "No URL has that finding.",
        answer.next_page_token and _MORE,
    )


def _finding(finding: pb.SiteFinding) -> RenderableType:
    new = f", {finding.new_urls:,} new" if finding.new_urls else ""
    heading = Text.assemble(
        cell(finding.kind, _SEVERITY_STYLES.get(finding.severity, "")),
        cell(f"  {count(finding.urls, 'URL')}{new}: {finding.title}"),
    )
    lines = [
        *(f"{count(it.urls, 'URL')}: {it.name}" for it in finding.causes[:GROUPS_SHOWN]),
        *(
            f"{it.urls:,} in template {it.name}, such as {it.example}"
            for it in finding.templates[:GROUPS_SHOWN]
        ),
        *(() if finding.templates else finding.examples[:GROUPS_SHOWN]),
    ]
    advice = cell(f"  {finding.advice}", "dim")
    return Group(heading, *(cell(f"  {line}") for line in lines), advice)


def _basis(summary: pb.SiteReport) -> RenderableType:
    without = summary.pages_without_details
    return facts(
        {
            "Analysed": f"{count(summary.pages, 'page')}, {when(summary.analysed_at)}",
            "New means since": when(summary.new_since),
            "Last deploy": when(summary.last_deploy_at),
            "Not rendered yet": count(summary.unrendered, "URL") if summary.unrendered else None,
            "Partly judged": f"{count(without, 'page')}, whose links, description and errors"
            " are not known until the next render"
            if without
            else None,
            "Links not checked": f"{count(summary.unchecked_links, 'linked URL')} that we have"
            " never rendered; `prerender crawl /` renders those that it may follow"
            if summary.unchecked_links
            else None,
            "Orphans": "not judged while pages wait for a render, since they may hold the links"
            if summary.orphans_withheld
            else None,
        }
    )


@admin_command
def crawlers(
    admin: AdminClient,
    name: Annotated[
        str, Argument(help="List the listed pages as this crawler has seen them.")
    ] = "",
    only: Annotated[
        str, Option(metavar="WHICH", help="Only fetched, never_fetched or changed_since.")
    ] = "",
    limit: Limit = 50,
    as_csv: AsCsv = False,
    refresh: Refresh = False,
) -> None:
    """Show what each crawler has fetched in the last 30 days."""
    listing = pb.ListFetchesRequest(crawler=name, only=only)
    if as_csv:
        print_csv(admin, pb.ExportCsvRequest(fetches=listing))
    elif name or only:
        _list_fetches(admin, listing, limit)
    else:
        asked = pb.ListCrawlersRequest(refresh=refresh)
        answer = admin.call(admin.stub.ListCrawlers, asked, long=True)
        if not answer.HasField("analysed_at"):
            asked.refresh = True
            answer = admin.call(admin.stub.ListCrawlers, asked, long=True)
        admin.show(answer, *_activity(answer))


def _activity(answer: pb.ListCrawlersResponse) -> Iterator[RenderableType | None]:
    requests = (
        (it.name, it.requests, it.hits, it.misses, it.dead, it.redirects, it.errors, it.junk)
        for it in answer.crawlers
        if it.requests
    )
    headings = ["Crawler", "Requests", "Hits", "Misses", "Dead", "Redirects", "Errors", "Junk"]
    yield table(headings, requests) or "No crawler has asked for a page in the last 30 days."
    tracked = ((it.name, it.coverage) for it in answer.crawlers if it.HasField("coverage"))
    coverage = (
        (name, seen.fetched, f"{seen.share:.1%}", seen.never_fetched, seen.changed_since)
        for name, seen in tracked
        if answer.listed
    )
    yield table(["Crawler", "Pages fetched", "Share", "Never fetched", "Changed since"], coverage)
    yield facts(
        {
            "Listed pages": f"{answer.listed:,}, counted {when(answer.analysed_at)}",
            "Recording began": when(answer.recorded_since),
        }
    )


def _list_fetches(admin: AdminClient, listing: pb.ListFetchesRequest, limit: int) -> None:
    answer = pb.ListFetchesResponse()
    while len(answer.fetches) < limit:
        listing.page_size = limit - len(answer.fetches)
        page = admin.call(admin.stub.ListFetches, listing)
        answer.fetches.extend(page.fetches)
        answer.next_page_token = listing.page_token = page.next_page_token
        if not page.next_page_token:
            break
    rows = (
        (
            it.url,
            when(it.fetched_at) or "never",
            f"{it.status} {it.got}" if it.got else "",
            when(it.content_changed_at),
        )
        for it in answer.fetches
    )
    found = table(["URL", "Fetched", "Got", "Content changed"], rows)
    admin.show(answer, found or "No listed page matches.", answer.next_page_token and _MORE)


@admin_command
def crawl(
    admin: AdminClient,
    url: Annotated[str, Argument(help="The first page. Without one, list the crawls.")] = "",
    wait: Annotated[bool, Option("--wait", help="Show progress, and report at the end.")] = False,
    follow: Annotated[
        bool, Option("--follow", help="Keep on, and follow the new links of later renders.")
    ] = False,
    depth: Annotated[
        int, Option(metavar="N", min=0, max=100_000, help="The most links from the first page.")
    ] = 100,
    max_pages: Annotated[
        int, Option(metavar="N", min=1, max=100_000_000, help="The most URLs to reach.")
    ] = 100_000,
    remove: Annotated[
        bool, Option("--remove", help="Stop this crawl, and unlist the pages that it keeps.")
    ] = False,
) -> None:
    """Find a site's pages by following the links of its rendered pages."""
    if not url:
        if wait or follow or remove:
            raise OperatorError("name the crawl's first page, as in `prerender crawl /`")
        _list_crawls(admin)
    elif remove:
        answer = admin.call(admin.stub.RemoveCrawl, pb.RemoveCrawlRequest(url=url), long=True)
        admin.show(answer, f"Removed the crawl, which unlisted {count(answer.unlisted, 'page')}.")
    else:
        asked = pb.CrawlRequest(url=url, follow=follow, max_depth=depth, max_pages=max_pages)
        reports = admin.stream(admin.stub.Crawl, asked)
        if wait:
            _show_crawl(admin, _wait_for(reports))
        else:
            first = next(reports)
            started = f"Crawling from {first.url}. `prerender crawl` shows how it goes."
            admin.show(first, started, first.problem)


def _wait_for(reports: Iterator[pb.CrawlProgress]) -> pb.CrawlProgress:
    with progress_bar() as bar:
        task = bar.add_task("Crawling", total=None)
        for progress in reports:
            read = progress.found - progress.waiting
            description = progress.problem or f"{read:,} of {count(progress.found, 'URL')} read"
            bar.update(task, total=progress.found, completed=read, description=description)
    return progress


def _show_crawl(admin: AdminClient, progress: pb.CrawlProgress) -> None:
    skipped = ", ".join(
        f"{links:,} {why}" + (f" ({_SKIPPED[why]})" if why in _SKIPPED else "")
        for why, links in sorted(progress.skipped.items())
    )
    failed = f"{progress.failed:,}; see `prerender report render_failing`"
    totals = {
        "URLs found": progress.found,
        "New": progress.added,
        "Failed": cell(failed, "yellow") if progress.failed else None,
        "Links not followed": skipped,
    }
    admin.show(progress, facts(totals), "New links will be followed." if progress.follow else "")
    if progress.problem:
        raise OperatorError(progress.problem)


def _list_crawls(admin: AdminClient) -> None:
    answer = admin.call(admin.stub.ListCrawls, pb.ListCrawlsRequest())
    rows = (
        (it.url, it.found, it.waiting, it.follow, when(it.finished_at) or "not yet", it.problem)
        for it in answer.crawls
    )
    found = table(["First page", "Found", "Waiting", "Follows", "Finished", ""], rows)
    admin.show(answer, found or "There is no crawl. Start one with `prerender crawl URL`.")
