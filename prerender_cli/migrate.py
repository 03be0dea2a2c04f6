"""`prerender migrate`: from one machine to many."""

import sys
import time
from typing import Annotated

from typer import Option

from prerender_cli.admin.display import display, print_document
from prerender_cli.data_folder import claim_data_folder
from prerender_cli.options import AsJson, Config, Data
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import load_settings
from prerender_core.store.connection import sqlite_file
from prerender_core.wording import count

PROGRESS_EVERY = 2.0

To = Annotated[
    str | None,
    Option("--to", metavar="URL", help="An empty PostgreSQL database.", show_default="store.url"),
]


def migrate(
    to: To = None, data: Data = None, config: Config = None, as_json: AsJson = False
) -> None:
    """Move the embedded store to PostgreSQL. If it is interrupted, run it again."""
    from prerender_core.store.moving import move_to_postgres

    settings = load_settings(config, {"store.url": to, "data": data})
    if settings.store.url is None:
        raise OperatorError("there is nowhere to move to; pass --to URL, or set store.url")
    if not sqlite_file(settings).is_file():
        raise OperatorError(f"{settings.data} holds no store; name the data folder with --data")
    with claim_data_folder(settings.data):
        rows = move_to_postgres(settings, _Progress().show)
    if as_json:
        print_document({"urls": rows["targets"], "pages": rows["pages"], "rows": rows})
    else:
        display(
            f"PostgreSQL has {count(rows['targets'], 'URL')} and {count(rows['pages'], 'page')}."
            f" Start every role with store.url set. {sqlite_file(settings)} is no longer needed."
        )


class _Progress:
    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def show(self, table: str, done: int, size: int) -> None:
        if size and (done == size or time.monotonic() - self._shown_at >= PROGRESS_EVERY):
            self._shown_at = time.monotonic()
            print(f"{table}: {done:,} of {count(size, 'row')}", file=sys.stderr)
