"""What several control planes share. Only PostgreSQL has these tables."""

from control.db import lanes
from control.db.transaction import Transaction
from prerender_core.store.clock import DATABASE_NOW, DatabaseClock
from protos.service_pb2 import Picture, Shot

JOBS, CHECKS = "prerender", "prerender_checks"
LISTEN = f"LISTEN {JOBS}; LISTEN {CHECKS}"

# PostgreSQL's own timeout ends a session that is idle in a transaction, but not one whose client
# froze halfway through sending a batch or reading an answer.
_EVICT_FROZEN = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = :ours
      AND backend_xid IS NOT NULL AND state = 'active' AND wait_event_type = 'Client'
      AND query_start < now() - make_interval(secs => :after)
"""

# No statement about a job's lease waits for a lock, so a long transaction never delays a heartbeat.


def take_lease(tx: Transaction, job: str) -> int | None:
    if not tx.db.row("SELECT 1 FROM job_leases WHERE job = :job", job=job):
        tx.db.run(
            "INSERT INTO job_leases (job, until) VALUES (:job, 0) ON CONFLICT DO NOTHING", job=job
        )
    fence: int | None = tx.db.value(
        f"UPDATE job_leases SET fence = DEFAULT, until = {DATABASE_NOW} + :term WHERE job = ("
        f" SELECT job FROM job_leases WHERE job = :job AND until <= {DATABASE_NOW}"
        " FOR UPDATE SKIP LOCKED) RETURNING fence",
        job=job,
        term=tx.settings.control.failover_after,
    )
    return fence


def renew_leases(tx: Transaction, fences: list[int]) -> list[int]:
    return tx.db.column(
        f"UPDATE job_leases SET until = {DATABASE_NOW} + :term WHERE fence IN ("
        " SELECT fence FROM job_leases WHERE fence IN :fences FOR NO KEY UPDATE SKIP LOCKED"
        ") RETURNING fence",
        fences=fences,
        term=tx.settings.control.failover_after,
    )


def release_lease(tx: Transaction, fence: int) -> None:
    tx.db.run("UPDATE job_leases SET until = 0 WHERE fence = :fence", fence=fence)


def is_leased(tx: Transaction, job: str) -> bool:
    query = f"SELECT 1 FROM job_leases WHERE job = :job AND until > {DATABASE_NOW}"
    return tx.db.row(query, job=job) is not None


def hold_fence(tx: Transaction, fence: int) -> bool:
    """Keep a lease from being taken over, though not from being renewed, if it still stands."""
    query = "SELECT 1 FROM job_leases WHERE fence = :fence FOR KEY SHARE"
    return tx.db.row(query, fence=fence) is not None


def set_clock(tx: Transaction, clock: DatabaseClock) -> None:
    clock.set_by(tx.db)


def end_frozen_sessions(tx: Transaction, application: str) -> None:
    after = tx.settings.control.failover_after
    if evicted := tx.db.column(_EVICT_FROZEN, ours=application, after=after):
        tx.log("frozen_sessions_ended", sessions=len(evicted))


def exchange_reports(tx: Transaction, name: str, report: bytes) -> list[bytes]:
    """Store this control plane's report, and return those of the others that are alive."""
    tx.db.run(
        f"INSERT INTO replicas VALUES (:name, {DATABASE_NOW} + :term, :report)"
        " ON CONFLICT (name) DO UPDATE SET until = excluded.until, report = excluded.report",
        name=name,
        term=tx.settings.control.failover_after,
        report=report,
    )
    others = f"SELECT report FROM replicas WHERE name != :name AND until > {DATABASE_NOW}"
    return tx.db.column(others, name=name)


def leave(tx: Transaction, name: str) -> None:
    tx.db.run("DELETE FROM replicas WHERE name = :name", name=name)


def notify(tx: Transaction, messages: list[tuple[str, str]]) -> None:
    """Send messages, each a channel and a payload."""
    tx.db.run(
        "SELECT pg_notify(channel, payload)"
        " FROM unnest(CAST(:channels AS text[]), CAST(:payloads AS text[])) m (channel, payload)",
        channels=[channel for channel, _ in messages],
        payloads=[payload for _, payload in messages],
    )


def prune(tx: Transaction, kept_for: float) -> None:
    from prerender_core.store.changes import prune_changes  # one machine does not load the driver

    prune_changes(tx.db)
    lanes.fold_totals(tx)
    tx.db.run(f"DELETE FROM replicas WHERE until < {DATABASE_NOW} - :kept", kept=kept_for)
    tx.db.run("DELETE FROM screenshots WHERE until < :now", now=tx.now)


def ask_for_screenshot(tx: Transaction, shot: Shot, patience: float) -> int:
    query = "INSERT INTO screenshots (shot, until) VALUES (:shot, :until) RETURNING id"
    return int(tx.db.value(query, shot=shot.SerializeToString(), until=tx.now + patience))


def take_screenshot_request(tx: Transaction) -> tuple[int, Shot] | None:
    row = tx.db.row(
        "UPDATE screenshots SET taken = TRUE WHERE id = ("
        " SELECT id FROM screenshots WHERE NOT taken AND until > :now"
        " ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id, shot",
        now=tx.now,
    )
    return (row[0], Shot.FromString(row[1])) if row else None


def answer_screenshot(tx: Transaction, number: int, picture: Picture) -> None:
    query = "UPDATE screenshots SET picture = :picture WHERE id = :id"
    tx.db.run(query, picture=picture.SerializeToString(), id=number)


def screenshot_answer(tx: Transaction, number: int) -> Picture | None:
    picture = tx.db.value("SELECT picture FROM screenshots WHERE id = :id", id=number)
    return None if picture is None else Picture.FromString(picture)


def forget_screenshot(tx: Transaction, number: int) -> None:
    tx.db.run("DELETE FROM screenshots WHERE id = :id", id=number)
