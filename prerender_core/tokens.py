"""The data folder, and the token in it that guards the control plane."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from prerender_core.errors import OperatorError

TOKEN_VARIABLE = "PRERENDER_TOKEN"


def prepare_data_folder(data: Path) -> None:
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=data).close()
    except OSError as error:
        raise OperatorError(
            f"cannot write to the data folder {data}: {error.strerror}; choose another with --data"
        ) from None


def find_token(data: Path) -> str:
    try:
        token = (os.environ.get(TOKEN_VARIABLE) or (data / "token").read_text("utf-8-sig")).strip()
    except (OSError, UnicodeError):
        raise OperatorError(
            f"no token in {data}; set {TOKEN_VARIABLE}, or name the server's folder with --data"
        ) from None
    if not (token and token.isascii() and token.isprintable()):
        raise OperatorError(f"the token must be printable ASCII; set another in {TOKEN_VARIABLE}")
    return token


def ensure_token(data: Path) -> str:
    """Find the token, or generate one into the data folder."""
    prepare_data_folder(data)
    if not os.environ.get(TOKEN_VARIABLE):
        # Linked into place, so that roles starting together agree on one complete token.
        with tempfile.NamedTemporaryFile("w", dir=data) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.link(draft.name, data / "token")
    return find_token(data)
