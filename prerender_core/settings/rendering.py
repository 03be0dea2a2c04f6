"""One renderer and its browser."""

from prerender_core.settings.values import Many, Section


class RendererSettings(Section):
    allow_hosts: Many[str] = ()
    """Private addresses, besides the origin, that a page may call."""
