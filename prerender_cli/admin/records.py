"""`prerender search`, `history` and `audit`."""

from typing import Annotated

from rich.text import Text
from typer import Argument, Option

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import cell, table, when
from prerender_cli.options import Url
from protos import operations_pb2 as pb

Limit = Annotated[int, Option(metavar="N", min=1, max=100_000, help="At most this many.")]

_MORE = "There are more; raise --limit."


@admin_command
def search(
    admin: Admin,
    query: Annotated[str, Argument(help="The start of a URL or a path, or any text in one.")] = "",
    state: Annotated[str, Option(metavar="NAME", help="Only this state, such as retrying.")] = "",
    route: Annotated[str, Option(metavar="NAME", help="Only this route.")] = "",
    changed: Annotated[bool, Option("--changed", help="Only those marked changed.")] = False,
    limit: Limit = 50,
) -> None:
    """Find known URLs."""
    request = pb.SearchUrlsRequest(query=query, state=state, route=route, changed=changed)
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
def history(admin: Admin, url: Url) -> None:
    """What has lately happened to a URL."""
    answer = admin.call(admin.stub.GetUrlHistory, pb.GetUrlHistoryRequest(url=url))
    rows = ((when(it.at), it.event, it.reason) for it in answer.events)
    admin.show(answer, table(["When", "Event", ""], rows) or f"{answer.key} is not a known URL.")


@admin_command
def audit(admin: Admin, limit: Limit = 20) -> None:
    """Who changed what, newest first."""
    answer = admin.call_all(admin.stub.ListChanges, pb.ListChangesRequest(), limit)
    rows = ((when(it.at), it.by, it.client, it.method, _as_it_ended(it)) for it in answer.changes)
    found = table(["When", "By", "From", "Call", ""], rows)
    admin.show(answer, found or "Nothing has been changed.", answer.next_page_token and _MORE)


def _as_it_ended(change: pb.Change) -> Text:
    if change.outcome == "ok":
        return cell(change.request)
    return cell(f"{change.request} failed: {change.outcome}".lstrip(), "yellow")
