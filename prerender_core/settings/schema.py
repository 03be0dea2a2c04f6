from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import model_validator

from prerender_core.settings.alerts import AlertSettings
from prerender_core.settings.crawlers import CrawlerSettings
from prerender_core.settings.indexnow import IndexNowSettings
from prerender_core.settings.loop_lag import LoopLagSettings
from prerender_core.settings.negative import NegativeSettings, RedisSettings
from prerender_core.settings.old_service import OldServiceSettings
from prerender_core.settings.probe import ProbeSettings
from prerender_core.settings.proxy import ProxySettings
from prerender_core.settings.rendering import RendererSettings
from prerender_core.settings.schedule import (
    DiscoverySettings,
    GuardSettings,
    RenderSettings,
    RetentionSettings,
    ScheduleSettings,
    SitemapSettings,
)
from prerender_core.settings.service import ServiceSettings
from prerender_core.settings.services import (
    ConsoleSettings,
    ControlSettings,
    LogSettings,
    MonitoringSettings,
    StoreSettings,
)
from prerender_core.settings.serving import DeviceSettings, ServeSettings
from prerender_core.settings.sites import DEFAULT_ROUTE, Route, Site, UrlSettings
from prerender_core.settings.source import Source
from prerender_core.settings.values import BaseUrl, Folder, Many, OriginSetting, Section, UrlSetting
from prerender_core.sites import Sites
from prerender_core.urls import InvalidUrlError

# A folder's port differs in every run, and a page's key must not.
FOLDER_TRIAL_URL = BaseUrl("http", "localhost")


class Settings(Section):
    origin: OriginSetting | None = None
    """The address that serves the site, or a folder of its built files, when there is one site."""
    site: UrlSetting | None = None
    """That site's public URL. Without one this is a trial, and the origin's URL stands in."""
    sites: Many[Site] = ()
    """The sites, when there are several or one needs more than a URL and an origin."""
    routes: Many[Route] = ()
    """The first that matches a URL applies. Pages that match none are on the route `default`."""
    data: Path = Path("prerender-data")
    """The folder for the token and, on one machine, the store."""

    urls: UrlSettings = UrlSettings()
    devices: DeviceSettings = DeviceSettings()
    crawlers: CrawlerSettings = CrawlerSettings()
    serve: ServeSettings = ServeSettings()
    proxy: ProxySettings = ProxySettings()
    negative: NegativeSettings = NegativeSettings()
    render: RenderSettings = RenderSettings()
    renderer: RendererSettings = RendererSettings()
    guard: GuardSettings = GuardSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    sitemaps: SitemapSettings = SitemapSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    retention: RetentionSettings = RetentionSettings()
    probe: ProbeSettings = ProbeSettings()
    control: ControlSettings = ControlSettings()
    store: StoreSettings = StoreSettings()
    redis: RedisSettings = RedisSettings()
    console: ConsoleSettings = ConsoleSettings()
    service: ServiceSettings = ServiceSettings()
    old_service: OldServiceSettings = OldServiceSettings()
    indexnow: IndexNowSettings = IndexNowSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    alerts: AlertSettings = AlertSettings()
    log: LogSettings = LogSettings()
    loop_lag: LoopLagSettings = LoopLagSettings()

    _source: Source = Source()

    def model_post_init(self, source: Source | None, /) -> None:
        self._source = source or self._source

    @property
    def source(self) -> Source:
        """What these settings were made from, before any override."""
        return self._source

    @cached_property
    def served(self) -> Sites:
        """The sites and routes, ready to locate URLs."""
        sites = self.sites
        if self.origin and (self.site or not sites):
            stand_in = FOLDER_TRIAL_URL if isinstance(self.origin, Folder) else self.origin
            sites = (Site(url=self.site or stand_in, origin=self.origin), *sites)
        trial = bool(self.origin and not self.site and not self.sites)
        return Sites(sites, self.routes, self.urls, trial=trial)

    @property
    def folders(self) -> list[Folder]:
        """The origins that are folders."""
        return [site.origin for site in self.served.all if isinstance(site.origin, Folder)]

    @model_validator(mode="after")
    def _check_sites_and_routes(self) -> Self:
        if self.site and not self.origin:
            raise ValueError("site: needs an origin to fetch it from; pass --origin URL")
        if self.origin and not self.site and self.sites:
            self._check_origin_is_listed()
        _refuse_repeats("sites", (site.url.authority for site in self.served.all))
        _refuse_repeats("routes", (route.name for route in self.routes))
        for route in self.routes:
            if route.name == DEFAULT_ROUTE.name and not _is_catch_all(route, self.routes):
                raise ValueError(
                    "routes: 'default' must come last, with no host, prefix or pattern"
                )
            if route.host and not any(route.host in s.url.host_headers for s in self.served.all):
                raise ValueError(f"routes: {route.name!r} names {route.host}, which is not a site")
        return self

    @model_validator(mode="after")
    def _check_rollout_names(self) -> Self:
        crawlers = self.crawlers.names
        for rule in self.serve.rollout:
            rule.check_names(routes=self.served.routes, crawlers=crawlers)
        return self

    @model_validator(mode="after")
    def _check_sitemap_urls(self) -> Self:
        # Admin commands read the same file without --origin, and so may know of no site.
        for url in self.sitemaps.urls if self.served.all else ():
            try:
                self.served.sitemap_url(url)
            except InvalidUrlError as error:
                raise ValueError(f"sitemaps.urls: {error}") from None
        return self

    @model_validator(mode="after")
    def _check_redis_is_named(self) -> Self:
        if self.negative.replicate and self.redis.url is None:
            raise ValueError("negative.replicate: needs a Redis; set redis.url")
        return self

    @model_validator(mode="after")
    def _check_excluded_crawlers(self) -> Self:
        for name in self.negative.exclude_crawlers:
            if name not in self.crawlers.names:
                raise ValueError(
                    f"negative.exclude_crawlers: no crawler is called {name!r}; "
                    "docs/crawlers.md lists them"
                )
        return self

    @model_validator(mode="after")
    def _check_probe_rules(self) -> Self:
        _refuse_repeats("probe.rules", (rule.name for rule in self.probe.rules))
        for rule in self.probe.rules:
            if rule.host and not any(rule.host in s.url.host_headers for s in self.served.all):
                raise ValueError(f"probe.rules: {rule.name!r} names {rule.host}, not a site")
            url = rule.request.url if rule.request else "/"
            authority = url.partition("://")[2].partition("/")[0]
            if not (url.startswith(("/", "{url}", "{path}")) or self.served.first_party(authority)):
                raise ValueError(
                    f"probe.rules: the request of {rule.name!r} is not to a first-party host;"
                    " start its url with /, or add the host to the site's hosts"
                )
        return self

    def _check_origin_is_listed(self) -> None:
        if all(site.origin != self.origin for site in self.sites):
            raise ValueError(
                f"origin: no entry of sites uses {self.origin}; drop it, or add --site URL"
            )


def _is_catch_all(route: Route, routes: tuple[Route, ...]) -> bool:
    return route is routes[-1] and (route.host, route.prefix, route.pattern) == (None, "/", None)


def _refuse_repeats(section: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{section}: {name!r} appears {count} times; keep one")
