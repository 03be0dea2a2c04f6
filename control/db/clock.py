"""Bounds the stored times that a clock which ran ahead would leave in the future."""

from control.db.announcements import LONGEST_BACK_OFF
from control.db.transaction import Transaction
from control.model.route_health import TRIAL_INTERVAL
from control.model.target import LEASED_LANE
from prerender_core.freshness import CLOCK_SLACK


def bound_timers(tx: Transaction) -> None:
    """Bring every timer within the longest wait that could have been set for it."""
    settings = tx.settings
    for table, column, longest, rows in (
        ("targets", "lease_until", settings.render.lease, f"lane = '{LEASED_LANE}'"),
        ("one_offs", "lease_until", settings.render.lease, "TRUE"),
        ("dispatch", "next_grant_at", 1 / settings.render.max_per_second, "TRUE"),
        ("holds", "next_trial_at", TRIAL_INTERVAL, "TRUE"),
        ("sitemaps", "next_refresh_at", settings.sitemaps.refresh, "TRUE"),
        ("announcers", "next_at", max(settings.indexnow.interval, LONGEST_BACK_OFF), "TRUE"),
        ("nodes", "seen_at", 0, "TRUE"),
    ):
        tx.db.run(
            f"UPDATE {table} SET {column} = :latest WHERE {rows} AND {column} > :too_late",
            latest=tx.now + longest,
            too_late=tx.now + longest + CLOCK_SLACK,
        )
