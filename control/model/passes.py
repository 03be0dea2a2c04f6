"""When a pass of the probe starts."""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from control.model.target import NEVER
from prerender_core.settings.probe import ProbeSettings
from prerender_core.settings.values import DAY

# A continuous probe of a small site, or of none, must not spin.
SHORTEST_CYCLE = 1.0


def next_start(settings: ProbeSettings, last_start: float) -> float:
    """Return when the next pass is due. If that has passed, it starts when the last one ends."""
    match settings.mode:
        case "interval":
            return last_start + settings.interval
        case "continuous":
            return last_start + SHORTEST_CYCLE
        case "anchored":
            zone = ZoneInfo(settings.timezone)
            today = datetime.fromtimestamp(last_start, zone).date()
            anchors = (datetime.combine(today + timedelta(n), settings.at, zone) for n in (0, 1))
            return next(at for anchor in anchors if (at := anchor.timestamp()) > last_start)
        case "manual":
            return NEVER


def period(settings: ProbeSettings) -> float:
    """Return how long a pass may take."""
    return DAY if settings.mode == "anchored" else settings.interval


def usable_start(started_at: object, heartbeat_at: object, now: float) -> float:
    """Return when a pass began, since its stored start may be missing or from a wrong clock."""
    for moment in (started_at, heartbeat_at):
        if isinstance(moment, float) and math.isfinite(moment) and 0 < moment <= now:
            return moment
    return now


def template_scope(template: str) -> str:
    """Return the scope of a pass over one template. No route's name has a space in it."""
    return f"template {template}"


def template_in(scope: str) -> str:
    """Return the template that a pass's scope names, if it names one."""
    return scope.partition("template ")[2]
