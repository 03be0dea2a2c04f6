"""Checks that the browser, the store and Redis work."""

import asyncio
import os
from contextlib import closing

from prerender_cli.doctor import Diagnosis
from prerender_core.errors import OperatorError
from prerender_core.negative.redis_client import RedisClient
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.schema import Settings
from prerender_core.store.connection import StoreError, connect, sqlite_file
from prerender_core.store.migrations import known_revisions
from prerender_core.wording import count
from renderer.browser.pool import BrowserLostError
from renderer.engine import Engine

REDIS_SECONDS = 5


async def check_browser(settings: Settings, path: str) -> Diagnosis:
    url = settings.served.all[0].url.text + path
    try:
        async with Engine(LiveSettings(settings)) as engine:
            result = (await engine.render(url, settings.devices.default[0])).result
    except (OperatorError, BrowserLostError) as error:
        return Diagnosis("browser", "bad", str(error) or "it crashed")
    if result.HasField("failure"):
        return Diagnosis(
            "browser", "watch", f"it starts, but {url} failed: {result.failure.detail}"
        )
    seen = count(result.snapshot.facts.words, "word") if result.HasField("snapshot") else "no page"
    return Diagnosis("browser", "ok", f"it rendered {url} in {result.seconds:.1f}s: {seen}")


def check_store(settings: Settings) -> Diagnosis:
    embedded = settings.store.url is None
    where = str(sqlite_file(settings)) if embedded else "PostgreSQL"
    if embedded:
        folder = next(it for it in sqlite_file(settings).absolute().parents if it.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            return Diagnosis(
                "store", "bad", f"cannot write in {folder}; choose another with --data"
            )
        if not sqlite_file(settings).exists():
            return Diagnosis("store", "ok", f"{where} will be created")
    try:
        revision = _revision(settings)
    except StoreError as error:
        return Diagnosis("store", "bad", f"{error}; check {'--data' if embedded else 'store.url'}")
    if revision is None:
        return Diagnosis("store", "ok", f"{where} answers; the control plane will make its tables")
    if revision not in known_revisions():
        return Diagnosis("store", "bad", f"its schema, {revision}, is newer; upgrade the program")
    return Diagnosis("store", "ok", f"{where} answers, with schema {revision}")


async def check_redis(settings: Settings) -> Diagnosis:
    if settings.redis.url is None:
        return Diagnosis("redis", "skipped", "redis.url is not set")
    client = RedisClient(settings.redis)
    key = f"{settings.redis.prefix}:doctor"
    try:
        # A script that writes, as the negative cache does: a replica or an ACL would pass a PING.
        write = client.run("return redis.call('SET', KEYS[1], 1, 'PX', 1000)", [key])
        await asyncio.wait_for(write, REDIS_SECONDS)
    except Exception as error:  # the driver's errors have no common base
        return Diagnosis("redis", "bad", f"{str(error) or 'no answer'}; check redis.url")
    finally:
        await client.close()
    return Diagnosis("redis", "ok", "it answers, and takes writes")


def _revision(settings: Settings) -> str | None:
    with closing(connect(settings, writable=True)) as db:
        try:
            with db.transaction(writes=False):
                return str(db.value("SELECT version_num FROM alembic_version"))
        except StoreError:  # no such table
            return None
