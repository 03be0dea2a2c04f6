"""The visits and counts that are waiting to be reported to the control plane."""

from collections import Counter
from itertools import islice

from prerender_core.clock import Clock
from prerender_core.settings.values import HOUR
from protos.edge_pb2 import ReportVisitsRequest, Visit

MAX_WAITING = 10_000
MAX_RECENT = 200_000
BATCH = 250


class VisitBuffer:
    """Holds one visit for each URL. Hits have their own room, so they never crowd out misses."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._misses: dict[str, Visit.Kind.ValueType] = {}
        self._hits: dict[str, Visit.Kind.ValueType] = {}
        self._counts: Counter[str] = Counter()
        # A hit only holds off retirement, so one an hour is plenty.
        self._recent: set[int] = set()
        self._recent_until = clock.now() + HOUR

    def add(self, key: str, kind: Visit.Kind.ValueType) -> None:
        if kind == Visit.KIND_SEEN:
            self.saw(key)
        else:
            self._keep(self._misses, key, kind)

    def saw(self, key: str) -> None:
        if hash(key) not in self._recent and self._keep(self._hits, key, Visit.KIND_SEEN):
            self._recent.add(hash(key))

    def count(self, name: str) -> None:
        self._counts[name] += 1

    def take(self) -> ReportVisitsRequest | None:
        if (now := self._clock.now()) >= self._recent_until or len(self._recent) >= MAX_RECENT:
            self._recent, self._recent_until = set(), now + HOUR
        if not (self._misses or self._hits or self._counts):
            return None
        report = ReportVisitsRequest(counts=self._counts)
        self._counts = Counter()
        for waiting in (self._misses, self._hits):
            for key in list(islice(waiting, BATCH - len(report.visits))):
                report.visits.add(key=key, kind=waiting.pop(key))
        return report

    def put_back(self, report: ReportVisitsRequest) -> None:
        self._counts.update(dict(report.counts))
        for visit in report.visits:
            waiting = self._hits if visit.kind == Visit.KIND_SEEN else self._misses
            self._keep(waiting, visit.key, waiting.get(visit.key, visit.kind))

    def _keep(
        self, waiting: dict[str, Visit.Kind.ValueType], key: str, kind: Visit.Kind.ValueType
    ) -> bool:
        if len(waiting) >= MAX_WAITING and key not in waiting:
            self.count("visits_shed")
            return False
        waiting[key] = kind
        return True
