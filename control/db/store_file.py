"""Notices that the SQLite file under a running control plane is corrupt, deleted or replaced.

Open connections hide all three: they answer from their caches, and write on to a deleted file.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from prerender_core.store.connection import StoreError, is_damage


class StoreFile:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._opened = file.stat()
        self._corruption = ""
        """Once seen, it stays, since the next transaction may only happen to miss it."""

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """Remember it if a transaction fails because the file is corrupt."""
        try:
            yield
        except StoreError as error:
            if is_damage(error.__cause__):
                self._corruption = str(error)
            raise

    def inspect(self) -> str:
        """Say what is wrong with the file, or return "" if nothing is known to be."""
        if not self._is_in_place():
            return f"{self._file} was deleted or replaced while it was in use"
        try:
            self._read_each_table()
        except sqlite3.Error as error:
            if is_damage(error):
                self._corruption = str(error)
        return self._corruption and f"{self._file} is corrupt ({self._corruption})"

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(self._file.stat(), self._opened)
        except OSError:
            return False

    def _read_each_table(self) -> None:
        # One row of each, since an integrity check of a large store would take many minutes.
        uri = f"{self._file.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as db:
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            for (table,) in tables:
                db.execute(f'SELECT * FROM "{table}" LIMIT 1').fetchall()
