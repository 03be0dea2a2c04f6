import asyncio
import json
from pathlib import Path
from typing import Annotated

from typer import Option

from prerender_cli.admin.command import connected
from prerender_cli.admin.display import display, level, print_document, table
from prerender_cli.data_folder import folder_in_use, running_control
from prerender_cli.doctor.diagnosis import Diagnosis
from prerender_cli.options import AsJson, Config, Data, Origin, Site
from prerender_core.errors import OperatorError
from prerender_core.logs import configure_logs
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from protos.operations_pb2 import ListSettingsRequest


def doctor(
    origin: Origin = None,
    site: Site = None,
    path: Annotated[str, Option(metavar="/PATH", help="A page that every site has.")] = "/",
    data: Data = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Check the browser, origin, store, Redis, bypass secret, render loops and CDN."""
    if not path.startswith("/"):
        raise OperatorError("--path must start with /, like /products/1")
    flags: dict[str, object] = {"origin": origin, "site": site, "data": data}
    settings = load_settings(config, flags)
    if not settings.served.all:
        settings = load_settings(config, flags | _sites_being_served(settings, config))
    configure_logs("doctor", "critical")  # stdout is for the report
    found = asyncio.run(examine(settings, path))
    bad = ", ".join(dict.fromkeys(it.name for it in found if it.level == "bad"))
    if as_json:
        print_document({"ok": not bad, "checks": [it._asdict() for it in found]})
    else:
        display(table(["", "Check", ""], ((level(it.level), it.name, it.detail) for it in found)))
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
    return [browser, store, redis, *of_sites]


def _sites_being_served(settings: Settings, config: Path | None) -> dict[str, object]:
    """Those of the system running here, so that `doctor` needs no flags beside `up` or `demo`."""
    folder = folder_in_use(settings)
    advice = "pass the --origin or --config that you give to `up`"
    if not running_control(folder):
        raise OperatorError(f"there is no site to check; {advice}")
    with connected(None, folder, config) as admin:
        listed = admin.call_all(admin.stub.ListSettings, ListSettingsRequest()).settings
    given = {it.key: it for it in listed if it.source != "default"}
    if any(it.source == "file" for it in given.values()):  # its secrets are not ours to read
        raise OperatorError(f"the running system has a settings file; {advice}")
    flags: dict[str, object] = {key: given[key].value for key in ("origin", "site") if key in given}
    return flags | {
        "sites": json.loads(given["sites"].value) if "sites" in given else None,
        "data": folder,
    }
