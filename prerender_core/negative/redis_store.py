"""Entries in Redis, one copy for every node.

    PREFIX:negative:url:URL              a hash: the lease, the claim, an entry for each audience
    {PREFIX:negative}:body:DIGEST        a compressed body
    {PREFIX:negative}:urls, :bodies      what is stored, by when it is reclaimed
    {PREFIX:negative}:bytes              the size of the bodies

Every key expires by itself. URLs spread over a cluster's shards. The rest share a hash tag, so that
one script keeps the limits.
"""

from collections.abc import Collection
from math import ceil

import orjson

from prerender_core.clock import Clock
from prerender_core.negative.redis_client import RedisClient
from prerender_core.negative.store import (
    EVERY_DEVICE,
    LEASE_SECONDS,
    EntryWrite,
    FoundEntry,
    NegativeEntry,
    StoreLimits,
    fingerprint,
    new_lease,
)
from prerender_core.settings.negative import RedisSettings

_KEEP = """
local function keep(key, seconds)
    if redis.call('TTL', key) < tonumber(seconds) then redis.call('EXPIRE', key, seconds) end
end
"""
_FIND = """
local lease, seconds, shared, own = unpack(ARGV)
if redis.call('EXISTS', KEYS[1]) == 0 then
    redis.call('HSET', KEYS[1], 'lease', lease)
    redis.call('EXPIRE', KEYS[1], seconds)
end
return redis.call('HMGET', KEYS[1], 'lease', shared, own)
"""
_PUT_ENTRY = f"""{_KEEP}
local lease, audience, entry, seconds = unpack(ARGV)
local held, old = unpack(redis.call('HMGET', KEYS[1], 'lease', audience))
if held ~= lease or (old and cjson.decode(old)[1] > cjson.decode(entry)[1]) then return 0 end
redis.call('HSET', KEYS[1], audience, entry, 'claimed_until', 0)
keep(KEYS[1], seconds)
return 1
"""
_PUT_BODY = f"""{_KEEP}
local urls, bodies, bytes, body = unpack(KEYS)
local url, gzip, now, seconds, max_urls, max_bytes = unpack(ARGV)
local reclaim_at, evictions = now + seconds, 64

if redis.call('EXISTS', bodies, bytes) < 2 then redis.call('DEL', bodies, bytes) end
redis.call('SET', body, gzip, 'NX')
local added = redis.call('ZADD', bodies, 'GT', reclaim_at, #gzip .. ' ' .. body)
local used = redis.call('INCRBY', bytes, added * #gzip)
for _ = 1, evictions do
    local first, at = unpack(redis.call('ZRANGE', bodies, 0, 0, 'WITHSCORES'))
    if not first or (used <= tonumber(max_bytes) and tonumber(at) > tonumber(now)) then break end
    local size, key = string.match(first, '(%d+) (.*)')
    redis.call('ZREM', bodies, first)
    redis.call('UNLINK', key)
    used = redis.call('DECRBY', bytes, size)
end

redis.call('ZADD', urls, 'GT', reclaim_at, url)
redis.call('ZREMRANGEBYSCORE', urls, '-inf', now)
for _, key in ipairs(KEYS) do keep(key, seconds) end
local excess = math.min(redis.call('ZCARD', urls) - max_urls, evictions)
return excess > 0 and redis.call('ZPOPMIN', urls, excess) or {{}}
"""
_CLAIM = """
local now, claim = unpack(ARGV)
local claimed_until = redis.call('HGET', KEYS[1], 'claimed_until')
if not claimed_until or tonumber(claimed_until) > tonumber(now) then return 0 end
redis.call('HSET', KEYS[1], 'claimed_until', claim)
return 1
"""


class RedisStore:
    def __init__(self, settings: RedisSettings, clock: Clock) -> None:
        self._clock = clock
        self._redis = RedisClient(settings)
        self._urls = f"{settings.prefix}:negative:url:"
        self._tag = f"{{{settings.prefix}:negative}}"
        self._last_body = ("", b"")

    def find_now(self, key: str, device: str) -> None:
        return None

    async def find(self, key: str, device: str) -> FoundEntry:
        lease, *entries = await self._redis.run(
            _FIND, [self._url(key)], new_lease(), LEASE_SECONDS, EVERY_DEVICE, device
        )
        return FoundEntry(lease.decode(), await self._newest(entries))

    async def peek(self, key: str, device: str) -> NegativeEntry | None:
        """Find an entry without taking a lease."""
        return await self._newest(
            await self._redis.send("HMGET", self._url(key), EVERY_DEVICE, device)
        )

    async def put(self, write: EntryWrite, limits: StoreLimits) -> bool:
        answer, url, now = write.answer, self._url(write.key), self._clock.now()
        digest, seconds = fingerprint(answer.gzip), max(1, ceil(write.reclaim_at - now))
        entry = orjson.dumps(
            [answer.confirmed_at, answer.status, answer.headers, digest, answer.size]
        )
        if not await self._redis.run(
            _PUT_ENTRY, [url], write.lease, write.audience, entry, seconds
        ):
            return False
        ledger = [f"{self._tag}:{name}" for name in ("urls", "bodies", "bytes", f"body:{digest}")]
        evicted_and_scores = await self._redis.run(
            _PUT_BODY, ledger, url, answer.gzip, now, seconds, *limits
        )
        if evicted_and_scores:
            await self._redis.unlink(evicted_and_scores[::2])
        return True

    async def claim_recheck(self, key: str, seconds: float) -> bool:
        now = self._clock.now()
        return bool(await self._redis.run(_CLAIM, [self._url(key)], now, now + seconds))

    async def drop(self, keys: Collection[str]) -> None:
        await self._redis.unlink([self._url(key) for key in keys])

    async def close(self) -> None:
        await self._redis.close()

    async def _newest(self, entries: list[bytes | None]) -> NegativeEntry | None:
        if not any(entries):
            return None
        confirmed_at, status, headers, digest, size = max(map(orjson.loads, filter(None, entries)))
        gzip = await self._body(digest)
        return None if gzip is None else NegativeEntry(status, headers, gzip, size, confirmed_at)

    async def _body(self, digest: str) -> bytes | None:
        # Most sites have one 404 page, so this spares most answers a round trip.
        if digest == self._last_body[0]:
            return self._last_body[1]
        gzip: bytes | None = await self._redis.send("GET", f"{self._tag}:body:{digest}")
        if gzip is not None:
            self._last_body = (digest, gzip)
        return gzip

    def _url(self, key: str) -> str:
        return self._urls + fingerprint(key.encode())
