"""`prerender token`."""

import json
from typing import Annotated

from typer import Argument

from prerender_cli.data_folder import folder_in_use
from prerender_cli.options import AsJson, Config, Data
from prerender_core.settings.loading import load_settings
from prerender_core.tokens import ADMIN, find_token, token_for


def token(
    holder: Annotated[str, Argument(help="admin, proxy, renderer or operator:NAME.")] = ADMIN,
    data: Data = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Print the admin token, or one derived from it for a role or a named operator."""
    found = token_for(holder, find_token(folder_in_use(load_settings(config, {"data": data}))))
    print(json.dumps({"holder": holder, "token": found}) if as_json else found)
