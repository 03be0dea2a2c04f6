"""The `doctor` command. A running system supplies the settings that it was not given."""

import asyncio
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from typer import Option

from prerender_cli.admin.command import connected
from prerender_cli.data_folder import folder_in_use, running_control
from prerender_cli.display import display, level, print_document, table
from prerender_cli.doctor import Diagnosis
from prerender_cli.options import AsJson, Config, Control, Data, Origin, Site
from prerender_core.errors import OperatorError
from prerender_core.folder_origin import serving_folders
from prerender_core.logs import configure_logs
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from protos.operations_pb2 import ListSettingsRequest

_MASK = "**********"
_ADVICE = "pass the --origin or --config that you give to `up`"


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
    with serving_folders(settings) as settings:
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


@dataclass(frozen=True)
class RunningSystem:
    """What is known of the running system, if there is one."""

    diagnosis: Diagnosis
    given: dict[str, str] = field(default_factory=dict)
    """The settings that are not defaults, with secrets masked."""
    folder: Path | None = None
    """Its data folder, if that is on this machine."""

    def sites(self) -> dict[str, object]:
        """Return its sites as flags, along with the settings needed to render them."""
        if self.diagnosis.level == "bad":
            raise OperatorError(self.diagnosis.detail)
        if not self.given:
            raise OperatorError(f"there is no site to check; {_ADVICE}")
        if _MASK in self.given.get("sites", ""):
            raise OperatorError("the running system's sites have secrets; pass its --config")
        lists = self.given.keys() & {"sites", "renderer.allow_hosts"}
        return {key: json.loads(self.given[key]) for key in lists} | {
            "origin": self.given.get("origin"),
            "site": self.given.get("site"),
            "data": self.folder,
        }

    def correct(self, found: Diagnosis, ours: Settings) -> Diagnosis:
        """Replace a result that is about our default store or Redis, if it uses another."""
        urls = {"store": ours.store.url, "redis": ours.redis.url}
        if not self.given or urls.get(found.name, "not a service") is not None:
            return found
        if f"{found.name}.url" in self.given:
            return Diagnosis(found.name, "skipped", "its URL is a secret; pass --config")
        if found.name == "store" and self.folder is None:
            return Diagnosis(found.name, "ok", "the control plane reads it")
        return found


def find_running(settings: Settings, *, insist: bool) -> RunningSystem:
    folder = folder_in_use(settings)
    here = running_control(folder)
    if not (here or settings.control.address):
        return RunningSystem(Diagnosis("control", "skipped", f"nothing is running on {folder}"))
    try:
        with connected(settings) as admin:
            listed = admin.call_all(admin.stub.ListSettings, ListSettingsRequest()).settings
    except OperatorError as error:  # a settings file may name one that is yet to be started
        return RunningSystem(Diagnosis("control", "bad" if insist else "watch", str(error)))
    return RunningSystem(
        Diagnosis("control", "ok", f"{admin.address} answers, and takes the token"),
        {it.key: it.value for it in listed if it.source != "default" and it.value != "null"},
        folder if here == admin.address else None,
    )
