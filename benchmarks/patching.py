"""How many changed URLs a pass patches in a second.

    python benchmarks/patching.py [--urls N] [--kilobytes N] [--concurrency N...]

Chromium renders a few product pages on two devices, and real experiments prove their template. The
other URLs are copies of one of those renders, each with a name, a price and a body of its own.
Then every price changes, and a pass runs in a whole control plane on SQLite, with its log on and
written to nowhere. Only its fetches are scripted. The same pass is timed with `serve.patch` off.
"""

import argparse
import gc
import gzip
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

import orjson
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))

from control.db import targets
from control.db.transaction import Transaction
from control.model.admission import new_target
from control.probe.fetcher import ProbeReply
from prerender_core.clock import SYSTEM_CLOCK
from prerender_core.inputs.answers import ParsedAnswer
from prerender_core.inputs.requests import PageRequest, request_id, request_of
from prerender_core.logs import configure_logs
from prerender_core.patching.texts import PageTexts
from protos.render_pb2 import DeviceResult
from renderer.engine import Engine
from tests.kit.control import SITE, Control, merged
from tests.kit.live_shop import LIBRARY, SHELL, LiveShop

ORIGINALS = 3
JSON, HTML = (("content-type", "application/json"),), (("content-type", "text/html"),)
SCRIPT = """
    show(`<p class=price data-price="${p.price}">${euros(p.price)}</p>
      <button aria-label="Buy for ${euros(p.price)}">Buy</button><section>REVIEWS</section>`);
    document.title = `${p.name} for ${euros(p.price)}`;
    head(`<meta property="product:price:amount" content="${p.price.toFixed(2)}">`);
    offer(p.price)"""


def script_for(kilobytes: int) -> str:
    """Return a product page that compresses about as real ones do, to a fifth or a sixth."""
    random = Random(1)
    words = ["".join(random.choices("etaoinshrdlucm", k=random.randint(2, 9))) for _ in range(900)]
    reviews = ""
    while len(reviews) < kilobytes * 1000 - 900:
        text = " ".join(random.choices(words, [1 / (n + 1) for n in range(900)], k=25))
        reviews += (
            '<article class="review flex flex-col gap-2 rounded-lg border p-4"><header class="flex'
            f' items-center"><span class="stars text-sm">{random.randint(1, 5)} of 5</span>'
            f'</header><p class="text-gray-700 leading-6">{text}</p></article>'
        )
    return SCRIPT.replace("REVIEWS", reviews)


def product(n: int, *, changed: bool = False) -> dict[str, Any]:
    price = 100.11 + (n * 37 % 800) + 1.26 * changed
    return {"name": f"Mug number {n:07}", "price": round(price, 2)}


def answer_for(n: int, *, changed: bool) -> bytes:
    return orjson.dumps(product(n, changed=changed) | {"served": time.monotonic_ns()})


def copy_of(original: DeviceResult, n: int) -> DeviceResult:
    """Return what a render of product `n` would report, given that of product 1."""
    old, new = product(1), product(n)
    swaps = [(old["name"], new["name"]), (str(old["price"]), str(new["price"]))]
    swaps.append((swaps[1][0].replace(".", ","), swaps[1][1].replace(".", ",")))
    texts = list(PageTexts.of(original.snapshot))
    for was, now in swaps:
        texts = [text.replace(was.encode(), now.encode()) for text in texts]
    copy = DeviceResult(snapshot=PageTexts(*texts).as_snapshot(original.snapshot))
    copy.observations.record.CopyFrom(original.observations.record)
    for made in copy.observations.record.inputs:
        made.url = f"{made.url.rpartition('/')[0]}/{n}"
        made.id = request_id(request_of(made), ())
        if not made.is_document:
            answer = ParsedAnswer(200, JSON, answer_for(n, changed=False), is_document=False)
            made.answer.CopyFrom(answer.summary(made.kind))
            made.kept[0].values[0] = str(new["price"])
    return copy


