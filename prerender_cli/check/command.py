"""The `check` command: its flags, and the renders."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from prerender_cli.check import output
from prerender_cli.check.results import (
    CheckedPage,
    SavedBaseline,
    as_baseline,
    judge,
    read_baseline,
)
from prerender_cli.check.sampling import sample_sitemap
from prerender_cli.display import display, print_document
from prerender_cli.options import AsJson, Config, Origin, Site
from prerender_cli.preview import Device
from prerender_core.errors import OperatorError
from prerender_core.folder_origin import serving_folders
from prerender_core.logs import configure_logs
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.loading import load_settings
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError
from prerender_core.wording import count

MAX_SAMPLE = 1000


def check(
    paths: Annotated[
        list[str] | None, Argument(help="Paths or URLs. Without any, the baseline's are checked.")
    ] = None,
    origin: Origin = None,
    site: Site = None,
    sitemap: Annotated[
        str | None, Option(metavar="/PATH", help="Also check a sample of this sitemap.")
    ] = None,
    sample: Annotated[int, Option(min=1, max=MAX_SAMPLE, help="The size of that sample.")] = 20,
    device: Annotated[
        list[Device] | None, Option(help="Render for this device only. May be repeated.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Fail if a page has lost what it has here.")
    ] = None,
    save_baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Save a baseline, if every page passes.")
    ] = None,
    allow_noindex: Annotated[
        bool, Option("--allow-noindex", help="Overlook noindex, which staging sites often send.")
    ] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Render pages of a build, and fail if crawlers would not get them whole."""
    configure_logs("check", "critical")  # stdout is for the report
    devices = [it.value for it in device] if device else None
    settings = load_settings(config, {"origin": origin, "site": site, "devices.default": devices})
    if not settings.served.all:
        raise OperatorError("there is no site to check; pass --origin with a URL or a folder")
    saved = read_baseline(baseline) if baseline else SavedBaseline(pages={})
    if not (paths or sitemap or saved.pages):
        raise OperatorError("there is nothing to check; give paths, --sitemap or --baseline")

    # Each key, and whether a sitemap lists it. A baseline holds only pages that were served.
    asked = paths or ([] if sitemap else list(saved.pages))
    pages = {_key_of(path, settings.served): not paths for path in asked}
    with serving_folders(settings) as settings:
        live = LiveSettings(settings)
        if sitemap:
            pages |= {it.key: True for it in asyncio.run(sample_sitemap(live, sitemap, sample))}
        checked = asyncio.run(_check_pages(live, pages, saved, allow_noindex=allow_noindex))

    if as_json:
        print_document(output.as_json(checked))
    else:
        display(output.as_text(checked, has_baseline=baseline is not None))
    sys.stdout.flush()  # so that a CI log has the results before the complaint
    if junit:
        _write(junit, output.as_junit(checked))
    if failed := {it.page for it in checked if it.problems}:
        unsaved = ", so no baseline was saved" if save_baseline else ""
        raise OperatorError(f"{len(failed):,} of {count(len(pages), 'page')} failed{unsaved}")
    if save_baseline:
        _write(save_baseline, as_baseline(checked))
    elif baseline and not any(it.in_baseline for it in checked):
        raise OperatorError(f"{baseline} has none of these pages, so nothing was compared")


def _key_of(path: str, sites: Sites) -> str:
    try:
        location = sites.locate_claimed(path)
    except InvalidUrlError as error:
        raise OperatorError(f"{error}; give a page's path, like /products/1") from None
    if not location.is_page:
        raise OperatorError(f"{path} is never prerendered: it is an asset, or its route is `pass`")
    return location.key


async def _check_pages(
    live: LiveSettings, pages: dict[str, bool], saved: SavedBaseline, *, allow_noindex: bool
) -> list[CheckedPage]:
    from renderer.browser.pool import BrowserLostError
    from renderer.capacity import slots_for
    from renderer.engine import Engine

    settings = live.current
    slots = asyncio.Semaphore(slots_for(settings))

    async def check_page(engine: Engine, key: str, device: str) -> CheckedPage:
        async with slots:
            result = (await engine.render(key, device)).result
        if allow_noindex and result.HasField("snapshot"):
            result.snapshot.facts.noindex = False
        return judge(result, key, settings.served, saved, listed=pages[key])

    try:
        async with Engine(live) as engine, asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(check_page(engine, key, device))
                for key in pages
                for device in settings.devices.default
            ]
    except* (BrowserLostError, OperatorError) as failed:
        raise OperatorError(f"the browser failed: {failed.exceptions[0]}") from None
    return [task.result() for task in tasks]


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    except OSError as error:
        raise OperatorError(f"cannot write {file}: {error.strerror}; choose another") from None
