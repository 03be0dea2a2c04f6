"""The admin commands whose answer is one sentence."""

import sys
import time
from datetime import datetime
from typing import Annotated

from google.protobuf.timestamp_pb2 import Timestamp
from typer import Argument, Option, confirm

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.options import Url
from prerender_cli.text import plain
from prerender_core.errors import OperatorError
from prerender_core.settings.values import parse_duration
from prerender_core.wording import count
from protos import admin_pb2 as pb

_NO_NEW_ANSWER = ("failed", "auth_failed", "held")


@admin_command
def render(
    admin: Admin,
    url: Url,
    device: Annotated[
        str, Option(metavar="NAME", help="A device that is not a default one, such as tablet.")
    ] = "",
) -> None:
    """Render a URL ahead of all other work, and wait for the outcome."""
    answer = admin.call(
        admin.stub.RenderNow, pb.RenderNowRequest(url=url, device=device), long=True
    )
    reason = answer.reason.removeprefix(f"{answer.outcome}: ")
    sentence = f"{answer.key}: {answer.outcome}" + (f" ({reason})" if reason else "")
    if answer.outcome in _NO_NEW_ANSWER:
        admin.show(answer, failure=f"{sentence}; see `prerender explain`")
    else:
        admin.show(answer, sentence)


@admin_command
def revalidate(admin: Admin, url: Url) -> None:
    """End a URL's freshness and file it for rendering. Its pages are served meanwhile."""
    answer = admin.call(admin.stub.Revalidate, pb.RevalidateRequest(url=url))
    admin.show(answer, f"Filed {answer.key}, and made {count(answer.pages, 'page')} stale.")


@admin_command
def purge(
    admin: Admin,
    url: Url,
    prefix: Annotated[bool, Option("--prefix", help="Every URL that starts with this.")] = False,
    yes: Annotated[bool, Option("--yes", help="On a terminal, do not ask first.")] = False,
) -> None:
    """Delete a URL's pages and remembered 404, and file it for rendering."""
    if prefix and not (yes or admin.as_json) and sys.stdin.isatty():
        confirm(f"Delete every page under {plain(url)}? That cannot be undone.", abort=True)
    answer = admin.call(admin.stub.Purge, pb.PurgeRequest(url=url, prefix=prefix), long=prefix)
    scope = f"{count(answer.urls, 'URL')} under {answer.key}" if prefix else answer.key
    admin.show(answer, f"Deleted {count(answer.pages, 'page')} of {scope}.")


@admin_command
def pause(admin: Admin) -> None:
    """Stop rendering, until `resume`. Pages are still served, and a restart does not end it."""
    admin.show(admin.call(admin.stub.Pause, pb.PauseRequest()), "Rendering is paused.")


@admin_command
def resume(admin: Admin) -> None:
    """Start rendering again."""
    admin.show(admin.call(admin.stub.Resume, pb.ResumeRequest()), "Rendering has resumed.")


@admin_command
def backfill(
    admin: Admin,
    route: Annotated[str, Option(metavar="NAME", help="Only this route.")] = "",
    limit: Annotated[
        int | None, Option(metavar="N", min=1, max=1_000_000_000, help="At most this many URLs.")
    ] = None,
    retired: Annotated[
        bool, Option("--retired", help="Also listed URLs that were retired unrendered.")
    ] = False,
) -> None:
    """Render the URLs that an age gate or a cap held back, those nearest deletion first."""
    request = pb.BackfillRequest(route=route, limit=limit or 0, retired=retired)
    answer = admin.call(admin.stub.Backfill, request, long=True)
    admin.show(answer, f"Filed {count(answer.filed, 'URL')} for rendering.")


@admin_command
def release(admin: Admin, route: Annotated[str, Argument(help="The route's name.")]) -> None:
    """End the guard's hold on a route."""
    answer = admin.call(admin.stub.ReleaseRoute, pb.ReleaseRouteRequest(route=route))
    admin.show(answer, f"Released {route}." if answer.released else f"{route} was not held.")


@admin_command
def rollback(
    admin: Admin,
    url: Annotated[str, Argument(help="A URL, or a path of the first site.")] = "",
    route: Annotated[str, Option(metavar="NAME", help="A whole route. Needs --since.")] = "",
    since: Annotated[
        str,
        Option(metavar="TIME", help="Only pages changed since then: 2h, or 2027-01-15T08:00Z."),
    ] = "",
) -> None:
    """Put previous snapshots back. A page that is known to be wrong stays wrong."""
    if bool(url) == bool(route) or (route and not since):
        raise OperatorError("give either a URL, or --route NAME with --since TIME")
    moment = parse_moment(since, time.time()) if since else None
    request = (
        pb.RollbackRequest(url=url, since=moment)
        if url
        else pb.RollbackRequest(route=route, since=moment)
    )
    answer = admin.call(admin.stub.Rollback, request, long=True)
    left = f" {count(answer.skipped, 'page')} had none from before then." if answer.skipped else ""
    done = f"Put back {count(answer.pages, 'previous snapshot')}."
    admin.show(answer, (done if answer.pages else "No previous snapshot can be put back.") + left)


def parse_moment(text: str, now: float) -> Timestamp:
    """A duration means that long ago. A time with no zone is this machine's local time."""
    try:
        seconds = now - parse_duration(text)
    except ValueError:
        try:
            seconds = datetime.fromisoformat(text).timestamp()
        except (ValueError, OverflowError):
            raise OperatorError(
                f"{text!r} is not a time; write it like 2h or 2027-01-15T08:00Z"
            ) from None
    moment = Timestamp()
    moment.FromMilliseconds(int(max(seconds, 0) * 1000))
    return moment
