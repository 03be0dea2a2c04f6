"""The change probe."""

from prerender_core.settings.values import Section


class ProbeSettings(Section):
    """How changes at the origin are looked for."""
