"""Remembered 404s."""

import difflib
import re
from functools import cache
from importlib import resources
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from prerender_core.settings.values import AddressSetting, Many, Period, Section, Size, seconds


@cache
def _zone_names() -> dict[str, str]:
    # Not the machine's list, which has `localtime`: a different zone on every machine.
    names = resources.files("tzdata").joinpath("zones").read_text().split()
    return {name.lower(): name for name in names}


def time_zone_name(value: Any) -> str:
    """The proper spelling of an IANA time zone."""
    text = "" if value is None else str(value).strip()
    zones = _zone_names()
    if text.lower() in zones:
        return zones[text.lower()]
    if not text:
        raise ValueError("is empty; name a time zone, like UTC or America/Chicago")
    close = difflib.get_close_matches(text.lower(), zones, n=1, cutoff=0.7)
    hint = f"did you mean {zones[close[0]]}?" if close else "name one like UTC or America/Chicago"
    raise ValueError(f"{text[:80]!r} is not a time zone; {hint}")


class NegativeSettings(Section):
    """How long the origin's 404s and 410s are remembered, and who shares them."""

    enabled: bool = True
    """Whether they are remembered at all. A route can opt out with `negative: false`."""
    dry_run: bool = False
    """Store entries but always ask the origin, and count what would have been saved or wrong."""
    expiry: Literal["interval", "midnight"] = "interval"
    """Whether an entry ends after a time, with background checks, or at the next local midnight."""
    expiry_timezone: Annotated[str, BeforeValidator(time_zone_name)] = "UTC"
    """Whose midnight, as an IANA name. `expiry: midnight` needs it written out."""
    fresh_for: Period = seconds("1h")
    """With `expiry: interval`, how long an entry answers without the origin being asked."""
    max_age: Period = seconds("6h")
    """With `expiry: interval`, the age up to which it answers while a background check runs."""
    recheck_timeout: Period = seconds("10s")
    """How long a background check may take, and how soon one that failed may be tried again."""
    max_rechecks: PositiveInt = 8
    """The most background checks that one worker runs at once."""
    replicate: bool = False
    """Keep one copy for the cluster in Redis, in place of a file on each node."""
    exclude_crawlers: Many[Annotated[str, AfterValidator(str.lower)]] = ()
    """Crawlers, by name, that are never given a remembered answer."""
    max_entries: PositiveInt = 1_000_000
    """The most URLs in a store. Those nearest their deletion make room."""
    max_bytes: Annotated[Size, Field(ge=2 << 20)] = Size(256 << 20)
    """The most room that the compressed bodies take."""
    timeout: Period = seconds("40ms")
    """The longest that one request waits for the store, reading and writing together."""

    @model_validator(mode="after")
    def _check_expiry(self) -> Self:
        if self.expiry == "midnight" and "expiry_timezone" not in self.model_fields_set:
            raise ValueError(
                "`expiry: midnight` needs expiry_timezone; name one, like UTC or America/Chicago"
            )
        if self.max_age < self.fresh_for:
            raise ValueError("max_age is shorter than fresh_for; raise it to at least that")
        return self


class RedisSettings(Section):
    """The Redis that holds shared negative entries."""

    url: SecretStr | None = None
    """`redis://[user:password@]host[:port][/database]`, or `rediss://` for TLS."""
    password: SecretStr | None = None
    """The password, if you would rather not escape it into the URL."""
    cluster: bool = False
    """Whether the URL names a node of a Redis Cluster."""
    sentinels: Many[AddressSetting] = ()
    """Sentinels to ask for the master. The URL's host is then the master's name."""
    sentinel_password: SecretStr | None = None
    """The password of the sentinels themselves."""
    ca_file: FilePath | None = None
    """Certificates to trust for `rediss://`, besides the usual authorities."""
    cert_file: FilePath | None = None
    """A client certificate and its key in one PEM file, for a Redis that asks for one."""
    prefix: Annotated[str, Field(pattern=r"^[\w.:-]{1,64}$")] = "prerender"
    """What every key starts with, so that installations can share a Redis."""

    @field_validator("url")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not _is_redis_url(url.get_secret_value()):
            raise ValueError(
                "must look like redis://host:6379/0, or rediss:// for TLS, with no query; "
                "a password with special characters can go in redis.password"
            )
        return url

    @model_validator(mode="after")
    def _check_topology(self) -> Self:
        url = urlsplit(self.url.get_secret_value() if self.url else "")
        if self.cluster and self.sentinels:
            raise ValueError("cluster and sentinels exclude each other; keep one")
        if self.cluster and url.path.strip("/0"):
            raise ValueError("a cluster has only database 0; drop the number from url")
        if (self.ca_file or self.cert_file) and url.scheme != "rediss":
            raise ValueError("ca_file and cert_file are for TLS; start url with rediss://")
        return self


def _is_redis_url(text: str) -> bool:
    shape = r"rediss?://([^/?#]*@)?([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(/\d{0,4})?"
    try:
        return bool(re.fullmatch(shape, text)) and urlsplit(text).port != 0
    except ValueError:
        return False
