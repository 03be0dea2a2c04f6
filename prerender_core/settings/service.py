"""The listener that stands in for Prerender and Rendertron."""

from typing import Literal

from pydantic import SecretStr, field_validator

from prerender_core.settings.values import AddressSetting, Section


class ServiceSettings(Section):
    listen: AddressSetting | None = None
    """Where the Prerender and Rendertron protocols are served."""
    token: SecretStr | None = None
    """What its callers must send. Without one, off loopback, only the admin token is accepted."""
    escaping: Literal["auto", "none", "once"] = "auto"
    """How often a sender that does not name itself has escaped the URL in `/<url>`."""
    device_header: str = "X-Device-Type"
    """The header in which a CDN names the device for `/p/<url>`."""
    ascii_only: bool | None = None
    """Write HTML in ASCII, with character references. Unset: only long pages for prerender-node."""

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("must be one line of ASCII; try openssl rand -hex 16")
        return SecretStr(text)

    @property
    def is_open(self) -> bool:
        """Whether pages are served without a token."""
        return not self.token and self.listen is not None and self.listen.is_loopback