def list_products(tx: Transaction, numbers: range) -> None:
    locations = (tx.settings.served.locate(f"{SITE}/mugs/{n}") for n in numbers)
    targets.add(tx, [new_target(at, tx.now, listed=True) for at in locations], "benchmark")


async def fill(folder: Path, urls: int, script: str) -> dict[str, Any]:
    """Make the store, and return the settings that go with it."""
    async with LiveShop(folder, devices={"default": ["desktop", "mobile"]}) as shop:
        await shop.publish("mugs", [product(n + 1) for n in range(ORIGINALS)], script)
        async with Engine(shop.control.settings) as engine:
            original = (await engine.render(f"{SITE}/mugs/1", "desktop")).result
    tree = merged(shop.control.tree, {"control": {"listen": "127.0.0.1:0"}})
    async with Control(SYSTEM_CLOCK, **tree) as control:
        await control.plane.store.write(list_products, range(ORIGINALS + 1, urls + 1))
        while grants := await control.claim():
            numbers = {grant: int(grant.key.rpartition("/")[2]) for grant in grants}
            await control.deliver_all({g: copy_of(original, n) for g, n in numbers.items()})
    snapshot = original.snapshot
    report(f"{urls:,} URLs of {snapshot.size:,} bytes, or {len(snapshot.gzip):,} compressed")
    return tree


async def time_a_pass(tree: dict[str, Any], urls: int, script: str) -> float:
    """Return the URLs a second, once every page is seen to have its new price or none."""
    shell, code = SHELL.format(name="mugs").encode(), (LIBRARY + script).encode()

    async def send(request: PageRequest, timeout: float) -> ProbeReply:
        if "/api/" in request.url:
            return ProbeReply(200, answer_for(int(request.url.split("/")[-1]), changed=True), JSON)
        return ProbeReply(200, code if request.url.endswith(".js") else shell, HTML)

    with patch("control.plane.sending_through", lambda _: send):
        async with Control(SYSTEM_CLOCK, **tree) as control:
            gc.freeze()  # as every role does
            began, cpu = time.perf_counter(), time.process_time()
            found = await control.admin("RunProbe")
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
            patched = (await control.status()).patched
            assert (found.triggered, patched) == (urls, urls * tree["serve"]["patch"]), patched
            for n in range(1, patched + 1):
                page = (await control.read(f"/mugs/{n}", "mobile")).page
                price = product(n, changed=True)["price"]
                assert f'content="{price:.2f}"'.encode() in gzip.decompress(page.gzip)
    what = "patched" if patched else "taken out of service"
    report(f"{urls / seconds:,.0f} URLs a second {what}, at {cpu / urls * 1000:.2f} ms of CPU each")
    return urls / seconds


def report(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


async def main(folder: Path, urls: int, kilobytes: int, concurrencies: list[int]) -> None:
    script = script_for(kilobytes)
    tree = await fill(folder / "filled", urls, script)
    for concurrency in concurrencies:
        report(f"probe.concurrency {concurrency}, and no limit on the rate")
        rates = []
        for is_on in (True, False):
            data = shutil.copytree(folder / "filled", folder / f"{concurrency} {is_on}")
            os.sync()  # or writing out the copy would be timed with the pass
            probe = {"rate_per_second": 1e9, "concurrency": concurrency}
            changes = {"data": data, "serve": {"patch": is_on}, "probe": probe}
            rates.append(await time_a_pass(merged(tree, changes), urls, script))
        report(f"Patching runs at {rates[0] / rates[1]:.0%} of the speed of only marking.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--urls", type=int, default=5000)
    parser.add_argument("--kilobytes", type=int, default=35)
    parser.add_argument("--concurrency", type=int, nargs="+", default=[8, 64])
    options = parser.parse_args()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    configure_logs("control")
    with tempfile.TemporaryDirectory() as name:
        uvloop.run(main(Path(name), options.urls, options.kilobytes, options.concurrency))
