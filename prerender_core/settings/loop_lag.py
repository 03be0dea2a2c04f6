"""The monitor of each process's event loop."""

from prerender_core.settings.values import Period, Section, seconds


class LoopLagSettings(Section):
    enabled: bool = True
    """Whether each process measures how late its event loop runs."""
    sample_every: Period = seconds("50ms")
    """How often it looks."""
    window: Period = seconds("1m")
    """How often it reports the 99th percentile and the maximum."""
