"""`prerender backup` and `restore`, for the embedded store."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.filesize import decimal
from rich.progress import Progress
from typer import Argument, Option

from prerender_cli.admin.display import display, print_document
from prerender_cli.data_folder import claim_data_folder, folder_in_use
from prerender_cli.options import AsJson, Config, Data
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import sqlite_file
from prerender_core.wording import count

PAGES_PER_STEP = 4096

Force = Annotated[bool, Option("--force", help="Replace what is there.")]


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
    with claim_data_folder(settings.data):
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
    """A checked copy under a temporary name, and how many URLs it has."""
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
    console = Console(stderr=True)
    uri = f"{source.absolute().as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(uri, uri=True, autocommit=True)) as original,
        closing(sqlite3.connect(draft, autocommit=True)) as copy,
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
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
