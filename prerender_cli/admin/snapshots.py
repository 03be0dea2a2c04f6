"""`prerender snapshot` and `prerender diff`."""

import difflib
import re
import sys
from typing import Annotated

from rich.console import Console
from rich.text import Text
from typer import Option

from prerender_cli.admin.command import Admin, admin_command
from prerender_cli.admin.display import print_document
from prerender_cli.options import Url
from prerender_cli.text import plain
from prerender_core.errors import OperatorError
from protos import admin_pb2 as pb

Device = Annotated[str, Option(metavar="NAME", help="Without one, the first default device.")]

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@admin_command
def snapshot(
    admin: Admin,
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
def diff(admin: Admin, url: Url, device: Device = "") -> None:
    """Show what changed between a URL's previous snapshot and its current one."""
    answer = admin.call(admin.stub.GetSnapshot, pb.GetSnapshotRequest(url=url, device=device))
    before, after = _lines(_previous(answer)), _lines(answer.html)
    lines = list(difflib.unified_diff(before, after, "previous", "current", n=2, lineterm=""))
    if admin.as_json:
        print_document({"key": answer.key, "device": answer.device, "diff": "\n".join(lines)})
        return
    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text(plain(line, keep="\t"), _COLOURS.get(line[0], "")))


def _previous(answer: pb.GetSnapshotResponse) -> str:
    if not answer.previous_html:
        raise OperatorError(
            f"{answer.key} has no previous snapshot; one is kept when its content changes"
        )
    return answer.previous_html


def _lines(html: str) -> list[str]:
    """An element to a line, since a rendered page is often one long line."""
    return [line for part in re.split(r"\n|(?=<[^/])", html) if (line := part.strip())]
