"""The data folder, the token in it that guards the control plane, and those derived from that.

A derived token reads `HOLDER.SIGNATURE`. It gives away nothing of the admin token, and any control
plane can check it without a list.
"""

import hmac
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prerender_core.errors import OperatorError

TOKEN_VARIABLE = "PRERENDER_TOKEN"
ADMIN = "admin"

_HOLDER = r"proxy|renderer|operator:[\w.@-]{1,64}"
_DERIVED = re.compile(rf"({_HOLDER})\.[0-9a-f]{{40}}", re.ASCII)


def sign(token: str, text: str) -> str:
    return hmac.new(token.encode(), text.encode(errors="replace"), "sha256").hexdigest()[:40]


def token_for(holder: str, token: str) -> str:
    """The token of `admin`, `proxy`, `renderer` or `operator:NAME`, given it or the admin token."""
    if claimed_holder(token) == holder:
        return token
    if claimed_holder(token) != ADMIN:
        raise OperatorError(
            f"this is the token of {claimed_holder(token)}, not of {holder};"
            f" set {TOKEN_VARIABLE} to what `prerender token {holder}` prints"
        )
    if not re.fullmatch(_HOLDER, holder, re.ASCII):
        raise OperatorError(
            f"{holder!r} cannot hold a token; write proxy, renderer or operator:NAME"
        )
    return f"{holder}.{sign(token, holder)}"


def claimed_holder(token: str) -> str:
    derived = _DERIVED.fullmatch(token)
    return derived[1] if derived else ADMIN


def may_administer(holder: str) -> bool:
    return holder == ADMIN or holder.startswith("operator:")


def holder_of(offered: str, admin_token: str) -> str | None:
    """Whose token this is, or None if it is not one of ours."""
    holder = claimed_holder(offered)
    expected = admin_token if holder == ADMIN else f"{holder}.{sign(admin_token, holder)}"
    genuine = hmac.compare_digest(offered.encode(errors="replace"), expected.encode())
    return holder if genuine else None


@contextmanager
def writing_to(data: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OperatorError(
            f"cannot write to the data folder {data}: {error.strerror};"
            " fix that, or choose another with --data"
        ) from None


def prepare_data_folder(data: Path) -> None:
    with writing_to(data):
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=data).close()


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
    if not (os.environ.get(TOKEN_VARIABLE) or (data / "token").exists()):
        # Linked into place, so that roles starting together agree on one complete token.
        with (
            writing_to(data),
            tempfile.NamedTemporaryFile("w", dir=data) as draft,
            suppress(FileExistsError),
        ):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.link(draft.name, data / "token")
    return find_token(data)
