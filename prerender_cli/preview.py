"""`prerender preview`: what a crawler gets with and without us. It needs no running system."""

import asyncio
import gzip
import json
import logging
import time
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import structlog
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from prerender_cli.display import plain
from prerender_cli.options import AsJson, Config, Origin
from prerender_core.errors import OperatorError
from prerender_core.folder_origin import serving_folders
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.urls import InvalidUrlError, parse_url

if TYPE_CHECKING:
    from protos.render_pb2 import DeviceResult
    from renderer.comparison.score import Comparison
    from renderer.engine import Rendering

MAX_SHELL_BYTES = 15_000_000

type Column = dict[str, Any]


class Device(StrEnum):
    desktop = "desktop"
    mobile = "mobile"
    tablet = "tablet"


def preview(
    url: Annotated[str, Argument(help="The page's public URL, or its path.")],
    device: Annotated[Device, Option(help="The device to render for.")] = Device.desktop,
    html: Annotated[Path | None, Option(metavar="FILE", help="Save the snapshot.")] = None,
    screenshot: Annotated[Path | None, Option(metavar="FILE", help="Save a PNG.")] = None,
    origin: Origin = None,
    config: Config = None,
    as_json: AsJson = False,
    compare: Annotated[
        bool, Option("--compare", help="Compare the snapshot with what a visitor sees.")
    ] = False,
) -> None:
    """Show what a crawler gets for a page, with and without prerendering."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    settings, key = _settings_for(url, origin, config)
    with serving_folders(settings) as settings:
        without, rendering = asyncio.run(_fetch_both(settings, key, device, screenshot is not None))
    result = rendering.result
    page = gzip.decompress(result.snapshot.gzip)
    report = {
        "url": key,
        "device": device,
        "outcome": result.failure.reason or result.WhichOneof("outcome"),
        "without": without,
        "with": _rendered_column(rendering, page, key),
        "failed_requests": [str(fault) for fault in rendering.faults],
        "warnings": list(result.snapshot.warnings),
    }
    comparison = asyncio.run(_compare(settings, key, device, result)) if compare and page else None
    if comparison:
        verdicts = {
            "keeps_content": comparison.keeps_content,
            "keeps_looks": comparison.keeps_looks,
        }
        report["comparison"] = verdicts | asdict(comparison)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _show(report, comparison)
    _save(screenshot, rendering.screenshot)
    _save(html, page)
    if result.HasField("failure"):
        raise OperatorError(
            f"the render was refused ({report['outcome']}): {result.failure.detail}"
        )
    if comparison and not comparison.keeps_content:
        raise OperatorError("the snapshot lacks words, links or head tags that a visitor gets")


def _settings_for(url: str, origin: str | None, config: Path | None) -> tuple[Settings, str]:
    """Unless the settings list sites, the URL's own host is the site."""
    try:
        settings = load_settings(config)
        if origin and url.startswith("/"):
            settings = load_settings(config, {"origin": origin})
        elif origin or not settings.served.all:
            parsed = parse_url(url)
            site = f"{parsed.scheme}://{parsed.authority}"
            settings = load_settings(config, {"site": site, "origin": origin or site, "sites": []})
        return settings, settings.served.locate_claimed(url).key
    except InvalidUrlError as error:
        raise OperatorError(f"{error}; give a page's URL, like https://shop.example/") from None


async def _fetch_both(
    settings: Settings, key: str, device: str, screenshot: bool
) -> tuple[Column, "Rendering"]:
    from prerender_core.origin_client import FETCH_ERRORS, OriginClient, read_bounded
    from renderer.browser.pool import BrowserLostError
    from renderer.engine import Engine

    live, began = LiveSettings(settings), time.monotonic()
    try:
        async with OriginClient(live) as client, client.request(key) as answer:
            shell = await read_bounded(answer.content, MAX_SHELL_BYTES)
    except FETCH_ERRORS as error:
        cause = str(error) or "no answer in time"
        raise OperatorError(f"cannot fetch {key}: {cause}; check the URL, or --origin") from None
    without = _column(answer.status, shell, key, time.monotonic() - began)
    without["location"] = answer.headers.get("Location", "")
    try:
        async with Engine(live, screenshots=screenshot) as engine:
            return without, await engine.render(key, device)
    except BrowserLostError as error:
        raise OperatorError(f"{error}; check that the machine has memory to spare") from None


async def _compare(
    settings: Settings, key: str, device: str, result: "DeviceResult"
) -> "Comparison":
    from playwright.async_api import Error

    from renderer.comparison.browser import ReferenceBrowser

    html = gzip.decompress(result.snapshot.gzip)
    markdown = gzip.decompress(result.snapshot.markdown.gzip).decode()
    try:
        async with ReferenceBrowser(LiveSettings(settings)) as browser:
            live = await browser.visit(key, device)
            return await browser.compare(live, key, device, html, markdown)
    except Error as error:
        cause = error.message.partition("\n")[0]
        raise OperatorError(f"cannot compare {key} in an ordinary browser: {cause}") from None


def _rendered_column(rendering: "Rendering", page: bytes, key: str) -> Column:
    result = rendering.result
    status = result.redirect.status or result.gone.status or (200 if page else None)
    return _column(status, page, key, result.seconds) | {"location": result.redirect.location}


def _column(status: int | None, html: bytes, url: str, seconds: float) -> Column:
    from prerender_core.facts import read_facts
    from prerender_core.markup import parse_html

    facts, tree = read_facts(html, url), parse_html(html)
    social = "//meta[starts-with(@property, 'og:') or starts-with(@name, 'twitter:')]"
    return {
        "status": status,
        "words": facts.words,
        "links": len(tree.xpath("//a[@href]")),
        "title": facts.title,
        "description": str(tree.xpath("string(//meta[@name='description']/@content)")),
        "h1": facts.h1,
        "canonical": facts.canonical,
        "robots": facts.robots,
        "social_tags": len(tree.xpath(social)),
        "offers": len(facts.offers),
        "bytes": len(html),
        "seconds": round(seconds, 2),
    }


def _show(report: dict[str, Any], comparison: "Comparison | None") -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    table = Table("", "Without prerendering", "With prerendering", box=None)
    for column in table.columns:
        column.overflow = "fold"
    for name in report["with"]:
        cells = [report[side][name] for side in ("without", "with")]
        if cells != ["", ""]:
            shown = [Text("-" if cell in ("", None) else plain(str(cell))) for cell in cells]
            table.add_row(name.replace("_", " "), *shown)
    console.print(plain(f"{report['url']} ({report['device']})"), table, soft_wrap=False)
    for failed in report["failed_requests"]:
        console.print(plain(f"failed request: {failed}"), soft_wrap=True)
    for warning in report["warnings"]:
        if warning not in report["failed_requests"]:
            console.print(plain(f"warning: {warning}"), soft_wrap=True)
    if comparison:
        content = "kept" if comparison.keeps_content else "not kept"
        looks = "kept" if comparison.keeps_looks else "not kept"
        console.print(f"compared with a visitor's page: content {content}, looks {looks}")
        for difference in comparison.differences():
            console.print(plain(f"  {difference}"), soft_wrap=True)


def _save(file: Path | None, content: bytes | None) -> None:
    if file and content:
        try:
            file.write_bytes(content)
        except OSError as error:
            raise OperatorError(f"cannot write {file}: {error.strerror}; choose another") from None
