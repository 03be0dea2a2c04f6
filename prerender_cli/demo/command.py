"""`prerender demo`: the shop, with the whole system in front of it."""

import asyncio
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import structlog
from rich.console import Console
from typer import Option

from prerender_cli.data_folder import DEMO_FOLDER, lock_data_folder
from prerender_cli.options import Config, ControlListen, Listen, Workers
from prerender_cli.supervisor.supervisor import Supervisor
from prerender_core.errors import OperatorError
from prerender_core.listening import listen_on
from prerender_core.settings.loading import load_settings
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import Address, parse_duration

if TYPE_CHECKING:
    from prerender_cli.demo.shop import Shop

PRICES_PER_CHANGE = 3
# Every request for a page checks it, so that a new price shows without a wait of five minutes.
DEMO_DEFAULTS = {"serve.on_miss": "auto", "serve.check_after": "0s", "probe.rate_per_second": 200}

log = structlog.get_logger()


def demo(
    products: Annotated[
        int, Option(metavar="N", min=1, max=100_000_000, help="How many products it sells.")
    ] = 48,
    change_every: Annotated[
        str, Option(metavar="TIME", help="How often a few prices change. 0s never changes them.")
    ] = "1m",
    shop_listen: Annotated[
        str, Option(metavar="H:P", help="Where the shop itself, the origin, listens.")
    ] = "127.0.0.1:0",
    listen: Listen = None,
    control_listen: ControlListen = None,
    workers: Workers = None,
    data: Annotated[
        Path, Option(metavar="DIR", help="The data folder. The default one starts empty each time.")
    ] = DEMO_FOLDER,
    config: Config = None,
) -> None:
    """Run a small client-rendered shop with everything in front of it, and say what to try."""
    from prerender_cli.demo.shop import Shop

    try:
        shop, period = Shop(products, Address.parse(shop_listen)), parse_duration(change_every)
    except ValueError as error:
        raise OperatorError(str(error)) from None
    flags: dict[str, object] = {
        "proxy.listen": listen,
        "proxy.workers": workers,
        "control.listen": control_listen,
        "data": data,
    }
    with suppress(KeyboardInterrupt):
        asyncio.run(_run(shop, period, config, flags))


async def _run(shop: "Shop", period: float, config: Path | None, flags: dict[str, object]) -> None:
    async with shop:
        asked = load_settings(config, flags)
        for key, value in DEMO_DEFAULTS.items():
            section, name = key.split(".")
            if name not in getattr(asked, section).model_fields_set:
                flags[key] = value
        listen = _with_port(asked.proxy.listen)
        sites = _site_settings(listen, shop.url)
        settings = load_settings(config, flags | sites | {"proxy.listen": str(listen)})
        with lock_data_folder(settings.data) as lock:
            if settings.data == DEMO_FOLDER:  # the last run's pages show the last run's prices
                for file in DEMO_FOLDER.glob("*.sqlite*"):
                    file.unlink()
            changing = asyncio.create_task(_change_prices(shop, period))
            await Supervisor(settings, lock, _print_tour).run()
            changing.cancel()


def _with_port(listen: Address) -> Address:
    """Replace port 0 with a free port, because the port is part of the site's URL."""
    with listen_on(listen, "--listen") as trial:
        return Address(listen.host, trial.getsockname()[1])


def _site_settings(listen: Address, origin: str) -> dict[str, object]:
    names = dict.fromkeys([listen.host, "localhost", "127.0.0.1"])
    if listen.host not in ("localhost", "127.0.0.1", "::1"):
        return {"origin": origin}  # a trial, since we cannot know what visitors will call us
    urls = [f"http://{Address(name, listen.port)}" for name in names]
    return {"sites": [{"url": url, "origin": origin} for url in urls]}


async def _change_prices(shop: "Shop", period: float) -> None:
    catalogue = shop.catalogue
    while period:
        await asyncio.sleep(period)
        numbers = catalogue.sample(min(PRICES_PER_CHANGE, catalogue.size))
        catalogue.change_prices(numbers)
        log.info(
            "prices_changed",
            role="shop",
            **{catalogue[n].path: catalogue[n].price for n in numbers},
        )


def _print_tour(settings: Settings) -> None:
    url = f"http://{settings.proxy.listen}"
    prerender = _command_as_typed()
    data = "" if settings.data == DEMO_FOLDER else f" --data {shlex.quote(str(settings.data))}"
    steps = {
        "A person gets an empty shell, which a browser fills in": f"curl {url}/products/1",
        "A crawler gets the rendered page": f"curl -i -A Googlebot {url}/products/1",
        "and a real 404 for a discontinued one": f"curl -I -A Googlebot {url}/products/13",
        "Change a price without telling the proxy": f"curl -d price=19.99 {url}/api/products/1",
        "and a crawler gets it": f"curl -s -A Googlebot {url}/products/1 | grep -o 19.99",
        "Ask why": f"{prerender} explain /products/1{data}",
        "Render the whole shop": f"{prerender} sitemap add {url}/sitemap.xml --wait{data}",
        "Watch it go": f"{prerender} status{data}",
    }
    if console_url := settings.console.url_at(settings.console.listen):
        steps[f"Or in the console, {console_url}/ , with this token"] = f"{prerender} token{data}"
    # Not on stdout, which is the log. Never wrapped, so that the commands can be copied.
    console = Console(stderr=True, soft_wrap=True, highlight=False, markup=False, emoji=False)
    console.print(f"\nThe shop is open at {url}/ . In another terminal, try:\n", style="bold")
    for purpose, command in steps.items():
        console.print(f"  # {purpose}", style="dim")
        console.print(f"  {command}", style="cyan")
    console.print("\nCtrl-C stops everything.\n")


def _command_as_typed() -> str:
    """Say how to run this program from another terminal, where it may not be on the PATH."""
    program = Path(sys.argv[0]).absolute()
    if program.name != "prerender":
        return f"{shlex.quote(sys.executable)} -m prerender_cli"
    nearby = program.is_relative_to(Path.cwd()) and program.parent != Path.cwd()
    return shlex.quote(str(program.relative_to(Path.cwd()) if nearby else program))
