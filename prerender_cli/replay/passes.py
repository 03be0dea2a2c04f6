"""Two passes, each split over the cores: logs into files of visits, and those through the policies.

Sorting on disk keeps memory flat however many URLs there are, and makes the order of files and
lines irrelevant.
"""

import multiprocessing
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from prerender_cli.replay.simulation import ALIVE, simulations
from prerender_cli.replay.visits import LogReader, Share, Tally
from prerender_core.errors import OperatorError
from prerender_core.settings.negative import NegativeSettings
from prerender_core.settings.schema import Settings

type Figures = Counter[tuple[str, str]]
"""By policy and by the figure's name."""

_MAX_PROCESSES = 4
_WORTH_SPLITTING_BYTES = 1 << 20


def run_passes(
    settings: Settings, files: Sequence[Path], nodes: int | None
) -> tuple[Tally, Figures]:
    count = _processes_for(files)
    try:
        with TemporaryDirectory(prefix="prerender-replay-") as folder:
            tallies = _split(partial(_read, settings, files, nodes, Path(folder)), count)
            figures = _split(partial(_simulate, settings.negative, Path(folder)), count)
    except (sqlite3.OperationalError, OSError) as error:
        raise OperatorError(
            f"cannot sort the log: {error}; point TMPDIR at a folder with 60 bytes free per line"
        ) from None
    return Tally.total(tallies), sum(figures, Counter())


def _processes_for(files: Sequence[Path]) -> int:
    # Every process opens every log, which a pipe does not allow.
    if not all(file.is_file() for file in files):
        return 1
    is_large = sum(file.stat().st_size for file in files) > _WORTH_SPLITTING_BYTES
    return min(os.cpu_count() or 1, _MAX_PROCESSES) if is_large else 1


def _split[T](work: Callable[[Share], T], count: int) -> list[T]:
    shares = [Share(number, count) for number in range(count)]
    if count == 1:
        return [work(shares[0])]
    # Forked, so that a URL has the same hash in every process.
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(work, shares))


def _read(
    settings: Settings, files: Sequence[Path], nodes: int | None, folder: Path, share: Share
) -> Tally:
    reader = LogReader(settings, files, nodes, share)
    with closing(sqlite3.connect(folder / str(share.number))) as db, db:
        db.executescript("PRAGMA synchronous = OFF; CREATE TABLE visits (url, time, node, kind)")
        db.executemany("INSERT INTO visits VALUES (?, ?, ?, ?)", reader)
    return reader.tally


def _simulate(configured: NegativeSettings, folder: Path, share: Share) -> Figures:
    policies, figures = simulations(configured), Counter[tuple[str, str]]()
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA cache_size = -16000")
        for number in range(share.of):
            db.execute(f"ATTACH ? AS part{number}", (str(folder / str(number)),))
        parts = " UNION ALL ".join(
            f"SELECT *, rowid AS n FROM part{n}.visits" for n in range(share.of)
        )
        ordered = db.execute(
            f"SELECT url, time, node, kind FROM ({parts}) "
            "WHERE (url & 0xFFFF) % ? = ? ORDER BY url, time, n",
            (share.of, share.number),
        )
        while visits := ordered.fetchmany(512):
            figures["none", "origin_requests"] += len([1 for v in visits if v[3] < ALIVE])
            for policy in policies:
                policy.live_through(visits)
    for policy in policies:
        figures[policy.name, "origin_requests"] = policy.origin_requests
        figures[policy.name, "stale_answers"] = policy.stale_answers
    return figures
