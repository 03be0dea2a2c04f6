"""Each pass's settings, cursor and counts. All of it is in the store, so any process can resume it.

Unfinished passes stand in one line: the canary's, then the operators', then the schedule's. Only
the first runs, and one that is overtaken keeps its cursor and goes on afterwards.
"""

from collections import Counter
from collections.abc import Mapping

from control.db import dispatch, notes, targets, telemetry
from control.db.transaction import Transaction
from control.model.passes import usable_start
from control.model.timestamps import moment_of, timestamp
from prerender_core.errors import NotFoundError, OperatorError
from prerender_core.settings.sites import ALL_ROUTES
from prerender_core.settings.values import DAY
from protos.probe_pb2 import ProbePass

CANARY, OPERATOR, SCHEDULE = "canary", "operator", "schedule"
PASSES_KEPT = 50

_REQUESTS = "probe_requests"
_LAST_START = "probe_last_start"
_FIRST_IN_LINE = f"""
    SELECT id FROM probe_passes WHERE finished_at IS NULL
    ORDER BY CASE started_by WHEN '{CANARY}' THEN 0 WHEN '{OPERATOR}' THEN 1 ELSE 2 END, id LIMIT 1
"""


def request(
    tx: Transaction,
    started_by: str,
    scope: str = ALL_ROUTES,
    *,
    dry_run: bool = False,
    reseed: bool = False,
) -> int:
    """Put a pass in line, unless the same one waits there unstarted, and return its id."""
    terms = {"started_by": started_by, "scope": scope, "dry_run": dry_run, "reseed": reseed}
    waiting = tx.db.value(
        "SELECT id FROM probe_passes WHERE heartbeat_at IS NULL AND NOT cancelled"
        " AND started_by = :started_by AND scope = :scope"
        " AND dry_run = :dry_run AND reseed = :reseed",
        **terms,
    )
    return int(
        waiting
        or tx.db.value(
            "INSERT INTO probe_passes (started_by, scope, dry_run, reseed, progress)"
            " VALUES (:started_by, :scope, :dry_run, :reseed, :progress) RETURNING id",
            progress=b"",
            **terms,
        )
    )


def refuse_a_second(tx: Transaction) -> None:
    """Raise an error if an operator's pass is in line already."""
    dispatch.lock(tx)  # so that, of two callers at once, the later sees the earlier's pass
    query = "SELECT min(id) FROM probe_passes WHERE finished_at IS NULL AND started_by = :by"
    if other := tx.db.value(query, by=OPERATOR):
        raise OperatorError(f"pass {other} has not ended; wait for it, or cancel it")


def first_in_line(tx: Transaction) -> int | None:
    first: int | None = tx.db.value(_FIRST_IN_LINE)
    return first


def state_of_unfinished(tx: Transaction, pass_id: int) -> str:
    if not tx.settings.probe.enabled:
        return "suspended"
    return "running" if pass_id == first_in_line(tx) else "waiting"


def is_cancelled(tx: Transaction, pass_id: int) -> bool:
    return bool(tx.db.value("SELECT cancelled FROM probe_passes WHERE id = :id", id=pass_id))


def being_reseeded(tx: Transaction) -> list[str]:
    """Return the scopes of the reseeds that have not finished."""
    query = "SELECT scope FROM probe_passes WHERE finished_at IS NULL AND reseed AND NOT dry_run"
    return tx.db.column(query)


def begin(tx: Transaction, pass_id: int) -> ProbePass:
    """Start a pass, or resume it from its cursor with its own settings and its original start."""
    [(started_at, heartbeat_at)] = tx.db.rows(
        "SELECT started_at, heartbeat_at FROM probe_passes WHERE id = :id FOR UPDATE", id=pass_id
    )
    started_at = usable_start(started_at, heartbeat_at, tx.now)
    tx.db.run("UPDATE probe_passes SET started_at = :at WHERE id = :id", at=started_at, id=pass_id)
    [report] = read(tx, pass_id)
    report.last_row = targets.last_id(tx)
    if heartbeat_at is None:
        tx.log("probe_started", **_terms(report))
    else:
        report.resumes += 1
        report.resumed_from_cursor = report.cursor
        report.resumed_at.FromMilliseconds(int(tx.now * 1000))
        tx.log("probe_resumed", cursor=report.cursor, **_terms(report))
    if report.started_by == SCHEDULE:
        _count_towards_the_schedule(tx, report)
    save(tx, report)
    return report


