"""How much of a visitor's page a snapshot keeps, beside `prerender` from npm.

    python -m benchmarks.fidelity [--device mobile] [--no-peer] [--save DIR] [PAGE...]

The pages are those of fidelity_pages/pages, built from real npm packages. Each is visited in an
ordinary Chromium, and each renderer's snapshot is compared with that one visit, as
`prerender preview --compare` does. A refused render loses everything.
"""

import argparse
import asyncio
import gzip
import logging
import subprocess
import tempfile
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import structlog
from aiohttp import web

from benchmarks import render_contenders
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import check_settings
from renderer.browser.profile import SCREENS
from renderer.comparison.browser import ReferenceBrowser
from renderer.engine import Engine
from tests.kit import npm
from tests.kit.origin import ScriptedOrigin

PAGES = Path(__file__).parent / "fidelity_pages"
API_SECONDS = 0.1
SHELL = """<!doctype html><html lang=en><head><meta charset=utf-8><title>The shop</title>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta name=description content="Mugs and cups">{css}</head>
<body><div id=app></div><script type=module src=/assets/{name}.js></script></body></html>"""
SESSION_FRAME = "<script>setTimeout(() => parent.postMessage('anonymous', '*'), 700)</script>"
PICTURE = """<svg xmlns="http://www.w3.org/2000/svg" width="320" height="200">
<rect width="320" height="200" fill="hsl({hue} 60% 60%)"/></svg>"""
GLAZES = ("Blue", "Green", "Amber", "Slate", "Ivory")


async def products(request):
    await asyncio.sleep(API_SECONDS)
    return web.json_response(
        [
            {
                "name": f"{GLAZES[n % 5]} mug {n}",
                "url": f"/products/{n}",
                "price": f"{8 + n}.50",
                "blurb": f"Thrown by hand, and holds {200 + 10 * n} ml.",
            }
            for n in range(int(request.query["count"]))
        ]
    )


def serve_site(origin, built, names):
    async def file(request):
        folder = built if request.path.startswith("/assets/") else PAGES / "node_modules"
        return web.FileResponse(folder / request.path.split("/", 2)[-1])

    origin.handle("/api/products", products)
    origin.serve("/session-frame", SESSION_FRAME)
    origin.handle("/node_modules/mathjax/es5/tex-svg.js", file)
    for asset in built.iterdir():
        origin.handle(f"/assets/{asset.name}", file)
    for n in range(10):
        origin.serve(f"/pictures/{n}.svg", PICTURE.format(hue=36 * n), content_type="image/svg+xml")
    for part in ("first", "second"):
        origin.serve(f"/fragment/{part}", f"<p>The {part} <a href=/reviews/{part}>review</a></p>")
    for name in names:
        has_css = (built / f"{name}.css").exists()
        css = f"<link rel=stylesheet href=/assets/{name}.css>" if has_css else ""
        origin.serve(f"/{name}", SHELL.format(name=name, css=css))


async def our_snapshot(engine, url, device):
    result = (await engine.render(url, device)).result
    if not result.HasField("snapshot"):
        print(f"{url} gave no snapshot: {result.failure.detail or result.WhichOneof('outcome')}")
    snapshot = result.snapshot
    return gzip.decompress(snapshot.gzip), gzip.decompress(snapshot.markdown.gzip).decode()


async def main(options):
    names = options.pages or sorted(page.stem for page in (PAGES / "pages").iterdir())
    scores = {}
    async with AsyncExitStack() as stack:
        built = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        npm.install(PAGES)
        await asyncio.to_thread(
            subprocess.run, ["node", "build.js", built, *names], cwd=PAGES, check=True
        )
        origin = await stack.enter_async_context(ScriptedOrigin())
        serve_site(origin, built, names)
        settings = LiveSettings(check_settings({"site": origin.url, "origin": origin.url}))
        engine = await stack.enter_async_context(Engine(settings))
        browser = await stack.enter_async_context(ReferenceBrowser(settings))
        peer = await stack.enter_async_context(render_contenders.peer()) if options.peer else None
        turns = asyncio.Semaphore(options.at_once)

        async def judge(name):
            url, device = f"{origin.url}/{name}", options.device
            async with turns:
                snapshots = {"prerender-proxy": await our_snapshot(engine, url, device)}
                if peer:
                    [html] = await peer.on(device).snapshots(url)
                    snapshots["prerender (npm)"] = html.encode(), None
                live = await browser.visit(url, device)
                assert live.words, f"{name} shows a visitor nothing"
                for who, (html, markdown) in snapshots.items():
                    comparison = await browser.compare(live, url, device, html, markdown)
                    report(name, who, comparison, scores.setdefault(who, Counter()))
            if options.save:
                html, markdown = snapshots["prerender-proxy"]
                (options.save / f"{name}.html").write_bytes(html)
                (options.save / f"{name}.md").write_text(markdown)
                (options.save / f"{name}.png").write_bytes(live.screenshot)

        await asyncio.gather(*map(judge, names))
    for who, score in scores.items():
        print(f"{who}: " + ", ".join(f"{kind} {n}/{len(names)}" for kind, n in score.items()))


def report(name, who, comparison, score):
    kept = {"content": comparison.keeps_content, "looks": comparison.keeps_looks}
    if comparison.markdown_faults is not None:
        kept["Markdown"] = not comparison.markdown_faults
    score.update({kind: int(is_kept) for kind, is_kept in kept.items()})
    lost = ", ".join(kind for kind, is_kept in kept.items() if not is_kept)
    lines = [f"{name:18} {who:16} {comparison.words:4} words  {f'LOST {lost}' if lost else 'ok'}"]
    print(*lines, *comparison.differences(most=4), sep="\n    ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pages", nargs="*", metavar="PAGE", help="all of them, if none is named")
    parser.add_argument("--device", choices=SCREENS, default="desktop")
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--at-once", type=int, default=3, help="pages judged side by side")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep our snapshots there")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    asyncio.run(main(parser.parse_args()))
