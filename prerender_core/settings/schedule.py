"""Which URLs are admitted, in what order they are rendered, and when they are retired."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from prerender_core.settings.values import Many, Period, Section, Size, seconds


class RenderSettings(Section):
    max_per_second: PositiveFloat = 5
    """Jobs granted per second across all renderers. A job is one URL on every default device."""
    lease: Period = seconds("30s")
    """How long a silent renderer keeps its jobs."""


class ScheduleSettings(Section):
    changed_head_start: NonNegativeFloat = 1
    """How many cadences late a routine row must be to go ahead of one just marked changed."""


class SitemapSettings(Section):
    urls: Many[str] = ()
    """Sitemaps to follow. A site's own URL stands for those that its robots.txt names."""
    refresh: Period = seconds("24h")
    """How often they are read again."""
    max_admissions: PositiveInt | None = None
    """The most new URLs that one refresh admits. The rest are `deferred` to the next."""


class DiscoverySettings(Section):
    enabled: bool = True
    """Whether a crawler's request for an unknown page adds it to the schedule."""
    per_minute: PositiveFloat = 600
    """The most URLs discovered in a minute."""
    budget: NonNegativeInt = 100_000
    """The most URLs, listed in no sitemap, that discovery may hold in the schedule."""


class RetentionSettings(Section):
    unvisited_for: Period = seconds("30d")
    """Retire an unlisted URL that no crawler has asked for in this long."""
    unrendered_for: Period = seconds("30d")
    """Retire a gated or deferred URL this long after it was first seen."""
    disk_limit: Size | None = None
    """At this store size, previous snapshots are dropped and then admissions deferred."""


class GuardSettings(Section):
    hold_routes: bool = True
    """Whether a route is held when most of its recent renders are bad."""
    hold_sites: bool = True
    """Whether other pages are asked before bad news is believed, and a site held in an outage."""
