"""The commands that look up URLs, their snapshots and what has been done to them."""

import sys
from collections.abc import Sequence
from typing import Annotated

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.admin.exports import AsCsv, print_csv
from prerender_cli.display import cell, facts, plain, print_document, table, when
from prerender_cli.options import Url
from prerender_core.documents import as_document
from prerender_core.errors import OperatorError
from prerender_core.wording import count, span
from protos import admin_pb2 as pb
from protos import operations_pb2, probe_pb2

Device = Annotated[str, Option(metavar="NAME", help="Without one, the first default device.")]

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

Limit = Annotated[int, Option(metavar="N", min=1, max=100_000, help="At most this many.")]

FIELDS_SHOWN = 12
_TREATMENTS = {
    "repeated": "repeats it",
    "by_render": "cannot vouch for it",
    "left_out": "leaves it out",
}

_MORE = "There are more; raise --limit."


@admin_command
def explain(
    admin: AdminClient,
    url: Url,
    crawler: Annotated[str, Option(metavar="WHO", help="A name, or a User-Agent.")] = "googlebot",
) -> None:
    """Show a URL's state and pages, and the reasons for them."""
    answer = admin.call(admin.stub.Explain, pb.ExplainRequest(url=url, crawler=crawler))
    verdicts = (
        (each.device, each.status, "; ".join(f"{h.name}: {h.value}" for h in each.headers))
        for each in answer.verdicts
    )
    admin.show(
        answer,
        _schedule(answer),
        table(
            ["On", f"{plain(answer.crawler)} would get"],
            ((it.device, it.detail) for it in answer.prospects),
        ),
        table(
            ["Last asked by", "When", "Got"],
            ((it.crawler, when(it.fetched_at), f"{it.status} {it.got}") for it in answer.fetches),
        ),
        *map(_page, answer.pages),
        *map(_input, answer.watching.requests),
        table(["Declared by script for", "Status", "Headers"], verdicts),
    )


def _schedule(answer: pb.Explanation) -> Table:
    is_withheld = any(page.freshness == "changed" for page in answer.pages)
    effect = "so its pages are not served" if is_withheld else "and waits for a render"
    changed = cell(f"{when(answer.changed_at)}, {effect}", "red")
    crawled = when(answer.last_visit_at)
    gap = answer.watching.gap.description and f", because {answer.watching.gap.description}"
    is_scheduled = answer.HasField("first_seen_at")
    return facts(
        {
            "URL": cell(answer.key, "bold"),
            "State": answer.state,
            "Because": answer.reason,
            "Changed": changed if answer.changed else None,
            "Route": answer.route,
            "Listed": answer.listed if is_scheduled else None,
            "Last modified": when(answer.lastmod),
            "Due": when(answer.due_at),
            "Rendered every": span(answer.cadence_seconds) if answer.cadence_seconds else None,
            "Last result": answer.outcome,
            "Strikes": answer.strikes or None,
            "Probe": f"{answer.watching.mode} {answer.watching.rule}".strip(),
            "Coverage": f"{answer.coverage}{gap}" if is_scheduled else None,
            "Template": answer.template,
            "Last checked": when(answer.checked_at),
            "Patching": answer.patching,
            "Mismatch": answer.watching.mismatch,
            "First seen": when(answer.first_seen_at),
            "Last crawled": crawled and f"{crawled} (noted hourly)",
            "Retires": when(answer.retires_at),
        }
    )


def _input(made: probe_pb2.WatchedRequest) -> Table:
    shared = ", and pages share its answer" * made.shared
    return facts(
        {
            "Input": cell(f"{made.method} {made.url}", "bold"),
            "A check": f"{_TREATMENTS[made.treatment]}, because {made.reason}{shared}",
            "Renews": ", ".join(made.carries),
            "Watched": _field_names(made.watched, made.fields - made.noise_fields),
            "Not watched": _field_names(made.unwatched, made.noise_fields),
        }
    )


def _field_names(names: Sequence[str], total: int) -> str:
    shown = names[:FIELDS_SHOWN]
    if not shown:
        return count(total, "field") if total else ""
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _page(page: pb.PageSummary) -> Table:
    offers = (f"{o.price} {o.currency} {o.availability}".strip() for o in page.facts.offers)
    return facts(
        {
            "Page": cell(f"{page.device}, {page.freshness}", "bold"),
            "Rendered": when(page.rendered_at),
            "Content changed": when(page.modified_at),
            "Freshness ends": when(page.fresh_until),
            "Size": f"{decimal(page.size)}, {page.facts.words:,} words",
            "Title": page.facts.title,
            "Canonical": page.facts.canonical,
            "Robots": page.facts.robots,
            "Offers": "; ".join(offers),
            "Previous": "kept; see `prerender diff`" if page.has_previous else None,
        }
    )


