"""Who may call. Either `service.token` or the admin token will do."""

import hmac
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress

from prerender_core.settings.live import LiveSettings
from prerender_core.tokens import ADMIN, claimed_holder, token_for
from proxy_addons.service.rejection import RejectedError


class Access:
    def __init__(self, settings: LiveSettings, token: str) -> None:
        self._settings = settings
        self._own = token_for("proxy", token)

    def check_reader(self, headers: Mapping[str, str]) -> None:
        """An open listener ignores tokens: middleware goes on sending its old one."""
        if not self._settings.current.service.is_open:
            self.check(headers)

    def check(self, headers: Mapping[str, str], also_offered: object = None) -> None:
        offered = [it for it in (also_offered, *_tokens_in(headers)) if it and isinstance(it, str)]
        if not offered:
            raise RejectedError(403, "no-x-prerender-token-provided")
        if not any(map(self._is_valid, offered)):
            raise RejectedError(401, "invalid-x-prerender-token-provided")

    def _is_valid(self, offered: str) -> bool:
        if not offered.isascii():
            return False
        ours = self._settings.current.service.token
        if ours and hmac.compare_digest(offered, ours.get_secret_value()):
            return True
        # A proxy may never be given the admin token, but its own is derived from that.
        is_underived = claimed_holder(offered) == ADMIN
        return is_underived and hmac.compare_digest(token_for("proxy", offered), self._own)


def _tokens_in(headers: Mapping[str, str]) -> Iterator[str | None]:
    yield headers.get("X-Prerender-Token")
    scheme, _, credentials = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(credentials).decode().partition(":")
            yield password or user
