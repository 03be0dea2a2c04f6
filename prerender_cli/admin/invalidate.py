"""`prerender invalidate`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import display, table, when
from prerender_core.errors import OperatorError
from prerender_core.wording import count
from protos import probe_pb2 as pb


@admin_command
def invalidate(
    admin: Admin,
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
        _list(admin)
    elif lift:
        _lift(admin, scope, ask=not (yes or admin.as_json) and sys.stdin.isatty())
    else:
        request = pb.InvalidateRequest(scope=scope, preview=not yes, reason=reason)
        answer = admin.call(admin.stub.Invalidate, request)
        urls = count(answer.urls, "URL")
        done = (
            f"Invalidated {scope}: {urls} will be served again once rendered or verified."
            " `prerender probe run --reseed` verifies them now."
        )
        preview = f"This would stop serving {urls}, and nothing was changed. Add --yes to do it."
        admin.show(answer, done if yes else preview)


def _lift(admin: Admin, scope: str, *, ask: bool) -> None:
    request = pb.InvalidateRequest(scope=scope, lift=True, preview=True)
    waiting = admin.call(admin.stub.Invalidate, request).still_waiting
    if waiting and not admin.as_json:
        display(f"Found changed, and not yet rendered: {count(waiting, 'URL')}.")
        if ask and not typer.confirm("Lifting serves their old pages until then. Lift it?"):
            raise OperatorError(f"{scope} stays invalidated")
    request.preview = False
    answer = admin.call(admin.stub.Invalidate, request)
    lifted = f"Lifted {scope}, which restores {count(answer.urls, 'URL')}."
    admin.show(answer, lifted if answer.applied else f"{scope} was not invalidated.")


def _list(admin: Admin) -> None:
    answer = admin.call(admin.stub.ListInvalidations, pb.ListInvalidationsRequest())
    rows = ((i.scope, when(i.at), i.urls, i.still_waiting, i.reason) for i in answer.invalidations)
    headings = ["Scope", "Since", "URLs not served", "Of those, changed", "Because"]
    admin.show(answer, table(headings, rows) or "Nothing is invalidated.")
