"""The `prerender` command: a registry of subcommands, each imported only when it is needed."""

import pkgutil
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from prerender_cli.display import plain
from prerender_core.errors import OperatorError

# Help panel, then command, then its function (or Typer group) under `prerender_cli`.
# `--help` imports every module named here, so a role or a browser is imported inside the function.
PANELS = {
    "Run": {
        "demo": "demo.command:demo",
        "up": "run_commands:up",
        "proxy": "run_commands:proxy",
        "control": "run_commands:control",
        "renderer": "run_commands:renderer",
    },
    "Look": {
        "health": "admin.overview:health",
        "status": "admin.overview:status",
        "queue": "admin.overview:queue",
        "traffic": "admin.overview:traffic",
        "negative": "admin.overview:negative",
        "nodes": "admin.overview:nodes",
        "report": "admin.site:report",
        "crawlers": "admin.site:crawlers",
        "search": "admin.urls:search",
        "explain": "admin.urls:explain",
        "snapshot": "admin.urls:snapshot",
        "diff": "admin.urls:diff",
        "history": "admin.urls:history",
        "alerts": "admin.alerts:alerts",
        "compare": "admin.compare:compare",
        "audit": "admin.urls:audit",
    },
    "Act": {
        "render": "admin.actions:render",
        "revalidate": "admin.actions:revalidate",
        "purge": "admin.actions:purge",
        "changed": "admin.actions:changed",
        "invalidate": "admin.actions:invalidate",
        "probe": "admin.probe:probe",
        "pause": "admin.actions:pause",
        "resume": "admin.actions:resume",
        "sitemap": "admin.sitemaps:sitemap",
        "crawl": "admin.site:crawl",
        "backfill": "admin.actions:backfill",
        "release": "admin.actions:release",
        "rollback": "admin.actions:rollback",
        "settings": "admin.settings:settings",
    },
    "Without a running system": {
        "doctor": "doctor.command:doctor",
        "backup": "data_commands:backup",
        "restore": "data_commands:restore",
        "migrate": "data_commands:migrate",
        "token": "data_commands:token",
        "check": "check.command:check",
        "preview": "preview:preview",
        "replay": "replay.command:replay",
    },
}  # fmt: skip


def main() -> None:
    every_command = [name for commands in PANELS.values() for name in commands]
    asked_for = [name for name in sys.argv[1:2] if name in every_command]
    command = typer.main.get_command(build_app(asked_for or every_command))
    _show_flags_bare(command)
    try:
        sys.exit(command(prog_name="prerender", standalone_mode=False))
    except OperatorError as error:
        sys.exit(f"prerender: {plain(str(error))}")
    except typer.TyperException as error:
        if complaint := plain(error.format_message()).rstrip("."):  # empty if help was shown
            print(f"prerender: {complaint}; see --help", file=sys.stderr)
        sys.exit(error.exit_code)
    except typer.Abort:
        sys.exit("prerender: cancelled")


def build_app(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False)
    app.callback()(_prerender)
    for name in names:
        panel = next(title for title, commands in PANELS.items() if name in commands)
        command = pkgutil.resolve_name(f"prerender_cli.{PANELS[panel][name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)
    return app


def _show_flags_bare(command: Any) -> None:
    """Stop Typer's help from writing `<bool>` after a flag, as if it took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _show_flags_bare(subcommand)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"prerender {version('prerender-proxy')}")
        raise typer.Exit


def _prerender(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Give crawlers rendered pages of a JavaScript site, and keep them true."""
