"""Which site and route a URL belongs to, and the key it is known by everywhere."""

from typing import NamedTuple

from prerender_core.private_links import has_credential
from prerender_core.settings.sites import DEFAULT_ROUTE, Host, Route, Site, UrlSettings
from prerender_core.urls import (
    MAX_KEY_LENGTH,
    InvalidUrlError,
    Url,
    is_asset,
    is_plain_path,
    is_tracking,
    parse_target,
    parse_url,
)


class ForeignUrlError(InvalidUrlError):
    """A URL of a host that is not one of our sites."""


class Location(NamedTuple):
    key: str
    """The page's public URL in its one spelling. It is also the URL that is rendered."""
    path: str
    site: Site
    route: Route
    dropped_parameters: bool

    @property
    def is_page(self) -> bool:
        """Whether this is something that we prerender."""
        return self.route.mode == "prerender" and not is_asset(self.path)

    @property
    def has_credential(self) -> bool:
        """Whether the key looks like a private link, which is rendered only if it is listed."""
        route, target = self.route, self.key[len(self.site.url.text) :]
        return route.private_links and has_credential(target, route.params or ())


class Sites:
    """The configured sites. In a trial there is one, and it answers to any host name."""

    def __init__(
        self, sites: tuple[Site, ...], routes: tuple[Route, ...], urls: UrlSettings, *, trial: bool
    ) -> None:
        self.all = sites
        self.trial = trial
        self.routes = {route.name: route for route in routes}
        self.routes.setdefault(DEFAULT_ROUTE.name, DEFAULT_ROUTE)
        *self._ordered, self._last_resort = self.routes.values()
        self._dropped = frozenset(urls.drop_params)
        self._sites = {name: site for site in sites for name in site.url.host_headers}
        self._bases = {site.url.text: site.url for site in sites}
        self._hosts: dict[str, Host] = {
            host.url.authority: host for site in sites for host in site.hosts
        } | {site.url.authority: site for site in sites}

    def for_host(self, host_header: str) -> Site | None:
        """The site that serves a request with this Host header."""
        return self.all[0] if self.trial else self._sites.get(host_header.lower())

    def first_party(self, authority: str) -> Host | None:
        """The site, or a site's further host, whose public URL has this authority."""
        return self._hosts.get(authority)

    def route_named(self, name: str) -> Route:
        """A stored row may name a route that the settings have since lost."""
        return self.routes.get(name) or self.routes[DEFAULT_ROUTE.name]

    def locate_target(self, site: Site, target: str) -> Location:
        """Locate a request's path and query."""
        if is_plain_path(target) and len(key := site.url.text + target) <= MAX_KEY_LENGTH:
            return Location(key, target, site, self._route_of(site, target), False)
        return self._locate(site, parse_target(site.url.scheme, site.url.authority, target))

    def locate(self, url: str) -> Location:
        """Locate an absolute URL, which must name one of our hosts even in a trial."""
        parsed = self._parse(url)
        return self._locate(self._sites.get(parsed.authority), parsed)

    def locate_claimed(self, url: str) -> Location:
        """Locate what a sitemap, a canonical or an operator calls a page of ours.

        A bare path belongs to the first site, and in a trial so does any host.
        """
        if url.startswith("/") and not url.startswith("//") and self.all:
            return self.locate_target(self.all[0], url)
        parsed = self._parse(url)
        return self._locate(self.for_host(parsed.authority), parsed)

    def fetchable(self, url: str) -> str:
        """The public URL of a file that we may fetch. A site's origin may stand in for the site."""
        if url.startswith("/") and not url.startswith("//") and self.all:
            url = self.all[0].url.text + url
        parsed = parse_url(url)
        behind = (site for site in self.all if site.origin.authority == parsed.authority)
        host = self.first_party(parsed.authority) or self.for_host(parsed.authority)
        if host := host or next(behind, None):
            return host.url.text + parsed.target
        raise ForeignUrlError(f"{parsed.authority} is not a configured site or one of its hosts")

    def fetchable_anywhere(self, url: str) -> str:
        """Spell a file's URL as `fetchable` does, but let it be on a host that is not ours."""
        try:
            return self.fetchable(url)
        except ForeignUrlError:
            parsed = parse_url(url)
            return f"{parsed.scheme}://{parsed.authority}{parsed.target}"

    def sitemap_url(self, url: str) -> str:
        """Spell what an operator calls a sitemap: a file on any host, or a site of ours."""
        spelt = self.fetchable_anywhere(url)
        return self.fetchable(url) if parse_url(spelt).target in ("/", "/robots.txt") else spelt

    def _parse(self, url: str) -> Url:
        path_at = url.find("/", len("https://"))
        if base := self._bases.get(url[:path_at]) if path_at > 0 else None:
            return parse_target(base.scheme, base.authority, url[path_at:])
        return parse_url(url)

    def _locate(self, site: Site | None, url: Url) -> Location:
        if site is None:
            known = ", ".join(str(site.url) for site in self.all) or "none"
            raise ForeignUrlError(f"{url.authority} is not one of the configured sites ({known})")
        route = self._route_of(site, url.path)
        kept = url.keeping(lambda name: self._keeps(route, name)) if url.parameters else url
        key = site.url.text + kept.target
        if len(key) > MAX_KEY_LENGTH:
            raise InvalidUrlError(f"the URL is longer than {MAX_KEY_LENGTH} characters")
        return Location(key, url.path, site, route, kept.parameters != url.parameters)

    def _route_of(self, site: Site, path: str) -> Route:
        for route in self._ordered:
            if route.matches(site, path):
                return route
        return self._last_resort

    def _keeps(self, route: Route, parameter: str) -> bool:
        if route.params is not None:
            return parameter in route.params
        return not (is_tracking(parameter) or parameter in self._dropped)
