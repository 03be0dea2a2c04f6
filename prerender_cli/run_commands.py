"""The commands that run roles."""

import asyncio
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

import structlog

from prerender_cli.data_folder import lock_data_folder
from prerender_cli.options import (
    Addons,
    Config,
    Control,
    ControlListen,
    Data,
    Listen,
    Origin,
    Site,
    Workers,
)
from prerender_cli.roles import BoundAddresses, Role, run_role
from prerender_cli.supervisor.supervisor import Supervisor
from prerender_core.errors import OperatorError
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.tokens import ensure_token, find_token

log = structlog.get_logger()


def up(
    origin: Origin = None,
    site: Site = None,
    listen: Listen = None,
    control_listen: ControlListen = None,
    workers: Workers = None,
    addon: Addons = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Run every role on this machine, in front of your site."""
    flags: dict[str, object] = {
        "proxy.listen": listen,
        "proxy.workers": workers,
        "proxy.addons": addon,
        "control.listen": control_listen,
    }
    settings = _load(config, origin, site, data, flags)
    _require_token_off_loopback(settings)
    with lock_data_folder(settings.data) as lock, _serving_folders(settings) as settings:
        asyncio.run(Supervisor(settings, lock).run())


def proxy(
    origin: Origin = None,
    site: Site = None,
    listen: Listen = None,
    control: Control = None,
    workers: Workers = None,
    addon: Addons = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Run only the proxy's workers."""
    flags: dict[str, object] = {
        "proxy.listen": listen,
        "proxy.workers": workers,
        "proxy.addons": addon,
        "control.address": control,
    }
    settings = _load(config, origin, site, data, flags)
    with _serving_folders(settings) as settings:
        asyncio.run(Supervisor(settings, folder_lock=None).run())


def control(
    origin: Origin = None,
    site: Site = None,
    control_listen: ControlListen = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Run only the control plane."""
    settings = _load(config, origin, site, data, {"control.listen": control_listen})
    _require_token_off_loopback(settings)
    with ExitStack() as stack, _serving_folders(settings) as settings:
        # Control planes that share PostgreSQL may share a folder too.
        embedded = settings.store.url is None
        lock = stack.enter_context(lock_data_folder(settings.data)) if embedded else None

        def on_ready(bound: BoundAddresses) -> None:
            if lock:
                lock.announce(bound.address)
            log.info(
                "ready", control=str(bound.address), console=settings.console.url_at(bound.console)
            )

        run_role(Role.CONTROL, settings, ensure_token(settings.data), on_ready)


def renderer(
    origin: Origin = None,
    site: Site = None,
    control: Control = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Run only a renderer."""
    settings = _load(config, origin, site, data, {"control.address": control})

    def on_ready(_: BoundAddresses) -> None:
        log.info("ready", control=str(settings.control.target))

    with _serving_folders(settings) as settings:
        run_role(Role.RENDERER, settings, ensure_token(settings.data), on_ready)


def _serving_folders(settings: Settings) -> AbstractContextManager[Settings]:
    """Import the file server only if it is needed, which keeps the supervisor small."""
    if not settings.folders:
        return nullcontext(settings)
    from prerender_core.folder_origin import serving_folders

    return serving_folders(settings)


def _require_token_off_loopback(settings: Settings) -> None:
    """Refuse to listen off loopback without a token, which other machines will need."""
    for name in ("control", "console"):
        listen = getattr(settings, name).listen
        if listen and not listen.is_loopback:
            try:
                find_token(settings.data)
            except OperatorError as error:
                raise OperatorError(f"{name}.listen: {listen} is off loopback: {error}") from None


def _load(
    config: Path | None,
    origin: str | None,
    site: str | None,
    data: Path | None,
    flags: dict[str, object],
) -> Settings:
    settings = load_settings(config, {"origin": origin, "site": site, "data": data, **flags})
    if not settings.served.all:
        raise OperatorError(
            "there is no site to serve; pass --origin URL, or set `origin` or `sites` in --config"
        )
    return settings
