"""`prerender changed`."""

import sys
from itertools import batched
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.progress import track
from typer import Argument, Option

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import facts, table
from prerender_core.errors import OperatorError
from prerender_core.url_lists import MAX_BYTES, parse_url_list
from prerender_core.wording import count
from protos import probe_pb2 as pb

URLS_PER_CALL = 2000
ERRORS_SHOWN = 20


@admin_command
def changed(
    admin: Admin,
    urls: Annotated[list[str] | None, Argument(help="URLs, or paths of the first site.")] = None,
    source: Annotated[
        str, Option("--from", metavar="FILE", help="A list of up to a million, or - for stdin.")
    ] = "",
) -> None:
    """Say that pages have changed. They are not served until they have been rendered again."""
    if not (urls or source):
        raise OperatorError("name the URLs, or a list of them with --from FILE")
    listed = [*(urls or ()), *(parse_url_list(_read(source)) if source else ())]
    total, console = pb.ReportChangedResponse(), Console(stderr=True)
    batches = list(batched(listed, URLS_PER_CALL))
    for batch in track(
        batches, "Marking", console=console, transient=True, disable=not console.is_terminal
    ):
        text = [url.encode(errors="replace").decode() for url in batch]
        part = admin.call(admin.stub.ReportChanged, pb.ReportChangedRequest(urls=text), long=True)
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
