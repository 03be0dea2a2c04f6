"""The requests that a negative cache would care about, read from logs."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from prerender_cli.replay.files import DamagedFileError, lines_of, node_of
from prerender_cli.replay.formats import Request, UnreadableLineError, parse_line
from prerender_cli.replay.simulation import ALIVE, DEAD, DEAD_NOT_KEPT, SEEN_ALIVE, Visit
from prerender_core.crawlers.classify import Classifier
from prerender_core.settings.schema import Settings
from prerender_core.settings.sites import Site
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError
from proxy_addons.negative.exchange import ALIVE_STATUSES, DEAD_STATUSES

EXAMPLES = 5

_BLOCK_LINES = 4096
_REMEMBERED_TARGETS = 1 << 19
_ANY_SITE = Site.model_validate({"url": "https://site.invalid", "origin": "https://site.invalid"})


class Share(NamedTuple):
    """One process's part of the work."""

    number: int
    of: int


class Unreadable(NamedTuple):
    file: str
    line: int
    problem: str
    text: str


@dataclass
class Tally:
    nodes: int
    lines: int = 0
    unreadable: int = 0
    examples: list[Unreadable] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    first: float = math.inf
    last: float = -math.inf

    @staticmethod
    def total(parts: Sequence["Tally"]) -> "Tally":
        return Tally(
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
            self.examples.append(Unreadable(str(file), number, str(error), text.strip()[:120]))


class LogReader:
    """A file and its rotations are one node, unless `nodes` says how many to spread lines over."""

    def __init__(
        self, settings: Settings, files: Sequence[Path], nodes: int | None, share: Share
    ) -> None:
        self._files = files
        self._names = sorted({node_of(file) for file in files})
        self.tally = Tally(nodes or len(self._names))
        self._spread = nodes
        self._share = share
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
        tally, number, (mine, shares) = self.tally, 0, self._share
        node = self._names.index(node_of(file))
        try:
            for number, line in enumerate(lines_of(file), 1):
                if number // _BLOCK_LINES % shares != mine or line.isspace():
                    continue
                tally.lines += 1
                try:
                    request = parse_line(line)
                except UnreadableLineError as error:
                    tally.note_unreadable(file, number, error, line)
                    continue
                if self._spread:
                    node = zlib.crc32(b"%d" % number) % self._spread
                visit = self._visit(request, node) if request else "not_a_request"
                if isinstance(visit, str):
                    tally.skipped[visit] += 1
                else:
                    yield visit
        except DamagedFileError as error:
            if mine == 0:
                tally.note_unreadable(file, number + 1, error, "")

    def _visit(self, request: Request, node: int) -> Visit | str:
        """The visit, or why the request is of no concern."""
        time, method, host, target, status, user_agent, crawler = request
        if time < self.tally.first:
            self.tally.first = time
        if time > self.tally.last:
            self.tally.last = time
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