@admin_command
def snapshot(
    admin: AdminClient,
    url: Url,
    device: Device = "",
    previous: Annotated[bool, Option("--previous", help="The one before it.")] = False,
) -> None:
    """Print a URL's stored HTML."""
    answer = admin.call(admin.stub.GetSnapshot, pb.GetSnapshotRequest(url=url, device=device))
    if admin.as_json:
        admin.show(answer)
        return
    html = _previous(answer) if previous else answer.html
    if sys.stdout.isatty():
        print(plain(html, keep="\n\t"))
    else:  # a file gets exactly what a crawler gets
        sys.stdout.buffer.write(html.encode())


@admin_command
def diff(admin: AdminClient, url: Url, device: Device = "") -> None:
    """Show what changed between a URL's previous snapshot and its current one."""
    request = pb.GetSnapshotChangesRequest(url=url, device=device)
    answer = admin.call(admin.stub.GetSnapshotChanges, request)
    lines = ["--- previous", "+++ current", *answer.html.lines] if answer.html.lines else []
    if admin.as_json:
        print_document(as_document(answer) | {"diff": "\n".join(lines)})
        return
    console = Console(soft_wrap=True)
    for fact in answer.facts:
        console.print(Text(plain(f"{fact.name}: {fact.before or '-'} → {fact.after or '-'}")))
    for line in lines:
        console.print(Text(plain(line, keep="\t"), _COLOURS.get(line[0], "")))


def _previous(answer: pb.GetSnapshotResponse) -> str:
    if not answer.previous_html:
        raise OperatorError(
            f"{answer.key} has no previous snapshot; one is kept when a render differs"
        )
    return answer.previous_html


@admin_command
def search(
    admin: AdminClient,
    query: Annotated[str, Argument(help="The start of a URL or a path, or any text in one.")] = "",
    state: Annotated[str, Option(metavar="NAME", help="Only this state, such as retrying.")] = "",
    route: Annotated[str, Option(metavar="NAME", help="Only this route.")] = "",
    changed: Annotated[bool, Option("--changed", help="Only those marked changed.")] = False,
    patched: Annotated[bool, Option("--patched", help="Only those served from a patch.")] = False,
    unserved: Annotated[
        bool, Option("--unserved", help="Only those with no page to serve.")
    ] = False,
    due: Annotated[bool, Option("--due", help="Only those that wait for a renderer.")] = False,
    invalidation: Annotated[str, Option(metavar="SCOPE", help="Only those that it covers.")] = "",
    sitemap: Annotated[str, Option(metavar="URL", help="Only those that it lists.")] = "",
    coverage: Annotated[
        str, Option(metavar="NAME", help="Only full, by_render or none; or one cause of a gap.")
    ] = "",
    template: Annotated[str, Option(metavar="ID", help="Only this template's pages.")] = "",
    limit: Limit = 50,
    as_csv: AsCsv = False,
) -> None:
    """Find known URLs."""
    request = operations_pb2.SearchUrlsRequest(
        query=query,
        state=state,
        route=route,
        changed=changed,
        patched=patched,
        unserved=unserved,
        due=due,
        invalidation=invalidation,
        sitemap=sitemap,
        coverage=coverage,
        template=template,
    )
    if as_csv:
        print_csv(admin, pb.ExportCsvRequest(urls=request))
        return
    answer = admin.call_all(admin.stub.SearchUrls, request, limit)
    rows = (
        (
            it.key,
            cell(f"{it.state}, changed", "yellow") if it.changed else it.state,
            it.route,
            when(it.rendered_at),
            when(it.due_at),
            it.reason,
        )
        for it in answer.urls
    )
    found = table(["URL", "State", "Route", "Rendered", "Due", ""], rows)
    admin.show(answer, found or "No known URL matches.", answer.next_page_token and _MORE)


@admin_command
def history(admin: AdminClient, url: Url) -> None:
    """Show what has lately happened to a URL."""
    answer = admin.call(admin.stub.GetUrlHistory, operations_pb2.GetUrlHistoryRequest(url=url))
    rows = ((when(it.at), it.event, it.reason) for it in answer.events)
    admin.show(answer, table(["When", "Event", ""], rows) or f"{answer.key} is not a known URL.")


@admin_command
def audit(admin: AdminClient, limit: Limit = 20) -> None:
    """List who changed what, newest first."""
    answer = admin.call_all(admin.stub.ListChanges, operations_pb2.ListChangesRequest(), limit)
    rows = ((when(it.at), it.by, it.client, it.method, _as_it_ended(it)) for it in answer.changes)
    found = table(["When", "By", "From", "Call", ""], rows)
    admin.show(answer, found or "Nothing has been changed.", answer.next_page_token and _MORE)


def _as_it_ended(change: operations_pb2.Change) -> Text:
    if change.outcome == "ok":
        return cell(change.request)
    return cell(f"{change.request} failed: {change.outcome}".lstrip(), "yellow")
