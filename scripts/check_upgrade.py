"""Upgrades a running cluster from an earlier release, one role at a time, under a crawler.

    .venv/bin/python -m scripts.check_upgrade [--release COMMIT | --installed PROGRAM]

The release is built from the repository's history, with its own locked dependencies, so a shallow
clone needs `git fetch --unshallow` first. It takes a few minutes, and is run before each release.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

from prerender_cli.demo.shop import Shop
from tests.kit.services import PostgresServer, RedisServer, find_program, free_port
from tests.kit.system import PERSON, PRERENDER, Finished, System, prerender
from tests.kit.waiting import eventually

FIRST_RELEASE = "44254eb"
CHECKOUT = Path(__file__).parents[1]
ENVIRONMENT = {"PRERENDER_TOKEN": "check-upgrade"}
# The crawler keeps asking for the first of these, which never changes. The others do.
STEADY, CHANGING = 1, 2
DEAD = "/no-such-page"


def install(commit: str, folder: Path) -> Path:
    """Build and install a commit, and return its command."""
    source, home, uv = folder / "source", folder / "venv", find_program("uv")
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        sys.exit(f"this clone does not have the commit {commit}; run git fetch --unshallow")
    source.mkdir()
    subprocess.run(["tar", "x"], cwd=source, input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    packages = ("--no-deps", "-r", "requirements.lock", ".")
    subprocess.run([uv, "pip", "install", "-q", "-p", home, *packages], cwd=source, check=True)
    return home / "bin/prerender"


class MixedCluster:
    """One process of each role, each of either release, with PostgreSQL and Redis."""

    def __init__(self, stack: AsyncExitStack, folder: Path, shop: Shop, old: Path) -> None:
        self._stack, self._folder, self._shop, self._old = stack, folder, shop, old
        self._config = folder / "prerender.yaml"
        self._visited = CHANGING
        self.roles: dict[str, System] = {}
        self.started: list[System] = []
        self.answers: Counter[str] = Counter()
        self.asking = asyncio.Lock()
        control = f"127.0.0.1:{free_port()}"
        settings = {
            "origin": shop.url,
            "store": {"url": stack.enter_context(PostgresServer()).new_database()},
            "redis": {"url": stack.enter_context(RedisServer()).url},
            "negative": {"replicate": True, "timeout": "5s"},
            "control": {"listen": control, "address": control},
            "proxy": {"listen": "127.0.0.1:0", "workers": 1},
            "console": {"listen": None},
            "serve": {"miss_wait": "60s"},
        }
        self._config.write_text(json.dumps(settings))

    async def start(self, role: str, program: Path) -> System:
        folder = Path(tempfile.mkdtemp(prefix=role, dir=self._folder))
        system = System(folder, role, "--config", self._config, env=ENVIRONMENT, program=program)
        self.started.append(await self._stack.enter_async_context(system))
        return system

    async def replace(self, role: str) -> None:
        """Two control planes of different releases never run together. Other roles overlap."""
        old = self.roles[role]
        if role == "control":
            await old.stop()
        new = await self.start(role, PRERENDER)
        async with self.asking:
            self.roles[role] = new
        assert await old.stop() == 0

    async def old_command(self, *arguments: str) -> Finished:
        return await self._command(self._old, *arguments)

    async def _command(self, program: Path, *arguments: str) -> Finished:
        flags = ("--config", self._config)
        return await prerender(
            *arguments, *flags, cwd=self._folder, env=ENVIRONMENT, program=program
        )

    async def admin(self, *arguments: str) -> dict:
        """Run an admin command of the old release, which is a gRPC client of that release."""
        finished = await self.old_command(*arguments, "--json")
        assert finished.status == 0, finished.stderr
        return json.loads(finished.stdout)

    async def keep_crawling(self) -> None:
        name = self._shop.catalogue[STEADY].name
        while True:
            async with self.asking:
                answer = await self.roles["proxy"].get(f"/products/{STEADY}")
                person = await self.roles["proxy"].get("/", PERSON)
            is_whole = answer.status == person.status == 200 and name in answer.text
            self.answers["whole" if is_whole else f"{answer.status} {answer.cache_status}"] += 1
            await asyncio.sleep(0.1)

    async def patch(self) -> None:
        """Change a price while nothing is rendered, so that only a patch can show it."""

        async def is_tried() -> bool:
            status = await self._command(PRERENDER, "status", "--json")
            return not json.loads(status.stdout)["templates_untried"]

        async def is_patched() -> bool:
            await self.admin("probe", "run", "--wait")
            return price in (await self.roles["proxy"].get(f"/products/{CHANGING}")).text

        await eventually(is_tried, 120)
        await self.admin("pause")
        self._shop.catalogue.change_prices([CHANGING])
        price = self._shop.catalogue[CHANGING].price
        await eventually(is_patched)
        await self.admin("resume")

    async def exercise(self) -> None:
        """Make every role talk to every other."""
        proxy, catalogue = self.roles["proxy"], self._shop.catalogue

        async def shows(number: int, text: str) -> bool:
            return text in (await proxy.get(f"/products/{number}")).text

        async def is_dead() -> bool:
            return (await proxy.get(DEAD)).cache_status == "prerender; hit; detail=negative"

        async def bypasses() -> bool:
            answer = await proxy.get(f"/products/{CHANGING}", "bingbot")
            return answer.cache_status == "prerender; fwd=bypass"

        self._visited += 1
        await eventually(lambda: shows(self._visited, catalogue[self._visited].name), 120)
        await eventually(is_dead)
        # The second is of a page that this renderer and this control plane have both handled.
        for _ in range(2):
            catalogue.change_prices([CHANGING])
            await self.admin("probe", "run", "--wait")
            await eventually(lambda: shows(CHANGING, catalogue[CHANGING].price), 120)
            assert (await self.admin("render", f"/products/{CHANGING}"))["outcome"] != "failed"
        await self.admin("settings", "set", "serve.rollout=[{crawlers: [bingbot], mode: off}]")
        await eventually(bypasses)
        await self.admin("settings", "clear", "serve.rollout")
        assert (await self.admin("status"))["total"] >= self._visited


async def upgrade(folder: Path, old: Path) -> None:
    async with AsyncExitStack() as stack:
        shop = await stack.enter_async_context(Shop(products=12))
        cluster = MixedCluster(stack, folder, shop, old)
        for role in ("control", "renderer", "proxy"):
            cluster.roles[role] = await cluster.start(role, old)
        for number in (STEADY, CHANGING):
            assert (await cluster.admin("render", f"/products/{number}"))["outcome"] == "rendered"
        crawling = asyncio.create_task(cluster.keep_crawling())
        stack.callback(crawling.cancel)
        await cluster.exercise()
        print("ok: the old release")
        for role in ("control", "renderer", "proxy"):
            await cluster.replace(role)
            await cluster.exercise()
            if role == "renderer":  # the old proxy knows nothing of patches, and must serve them
                await cluster.patch()
            print(f"ok: with the new {role}; answers so far: {dict(cluster.answers)}")
        assert not crawling.done(), crawling.exception()
        assert cluster.answers.keys() == {"whole"}, cluster.answers
        lines = (json.loads(line) for system in cluster.started for line in system.lines)
        errors = [line for line in lines if line["level"] in ("error", "critical")]
        assert not errors, errors
        refused = await cluster.old_command("control", "--control-listen", "127.0.0.1:0")
        assert "newer than this program" in refused.stderr, refused
        print("ok: an old control plane refuses the upgraded store")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default=FIRST_RELEASE, metavar="COMMIT")
    parser.add_argument("--installed", type=Path, metavar="PROGRAM", help="its `prerender` command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        old = options.installed or install(options.release, Path(folder))
        asyncio.run(upgrade(Path(folder), old.absolute()))


if __name__ == "__main__":
    main()
