"""Granting jobs. A claim merges the heads of a few indexes; it never scans."""

import math
from collections.abc import Collection
from typing import NamedTuple

from control.schedule import targets
from control.schedule.filing import set_aside
from control.schedule.priority import priority
from control.schedule.shares import Footing
from control.schedule.target import NEVER, Lane, State, Target
from control.store import BATCH_ROWS, Transaction
from prerender_core.freshness import Standing
from prerender_core.settings.values import MINUTE
from prerender_core.store.connection import Row

TRIAL_INTERVAL = MINUTE
# How much unused rate may be saved up: enough to absorb a late timer, and no burst.
RATE_SLACK = 0.1

_AGED = "gate_at <= :now AND lease_token IS NULL"


class Room(NamedTuple):
    """How many jobs the fleet can take, and how many of them may jump the queue."""

    slots: int
    wanted: int = 0
    wanted_unlisted: int = 0


class Grant(NamedTuple):
    token: int
    target_id: int
    key: str
    route: str
    devices: tuple[str, ...]
    generation: int
    granted_at: float
    footing: Footing
    trial: bool = False
    """Granted while its route was held."""
    one_off: bool = False


class Claim(NamedTuple):
    grants: list[Grant]
    again_at: float
    """When another claim could find something, unless work is filed before then."""
    backlog: bool | None
    """Whether due work was left behind, or None if the claim did not look."""


def claim(tx: Transaction, room: Room) -> Claim:
    paused, stored_at, last_token = tx.db.rows(
        "SELECT paused, next_grant_at, last_token FROM dispatch FOR UPDATE"
    )[0]
    if paused:
        return Claim([], NEVER, backlog=None)
    if age_out(tx) == BATCH_ROWS:
        return Claim([], tx.now, backlog=None)

    rate = tx.settings.render.max_per_second
    next_grant_at = min(max(stored_at, tx.now - RATE_SLACK), tx.now + 1 / rate)
    most = min(room.slots, math.floor((tx.now - next_grant_at) * rate) + 1)
    if most <= 0:
        if next_grant_at < stored_at:  # the rate has been raised since the last grant
            tx.db.run("UPDATE dispatch SET next_grant_at = :at", at=next_grant_at)
        return Claim([], next_grant_at, backlog=None)

    claimant = _Claimant(tx, most, last_token)
    claimant.take_one_offs(room)
    claimant.take_wanted(room)
    claimant.take_trials()
    claimant.take_due()
    grants = claimant.grants
    next_grant_at += len(grants) / rate
    if grants:
        tx.db.run(
            "UPDATE dispatch SET next_grant_at = :at, last_token = :token",
            at=next_grant_at,
            token=grants[-1].token,
        )
    next_due_at = claimant.next_due_at()
    backlog = next_due_at <= tx.now
    if backlog and not grants:  # another control plane has those rows locked
        next_due_at = tx.now + RATE_SLACK
    return Claim(grants, max(next_grant_at, next_due_at), backlog)


def has_aged_rows(tx: Transaction) -> bool:
    return tx.db.row(f"SELECT 1 FROM targets WHERE {_AGED} LIMIT 1", now=tx.now) is not None


def age_out(tx: Transaction) -> int:
    """Set aside one batch of the rows that have passed their gate while waiting."""
    aged = targets.select(
        tx,
        f"WHERE {_AGED} LIMIT :most FOR UPDATE SKIP LOCKED",
        now=tx.now,
        most=BATCH_ROWS,
    )
    edits = ((target, set_aside(target, Standing.AGED_OUT)) for target in aged)
    return targets.save(tx, edits, "passed its route's max_age before its first render")


