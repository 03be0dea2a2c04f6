"""What a change does to a URL. Its pages, its row and its baseline move together or not at all."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from control.db import baselines, targets, templates
from control.db.baselines import Subject
from control.db.batching import Batcher
from control.db.store import Store
from control.db.transaction import BATCH_ROWS, Transaction
from control.invalidation import actions
from control.model.target import Target
from control.model.transitions import file_now
from control.probe.patching import Patch, commit_patches, make_patches, may_be_patched
from control.probe.verdicts import CheckOutcome, PageCheck
from prerender_core.freshness import Standing
from prerender_core.settings.live import LiveSettings

# Few enough that a crawler who waits for one patch does not wait long for the others.
PATCHES_PER_READ = 16

type Verb = Callable[[Transaction, Sequence[Target], str], object]


class Action(NamedTuple):
    subject: Subject
    check: PageCheck
    pass_id: int = 0
    reseed: bool = False
    patch: Patch | None = None


class Actor:
    """Runs at most `probe.concurrency` actions at once. Those in flight may share a commit."""

    def __init__(self, store: Store, settings: LiveSettings) -> None:
        self.in_flight = 0
        self._settings = settings
        self._batcher = Batcher(store, commit, BATCH_ROWS)
        self._patcher = Batcher(store, make_patches, PATCHES_PER_READ, only_reads=True)
        self._patching: set[asyncio.Future[bool]] = set()
        self._freed = asyncio.Event()

    @property
    def is_busy(self) -> bool:
        return self.in_flight >= self._settings.current.probe.concurrency

    async def wait_for_slot(self) -> None:
        while self.is_busy:
            self._freed.clear()
            await self._freed.wait()

    def start(self, action: Action) -> asyncio.Future[bool]:
        """Commit an action, with the outcome of `commit`. A pass calls `wait_for_slot` first."""
        self.in_flight += 1
        committed: asyncio.Future[bool]
        if may_be_patched(*action[:2], self._settings.current):
            self._patching.add(committed := asyncio.create_task(self._patch_and_commit(action)))
            committed.add_done_callback(self._patching.discard)
        else:
            committed = self._batcher.submit(action)
        committed.add_done_callback(self._free_slot)
        return committed

    async def drain(self) -> None:
        if self._patching:
            await asyncio.wait(self._patching)
        await self._batcher.drain()

    async def _patch_and_commit(self, action: Action) -> bool:
        made = await self._patcher.submit((action.subject, action.check))
        if isinstance(made, Patch):
            action = action._replace(patch=made)
        elif action.check.baseline:
            action.check.baseline.not_patched = made
        return await self._batcher.submit(action)

    def _free_slot(self, _: object) -> None:
        self.in_flight -= 1
        self._freed.set()


def commit(tx: Transaction, batch: list[Action]) -> list[bool]:
    """Commit some actions. Return False for an action whose baseline has been replaced."""
    ids = [action.subject.id for action in batch]
    rows = {row.id: row for row in targets.lock(tx, ids)}
    revisions = baselines.revisions(tx, ids)
    groups: defaultdict[tuple[Verb, str], list[Target]] = defaultdict(list)
    first = {action.subject.id: action for action in reversed(batch)}
    made = [
        (rows[i], action.patch)
        for i, action in first.items()
        if action.patch and i in rows and revisions.get(i) == action.subject.revision
    ]
    patched = commit_patches(tx, made)
    written, outcomes = [], []
    for action in batch:
        subject, check = action.subject, action.check
        row = rows.get(subject.id)
        is_current = row is not None and revisions.get(row.id, 0) == subject.revision
        outcomes.append(is_current)
        if row and is_current and check.baseline:
            revisions[row.id] = subject.revision + 1
            is_seed = check.outcome is CheckOutcome.SEEDED
            if action.patch and row.id in patched:
                written.append((row.id, action.patch.baseline, action.pass_id))
                continue
            written.append((row.id, check.baseline, 0 if is_seed else action.pass_id))
            if verb := _verb(row, check.outcome, reseed=action.reseed):
                groups[verb, f"probe: {check.reason or 'a new baseline'}"].append(row)
    for (verb, reason), group in groups.items():
        verb(tx, group, reason)
    baselines.put(tx, written)
    done = [action for action, is_done in zip(batch, outcomes, strict=True) if is_done]
    # A reseed leaves a changed page in service.
    settled = (
        a for a in done if a.check.is_conclusive and (a.subject.id in patched or not a.reseed)
    )
    baselines.note_checked(tx, [(a.subject.id, a.check.asked_at) for a in settled])
    changed = (a.subject for a in done if a.check.outcome is CheckOutcome.CHANGED)
    templates.note_changed(tx, {subject.baseline.template for subject in changed})
    return outcomes


def _verb(row: Target, outcome: CheckOutcome, *, reseed: bool) -> Verb | None:
    is_leased = row.lease_token is not None
    if outcome is CheckOutcome.SEEDED:
        # The render in flight may have been answered before this baseline was.
        return _file if is_leased else None
    if row.rendered_at is None and row.standing is Standing.ACTIVE and not is_leased:
        return None  # nothing stored can be wrong, and its first render is still to come
    if reseed:
        return _file_as_changed if outcome is CheckOutcome.CHANGED else _file
    return actions.mark_changed if outcome is CheckOutcome.CHANGED else actions.revalidate


def _file(tx: Transaction, rows: Sequence[Target], reason: str) -> None:
    targets.save(tx, ((row, file_now(row, tx.now)) for row in rows), reason)


def _file_as_changed(tx: Transaction, rows: Sequence[Target], reason: str) -> None:
    actions.mark_changed(tx, rows, f"{reason}, in a reseed", keep_serving=True)
