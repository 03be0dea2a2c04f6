"""The render rate, the pause, fencing tokens, and one-off renders for a device that is not kept."""

from typing import NamedTuple

from control.db.transaction import Transaction
from control.model.target import LEASED_LANE

STAMP_STEP = 1e-6


class DispatchRow(NamedTuple):
    """The one row that every claim locks, which makes the rate and the tokens cluster-wide."""

    paused: bool
    next_grant_at: float
    last_token: int


def lock(tx: Transaction) -> DispatchRow:
    [row] = tx.db.rows("SELECT paused, next_grant_at, last_token FROM dispatch FOR UPDATE")
    return DispatchRow._make(row)


def advance(tx: Transaction, next_grant_at: float, last_token: int) -> None:
    query = "UPDATE dispatch SET next_grant_at = :at, last_token = :token"
    tx.db.run(query, at=next_grant_at, token=last_token)


def next_stamp(tx: Transaction) -> float:
    """Return a number above every earlier one, which orders renders and invalidations.

    It is the time while the clock runs forward, and goes on counting when the clock is set back.
    """
    stamp: float = tx.db.value(
        "UPDATE dispatch SET last_stamp = CASE WHEN last_stamp < :now THEN :now"
        f" ELSE last_stamp + {STAMP_STEP} END RETURNING last_stamp",
        now=tx.now,
    )
    return stamp


def set_paused(tx: Transaction, paused: bool) -> None:
    tx.db.run("UPDATE dispatch SET paused = :paused", paused=paused)
    tx.log("rendering_paused" if paused else "rendering_resumed")
    tx.made_work_due = True  # either way, the dispatcher should look


def is_paused(tx: Transaction) -> bool:
    return bool(tx.db.value("SELECT paused FROM dispatch"))


def renew_leases(tx: Transaction, tokens: list[int]) -> None:
    """Extend the leases that still have these fencing tokens."""
    renewed = {"until": tx.now + tx.settings.render.lease, "tokens": tokens}
    tx.db.run(
        "UPDATE targets SET lease_until = :until WHERE lane = :lane AND lease_token IN :tokens",
        lane=str(LEASED_LANE),
        **renewed,
    )
    tx.db.run("UPDATE one_offs SET lease_until = :until WHERE lease_token IN :tokens", **renewed)


def add_one_off(tx: Transaction, target_id: int, device: str) -> None:
    query = "INSERT INTO one_offs (target_id, device) VALUES (:id, :device)"
    tx.db.run(query, id=target_id, device=device)
    tx.made_work_due = True


def is_one_off_owed(tx: Transaction, target_id: int, device: str) -> bool:
    query = "SELECT 1 FROM one_offs WHERE target_id = :id AND device = :device"
    return tx.db.row(query, id=target_id, device=device) is not None


def lock_waiting_one_offs(tx: Transaction, most: int) -> list[tuple[int, int, str]]:
    """Return the id, the URL's id and the device of the first one-offs that nobody has taken."""
    return tx.db.rows(
        "SELECT id, target_id, device FROM one_offs WHERE lease_token IS NULL"
        " ORDER BY id LIMIT :most FOR UPDATE SKIP LOCKED",
        most=most,
    )


def lease_one_off(tx: Transaction, one_off: int, token: int, until: float) -> None:
    query = "UPDATE one_offs SET lease_token = :token, lease_until = :until WHERE id = :id"
    tx.db.run(query, token=token, until=until, id=one_off)


def end_one_offs(tx: Transaction, tokens: list[int]) -> list[int]:
    """Delete one-offs, which get a single try. Return the tokens that were still current."""
    query = "DELETE FROM one_offs WHERE lease_token IN :tokens RETURNING lease_token"
    return tx.db.column(query, tokens=tokens)


def end_expired_one_offs(tx: Transaction, by: float) -> list[int]:
    query = "DELETE FROM one_offs WHERE lease_until <= :by RETURNING lease_token"
    return tx.db.column(query, by=by)
