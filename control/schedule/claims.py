"""Grants jobs, and takes back those that end without a result.

A claim merges the heads of a few indexes, and never scans. Each lease has a fencing token, so a
late word about one changes nothing.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from control.db import dispatch, holds, lanes, sharing, targets
from control.db.transaction import BATCH_ROWS, Transaction
from control.maintenance.admissions import age_out
from control.model.jobs import RATE_SLACK, FreeSlots, Grant, Urgency
from control.model.sharing import is_enabled, is_untroubled
from control.model.target import NEVER, Lane, State, Target
from control.model.transitions import FORGIVEN_LOSSES, end_lease, lease, lose_lease


class Claim(NamedTuple):
    grants: list[Grant]
    again_at: float
    """When another claim could find something, unless work is filed before then."""
    backlog: bool | None
    """Whether due work was left behind, or None if the claim did not look."""


def claim(tx: Transaction, room: FreeSlots) -> Claim:
    paused, stored_at, last_token = dispatch.lock(tx)
    if paused:
        return Claim([], NEVER, backlog=None)
    if age_out(tx) == BATCH_ROWS:
        return Claim([], tx.now, backlog=None)

    rate = tx.settings.render.max_per_second
    next_grant_at = min(max(stored_at, tx.now - RATE_SLACK), tx.now + 1 / rate)
    most = min(room.slots, math.floor((tx.now - next_grant_at) * rate) + 1)
    if most <= 0:
        if next_grant_at < stored_at:  # the rate has been raised since the last grant
            dispatch.advance(tx, next_grant_at, last_token)
        return Claim([], next_grant_at, backlog=None)

    claimant = _Claimant(tx, most, last_token)
    claimant.take_one_offs(room)
    claimant.take_wanted(room)
    claimant.take_trials()
    claimant.take_due()
    grants = claimant.grants
    next_grant_at += len(grants) / rate
    if grants:
        dispatch.advance(tx, next_grant_at, grants[-1].token)
    next_due_at = claimant.next_due_at()
    backlog = next_due_at <= tx.now
    if backlog and not grants:  # another control plane has those rows locked
        next_due_at = tx.now + RATE_SLACK
    return Claim(grants, max(next_grant_at, next_due_at), backlog)


def give_back(tx: Transaction, grants: Sequence[Grant], reason: str, *, blame: bool) -> None:
    """End the leases of these jobs. With `blame`, each counts as lost with its renderer."""
    tokens = [grant.token for grant in grants]
    rows = targets.lock(tx, [grant.target_id for grant in grants])
    _end_leases(tx, [row for row in rows if row.lease_token in tokens], reason, blame=blame)
    dispatch.end_one_offs(tx, tokens)


def reclaim(tx: Transaction, ended_by: float, reason: str, *, blame: bool) -> list[int]:
    """Take back every lease that ends by the given moment, and return their tokens."""
    rows = targets.lock_expired(tx, ended_by)
    _end_leases(tx, rows, reason, blame=blame)
    tokens = [row.lease_token for row in rows if row.lease_token]
    return tokens + dispatch.end_expired_one_offs(tx, ended_by)


def _end_leases(tx: Transaction, rows: list[Target], reason: str, *, blame: bool) -> None:
    rows = sorted(rows, key=lambda row: (row.lost_leases != FORGIVEN_LOSSES - 1, row.id))
    edits = [
        (row, lose_lease(row, tx.now, n) if blame else end_lease(row)) for n, row in enumerate(rows)
    ]
    targets.save(tx, edits, reason)
    for _, row in edits:
        if blame and row.lost_leases > FORGIVEN_LOSSES:
            tx.log("renderer_killer", key=row.key, reason=row.reason)


class _Claimant:
    """Fills one claim from each source of work in turn."""

    def __init__(self, tx: Transaction, most: int, last_token: int) -> None:
        self.grants: list[Grant] = []
        self._tx = tx
        self._most = most
        self._last_token = last_token
        self._lease_until = tx.now + tx.settings.render.lease
        self._holds = holds.in_force(tx)
        self._heads = self._claimable_heads()

    @property
    def _left(self) -> int:
        return self._most - len(self.grants)

    @cached_property
    def _stamp(self) -> float:
        return dispatch.next_stamp(self._tx)

    def take_one_offs(self, room: FreeSlots) -> None:
        tx, most = self._tx, min(self._left, max(1, room.wanted))
        for one_off, target_id, device in dispatch.lock_waiting_one_offs(tx, most):
            [target] = targets.find_ids(tx, [target_id])
            grant = self._grant(target, Urgency.WANTED, "one_off", device)
            dispatch.lease_one_off(tx, one_off, grant.token, self._lease_until)

    def take_wanted(self, room: FreeSlots) -> None:
        """Take rows that somebody waits for. Beyond their share, they wait in their lanes."""
        for urgency, share in (
            (Urgency.WANTED, room.wanted),
            (Urgency.WANTED_UNLISTED, room.wanted_unlisted),
        ):
            if (most := min(share, self._left, room.wanted - len(self.grants))) > 0:
                unlisted = urgency is Urgency.WANTED_UNLISTED
                self._lease(
                    targets.lock_wanted(self._tx, most, unlisted=unlisted), urgency, "wanted"
                )

    def take_trials(self) -> None:
        """Take one row a minute on each held route, going round its URLs, due or not."""
        tx = self._tx
        for route, hold in self._holds.items():
            among = [lane for lane in self._heads if lane.route == route and lane.is_page]
            if hold.next_trial_at > tx.now or not among or not self._left:
                continue
            # Listed URLs that were not already failing say most about the route.
            best = max((lane.listed, lane.kind != State.RETRYING) for lane in among)
            among = [lane for lane in among if (lane.listed, lane.kind != State.RETRYING) == best]
            tried = hold.tried_due_at, hold.tried_id
            place = lanes.next_after(tx, among, *tried) or lanes.next_after(tx, among) or tried
            self._lease(self._lock([place[1]], among), Urgency.ROUTINE, "trial")
            holds.note_tried(tx, route, *place)

    def take_due(self) -> None:
        now, head_start = self._tx.now, self._tx.settings.schedule.changed_head_start
        among = [lane for lane, at in self._open_heads().items() if at <= now]
        among.sort(key=lambda lane: -lane.priority(self._heads[lane], head_start, now))
        best: list[tuple[float, int]] = []
        for lane in among if self._left else ():
            head = -lane.priority(self._heads[lane], head_start, now)
            if len(best) == self._left and head > best[-1][0]:
                break
            front = lanes.front(self._tx, lane, self._left)
            best += [(-lane.priority(at, head_start, now), target_id) for at, target_id in front]
            best = sorted(best)[: self._left]
        locked = self._lock([target_id for _, target_id in best], among)
        self._lease([row for row in locked if row.due_at <= now], Urgency.ROUTINE, "due")

    def next_due_at(self) -> float:
        if self.grants:
            self._heads = self._claimable_heads()
        return min(self._open_heads().values(), default=NEVER)

    def _claimable_heads(self) -> dict[Lane, float]:
        return {lane: at for lane, at in lanes.heads(self._tx).items() if lane.is_claimable}

    def _open_heads(self) -> dict[Lane, float]:
        return {lane: at for lane, at in self._heads.items() if lane.route not in self._holds}

    def _lock(self, ids: list[int], among: Collection[Lane]) -> list[Target]:
        """Lock rows in the order given, less any that another transaction holds or has moved."""
        by_id = {row.id: row for row in targets.lock_free(self._tx, ids) if row.lane in among}
        return [by_id[target_id] for target_id in ids if target_id in by_id]

    def _lease(self, chosen: list[Target], urgency: Urgency, reason: str) -> None:
        sharable = self._sharable(chosen)
        tokens = [
            (row, self._grant(row, urgency, reason, may_share=row.id in sharable).token)
            for row in chosen
        ]
        targets.save(self._tx, ((row, lease(row, n, self._lease_until)) for row, n in tokens))

    def _sharable(self, rows: list[Target]) -> set[int]:
        ids = [row.id for row in rows if is_untroubled(row)]
        if not (ids and is_enabled(self._tx.settings)):
            return set()
        return set(ids) - sharing.with_different_pages(self._tx, ids)

    def _grant(
        self,
        target: Target,
        urgency: Urgency,
        reason: str,
        device: str = "",
        *,
        may_share: bool = False,
    ) -> Grant:
        grant = Grant(
            token=self._last_token + len(self.grants) + 1,
            target_id=target.id,
            key=target.key,
            route=target.route,
            devices=(device,) if device else self._tx.settings.devices.default,
            generation=target.generation,
            granted_at=self._tx.now,
            stamp=self._stamp,
            urgency=urgency,
            trial=target.route in self._holds,
            one_off=bool(device),
            may_share=may_share,
        )
        self.grants.append(grant)
        if reason == "due":
            reason = "changed" if target.changed_at else target.state(self._tx.now)
        self._tx.log("job_granted", key=target.key, job=grant.token, reason=reason)
        return grant
