"""Remembered 404s."""

from prerender_core.settings.values import Section


class NegativeSettings(Section):
    """How long the origin's 404s and 410s are remembered, and who shares them."""


class RedisSettings(Section):
    """The Redis that holds shared negative entries."""
