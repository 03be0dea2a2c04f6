"""Sites, their hosts, and the routes that divide their pages."""

import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, FilePath, model_validator

from prerender_core.settings.pages import PageSettings
from prerender_core.settings.values import (
    BaseUrl,
    HeaderSecret,
    Many,
    OriginSetting,
    Period,
    Section,
    UrlSetting,
)
from prerender_core.urls import fold_escapes

ALL_ROUTES = "all"


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a valid header name")
    return name


def _host_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", name, re.ASCII):
        raise ValueError("must be a host name in ASCII, like shop.example, with no scheme or port")
    return name.lower()


def _route_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
        raise ValueError("may hold only letters, digits, dots, dashes and underscores")
    if name == ALL_ROUTES:
        raise ValueError(f"{ALL_ROUTES!r} stands for every route; choose another name")
    return name


def _path_prefix(prefix: str) -> str:
    if not prefix.startswith("/"):
        raise ValueError(f"must start with /, like /{prefix}")
    # Some editors save é as two characters, and URLs hardly ever do.
    return fold_escapes(unicodedata.normalize("NFC", prefix))


SecretHeaders = dict[
    Annotated[str, AfterValidator(_header_name)],
    HeaderSecret,
]
PathPrefix = Annotated[str, AfterValidator(_path_prefix)]
ParameterName = Annotated[str, AfterValidator(fold_escapes)]


class Host(Section):
    """A first-party host: its public URL, and where its bytes come from."""

    url: UrlSetting
    """The URL that the public uses."""
    origin: UrlSetting | None = None
    """The address that serves it, behind any CDN. Without one, the public URL is dialled."""
    headers: SecretHeaders = {}  # noqa: RUF012
    """Secret headers for our own requests to this host, such as a firewall's bypass key."""
    ca_file: FilePath | None = None
    """Certificates to trust for an https origin, in place of the usual authorities."""
    tls_name: Annotated[str, AfterValidator(_host_name)] | None = None
    """The name to send to an https origin and find in its certificate. Without one, its host."""

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @property
    def upstream(self) -> BaseUrl:
        return self.origin or self.url

    @property
    def server_name(self) -> str:
        """The name by which TLS asks for the upstream and verifies it."""
        return self.tls_name or self.upstream.address.host

    @model_validator(mode="after")
    def _check_tls_name_is_used(self) -> Self:
        if self.tls_name and self.upstream.scheme != "https":
            raise ValueError("tls_name is for TLS; start origin with https://")
        return self


class Site(Host):
    origin: OriginSetting
    """The address that serves the site, behind this proxy, or a folder of its built files."""
    hosts: Many[Host] = ()
    """Further first-party hosts that its pages call, such as its API and its asset CDN."""
    page: PageSettings = PageSettings()
    """How the browser visits this site's pages."""


class Route(Section):
    """Pages that are treated alike. Every condition that is given must match."""

    name: Annotated[str, AfterValidator(_route_name)]
    """Its name in logs, metrics and commands."""
    host: Annotated[str, AfterValidator(str.lower)] | None = None
    """Match only the site with this public host."""
    prefix: PathPrefix = "/"
    """Match paths that start with this."""
    pattern: re.Pattern[str] | None = None
    """Match paths in which this regular expression is found."""
    mode: Literal["prerender", "pass"] = "prerender"
    """`pass` sends crawlers to the origin like everyone else."""
    interval: Period | None = None
    """How often a page is rendered. Without one, the sitemap's changefreq decides."""
    max_age: Period | None = None
    """Skip sitemap entries whose lastmod is older than this."""
    params: Many[ParameterName] | None = None
    """The only query parameters that tell this route's pages apart."""
    private_links: bool = True
    """Send an unlisted URL that carries something like a token to the origin, unrendered."""
    negative: bool = True
    """Remember the origin's 404s and 410s."""
    page: PageSettings = PageSettings()
    """How the browser visits this route's pages, on top of the site's settings."""

    def matches(self, site: Site, path: str) -> bool:
        return (
            path.startswith(self.prefix)
            and (self.host is None or self.host in site.url.host_headers)
            and (self.pattern is None or self.pattern.search(path) is not None)
        )


DEFAULT_ROUTE = Route(name="default")


class UrlSettings(Section):
    drop_params: Many[ParameterName] = ()
    """Query parameters that never change a page, besides the well-known tracking ones."""
