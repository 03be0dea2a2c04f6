"""Locks a data folder for one running system, and records there how to reach that system."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from prerender_core.errors import OperatorError
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import Address
from prerender_core.tokens import prepare_data_folder, writing_to

DEMO_FOLDER = Path("prerender-data/demo")
LOCK_FILE = "running.json"
ORPHANS_LEAVE_WITHIN = 10.0


@dataclass(frozen=True)
class FolderLock:
    """The lock on a folder. It lasts while any process holds the descriptor."""

    descriptor: int

    def announce(self, control: Address | None) -> None:
        note = json.dumps({"pid": os.getpid(), "control": control and str(control)}).encode()
        os.pwrite(self.descriptor, note, 0)
        os.ftruncate(self.descriptor, len(note))


@contextmanager
def lock_data_folder(data: Path) -> Iterator[FolderLock]:
    prepare_data_folder(data)
    with writing_to(data):
        lock = FolderLock(os.open(data / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600))
    try:
        _acquire(data, lock.descriptor)
        with writing_to(data):
            lock.announce(None)
        yield lock
    finally:
        os.close(lock.descriptor)


def likely_folders(settings: Settings) -> list[Path]:
    """List the folders in which a command looks for a running system."""
    return [settings.data] if "data" in settings.model_fields_set else [settings.data, DEMO_FOLDER]


def folder_in_use(settings: Settings) -> Path:
    return next(filter(running_control, likely_folders(settings)), settings.data)


def running_control(data: Path) -> Address | None:
    """Return the control plane's address, if a system is running on this folder."""
    note = _read_lock_file(data)
    return Address.parse(note["control"]) if note.get("control") and _is_alive(note) else None


def _acquire(data: Path, descriptor: int) -> None:
    deadline = time.monotonic() + ORPHANS_LEAVE_WITHIN
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # The roles of a supervisor that was killed keep the lock until they have drained.
            note = _read_lock_file(data)
            if _is_alive(note) or time.monotonic() > deadline:
                raise OperatorError(
                    f"the data folder {data} is in use by another prerender"
                    f" (pid {note.get('pid', 'unknown')}); stop it, or choose another with --data"
                ) from None
            time.sleep(0.05)


def _read_lock_file(data: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((data / LOCK_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_alive(note: dict[str, Any]) -> bool:
    try:
        return psutil.Process(note["pid"]).status() != psutil.STATUS_ZOMBIE
    except (KeyError, psutil.Error):
        return False
