"""Reads from the logs those requests that a negative cache would act on."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from prerender_cli.replay.access_logs import (
    DamagedFileError,
    Request,
    UnreadableLineError,
    lines_of,
    node_of,
    parse_line,
)
from prerender_core.crawlers.classify import Classifier
from prerender_core.negative.store import ALIVE_STATUSES
from prerender_core.serving import DEAD_STATUSES
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError

type Visit = tuple[int, float, int, int]
"""A hash of the URL's key, the time, the node, and one of the kinds below."""

# Plain numbers, because millions of them pass through SQLite.
DEAD = 0
"""A crawler's request, which the origin answered with 404 or 410."""
DEAD_NOT_KEPT = 1
"""The same, but a HEAD or with a dropped parameter: it may have an entry, but makes none."""
ALIVE = 2
"""A crawler's request, answered with a page or a redirect."""
SEEN_ALIVE = 3
"""A person's, or an excluded crawler's. It reaches the origin whatever is cached."""

EXAMPLES = 5

_BLOCK_LINES = 4096
_REMEMBERED_TARGETS = 1 << 19
_ANY_SITE = Site.model_validate({"url": "https://site.invalid", "origin": "https://site.invalid"})


class Partition(NamedTuple):
    """One process's part of the work."""

    number: int
    of: int


class UnreadableLine(NamedTuple):
    file: str
    line: int
    problem: str
    text: str


@dataclass
class LogSummary:
    """Counts the lines that were read and skipped, and records the time that they span."""

    nodes: int
    lines: int = 0
    unreadable: int = 0
    examples: list[UnreadableLine] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    first: float = math.inf
    last: float = -math.inf

    @staticmethod
    def total(parts: Sequence["LogSummary"]) -> "LogSummary":
        return LogSummary(
            parts[0].nodes,
            sum(part.lines for part in parts),
            sum(part.unreadable for part in parts),
            sorted(example for part in parts for example in part.examples),
            sum((part.skipped for part in parts), Counter()),
            min(part.first for part in parts),
            max(part.last for part in parts),
        )

    def note_unreadable(self, file: Path, number: int, error: Exception, text: str) -> None:
        self.unreadable += 1
        # Losing the rest of a file is always worth showing.
        if len(self.examples) < EXAMPLES or isinstance(error, DamagedFileError):
            self.examples.append(UnreadableLine(str(file), number, str(error), text.strip()[:120]))


class LogReader:
    """Yields visits. A file and its rotations are one node, unless `nodes` is given."""

    def __init__(
        self, settings: Settings, files: Sequence[Path], nodes: int | None, partition: Partition
    ) -> None:
        self._files = files
        self._names = sorted({node_of(file) for file in files})
        self.summary = LogSummary(nodes or len(self._names))
        self._spread = nodes
        self._partition = partition
        self._excluded = settings.negative.exclude_crawlers
        classify = Classifier(settings.crawlers).classify
        self._classify = lru_cache(4096)(lambda user_agent: classify(user_agent.encode()))
        self._sites = settings.served
        if not self._sites.all:
            self._sites = Sites((_ANY_SITE,), settings.routes, settings.urls, trial=True)
        self._locate = lru_cache(_REMEMBERED_TARGETS)(self._locate_afresh)

    def __iter__(self) -> Iterator[Visit]:
        for file in self._files:
            yield from self._visits_in(file)

    def _visits_in(self, file: Path) -> Iterator[Visit]:
        summary, number, (mine, partitions) = self.summary, 0, self._partition
        node = self._names.index(node_of(file))
        try:
            for number, line in enumerate(lines_of(file), 1):
                if number // _BLOCK_LINES % partitions != mine or line.isspace():
                    continue
                summary.lines += 1
                try:
                    request = parse_line(line)
                except UnreadableLineError as error:
                    summary.note_unreadable(file, number, error, line)
                    continue
                if self._spread:
                    node = zlib.crc32(b"%d" % number) % self._spread
                visit = self._visit(request, node) if request else "not_a_request"
                if isinstance(visit, str):
                    summary.skipped[visit] += 1
                else:
                    yield visit
        except DamagedFileError as error:
            if mine == 0:
                summary.note_unreadable(file, number + 1, error, "")

    def _visit(self, request: Request, node: int) -> Visit | str:
        """Turn a request into a visit, or return the reason for skipping it."""
        time, method, host, target, status, user_agent, crawler = request
        if time < self.summary.first:
            self.summary.first = time
        if time > self.summary.last:
            self.summary.last = time
        is_alive = status in ALIVE_STATUSES
        if method not in ("GET", "HEAD"):
            return "other_method"
        if not is_alive and status not in DEAD_STATUSES:
            return "other_status"
        located = self._locate(host, target)
        if isinstance(located, str):
            return located
        url, dropped_parameters = located
        if user_agent and (known := self._classify(user_agent)):
            crawler = known.name
        if crawler is None or crawler in self._excluded:
            return (url, time, node, SEEN_ALIVE) if is_alive else "not_a_crawler"
        if is_alive:
            return url, time, node, ALIVE
        is_kept = method == "GET" and not dropped_parameters
        return url, time, node, DEAD if is_kept else DEAD_NOT_KEPT

    def _locate_afresh(self, host: str, target: str) -> tuple[int, bool] | str:
        site = self._sites.for_host(host) if host else self._sites.all[0]
        if site is None:
            return "other_site"
        try:
            location = self._sites.locate_target(site, target)
        except InvalidUrlError:
            return "not_a_page"
        if not (location.is_page and location.route.negative):
            return "not_a_page"
        # With no sites configured, one log may still cover several.
        named = host.lower() if site is _ANY_SITE else ""
        return hash(named + location.key), location.dropped_parameters
