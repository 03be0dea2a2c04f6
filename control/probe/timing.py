"""When a pass starts."""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from control.schedule.target import NEVER
from prerender_core.settings.probe import ProbeSettings
from prerender_core.settings.values import DAY

# A continuous probe of a small site, or of none, must not spin.
SHORTEST_CYCLE = 1.0


def next_start(settings: ProbeSettings, last_start: float) -> float:
    """A moment that has passed means as soon as the running pass ends."""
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
    """How long a pass has."""
    return DAY if settings.mode == "anchored" else settings.interval


def usable_start(started_at: object, heartbeat_at: object, now: float) -> float:
    """A stored start may be missing, or come from a clock that was wrong."""
    for moment in (started_at, heartbeat_at):
        if isinstance(moment, float) and math.isfinite(moment) and 0 < moment <= now:
            return moment
    return now
