"""Runs each negative-cache policy over the logs, by the expiry rule that the proxy uses.

There are two passes, each split over the cores. The first writes the visits to temporary files, and
the second reads them back sorted by URL. Sorting on disk keeps memory flat however many URLs there
are, and makes the order of files and lines irrelevant.
"""

import multiprocessing
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from prerender_cli.replay.visits import (
    ALIVE,
    DEAD,
    SEEN_ALIVE,
    LogReader,
    LogSummary,
    Partition,
    Visit,
)
from prerender_core.errors import OperatorError
from prerender_core.negative.expiry import Age, age
from prerender_core.settings.negative import NegativeSettings
from prerender_core.settings.schema import Settings

type Figures = Counter[tuple[str, str]]
"""The totals, keyed by the policy's name and the figure's name."""

_MAX_PROCESSES = 4
_WORTH_SPLITTING_BYTES = 1 << 20


@dataclass
class Simulation:
    name: str
    policy: NegativeSettings
    shared: bool
    origin_requests: int = 0
    """Those that the origin answers with 404 or 410, background checks included."""
    stale_answers: int = 0
    """Remembered 404s given to a crawler for which the origin had a live answer."""
    _url: int | None = None
    _confirmed_at: dict[int, float] = field(default_factory=dict)

    def apply(self, history: Iterable[Visit]) -> None:
        """Run the policy over visits that are sorted by URL and then by time."""
        policy, shared, fresh, ended = self.policy, self.shared, Age.FRESH, Age.ENDED
        confirmed_at = self._confirmed_at
        for url, now, node, kind in history:
            if url != self._url:
                self._url = url
                confirmed_at.clear()
            store = 0 if shared else node
            entry = age(confirmed_at[store], policy, now) if store in confirmed_at else ended
            if kind == ALIVE and entry is not ended:
                self.stale_answers += 1
            if entry is fresh and kind != SEEN_ALIVE:
                continue
            # The origin is asked, by the request itself or by a background check.
            if kind >= ALIVE:
                confirmed_at.pop(store, None)
                continue
            self.origin_requests += 1
            if kind == DEAD or entry is not ended:
                confirmed_at[store] = now


def simulations(configured: NegativeSettings) -> list[Simulation]:
    interval = configured.model_copy(update={"expiry": "interval"})
    midnight = configured.model_copy(update={"expiry": "midnight"})
    return [
        Simulation("window", interval, shared=False),
        Simulation("midnight_per_node", midnight, shared=False),
        Simulation("midnight_shared", midnight, shared=True),
    ]


def run_passes(
    settings: Settings, files: Sequence[Path], nodes: int | None
) -> tuple[LogSummary, Figures]:
    count = _processes_for(files)
    try:
        with TemporaryDirectory(prefix="prerender-replay-") as folder:
            summaries = _split(partial(_read, settings, files, nodes, Path(folder)), count)
            figures = _split(partial(_simulate, settings.negative, Path(folder)), count)
    except (sqlite3.OperationalError, OSError) as error:
        raise OperatorError(
            f"cannot sort the log: {error}; point TMPDIR at a folder with 60 bytes free per line"
        ) from None
    return LogSummary.total(summaries), sum(figures, Counter())


def _processes_for(files: Sequence[Path]) -> int:
    # Every process opens every log, which a pipe does not allow.
    if not all(file.is_file() for file in files):
        return 1
    is_large = sum(file.stat().st_size for file in files) > _WORTH_SPLITTING_BYTES
    return min(os.cpu_count() or 1, _MAX_PROCESSES) if is_large else 1


def _split[T](work: Callable[[Partition], T], count: int) -> list[T]:
    partitions = [Partition(number, count) for number in range(count)]
    if count == 1:
        return [work(partitions[0])]
    # Forked, so that a URL has the same hash in every process.
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(work, partitions))


def _read(
    settings: Settings, files: Sequence[Path], nodes: int | None, folder: Path, partition: Partition
) -> LogSummary:
    reader = LogReader(settings, files, nodes, partition)
    with closing(sqlite3.connect(folder / str(partition.number))) as db, db:
        db.executescript("PRAGMA synchronous = OFF; CREATE TABLE visits (url, time, node, kind)")
        db.executemany("INSERT INTO visits VALUES (?, ?, ?, ?)", reader)
    return reader.summary


def _simulate(configured: NegativeSettings, folder: Path, partition: Partition) -> Figures:
    policies, figures = simulations(configured), Counter[tuple[str, str]]()
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA cache_size = -16000")
        for number in range(partition.of):
            db.execute(f"ATTACH ? AS part{number}", (str(folder / str(number)),))
        parts = " UNION ALL ".join(
            f"SELECT *, rowid AS n FROM part{n}.visits" for n in range(partition.of)
        )
        ordered = db.execute(
            f"SELECT url, time, node, kind FROM ({parts}) "
            "WHERE (url & 0xFFFF) % ? = ? ORDER BY url, time, n",
            (partition.of, partition.number),
        )
        while visits := ordered.fetchmany(512):
            figures["none", "origin_requests"] += len([1 for v in visits if v[3] < ALIVE])
            for policy in policies:
                policy.apply(visits)
    for policy in policies:
        figures[policy.name, "origin_requests"] = policy.origin_requests
        figures[policy.name, "stale_answers"] = policy.stale_answers
    return figures
