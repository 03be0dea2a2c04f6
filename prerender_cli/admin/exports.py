"""Saves what the control plane exports, a part at a time."""

import sys
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.display import display, plain, print_document, table
from prerender_core.errors import OperatorError
from protos.site_pb2 import ExportChunk, ExportCsvRequest, ExportSitemapRequest

AsCsv = Annotated[bool, Option("--csv", help="Print the whole list as CSV.")]


def print_csv(admin: AdminClient, request: ExportCsvRequest) -> None:
    if admin.as_json:
        raise OperatorError("choose one of --csv and --json")
    _print(admin.stream(admin.stub.ExportCsv, request))


@admin_command
def export_sitemap(
    admin: AdminClient,
    folder: Annotated[
        Path | None, Argument(help="Where to write the files. Without one, print the sitemap.")
    ] = None,
    site: Annotated[str, Option(metavar="URL", help="Without one, the first site.")] = "",
) -> None:
    """Write the indexable pages as a sitemap, each dated by its last change of content."""
    chunks = admin.stream(admin.stub.ExportSitemap, ExportSitemapRequest(site=site))
    if folder is None and not admin.as_json:
        _print(chunks)
        return
    folder = folder or Path()
    try:
        written = _write(chunks, folder)
    except OSError as error:
        raise OperatorError(f"cannot write in {folder}: {error.strerror}") from None
    rows = [(str(folder / name), urls) for name, urls in written.items()]
    if admin.as_json:
        files = [{"path": path, "urls": urls} for path, urls in rows]
        print_document({"urls": sum(written.values()), "files": files})
    else:
        advice = f"Serve them at the site's root, and submit {rows[-1][0]}." if rows[1:] else ""
        display(table(["File", "URLs"], rows), advice)


def _print(chunks: Iterable[ExportChunk]) -> None:
    for number, (_, parts) in enumerate(groupby(chunks, attrgetter("file"))):
        if number:
            raise OperatorError("one file cannot hold every page; name a folder to write them in")
        for part in parts:
            text = plain(part.text, keep="\r\n") if sys.stdout.isatty() else part.text
            sys.stdout.buffer.write(text.encode())


def _write(chunks: Iterable[ExportChunk], folder: Path) -> dict[str, int]:
    """Return how many URLs each file has. No old file is replaced until every new one is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    written: dict[str, int] = {}
    with TemporaryDirectory(dir=folder, prefix=".sitemap-") as staging:
        for name, parts in groupby(chunks, lambda chunk: Path(chunk.file).name):
            written[name] = 0
            with Path(staging, name).open("wb") as file:
                for part in parts:
                    file.write(part.text.encode())
                    written[name] += part.urls
        for name in written:
            Path(staging, name).replace(folder / name)
    return written
