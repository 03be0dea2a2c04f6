"""Finds the store of negative entries that the settings name, to use it or only to look at it."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

from prerender_core.clock import SYSTEM_CLOCK, Clock
from prerender_core.negative import node_sql
from prerender_core.negative.node_store import NodeStore
from prerender_core.negative.store import NegativeEntry, NegativeStore, fingerprint
from prerender_core.settings.schema import Settings
from prerender_core.sites import Location

NODE_FILE = "negative.sqlite"


def open_negative_store(settings: Settings, clock: Clock) -> NegativeStore:
    if not settings.negative.replicate:
        return NodeStore(settings.data / NODE_FILE, clock)
    # Imported late, so that one machine does not pay for the driver in every worker.
    from prerender_core.negative.redis_store import RedisStore

    return RedisStore(settings.redis, clock)


async def remembered_entries(
    settings: Settings, location: Location
) -> dict[str, NegativeEntry | None]:
    """Read a URL's entry for each device, of any age, without writing anything.

    A device is left out if this machine cannot tell: Redis is away, or the proxies that keep
    their own files may be on other machines.
    """
    devices, key = settings.devices.default, location.key
    if not (settings.negative.enabled and location.route.negative):
        return dict.fromkeys(devices)
    try:
        if settings.negative.replicate:
            return await _from_redis(settings, key)
        found = await asyncio.to_thread(_from_file, settings.data / NODE_FILE, key, devices)
    except Exception:  # Redis's errors have no common base
        return {}
    is_one_machine = settings.store.url is None
    return {device: entry for device, entry in found.items() if entry or is_one_machine}


async def _from_redis(settings: Settings, key: str) -> dict[str, NegativeEntry | None]:
    from prerender_core.negative.redis_store import RedisStore

    store = RedisStore(settings.redis, SYSTEM_CLOCK)
    try:
        return {device: await store.peek(key, device) for device in settings.devices.default}
    finally:
        await store.close()


def _from_file(file: Path, key: str, devices: tuple[str, ...]) -> dict[str, NegativeEntry | None]:
    if not file.exists():
        return dict.fromkeys(devices)
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as db:
        found = {device: node_sql.find(db, fingerprint(key.encode()), device) for device in devices}
    return {device: it.answer if it else None for device, it in found.items()}
