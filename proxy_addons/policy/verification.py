"""Whether a crawler is who it says: by its published ranges, or reverse DNS confirmed forward.

No request waits for a check. A claim stands until it is disproved, because the origin's shell
would cost a real crawler more than a snapshot gives an impostor.
"""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

import aiohttp
import orjson
import structlog

from prerender_core.clock import Clock
from prerender_core.crawlers.known import Proof
from prerender_core.origin_client import read_bounded
from prerender_core.settings.proxy import Network, parse_network
from prerender_core.settings.values import DAY, MINUTE
from prerender_core.tasks import Tasks

MAX_VERIFIED = 50_000
MAX_CHECKS = 64
MAX_RANGE_FILE_BYTES = 4 << 20
TRUST_FOR = DAY
RETRY_AFTER = 5 * MINUTE
_HOST_NOT_FOUND = 1

log = structlog.get_logger()


class Resolver(NamedTuple):
    """Blocking lookups, as the socket module makes them."""

    name_of: Callable[[str], str]
    addresses_of: Callable[[str], list[str]]


SYSTEM_RESOLVER = Resolver(
    lambda address: socket.gethostbyaddr(address)[0],
    lambda name: [str(found[4][0]) for found in socket.getaddrinfo(name, None)],
)


class _Verification(NamedTuple):
    is_impostor: bool
    until: float


class Verifier:
    def __init__(self, clock: Clock, resolver: Resolver = SYSTEM_RESOLVER) -> None:
        self._clock = clock
        self._resolver = resolver
        self._verified: dict[tuple[Proof, str], _Verification] = {}
        self._checks: set[tuple[Proof, str]] = set()
        self._tasks = Tasks()
        self._files: dict[str, tuple[list[Network] | None, float]] = {}
        self._fetching = asyncio.Lock()
        # Its own threads: slow reverse lookups must not delay resolving the origin.
        self._threads = ThreadPoolExecutor(4, "verify")

    def is_impostor(self, proof: Proof, address: str) -> bool:
        claim = (proof, address)
        known = self._verified.get(claim)
        is_due = known is None or known.until <= self._clock.now()
        if is_due and claim not in self._checks and len(self._checks) < MAX_CHECKS:
            self._checks.add(claim)
            check = self._tasks.start(self._check(proof, address))
            check.add_done_callback(lambda _: self._checks.remove(claim))
        return known is not None and known.is_impostor

    async def close(self) -> None:
        await self._tasks.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _check(self, proof: Proof, address: str) -> None:
        # Each piece of evidence is True, False, or None if its source could not be reached.
        evidence = [await self._lists(source, address) for source in proof.ranges]
        if proof.domains and not any(evidence):
            loop = asyncio.get_running_loop()
            resolves = loop.run_in_executor(self._threads, self._resolves, address, proof.domains)
            # DNS alone can settle it, should the range files be out of reach.
            evidence = [await resolves]
        is_settled = any(evidence) or None not in evidence
        if len(self._verified) >= MAX_VERIFIED:
            del self._verified[next(iter(self._verified))]
        until = self._clock.now() + (TRUST_FOR if is_settled else RETRY_AFTER)
        self._verified[proof, address] = _Verification(is_settled and not any(evidence), until)

    async def _lists(self, source: str, address: str) -> bool | None:
        networks = await self._published(source) if "://" in source else [parse_network(source)]
        parsed = parse_address(address)
        return None if networks is None else any(parsed in n for n in networks if parsed)

    async def _published(self, url: str) -> list[Network] | None:
        async with self._fetching:
            networks, until = self._files.get(url, (None, 0.0))
            if until <= self._clock.now():
                try:
                    networks, keep_for = await _fetch_ranges(url), TRUST_FOR
                except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                    log.warning("crawler_ranges_unavailable", url=url, error=repr(error)[:200])
                    keep_for = RETRY_AFTER
                self._files[url] = (networks, self._clock.now() + keep_for)
            return networks

    def _resolves(self, address: str, domains: tuple[str, ...]) -> bool | None:
        try:
            name = self._resolver.name_of(address).lower().rstrip(".")
            if not name.endswith(tuple(f".{domain}" for domain in domains)):
                return False
            return parse_address(address) in map(parse_address, self._resolver.addresses_of(name))
        except OSError as error:
            return False if error.errno in (_HOST_NOT_FOUND, socket.EAI_NONAME) else None
        except UnicodeError:
            return False


def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(text)
        return getattr(address, "ipv4_mapped", None) or address
    return None


async def _fetch_ranges(url: str) -> list[Network]:
    timeout = aiohttp.ClientTimeout(total=10)
    async with aiohttp.request("GET", url, timeout=timeout, raise_for_status=True) as response:
        content = await read_bounded(response.content, MAX_RANGE_FILE_BYTES)
    if len(content) > MAX_RANGE_FILE_BYTES:
        raise ValueError("the file is larger than 4 MB")
    match orjson.loads(content):
        case {"prefixes": [*prefixes]} if prefixes and all(isinstance(p, dict) for p in prefixes):
            return [parse_network(p.get("ipv4Prefix") or p.get("ipv6Prefix")) for p in prefixes]
    raise ValueError("the file lists no prefixes")
