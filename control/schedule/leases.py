"""Renewing and returning leases. Each names its fencing token, so a late one changes nothing."""

from collections.abc import Sequence

from control.schedule import targets
from control.schedule.cadence import back_off
from control.schedule.claims import Grant
from control.schedule.target import LEASED_LANE, Target
from control.store import Transaction

# A job may be a bystander to a crash once or twice. After that it is the suspect.
FORGIVEN_LOSSES = 2
# Jobs that were lost together twice run apart the third time, so that only the culprit is blamed.
SUSPECTS_APART = 10.0


def unleased(target: Target) -> Target:
    return target._replace(lease_token=None, lease_until=None, refiled=False)


def lost(target: Target, now: float, place: int) -> Target:
    """The row of a job whose renderer went away without a result, as the `place`-th such job."""
    target = unleased(target)._replace(lost_leases=target.lost_leases + 1)
    if target.lost_leases == FORGIVEN_LOSSES and place:
        return target._replace(due_at=now + place * SUSPECTS_APART, wanted_until=None)
    if target.lost_leases <= FORGIVEN_LOSSES:
        return target
    target = target._replace(strikes=target.strikes + 1)
    return target._replace(
        due_at=now + back_off(target),
        wanted_until=None,
        outcome="failed",
        reason=f"renderer_lost: {target.lost_leases} renderers in a row were lost with this job",
    )


def renew(tx: Transaction, grants: Sequence[Grant]) -> None:
    parameters = {
        "until": tx.now + tx.settings.render.lease,
        "tokens": [grant.token for grant in grants],
    }
    tx.db.run(
        "UPDATE targets SET lease_until = :until WHERE lane = :lane AND lease_token IN :tokens",
        lane=str(LEASED_LANE),
        **parameters,
    )
    tx.db.run("UPDATE one_offs SET lease_until = :until WHERE lease_token IN :tokens", **parameters)


def give_back(tx: Transaction, grants: Sequence[Grant], reason: str, *, blame: bool) -> None:
    tokens = [grant.token for grant in grants]
    rows = targets.lock(tx, [grant.target_id for grant in grants])
    _return_rows(tx, [row for row in rows if row.lease_token in tokens], reason, blame=blame)
    retire_one_offs(tx, tokens)


def reclaim(tx: Transaction, ended_by: float, reason: str, *, blame: bool) -> list[int]:
    """Take back every lease that ends by the given moment. Returns their tokens."""
    rows = targets.select(
        tx,
        "WHERE lane = :lane AND lease_until <= :ended_by FOR UPDATE SKIP LOCKED",
        lane=str(LEASED_LANE),
        ended_by=ended_by,
    )
    _return_rows(tx, rows, reason, blame=blame)
    one_offs: list[int] = tx.db.column(
        "DELETE FROM one_offs WHERE lease_until <= :by RETURNING lease_token", by=ended_by
    )
    return [row.lease_token for row in rows if row.lease_token] + one_offs


def retire_one_offs(tx: Transaction, tokens: list[int]) -> list[int]:
    """A one-off gets one try, however it ends. Returns the tokens that were still current."""
    return tx.db.column(
        "DELETE FROM one_offs WHERE lease_token IN :tokens RETURNING lease_token", tokens=tokens
    )


def _return_rows(tx: Transaction, rows: list[Target], reason: str, *, blame: bool) -> None:
    rows = sorted(rows, key=lambda row: (row.lost_leases != FORGIVEN_LOSSES - 1, row.id))
    edits = [(row, lost(row, tx.now, n) if blame else unleased(row)) for n, row in enumerate(rows)]
    targets.save(tx, edits, reason)
    for _, row in edits:
        if blame and row.lost_leases > FORGIVEN_LOSSES:
            tx.log("renderer_killer", key=row.key, reason=row.reason)
