"""The commands that work on a data folder: `backup`, `restore`, `migrate` and `token`."""

import json
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from prerender_cli.data_folder import folder_in_use, lock_data_folder
from prerender_cli.display import display, print_document, progress_bar
from prerender_cli.options import AsJson, Config, Data
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import sqlite_file
from prerender_core.tokens import ADMIN, find_token, token_for
from prerender_core.wording import count

PAGES_PER_STEP = 4096

Force = Annotated[bool, Option("--force", help="Replace what is there.")]

PROGRESS_EVERY = 2.0

To = Annotated[
    str | None,
    Option("--to", metavar="URL", help="An empty PostgreSQL database.", show_default="store.url"),
]


def backup(
    file: Annotated[Path, Argument(help="Where the copy goes.")],
    force: Force = False,
    data: Data = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Take a consistent copy of the embedded store, whether or not it is in use."""
    settings = _embedded(data, config)
    store = sqlite_file(settings.model_copy(update={"data": folder_in_use(settings)}))
    if not store.is_file():
        raise OperatorError(f"there is no store at {store}; name its folder with --data")
    file = file / store.name if file.is_dir() else file
    _check_destination(store, file, force=force)
    with _copy_of(store, beside=file) as (draft, urls):
        _put_in_place(draft, file)
    _report("Copied", file, urls, as_json=as_json)


def restore(
    file: Annotated[Path, Argument(help="A copy that `backup` made.")],
    force: Force = False,
    data: Data = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Make a backup the store of a data folder, on which nothing may be running."""
    settings = _embedded(data, config)
    store = sqlite_file(settings)
    file = file / store.name if file.is_dir() else file
    if not file.is_file():
        raise OperatorError(f"there is no backup at {file}")
    with lock_data_folder(settings.data):
        _check_destination(file, store, force=force)
        with _copy_of(file, beside=store) as (draft, urls):
            _put_in_place(draft, store)
    _report("Restored", store, urls, as_json=as_json)


def _embedded(data: Path | None, config: Path | None) -> Settings:
    settings = load_settings(config, {"data": data})
    if settings.store.url:
        raise OperatorError("the store is PostgreSQL; use pg_dump and pg_restore")
    return settings


def _check_destination(source: Path, destination: Path, *, force: bool) -> None:
    if destination.exists() and destination.samefile(source):
        raise OperatorError(f"{destination} is the store itself; name another file")
    if destination.exists() and not force:
        raise OperatorError(f"{destination} exists; pass --force to replace it")


@contextmanager
def _copy_of(source: Path, beside: Path) -> Iterator[tuple[Path, int]]:
    """Yield a checked copy under a temporary name, and how many URLs it has."""
    try:
        with tempfile.TemporaryDirectory(dir=beside.parent, prefix=".copying-") as folder:
            draft = Path(folder) / beside.name
            draft.touch(mode=0o600)
            yield draft, _copy(source, draft)
    except OSError as error:
        raise OperatorError(f"cannot write {beside}: {error.strerror}") from None
    except sqlite3.Error as error:
        raise OperatorError(f"cannot copy {source}: {error}; nothing was replaced") from None


def _copy(source: Path, draft: Path) -> int:
    uri = f"{source.absolute().as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(uri, uri=True, autocommit=True)) as original,
        closing(sqlite3.connect(draft, autocommit=True)) as copy,
        progress_bar() as bar,
    ):
        # One open read pins one moment. Without it, every write would start the copy again.
        original.execute("BEGIN")
        [(urls,)] = original.execute("SELECT count(*) FROM targets").fetchall()
        task = bar.add_task("Copying")
        original.backup(
            copy,
            pages=PAGES_PER_STEP,
            progress=lambda _, left, total: bar.update(task, total=total, completed=total - left),
        )
        original.execute("ROLLBACK")
        bar.update(task, description="Checking")
        copy.execute("PRAGMA journal_mode = DELETE")  # one file, readable where it lies
        if (verdict := copy.execute("PRAGMA quick_check(1)").fetchall()[0][0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
    return int(urls)


def _put_in_place(draft: Path, destination: Path) -> None:
    with draft.open("rb") as written:
        os.fsync(written.fileno())
    for suffix in ("-wal", "-shm"):  # the old file's log would be replayed into the new one
        Path(f"{destination}{suffix}").unlink(missing_ok=True)
    draft.replace(destination)


def _report(verb: str, file: Path, urls: int, *, as_json: bool) -> None:
    size = file.stat().st_size
    if as_json:
        print_document({"file": str(file), "urls": urls, "bytes": size})
    else:
        display(f"{verb} {count(urls, 'URL')}, {decimal(size)}, to {file}.")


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
    with lock_data_folder(settings.data):
        rows = move_to_postgres(settings, _MigrationProgress().show)
    if as_json:
        print_document({"urls": rows["targets"], "pages": rows["pages"], "rows": rows})
    else:
        display(
            f"PostgreSQL has {count(rows['targets'], 'URL')} and {count(rows['pages'], 'page')}."
            f" Start every role with store.url set. {sqlite_file(settings)} is no longer needed."
        )


class _MigrationProgress:
    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def show(self, table: str, done: int, size: int) -> None:
        if size and (done == size or time.monotonic() - self._shown_at >= PROGRESS_EVERY):
            self._shown_at = time.monotonic()
            print(f"{table}: {done:,} of {count(size, 'row')}", file=sys.stderr)


def token(
    holder: Annotated[str, Argument(help="admin, proxy, renderer or operator:NAME.")] = ADMIN,
    data: Data = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Print the admin token, or one derived from it for a role or a named operator."""
    found = token_for(holder, find_token(folder_in_use(load_settings(config, {"data": data}))))
    print(json.dumps({"holder": holder, "token": found}) if as_json else found)
