"""The counts that an analysis keeps of a million URLs.

Growing, sorting or freeing one container of a million items holds the interpreter, and with it the
event loop, for tens of milliseconds. So digests are spread over many small containers.
"""

from array import array
from collections import Counter
from collections.abc import Iterable

from control.model.fault_kinds import FaultKind
from control.model.site_faults import SiteFault
from control.model.site_url import SiteUrl
from protos.site_pb2 import FindingGroup, SiteFinding

SHARDS = 251
EXAMPLES = 5
GROUPS_SHOWN = 10
MOST_GROUPS = 10_000


class KeySet:
    """A set of keys, held as their hashes."""

    def __init__(self) -> None:
        self._shards: list[set[int]] = [set() for _ in range(SHARDS)]

    def __contains__(self, key: str) -> bool:
        return hash(key) in self._shards[hash(key) % SHARDS]

    def __len__(self) -> int:
        return sum(map(len, self._shards))

    def lacking(self, keys: Iterable[str]) -> list[str]:
        shards = self._shards
        return [key for key in keys if (digest := hash(key)) not in shards[digest % SHARDS]]

    def update(self, keys: Iterable[str]) -> None:
        shards = self._shards
        for digest in map(hash, keys):
            shards[digest % SHARDS].add(digest)

    def clear(self) -> None:
        for shard in self._shards:
            shard.clear()


class RepeatedDigests:
    """Takes digests at eight bytes each. After `settle`, it holds those that it took twice."""

    def __init__(self) -> None:
        self._taken = [array("q") for _ in range(SHARDS)]
        self._repeated: list[set[int]] = []

    def __contains__(self, digest: object) -> bool:
        return isinstance(digest, int) and digest in self._repeated[digest % SHARDS]

    def add(self, digest: int) -> None:
        self._taken[digest % SHARDS].append(digest)

    def settle(self) -> None:
        self._repeated = [{d for d, n in Counter(shard).items() if n > 1} for shard in self._taken]
        self._taken = []


class GroupTally:
    """Counts URLs by a name. With too many names, it forgets the rarer half of them."""

    def __init__(self) -> None:
        self._urls: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, name: str, key: str) -> None:
        if len(self._urls) >= MOST_GROUPS:
            self._urls = Counter(dict(self._urls.most_common(MOST_GROUPS // 2)))
            self._examples = {kept: self._examples[kept] for kept in self._urls}
        self._urls[name] += 1
        self._examples.setdefault(name, key)

    def commonest(self) -> list[FindingGroup]:
        return [
            FindingGroup(name=name, urls=urls, example=self._examples[name])
            for name, urls in self._urls.most_common(GROUPS_SHOWN)
        ]


class FaultTally:
    """Sums up the URLs that have one kind of fault."""

    def __init__(self) -> None:
        self._urls = 0
        self._examples: list[str] = []
        self._causes, self._templates, self._routes = GroupTally(), GroupTally(), GroupTally()

    def add(self, url: SiteUrl, fault: SiteFault) -> None:
        self._urls += 1
        if len(self._examples) < EXAMPLES:
            self._examples.append(url.key)
        for cause in fault.causes:
            self._causes.add(cause, url.key)
        if url.template:
            self._templates.add(url.template, url.key)
        self._routes.add(url.route, url.key)

    def as_finding(self, kind: FaultKind) -> SiteFinding:
        return SiteFinding(
            kind=kind,
            urls=self._urls,
            examples=self._examples,
            causes=self._causes.commonest(),
            templates=self._templates.commonest(),
            routes=self._routes.commonest(),
        )