def save(tx: Transaction, report: ProbePass) -> None:
    tx.db.run(
        "UPDATE probe_passes SET heartbeat_at = :now, progress = :progress WHERE id = :id",
        now=tx.now,
        progress=report.SerializeToString(),
        id=report.id,
    )


def finish(tx: Transaction, report: ProbePass) -> None:
    db = tx.db
    ending = "UPDATE probe_passes SET finished_at = :now WHERE id = :id AND NOT cancelled"
    if not db.run(ending, now=tx.now, id=report.id):
        return
    # An operator's pass stands in for the next scheduled one only once it has been completed.
    if report.scope == ALL_ROUTES and not (report.dry_run or report.reseed):
        _count_towards_the_schedule(tx, report)
    db.run(
        "DELETE FROM probe_passes WHERE finished_at IS NOT NULL AND id <= :old",
        old=report.id - PASSES_KEPT,
    )
    counts = {name: getattr(report, name) for name in ("probed", "triggered", "errors", "unknown")}
    tx.log("probe_finished", **_terms(report), **counts, failed=has_failed(report))


def has_failed(report: ProbePass) -> bool:
    return 2 * report.errors > report.probed


def cancel(tx: Transaction, pass_id: int) -> ProbePass:
    """Cancel a pass, or with 0 the first in line. A running one stops at its next heartbeat."""
    number = pass_id or first_in_line(tx) or 0
    if not tx.db.run(
        "UPDATE probe_passes SET finished_at = :now, cancelled = TRUE"
        " WHERE id = :id AND finished_at IS NULL",
        now=tx.now,
        id=number,
    ):
        which = f"pass {pass_id} is not" if pass_id else "no pass is"
        raise NotFoundError(f"{which} running or waiting; see `prerender probe status`")
    [report] = read(tx, number)
    tx.log("probe_cancelled", cursor=report.cursor, **_terms(report))
    return report


def read(tx: Transaction, pass_id: int | None = None) -> list[ProbePass]:
    """Read one pass, or all that are kept, newest first."""
    which, reports = "WHERE id = :id" if pass_id else "", []
    for number, started_by, scope, dry_run, reseed, *moments, cancelled, progress in tx.db.rows(
        "SELECT id, started_by, scope, dry_run, reseed, started_at, heartbeat_at, finished_at,"
        f" cancelled, progress FROM probe_passes {which} ORDER BY id DESC",
        id=pass_id,
    ):
        started_at, heartbeat_at, finished_at = moments
        report = ProbePass.FromString(progress)
        report.id, report.started_by, report.scope = number, started_by, scope
        report.dry_run, report.reseed = bool(dry_run), bool(reseed)
        if finished_at is None:
            report.state = state_of_unfinished(tx, number)
        else:
            report.state = "cancelled" if cancelled else "finished"
        report.failed = report.state == "finished" and has_failed(report)
        if report.state != "running":
            report.actions_in_flight = 0
        if started_at is not None or heartbeat_at is not None:
            started_at = usable_start(started_at, heartbeat_at, tx.now)
        times = {"started_at": started_at, "heartbeat_at": heartbeat_at, "finished_at": finished_at}
        for name, moment in times.items():
            if stamp := timestamp(moment):
                getattr(report, name).CopyFrom(stamp)
        reports.append(report)
    return reports


def last_start(tx: Transaction) -> float | None:
    """Return when the last pass over every URL began, unless the clock has since gone back."""
    moment = float(notes.get(tx, _LAST_START) or "inf")
    return moment if moment <= tx.now else None


def start_counting(tx: Transaction) -> float:
    """Make the first pass due one interval from now, whatever restarts follow."""
    notes.put(tx, _LAST_START, repr(tx.now))
    return tx.now


def count_requests(tx: Transaction, by_host: Mapping[str, int]) -> None:
    telemetry.add_to_series(tx, {(_REQUESTS, host): sent for host, sent in by_host.items()})


def requests_in_a_day(tx: Transaction) -> Counter[str]:
    """Return how many requests the probe has sent to each host in the last 24 hours."""
    return Counter(telemetry.totals(tx, DAY)[_REQUESTS])


def _count_towards_the_schedule(tx: Transaction, report: ProbePass) -> None:
    notes.put(tx, _LAST_START, repr(max(moment_of(report.started_at), last_start(tx) or 0.0)))


def _terms(report: ProbePass) -> dict[str, object]:
    names = ("started_by", "scope", "dry_run", "reseed")
    return {"probe_pass": report.id} | {name: getattr(report, name) for name in names}
