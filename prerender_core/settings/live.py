import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

import structlog

from prerender_core.errors import OperatorError
from prerender_core.settings.loading import reread
from prerender_core.settings.overrides import apply_overrides, awaiting_restart, keeping_fixed
from prerender_core.settings.schema import Settings
from prerender_core.settings.source import Source

FILE_POLL_SECONDS = 0.25

log = structlog.get_logger()


class LiveSettings:
    """The settings in force in this process. Read `current` at each use rather than keeping it."""

    def __init__(self, settings: Settings) -> None:
        self.current = settings
        self.overrides: dict[str, str] = {}
        self.ignored: dict[str, str] = {}
        """Key to reason, of the overrides that are not in force."""
        self.refused = ""
        """Why the file, as it now stands, is not in force."""
        self.awaiting_restart: list[str] = []
        self._started_with = settings
        self._listeners: list[Callable[[Settings], None]] = []

    def on_change(self, listener: Callable[[Settings], None]) -> None:
        """For what has to be rebuilt or re-armed, not merely read again."""
        self._listeners.append(listener)

    def replace(self, settings: Settings) -> None:
        self.current = settings
        for listener in self._listeners:
            try:
                listener(settings)
            except Exception:  # the others must still hear of it
                log.exception("settings_not_followed")

    def override(self, overrides: Mapping[str, str]) -> None:
        if overrides != self.overrides:
            self._rebuild(self.current.source, dict(overrides), "overrides")

    async def follow_file(self) -> None:
        """Apply each edit. It polls, because editors and Kubernetes replace a file in many ways."""
        file = self.current.source.file
        read = previous = None
        while file:
            stamp = await asyncio.to_thread(_stamp, file)
            # A file that is the same on two looks is no longer being written.
            if stamp == previous != read:
                read = stamp
                await self.reload()
            previous = stamp
            await asyncio.sleep(FILE_POLL_SECONDS)

    async def reload(self) -> None:
        try:
            source = await asyncio.to_thread(reread, self.current.source)
            if source.from_file != self.current.source.from_file:
                self._rebuild(source, self.overrides, "file")
            self.refused = ""
        except OperatorError as error:
            self.refused = str(error)
            log.error("settings_refused", reason=self.refused, effect="the running settings stay")

    def _rebuild(self, source: Source, overrides: dict[str, str], cause: str) -> None:
        wanted, self.ignored = apply_overrides(source, overrides)
        self.overrides = overrides
        self.awaiting_restart = awaiting_restart(self._started_with, wanted)
        before, after = self.current, keeping_fixed(self.current, wanted)
        self.replace(after)
        sections = [n for n in Settings.model_fields if getattr(after, n) != getattr(before, n)]
        log.info("settings_changed", cause=cause, sections=sections)
        if self.awaiting_restart and cause == "file":
            log.warning("settings_need_restart", keys=self.awaiting_restart)
        for key, reason in self.ignored.items():
            log.warning("override_ignored", setting=key, reason=reason)


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
