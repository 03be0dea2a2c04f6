"""What crawlers asked for and got, waiting to be reported to the control plane."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

from prerender_core.clock import Clock
from prerender_core.settings.values import MINUTE
from protos.edge_pb2 import ReportVisitsRequest

MAX_WAITING = 10_000
MAX_RECENT = 100_000
# A crawler that asks again within this long, and gets the same, is counted but not reported.
RESOLUTION = 10 * MINUTE


class FetchBuffer:
    """Counts every request for a page, and holds a tracked crawler's latest one for each URL."""

    def __init__(self, clock: Clock, count: Callable[[str], None]) -> None:
        self.tracked: frozenset[str] = frozenset()
        self._clock = clock
        self._count = count
        self._requests: defaultdict[tuple[str, str, bool], int] = defaultdict(int)
        self._waiting: dict[tuple[str, str], tuple[float, int, str]] = {}
        self._recent: dict[int, int] = {}
        self._recent_until = clock.now() + RESOLUTION

    def note(
        self, crawler: str, key: str | None, status: int, got: str, is_junk: bool, digest: str
    ) -> None:
        """Note one answer. `key` is None if no row will have it, and `digest` is a page's."""
        self._requests[crawler, got, is_junk] += 1
        if key and crawler in self.tracked:
            asked, answer = hash((key, crawler)), hash(digest or status)
            if self._recent.get(asked) != answer and self._keep(key, crawler, status, got):
                self._recent[asked] = answer

    def forget_old(self, now: float) -> None:
        if now >= self._recent_until or len(self._recent) >= MAX_RECENT:
            self._recent, self._recent_until = {}, now + RESOLUTION

    def move_into(self, report: ReportVisitsRequest, most: int) -> None:
        for (crawler, got, is_junk), requests in self._requests.items():
            report.fetch_counts.add(crawler=crawler, got=got, junk=is_junk, requests=requests)
        self._requests.clear()
        for key, crawler in list(islice(self._waiting, most)):
            at, status, got = self._waiting.pop((key, crawler))
            report.fetches.add(key=key, crawler=crawler, at=at, status=status, got=got)

    def put_back(self, report: ReportVisitsRequest) -> None:
        for counted in report.fetch_counts:
            self._requests[counted.crawler, counted.got, counted.junk] += counted.requests
        for fetch in report.fetches:
            self._waiting.setdefault(
                (fetch.key, fetch.crawler), (fetch.at, fetch.status, fetch.got)
            )

    def _keep(self, key: str, crawler: str, status: int, got: str) -> bool:
        if len(self._waiting) >= MAX_WAITING and (key, crawler) not in self._waiting:
            self._count("fetches_shed")
            return False
        self._waiting[key, crawler] = self._clock.now(), status, got
        return True
