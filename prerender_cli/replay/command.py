"""The `replay` command and its flags."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from prerender_cli.options import AsJson, Config

Logs = Annotated[
    list[Path],
    Argument(
        metavar="ACCESS_LOG...",
        help="Combined logs or the proxy's own, gzip or plain. `-` is standard input.",
        readable=False,
    ),
]
Nodes = Annotated[
    int | None,
    Option(
        min=1,
        max=10_000,
        metavar="N",
        help="Spread the requests over this many nodes.",
        show_default="a node for each log and its rotations",
    ),
]
Window = Annotated[
    str | None,
    Option(
        metavar="DURATION",
        help="Try a plain window of this length, like 2h15m.",
        show_default="negative.fresh_for and max_age",
    ),
]
Timezone = Annotated[
    str | None,
    Option(metavar="ZONE", help="Whose midnight.", show_default="negative.expiry_timezone"),
]


def replay(
    logs: Logs,
    nodes: Nodes = None,
    window: Window = None,
    timezone: Timezone = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show what each negative-cache policy would have saved, and got wrong, on your traffic."""
    from prerender_cli.replay.report import replay_logs, show
    from prerender_core.settings.loading import load_settings

    flags = {
        "negative.fresh_for": window,
        "negative.max_age": window,
        "negative.expiry_timezone": timezone,
    }
    # Overlapping globs may name a file twice.
    report = replay_logs(load_settings(config, flags), list(dict.fromkeys(logs)), nodes)
    if as_json:
        print(json.dumps(report))
    else:
        show(report)
