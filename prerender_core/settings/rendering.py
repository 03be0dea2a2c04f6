"""One renderer and its browser."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, PositiveInt

from prerender_core.settings.values import BaseUrl, Many, Period, Section, Size, seconds


@dataclass(frozen=True)
class AllowedHost:
    """A name (`*.` covers its subdomains), an address or a network, on one port or on all."""

    host: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, value: object) -> Self:
        text = str(value).strip().lower()
        if "://" in text:
            text = str(BaseUrl.parse(text).address)
        with_port = re.fullmatch(r"(\[.+\]|[^:]+):(\d{1,5})", text)
        host, port = (with_port[1], int(with_port[2])) if with_port else (text, None)
        try:
            return cls(ip_network(host.strip("[]"), strict=False), port)
        except ValueError:
            if re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*", host, re.ASCII):
                return cls(host, port)
        raise ValueError(
            f"{value!r} is not a host; write it like api.internal, 10.0.0.5:8080 or 10.0.0.0/24"
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if isinstance(self.host, IPv6Network) else str(self.host)
        return host if self.port is None else f"{host}:{self.port}"


class RendererSettings(Section):
    allow_hosts: Many[
        Annotated[AllowedHost, PlainValidator(AllowedHost.parse), PlainSerializer(str)]
    ] = ()
    """Private names, addresses or networks, besides the origin, that a page may call."""
    browser: Path | None = None
    """The Chromium to run. Without one, it is looked for on PATH, then among Playwright's."""
    sandbox: bool = True
    """Chromium's sandbox. It cannot run as root, and is then off whatever this says."""
    slots: PositiveInt | None = None
    """Jobs rendered at once. Without a number, it is worked out from CPUs and memory."""
    timeout: Period = seconds("15s")
    """How long a page may take."""
    recycle_after: PositiveInt = 1000
    """Renders after which the browser is replaced."""
    recycle_memory: Size | None = None
    """Memory at which the browser is replaced. Without a size, 500 MB and 400 MB for each slot."""
    close_idle_after: Period = seconds("60s")
    """How long a browser with nothing to do stays open."""
