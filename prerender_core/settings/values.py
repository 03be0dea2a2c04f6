"""Durations, sizes and addresses, as operators write them."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Self, get_args

import ada_url
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Added to the present, it must still be a date that every database and protocol can hold.
LONGEST = 36_500 * DAY

_SECONDS_PER_UNIT = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0, "ms": 0.001}
_DURATION_PART = re.compile(r"(\d{1,15}(?:\.\d+)?) *(ms|[smhdw]) *")
_HOST = re.compile(r"\[[0-9A-Fa-f:.]+\]|[\w.-]*")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Section(BaseModel):
    """A group of settings. Each field's docstring is its entry in the settings reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _skip_emptied_keys(cls, value: Any) -> Any:
        """A key whose value is deleted or commented out reads as null, and means its default."""
        if not isinstance(value, dict):
            return value
        never_null = {
            name
            for name, field in cls.model_fields.items()
            if NoneType not in get_args(field.annotation)
        }
        return {k: v for k, v in value.items() if v is not None or k not in never_null}


def parse_duration(text: str) -> float:
    if text == "0":
        return 0.0
    if not text or _DURATION_PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration; write it like 250ms, 8s, 24h or 7d")
    total = sum(float(n) * _SECONDS_PER_UNIT[unit] for n, unit in _DURATION_PART.findall(text))
    if total > LONGEST:
        raise ValueError(f"{text!r} is too long; the most is {format_duration(LONGEST)}")
    return total


def format_duration(seconds: float) -> str:
    for unit in "dhms":
        if seconds and seconds % _SECONDS_PER_UNIT[unit] == 0:
            return f"{seconds / _SECONDS_PER_UNIT[unit]:.0f}{unit}"
    return f"{seconds * 1000:.12g}ms" if seconds else "0s"


class _Seconds(float):
    """A default written in code. From an operator, a bare number is refused as ambiguous."""


def seconds(text: str) -> float:
    """The default of a duration field."""
    return _Seconds(parse_duration(text))


def _read_duration(value: object) -> float:
    return float(value) if isinstance(value, _Seconds) else parse_duration(str(value).strip())


def _above_zero(value: float) -> float:
    if value <= 0:
        raise ValueError("must be longer than 0s")
    return value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else [] if value is None else value


@dataclass(frozen=True)
class Address:
    """A host and port to listen on or to dial."""

    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> Self:
        match = re.fullmatch(rf"(?:({_HOST.pattern}):)?(\d{{1,5}})", str(value).strip())
        if match is None or int(match[2]) > 65535:
            raise ValueError(f"{value!r} is not HOST:PORT; write it like 127.0.0.1:8080")
        return cls((match[1] or "127.0.0.1").strip("[]"), int(match[2]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Addresses(tuple[Address, ...]):
    """Places that offer the same service, written as a list or with commas."""

    @classmethod
    def parse(cls, value: object) -> Self:
        parts = value if isinstance(value, list | tuple) else str(value).strip(" ,").split(",")
        return cls(dict.fromkeys(map(Address.parse, parts or [""])))

    def __str__(self) -> str:
        return ",".join(map(str, self))


@dataclass(frozen=True)
class BaseUrl:
    """A scheme, host and port, with no path."""

    scheme: str
    authority: str
    """The host, with the port unless it is the scheme's default."""

    @classmethod
    def parse(cls, value: object) -> Self:
        try:
            url = ada_url.URL(str(value))
        except ValueError:
            url = None
        if (
            url is None
            or url.protocol not in ("http:", "https:")
            or not _HOST.fullmatch(url.hostname)
        ):
            raise ValueError("must be an http:// or https:// URL, like http://127.0.0.1:3000")
        if url.href != f"{url.origin}/":
            raise ValueError(f"must have no path, query or password; write {url.origin}")
        return cls(url.protocol[:-1], url.host)

    @cached_property
    def text(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @cached_property
    def address(self) -> Address:
        has_port = re.search(r":\d+$", self.authority)
        port = "" if has_port else f":{_DEFAULT_PORTS[self.scheme]}"
        return Address.parse(self.authority + port)

    @property
    def host_headers(self) -> tuple[str, ...]:
        """Every way that a client may name this host."""
        if self.authority == str(self.address):
            return (self.authority,)
        return (self.authority, *(f"{self.authority}:{port}" for port in _DEFAULT_PORTS.values()))

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Folder(BaseUrl):
    """An origin that is a folder of built files, with the address at which we serve it."""

    path: Path

    @property
    def is_served(self) -> bool:
        return self.address.port != 0

    def __str__(self) -> str:
        return str(self.path)


def _read_origin(value: object, info: ValidationInfo) -> BaseUrl:
    if isinstance(value, BaseUrl):
        return value
    text = str(value).strip()
    if not text or re.match(r"https?:|\w+://", text, re.IGNORECASE):
        return BaseUrl.parse(text)
    # Links are not resolved, since a deploy may point one at another release.
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
    ports = info.context.folder_ports if info.context else {}
    if not (text[0] in "./~" or path in ports or path.is_dir()):
        raise ValueError(
            "must be an http:// or https:// URL, like http://127.0.0.1:3000,"
            " or a folder that exists, like ./dist"
        )
    return Folder("http", f"127.0.0.1:{ports.get(path, 0)}", path)


def _secret_url(value: SecretStr) -> SecretStr:
    try:
        url = ada_url.normalize_url(value.get_secret_value())
    except ValueError:
        url = ""
    if not url.startswith(("http://", "https://")):
        raise ValueError("must be an http:// or https:// URL")
    return SecretStr(url)


def _header_secret(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("a header's value must be one line of ASCII")
    return SecretStr(text)


Duration = Annotated[float, BeforeValidator(_read_duration), PlainSerializer(format_duration)]
Period = Annotated[Duration, AfterValidator(_above_zero)]
Size = ByteSize
AddressSetting = Annotated[Address, PlainValidator(Address.parse), PlainSerializer(str)]
AddressesSetting = Annotated[Addresses, PlainValidator(Addresses.parse), PlainSerializer(str)]
UrlSetting = Annotated[BaseUrl, PlainValidator(BaseUrl.parse), PlainSerializer(str)]
OriginSetting = Annotated[BaseUrl, PlainValidator(_read_origin), PlainSerializer(str)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_url)]
HeaderSecret = Annotated[SecretStr, AfterValidator(_header_secret)]
type Many[T] = Annotated[tuple[T, ...], BeforeValidator(_one_or_many)]
