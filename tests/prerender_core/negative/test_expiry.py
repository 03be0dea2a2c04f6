from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prerender_core.negative.expiry import Age, age, next_midnight, reclaim_at
from prerender_core.settings.negative import NegativeSettings
from prerender_core.settings.values import DAY, HOUR

CHICAGO = NegativeSettings(expiry="midnight", expiry_timezone="America/Chicago")


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("elapsed", "expected"),
    [(HOUR - 1, Age.FRESH), (HOUR, Age.DUE), (6 * HOUR - 1, Age.DUE), (6 * HOUR, Age.ENDED)],
)
def test_an_interval_answers_for_an_hour_and_is_then_checked_until_six(elapsed, expected):
    assert age(1000, NegativeSettings(), 1000 + elapsed) is expected


def test_midnight_answers_to_the_last_instant_of_the_local_day_with_no_checks():
    confirmed_at, midnight = at("2027-01-15T00:00-06:00"), at("2027-01-16T00:00-06:00")
    assert age(confirmed_at, CHICAGO, midnight - 0.001) is Age.FRESH
    assert age(confirmed_at, CHICAGO, midnight) is Age.ENDED
    assert age(midnight - 0.001, CHICAGO, midnight) is Age.ENDED


@pytest.mark.parametrize(
    ("zone", "confirmed", "midnight"),
    [
        pytest.param("America/Chicago", "2026-03-08T00:00-06", "2026-03-09T00:00-05", id="23h"),
        pytest.param("America/Chicago", "2026-11-01T00:00-05", "2026-11-02T00:00-06", id="25h"),
        pytest.param("America/Havana", "2026-03-07T12:00-05", "2026-03-08T01:00-04", id="skipped"),
        pytest.param("America/Havana", "2026-10-31T12:00-04", "2026-11-01T00:00-04", id="twice"),
        pytest.param("America/Havana", "2026-11-01T00:30-04", "2026-11-02T00:00-05", id="between"),
        pytest.param(
            "America/Santiago", "2026-04-04T23:30-03", "2026-04-05T00:00-04", id="put off"
        ),
        pytest.param("Pacific/Apia", "2011-12-29T12:00-10", "2011-12-31T00:00+14", id="lost day"),
        pytest.param("Asia/Kathmandu", "2026-06-01T23:59+05:45", "2026-06-02T00:00+05:45"),
        pytest.param(
            "America/St_Johns", "2009-10-31T23:30-03:30", "2009-11-01T00:00-03:30", id="day undone"
        ),
    ],
)
def test_midnight_on_the_days_that_clocks_change(zone, confirmed, midnight):
    assert next_midnight(at(confirmed), zone) == at(midnight)


@given(
    st.floats(at("2024-01-01T00:00Z"), at("2032-01-01T00:00Z")).map(round),
    st.sampled_from(["UTC", "America/Havana", "Africa/Cairo", "Asia/Beirut", "America/Nuuk"]),
)
def test_the_boundary_is_the_first_second_of_a_later_date(moment, zone):
    def date(moment):
        return datetime.fromtimestamp(moment, UTC).astimezone(ZoneInfo(zone)).date()

    midnight = next_midnight(moment, zone)
    assert date(moment) == date(midnight - 1) < date(midnight)


def test_a_days_entries_are_deleted_evenly_over_the_next():
    midnight = at("2027-01-16T00:00-06:00")
    times = [reclaim_at(f"https://shop.example/{n}", midnight - DAY, CHICAGO) for n in range(24000)]
    by_hour = Counter((time - midnight) // HOUR for time in times)
    assert sorted(by_hour) == list(range(24))
    assert max(by_hour.values()) < 1200


def test_an_entry_is_kept_for_as_long_as_either_policy_would_answer():
    late = at("2027-01-15T23:00-06:00")
    assert min(reclaim_at(str(n), late, CHICAGO) for n in range(200)) >= late + 6 * HOUR
