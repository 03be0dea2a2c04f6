"""The commands that change what is served or rendered."""

import sys
import time
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Annotated

from google.protobuf.timestamp_pb2 import Timestamp
from typer import Argument, Option, confirm

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.display import display, facts, plain, progress_bar, table, when
from prerender_cli.options import Url
from prerender_core.errors import OperatorError
from prerender_core.settings.values import parse_duration
from prerender_core.url_lists import MAX_BYTES, parse_url_list
from prerender_core.wording import count
from protos import admin_pb2 as pb
from protos import probe_pb2

_NO_NEW_ANSWER = ("failed", "auth_failed", "held")

URLS_PER_CALL = 2000
ERRORS_SHOWN = 20


@admin_command
def render(
    admin: AdminClient,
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
def revalidate(admin: AdminClient, url: Url) -> None:
    """End a URL's freshness and file it for rendering. Its pages are served meanwhile."""
    answer = admin.call(admin.stub.Revalidate, pb.RevalidateRequest(url=url))
    admin.show(answer, f"Filed {answer.key}, and made {count(answer.pages, 'page')} stale.")


@admin_command
def purge(
    admin: AdminClient,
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
def pause(admin: AdminClient) -> None:
    """Stop rendering, until `resume`. Pages are still served, and a restart does not end it."""
    admin.show(admin.call(admin.stub.Pause, pb.PauseRequest()), "Rendering is paused.")


@admin_command
def resume(admin: AdminClient) -> None:
    """Start rendering again."""
    admin.show(admin.call(admin.stub.Resume, pb.ResumeRequest()), "Rendering has resumed.")


@admin_command
def backfill(
    admin: AdminClient,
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
def release(admin: AdminClient, route: Annotated[str, Argument(help="The route's name.")]) -> None:
    """End the guard's hold on a route, or on a site given by its URL."""
    answer = admin.call(admin.stub.ReleaseRoute, pb.ReleaseRouteRequest(route=route))
    admin.show(answer, f"Released {route}." if answer.released else f"{route} was not held.")


@admin_command
def rollback(
    admin: AdminClient,
    url: Annotated[str, Argument(help="A URL, or a path of the first site.")] = "",
    route: Annotated[str, Option(metavar="NAME", help="A whole route. Needs --since.")] = "",
    since: Annotated[
        str,
        Option(metavar="TIME", help="Only pages changed since then: 2h, or 2027-01-15T08:00Z."),
    ] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be put back.")] = False,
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
    request.preview = dry_run
    answer = admin.call(admin.stub.Rollback, request, long=True)
    left = f" {count(answer.skipped, 'page')} had none from before then." if answer.skipped else ""
    done = f"{'Would put' if dry_run else 'Put'} back {count(answer.pages, 'previous snapshot')}."
    if answer.unserved:
        done += f" Not served, as known to be wrong or invalidated: {answer.unserved:,}."
    rows = ((p.device, when(p.rendered_at), p.freshness, p.facts.title) for p in answer.restored)
    admin.show(
        answer,
        (done if answer.pages else "No previous snapshot can be put back.") + left,
        table(["Device", "Rendered", "Freshness", "Title"], rows),
    )


def parse_moment(text: str, now: float) -> Timestamp:
    """Read a duration as that long ago, and a time without a zone as local time."""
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


@admin_command
def changed(
    admin: AdminClient,
    urls: Annotated[list[str] | None, Argument(help="URLs, or paths of the first site.")] = None,
    source: Annotated[
        str, Option("--from", metavar="FILE", help="A list of up to a million, or - for stdin.")
    ] = "",
) -> None:
    """Say that pages have changed. They are not served until they have been rendered again."""
    if not (urls or source):
        raise OperatorError("name the URLs, or a list of them with --from FILE")
    listed = [*(urls or ()), *(parse_url_list(_read(source)) if source else ())]
    total = probe_pb2.ReportChangedResponse()
    with progress_bar() as bar:
        for batch in bar.track(list(batched(listed, URLS_PER_CALL)), description="Marking"):
            text = [url.encode(errors="replace").decode() for url in batch]
            request = probe_pb2.ReportChangedRequest(urls=text)
            part = admin.call(admin.stub.ReportChanged, request, long=True)
            total.marked += part.marked
            total.unknown += part.unknown
            total.invalid += part.invalid
            total.errors.extend(part.errors[: ERRORS_SHOWN - len(total.errors)])
    refused = f"left out {count(total.invalid, 'line')} naming no page of ours; correct the list"
    admin.show(
        total,
        facts({"Marked changed": total.marked, "Not in the schedule": total.unknown or None}),
        table(["Left out"], ([error] for error in total.errors)),
        failure=refused if total.invalid else "",
    )


def _read(source: str) -> bytes:
    if source == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    try:
        with Path(source).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise OperatorError(f"cannot read {source}: {error.strerror}; check --from") from None


@admin_command
def invalidate(
    admin: AdminClient,
    scope: Annotated[
        str, Argument(help="`all`, or a route's name. Without one, list the invalidations.")
    ] = "",
    yes: Annotated[bool, Option("--yes", help="Do it. Without this, only preview.")] = False,
    lift: Annotated[bool, Option("--lift", help="Serve the scope's pages again.")] = False,
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for whoever finds it.")] = "",
) -> None:
    """Stop serving a scope's pages until each is rendered or verified. It can be lifted."""
    if not scope:
        if yes or lift:
            raise OperatorError("name the scope: all, or a route's name")
        _list_invalidations(admin)
    elif lift:
        _lift(admin, scope, ask=not (yes or admin.as_json) and sys.stdin.isatty())
    else:
        request = probe_pb2.InvalidateRequest(scope=scope, preview=not yes, reason=reason)
        answer = admin.call(admin.stub.Invalidate, request)
        urls = count(answer.urls, "URL")
        done = (
            f"Invalidated {scope}: {urls} will be served again once rendered or verified."
            " `prerender probe run --reseed` verifies them now."
        )
        preview = f"This would stop serving {urls}, and nothing was changed. Add --yes to do it."
        admin.show(answer, done if yes else preview, _overlap(answer))


def _lift(admin: AdminClient, scope: str, *, ask: bool) -> None:
    request = probe_pb2.InvalidateRequest(scope=scope, lift=True, preview=True)
    waiting = admin.call(admin.stub.Invalidate, request).still_waiting
    if waiting and not admin.as_json:
        display(f"Found changed, and not yet rendered: {count(waiting, 'URL')}.")
        if ask and not confirm("Lifting serves their old pages until then. Lift it?"):
            raise OperatorError(f"{scope} stays invalidated")
    request.preview = False
    answer = admin.call(admin.stub.Invalidate, request)
    lifted = f"Lifted {scope}, which restores {count(answer.urls, 'URL')}."
    admin.show(
        answer, lifted if answer.applied else f"{scope} was not invalidated.", _overlap(answer)
    )


def _overlap(answer: probe_pb2.InvalidateResponse) -> str:
    more = count(answer.overlap, "more URL")
    return f"An invalidation keeps {more} out of service either way." if answer.overlap else ""


def _list_invalidations(admin: AdminClient) -> None:
    answer = admin.call(admin.stub.ListInvalidations, probe_pb2.ListInvalidationsRequest())
    rows = ((i.scope, when(i.at), i.urls, i.still_waiting, i.reason) for i in answer.invalidations)
    headings = ["Scope", "Since", "URLs not served", "Of those, changed", "Because"]
    admin.show(answer, table(headings, rows) or "Nothing is invalidated.")
