"""The control plane, and the services that many machines share."""

import ssl
from pathlib import Path
from typing import Literal, Self

from pydantic import FilePath, SecretStr, field_validator, model_validator

from prerender_core.settings.values import (
    Address,
    Addresses,
    AddressesSetting,
    AddressSetting,
    Duration,
    Period,
    Section,
    Size,
    seconds,
)


def server_context(cert_file: Path, key_file: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError:
        raise ValueError(
            f"{cert_file} and its key are not a readable, matching pair; use unencrypted PEM files"
        ) from None
    return context


class Certified(Section):
    cert_file: FilePath | None = None
    """The server's certificate and its chain, as PEM."""
    key_file: FilePath | None = None
    """Its key, if that is not in the same file."""

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if self.cert_file:
            server_context(self.cert_file, self.key_file)
        elif self.key_file:
            raise ValueError("key_file needs its certificate; set cert_file")
        return self


class TlsSettings(Certified):
    """Each machine needs only the files of its own side."""

    client_ca_file: FilePath | None = None
    """With this, the control plane accepts only clients whose certificates it signed."""
    ca_file: FilePath | None = None
    """What clients trust, in place of the usual authorities."""
    server_name: str | None = None
    """The name that clients expect in the certificate, if it is not the host that they dial."""
    client_cert_file: FilePath | None = None
    """The certificate that clients present."""
    client_key_file: FilePath | None = None
    """Its key, if that is not in the same file."""

    @model_validator(mode="after")
    def _check_client_side(self) -> Self:
        if self.client_cert_file:
            server_context(self.client_cert_file, self.client_key_file)
        for authority in filter(None, (self.ca_file, self.client_ca_file)):
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(authority)
            except OSError:
                raise ValueError(f"{authority} holds no certificate; use a PEM file") from None
        return self


class ControlSettings(Section):
    listen: AddressSetting = Address("127.0.0.1", 50051)
    """Where the control plane takes gRPC calls."""
    address: AddressesSetting | None = None
    """Where the other roles find it, if not where it listens. Given several, they fail over."""
    failover_after: Period = seconds("5s")
    """How long a control plane may be silent before the others take its jobs and its locks."""
    tls: TlsSettings | None = None
    """With this, gRPC is spoken over TLS. `{}` is a client that trusts the usual authorities."""
    yield_budget: Duration = seconds("2ms")
    """How long a walk over many URLs runs before it lets other work in."""

    @property
    def target(self) -> Addresses:
        return self.address or Addresses([self.listen])


class StoreSettings(Section):
    url: SecretStr | None = None
    """A `postgresql://` URL. Without one, the store is a SQLite file in the data folder."""
    hot_pages: Size = Size(64 << 20)
    """How much memory each proxy worker gives to pages that it has read lately."""

    @field_validator("url")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("must start with postgresql://; leave it out to use SQLite")
        return url


class ConsoleSettings(Certified):
    listen: AddressSetting | None = Address("127.0.0.1", 8081)
    """Where the console and the cluster's metrics are served. `null` serves neither."""

    def url_at(self, address: Address | None) -> str | None:
        return f"{'https' if self.cert_file else 'http'}://{address}" if address else None


class MonitoringSettings(Section):
    listen: AddressSetting | None = None
    """Where a process serves /livez, /readyz and /metrics. Its siblings take the next ports."""
    heartbeat: Period = seconds("5s")
    """How often each process sends its figures to the control plane."""
    health_line: Period = seconds("1m")
    """How often each process logs the event `alive`, and the control plane `health`."""


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least serious events that are logged."""
