"""The control plane, and the services that many machines share."""

from typing import Literal

from pydantic import SecretStr, field_validator

from prerender_core.settings.values import Address, AddressSetting, Duration, Section, seconds


class ControlSettings(Section):
    listen: AddressSetting = Address("127.0.0.1", 50051)
    """Where the control plane takes gRPC calls."""
    address: AddressSetting | None = None
    """Where proxies and renderers find it, when that is not where it listens."""
    yield_budget: Duration = seconds("2ms")
    """How long a walk over many URLs runs before it lets other work in."""

    @property
    def target(self) -> Address:
        return self.address or self.listen


class StoreSettings(Section):
    url: SecretStr | None = None
    """A `postgresql://` URL. Without one, the store is a SQLite file in the data folder."""

    @field_validator("url")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("must start with postgresql://; leave it out to use SQLite")
        return url


class ConsoleSettings(Section):
    listen: AddressSetting | None = Address("127.0.0.1", 8081)
    """Where the console is served."""


class ServiceSettings(Section):
    listen: AddressSetting | None = None
    """Where the Prerender and Rendertron protocols are served."""


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least serious events that are logged."""
