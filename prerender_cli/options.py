"""Flags that several commands share. Their values are checked with the other settings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A YAML file of settings.", readable=False)
]
Data = Annotated[
    Path | None,
    Option(
        "--data",
        metavar="DIR",
        help=r"The folder for the store and the token. \[default: prerender-data]",
        readable=False,
    ),
]
Origin = Annotated[
    str | None,
    Option(
        "--origin",
        metavar="URL|DIR",
        help="The address that serves the site, or a folder of its built files.",
    ),
]
Site = Annotated[
    str | None,
    Option("--site", metavar="URL", help="The site's public URL. Without one, this is a trial."),
]
Listen = Annotated[
    str | None,
    Option(
        "--listen",
        metavar="H:P",
        help=r"Where people and crawlers connect. \[default: 127.0.0.1:8080]",
    ),
]
ControlListen = Annotated[
    str | None,
    Option(
        "--control-listen",
        metavar="H:P",
        help=r"Where the control plane takes gRPC calls. \[default: 127.0.0.1:50051]",
    ),
]
Control = Annotated[
    str | None,
    Option("--control", metavar="H:P", help="Where the control plane is. Several take commas."),
]
Workers = Annotated[
    str | None,
    Option("--workers", metavar="N", help=r"How many proxy processes to run. \[default: 1]"),
]
Addons = Annotated[
    list[Path] | None,
    Option("--addon", metavar="FILE", help="A mitmproxy addon of your own. May be repeated."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Url = Annotated[str, Argument(help="A URL, or a path of the first site.")]
