import asyncio
from typing import Annotated

from typer import Option

from prerender_cli.admin.display import display, level, print_document, table
from prerender_cli.doctor.diagnosis import Diagnosis
from prerender_cli.doctor.running import find_running
from prerender_cli.options import AsJson, Config, Control, Data, Origin, Site
from prerender_core.errors import OperatorError
from prerender_core.logs import configure_logs
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings


def doctor(
    origin: Origin = None,
    site: Site = None,
    path: Annotated[str, Option(metavar="/PATH", help="A page that every site has.")] = "/",
    control: Control = None,
    data: Data = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Check the browser, origin, store, Redis, bypass secret, render loops and CDN."""
    if not path.startswith("/"):
        raise OperatorError("--path must start with /, like /products/1")
    flags = {"origin": origin, "site": site, "control.address": control, "data": data}
    settings = load_settings(config, flags)
    running = find_running(settings, insist=control is not None)
    if not settings.served.all:
        settings = load_settings(config, flags | running.sites())
    configure_logs("doctor", "critical")  # stdout is for the report
    examined = asyncio.run(examine(settings, path))
    found = [running.diagnosis, *(running.correct(it, settings) for it in examined)]
    bad = ", ".join(dict.fromkeys(it.name for it in found if it.level == "bad"))
    if as_json:
        print_document({"ok": not bad, "checks": [it._asdict() for it in found]})
    else:
        rows = ((level(it.level), it.name, it.detail) for it in found)
        display(table(["Level", "Check", ""], rows))
    if bad:
        raise OperatorError(f"these checks failed: {bad}")


async def examine(settings: Settings, path: str) -> list[Diagnosis]:
    from prerender_cli.doctor.services import check_browser, check_redis, check_store
    from prerender_cli.doctor.sites import check_site

    async def sites() -> list[Diagnosis]:
        return [found for site in settings.served.all async for found in check_site(site, path)]

    browser, store, redis, of_sites = await asyncio.gather(
        check_browser(settings, path),
        asyncio.to_thread(check_store, settings),
        check_redis(settings),
        sites(),
    )
    return [browser, store, redis, *dict.fromkeys(of_sites)]  # sites may share an origin
