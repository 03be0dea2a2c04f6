"""How the browser visits the pages of a site or a route."""

from prerender_core.settings.values import Section


class PageSettings(Section):
    """What a first-time visitor would not have, and what a snapshot must and must not hold."""