class _Claimant:
    """Fills one claim from each source of work in turn."""

    def __init__(self, tx: Transaction, most: int, last_token: int) -> None:
        self.grants: list[Grant] = []
        self._tx = tx
        self._most = most
        self._last_token = last_token
        self._lease_until = tx.now + tx.settings.render.lease
        self._trials: dict[str, float] = dict(tx.db.rows("SELECT route, next_trial_at FROM holds"))
        self._heads = self._claimable_heads()

    @property
    def _left(self) -> int:
        return self._most - len(self.grants)

    def take_one_offs(self, room: Room) -> None:
        db = self._tx.db
        for one_off, target_id, device in db.rows(
            "SELECT id, target_id, device FROM one_offs WHERE lease_token IS NULL"
            " ORDER BY id LIMIT :most FOR UPDATE SKIP LOCKED",
            most=min(self._left, max(1, room.wanted)),
        ):
            [target] = targets.select(self._tx, "WHERE id = :id", id=target_id)
            grant = self._grant(target, Footing.WANTED, "one_off", device)
            db.run(
                "UPDATE one_offs SET lease_token = :token, lease_until = :until WHERE id = :id",
                token=grant.token,
                until=self._lease_until,
                id=one_off,
            )

    def take_wanted(self, room: Room) -> None:
        """Those beyond their share stay in their lanes, and go when nothing else is due."""
        for footing, share in (
            (Footing.WANTED, room.wanted),
            (Footing.WANTED_UNLISTED, room.wanted_unlisted),
        ):
            if (most := min(share, self._left, room.wanted - len(self.grants))) > 0:
                wanted = targets.select(
                    self._tx,
                    "WHERE wanted_until > :now AND wanted_unlisted = :unlisted"
                    " AND lease_token IS NULL ORDER BY wanted_until, id"
                    " LIMIT :most FOR UPDATE SKIP LOCKED",
                    now=self._tx.now,
                    unlisted=footing is Footing.WANTED_UNLISTED,
                    most=most,
                )
                self._lease(wanted, footing, "wanted")

    def take_trials(self) -> None:
        """One render a minute on each held route, going round its URLs, due or not."""
        for route, trial_at in self._trials.items():
            lanes = [lane for lane in self._heads if lane.route == route and lane.is_page]
            if trial_at > self._tx.now or not lanes or not self._left:
                continue
            # Listed URLs that were not already failing say most about the route.
            best = max((lane.listed, lane.kind != State.RETRYING) for lane in lanes)
            lanes = [lane for lane in lanes if (lane.listed, lane.kind != State.RETRYING) == best]
            [tried] = self._tx.db.rows(
                "SELECT tried_due_at, tried_id FROM holds WHERE route = :route", route=route
            ) or [(0, 0)]
            due_at, target_id = self._next_after(lanes, *tried) or self._next_after(lanes) or tried
            self._lease(self._lock([target_id], lanes), Footing.ROUTINE, "trial")
            self._tx.db.run(
                "UPDATE holds SET next_trial_at = :at, tried_due_at = :due_at, tried_id = :id"
                " WHERE route = :route",
                at=self._tx.now + TRIAL_INTERVAL,
                due_at=due_at,
                id=target_id,
                route=route,
            )

    def take_due(self) -> None:
        now, head_start = self._tx.now, self._tx.settings.schedule.changed_head_start
        lanes = [lane for lane, at in self._open_heads().items() if at <= now]
        lanes.sort(key=lambda lane: -priority(lane, self._heads[lane], head_start, now))
        best: list[tuple[float, int]] = []
        for lane in lanes if self._left else ():
            head = -priority(lane, self._heads[lane], head_start, now)
            if len(best) == self._left and head > best[-1][0]:
                break
            front = self._front(lane, now, self._left)
            best += [(-priority(lane, at, head_start, now), target_id) for at, target_id in front]
            best = sorted(best)[: self._left]
        due = [
            t for t in self._lock([target_id for _, target_id in best], lanes) if t.due_at <= now
        ]
        self._lease(due, Footing.ROUTINE, "due")

    def next_due_at(self) -> float:
        if self.grants:
            self._heads = self._claimable_heads()
        return min(self._open_heads().values(), default=NEVER)

    def _claimable_heads(self) -> dict[Lane, float]:
        return {lane: at for lane, at in targets.lane_heads(self._tx).items() if lane.is_claimable}

    def _open_heads(self) -> dict[Lane, float]:
        return {lane: at for lane, at in self._heads.items() if lane.route not in self._trials}

    def _next_after(self, lanes: list[Lane], due_at: float = 0, target_id: int = 0) -> Row | None:
        query = (
            "SELECT due_at, id FROM targets WHERE lane = :lane AND (due_at, id) > (:due_at, :id)"
            " ORDER BY due_at, id LIMIT 1"
        )
        found = (self._tx.db.row(query, lane=str(x), due_at=due_at, id=target_id) for x in lanes)
        return min(filter(None, found), default=None)

    def _front(self, lane: Lane, due_by: float, most: int) -> list[tuple[float, int]]:
        return self._tx.db.rows(
            "SELECT due_at, id FROM targets WHERE lane = :lane AND due_at <= :due_by"
            " ORDER BY due_at, id LIMIT :most",
            lane=str(lane),
            due_by=due_by,
            most=most,
        )

    def _lock(self, ids: list[int], lanes: Collection[Lane]) -> list[Target]:
        """The rows in the order given, less any that another transaction holds or has moved."""
        if not ids:
            return []
        locked = targets.select(self._tx, "WHERE id IN :ids FOR UPDATE SKIP LOCKED", ids=ids)
        by_id = {target.id: target for target in locked if target.lane in lanes}
        return [by_id[target_id] for target_id in ids if target_id in by_id]

    def _lease(self, chosen: list[Target], footing: Footing, reason: str) -> None:
        edits = []
        for target in chosen:
            token = self._grant(target, footing, reason).token
            leased = target._replace(
                lease_token=token, lease_until=self._lease_until, refiled=False
            )
            edits.append((target, leased))
        targets.save(self._tx, edits)

    def _grant(self, target: Target, footing: Footing, reason: str, device: str = "") -> Grant:
        grant = Grant(
            token=self._last_token + len(self.grants) + 1,
            target_id=target.id,
            key=target.key,
            route=target.route,
            devices=(device,) if device else self._tx.settings.devices.default,
            generation=target.generation,
            granted_at=self._tx.now,
            footing=footing,
            trial=target.route in self._trials,
            one_off=bool(device),
        )
        self.grants.append(grant)
        if reason == "due":
            reason = "changed" if target.changed_at else target.state(self._tx.now)
        self._tx.log("job_granted", key=target.key, job=grant.token, reason=reason)
        return grant
