"""Reads lastmod and changefreq, as sites write them."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from prerender_core.settings.values import DAY, HOUR

# Earlier than this is a zero or a placeholder, not the date of a web page.
EARLIEST = datetime(1991, 1, 1, tzinfo=UTC).timestamp()
# A date without a zone can be this far ahead of ours and still be today.
ZONE_ALLOWANCE = DAY

CHANGEFREQ = {
    "always": 0.0,
    "hourly": HOUR,
    "daily": DAY,
    "weekly": 7 * DAY,
    "monthly": 30 * DAY,
    "yearly": 365 * DAY,
    "never": 365 * DAY,
}


def read_lastmod(text: str, now: float) -> float | None:
    """Read a date, unless it is missing, unreadable, ambiguous, absurd or in the future."""
    moment = _timestamp(text[:64]) if text else None
    return moment if moment is not None and EARLIEST <= moment <= now + ZONE_ALLOWANCE else None


def read_changefreq(text: str) -> float | None:
    return CHANGEFREQ.get(text.lower())


def _timestamp(text: str) -> float | None:
    for read in (datetime.fromisoformat, _year_first, parsedate_to_datetime):
        try:
            moment = read(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            continue
    return None


def _year_first(text: str) -> datetime:
    """Read 2024, 2024-03, 2024/3/9, or a date whose time is not quite ISO."""
    match = re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[ Tt]+(.+))?)?)?", text)
    if match is None:
        raise ValueError(text)
    year, month, day, time = match.groups()
    time = re.sub(r" ?(UTC|GMT|z)$", "Z", time or "00:00").replace(" ", "")
    return datetime.fromisoformat(f"{year}-{int(month or 1):02}-{int(day or 1):02}T{time}")
