"""The rules for how long a remembered 404 may be used.

Only the confirmation time is stored, so a change of policy applies to what is already there.
"""

import zlib
from datetime import datetime, time, timedelta
from enum import Enum
from functools import lru_cache
from zoneinfo import ZoneInfo

from prerender_core.settings.negative import NegativeSettings
from prerender_core.settings.values import DAY, MINUTE


class Age(Enum):
    FRESH = "fresh"
    DUE = "due"
    """The entry still answers, while the origin is asked in the background."""
    ENDED = "ended"


def age(confirmed_at: float, policy: NegativeSettings, now: float) -> Age:
    if policy.expiry == "midnight":
        return Age.FRESH if now < next_midnight(confirmed_at, policy.expiry_timezone) else Age.ENDED
    if now < confirmed_at + policy.fresh_for:
        return Age.FRESH
    return Age.DUE if now < confirmed_at + policy.max_age else Age.ENDED


def reclaim_at(key: str, confirmed_at: float, policy: NegativeSettings) -> float:
    """Return when to delete an entry, which is within a day of both policies having ended it."""
    ended = max(next_midnight(confirmed_at, policy.expiry_timezone), confirmed_at + policy.max_age)
    return ended + DAY * zlib.crc32(key.encode()) / 2**32


def next_midnight(moment: float, zone: str) -> float:
    """Return when the local date next advances, also where the clocks skip or repeat 00:00."""
    return _next_midnight(moment // MINUTE * MINUTE, zone)


@lru_cache(maxsize=4096)
def _next_midnight(moment: float, zone_name: str) -> float:
    zone = ZoneInfo(zone_name)
    tomorrow = datetime.fromtimestamp(moment, zone).date() + timedelta(days=1)
    # A skipped 00:00 reads as the instant of the jump, and a repeated one as its first coming.
    first = datetime.combine(tomorrow, time(), zone)
    return first.timestamp() if first.timestamp() > moment else first.replace(fold=1).timestamp()
