"""Writes what this version stores and offers into tests/control/releases, for later ones to open.

    .venv/bin/python -m scripts.record_release

Run it once for each release, after setting the version. The files are named after that version.
"""

import asyncio
import json
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

import redis

from control.maintenance.rounds import pack_previous_pages
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import check_settings, parse_yaml
from prerender_core.settings.schema import Settings
from scripts.public_surface import surface
from tests.kit import releases
from tests.kit.clock import FakeClock
from tests.kit.control import SITE, Control
from tests.kit.live_shop import PATCHED, LiveShop
from tests.kit.origin import ScriptedOrigin
from tests.kit.proxy import Proxy
from tests.kit.services import PostgresServer, RedisServer, find_program
from tests.kit.sitemaps import list_urls
from tests.kit.waiting import eventually

VERSION = version("prerender-proxy")
CHECKOUT = Path(__file__).parents[1]


async def fill_store(folder: Path, url: str | None) -> None:
    """Leave one page of each kind that tests/control/test_releases.py looks for."""
    async with LiveShop(folder, store={"url": url}, **releases.SETTINGS) as shop:
        control = shop.control
        products = [{"price": price} for price in releases.PRICES]
        paths = await shop.publish("p", products, releases.SCRIPT)
        await list_urls(control, shop.origin, *paths)
        await shop.catch_up()
        for path, values in releases.RENDERED_AGAIN.items():
            shop.products[path] |= values
            await control.admin("RenderNow", url=path)
        await pack_previous_pages(control.plane.store)
        await shop.change(releases.PATCHED)
        assert [(await shop.crawl(path)).status for path in releases.PATCHED] == [PATCHED]
        await control.admin("ReportChanged", urls=[paths[2]])
        await control.admin("UpdateSettings", set={"serve.stale_for": "2d"})
        await control.admin("GetSiteReport", refresh=True)

        async def has_fetches() -> bool:
            return bool((await control.admin("ListFetches", crawler="googlebot")).fetches)

        await eventually(has_fetches)


async def remember_dead_urls(folder: Path, **settings: object) -> None:
    clock = FakeClock()
    async with ScriptedOrigin() as origin:
        origin.serve("/dead", "<h1>Not found</h1>", status=404)
        noindex = {"X-Robots-Tag": "noindex"}
        origin.serve("/withdrawn", "<h1>Plus en vente, désolé</h1>", status=410, headers=noindex)
        by_device = {"Vary": "User-Agent"}
        origin.serve("/desktop-only", "<h1>Not on desktops</h1>", status=404, headers=by_device)
        control = Control(clock, origin=origin.url, site=SITE, data=folder, **settings)
        async with control, Proxy(clock, control.tree) as proxy:
            for path in ("/dead", "/withdrawn", "/desktop-only"):

                async def is_remembered(path: str = path) -> bool:
                    return (await proxy.crawl(path)).cache_status == "hit; detail=negative"

                await eventually(is_remembered)


def sqlite_dump(file: Path) -> str:
    with closing(sqlite3.connect(file)) as db:
        return "\n".join(db.iterdump())


def postgres_dump(url: str) -> str:
    """Return plain statements, without the comments and the commands that only psql knows."""
    program = find_program("initdb").with_name("pg_dump")
    dump = subprocess.check_output([program, "--inserts", "--no-owner", url], text=True)
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", dump).rstrip()


def redis_dump(url: str) -> list[list[object]]:
    """Return the commands that restore every key, with one character for each byte."""
    commands: list[list[object]] = []
    with redis.Redis.from_url(url, decode_responses=True, encoding="latin-1") as client:
        for key in sorted(client.keys()):
            if client.type(key) == "hash":
                commands += (["HSET", key, *field] for field in client.hgetall(key).items())
            elif client.type(key) == "zset":
                members = client.zrange(key, 0, -1, withscores=True)
                commands += (["ZADD", key, score, member] for member, score in members)
            else:
                commands.append(["SET", key, client.get(key)])
            commands.append(["EXPIRE", key, client.ttl(key)])
    return commands


def settings_examples() -> list[dict[str, object]]:
    """Return the settings files in the docs and one with every key, each with what it means."""
    pages = sorted(CHECKOUT.glob("docs/*.md"))
    blocks = [it for page in pages for it in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    files = [it for it in blocks if parse_yaml("docs", it).keys() <= Settings.model_fields.keys()]
    files.append(Settings(data=Path("/var/lib/prerender")).model_dump_json())
    examples: list[dict[str, object]] = []
    for file in files:
        with suppress(OperatorError):  # it names a certificate, or a route of another example
            settings = check_settings(parse_yaml("example", file))
            values = settings.model_dump(mode="json", exclude_unset=True)
            examples.append({"file": file, "values": values})
    return examples


def write(suffix: str, text: str) -> None:
    (releases.FOLDER / f"{VERSION}.{suffix}").write_text(text + "\n")


def write_sql(suffix: str, dump: str) -> None:
    write(suffix, f"-- As release {VERSION} wrote it. Never edit this file.\n{dump}")


def write_json(suffix: str, items: list) -> None:
    write(suffix, "[\n" + ",\n".join(map(json.dumps, items)) + "\n]")


async def record(scratch: Path) -> None:
    def new_folder() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch))

    await fill_store(folder := new_folder(), None)
    write_sql("sqlite.sql", sqlite_dump(folder / "store.sqlite"))
    with PostgresServer() as postgres:
        await fill_store(new_folder(), url := postgres.new_database())
        write_sql("postgresql.sql", postgres_dump(url))
    await remember_dead_urls(folder := new_folder())
    write_sql("negative.sql", sqlite_dump(folder / "negative.sqlite"))
    with RedisServer() as server:
        shared = {"negative": {"replicate": True}, "redis": {"url": server.url}}
        await remember_dead_urls(new_folder(), **shared)
        write_json("redis.json", redis_dump(server.url))
    write_json("settings.json", settings_examples())
    write("surface.txt", "\n".join(sorted(surface())))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(Path(scratch)))
