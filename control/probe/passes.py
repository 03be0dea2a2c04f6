"""One pass: its fetchers, the action slots beside them, and the heartbeat."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from control.db import baselines, pass_urls, passes
from control.db.baselines import Subject
from control.db.store import Store
from control.db.transaction import Transaction
from control.pacing import YieldBudget
from control.probe import confirming
from control.probe.acting import Action, Actor
from control.probe.checker import Checker
from control.probe.confirming import Checked
from control.probe.render_checks import file_render_checks
from control.probe.verdicts import CheckOutcome, CheckVerdict, PageCheck
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.store.connection import StoreError
from prerender_core.tasks import log_fault
from prerender_core.telemetry.catalogue import PROBES
from prerender_core.telemetry.meters import Meters
from protos.probe_pb2 import ProbeExample, ProbePass

FETCHERS = 16
HEARTBEAT_SECONDS = 1.0
YIELD_SECONDS = 0.001
# A render that lands during a probe replaces the baseline, and the URL is probed again.
MOST_ATTEMPTS = 3
EXAMPLES_PER_OUTCOME = 5

_COUNTED_AS = {
    CheckOutcome.UNCHANGED: ("probed", "unchanged"),
    CheckOutcome.CHANGED: ("probed", "triggered"),
    CheckOutcome.SOFT: ("probed", "triggered", "soft"),
    CheckOutcome.SEEDED: ("probed", "seeded"),
    CheckOutcome.MISMATCHED: ("probed", "mismatched"),
    CheckOutcome.UNKNOWN: ("probed",),
    CheckOutcome.UNWATCHED: ("probed", "unwatched"),
    CheckOutcome.NOTHING_TO_ASK: ("unwatched",),
    CheckOutcome.FAILED: ("probed", "errors"),
    CheckOutcome.ACTION_FAILED: ("probed", "errors", "action_errors"),
}
# These leave the page's coverage as it was, because they soon end.
_CAUSE_OF = {CheckOutcome.UNKNOWN: "new_code", CheckOutcome.FAILED: "outage"}
# An action has a log line of its own. These have none, and nor has what a dry run finds.
_TROUBLES = (CheckOutcome.FAILED, CheckOutcome.MISMATCHED)
_LISTED = (*_TROUBLES, CheckOutcome.CHANGED, CheckOutcome.SOFT, CheckOutcome.ACTION_FAILED)


@dataclass(slots=True)
class _Step:
    subject: Subject
    attempts: int = 0
    check: PageCheck | None = None
    """Set once the URL is done, its action included."""


class PassRunner:
    """Runs one pass. It is never more than `probe.batch` URLs ahead of the stored cursor."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        checker: Checker,
        actor: Actor,
        meters: Meters,
        report: ProbePass,
    ) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock
        self._checker = checker
        self._actor = actor
        self._probes = meters.values(PROBES)
        self._report = report
        self._requests_before = report.requests
        self._examples = Counter(example.outcome for example in report.examples)
        self._to_probe: asyncio.Queue[_Step] = asyncio.Queue()
        self._ahead: deque[_Step] = deque()
        self._done: list[Checked] = []
        """Those that the cursor may now pass."""
        self._worth_a_heartbeat = asyncio.Event()
        self._waiting = 0
        self._waiting_since = 0.0

    async def run(self, preparation: Coroutine[None, None, None] | None = None) -> None:
        """Return when the pass is finished, overtaken, suspended or cancelled."""
        if preparation and not await self._prepare(preparation):
            return
        budget = YieldBudget(YIELD_SECONDS)
        fetchers = [asyncio.create_task(self._fetch(budget)) for _ in range(FETCHERS)]
        try:
            await self._lead()
        finally:
            for fetcher in fetchers:
                fetcher.cancel()
            await asyncio.wait(fetchers)
            await self._actor.drain()
        if len(self._ahead) > 0 and await self._store.read(passes.is_cancelled, self._report.id):
            # It will not be resumed, so what it did beyond its cursor is counted now.
            self._done += [(step.subject, step.check) for step in self._ahead if step.check]
            await self._heartbeat()

    def beat_now(self) -> None:
        self._worth_a_heartbeat.set()

    async def _prepare(self, preparation: Coroutine[None, None, None]) -> bool:
        """Keep the heartbeat going meanwhile, and return whether the pass goes on."""
        task = asyncio.create_task(preparation)
        task.add_done_callback(lambda _: self.beat_now())
        try:
            while not task.done():
                if not await self._next_heartbeat():
                    return False
            task.result()
            return True
        finally:
            task.cancel()

    async def _lead(self) -> None:
        report = self._report
        after, goes_on = report.cursor, True
        while goes_on:
            room = max(0, self._batch - len(self._ahead) - len(self._done))
            select = partial(baselines.subjects_after, scope=report.scope, after=after, most=room)
            for subject in await self._checker.load(select):
                self._ahead.append(step := _Step(subject))
                self._to_probe.put_nowait(step)
                after = subject.id
            if not (self._ahead or self._done):
                await self._store.write(_finish, report)
                return
            goes_on = await self._next_heartbeat()

    async def _next_heartbeat(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_SECONDS):
                await self._worth_a_heartbeat.wait()
        self._worth_a_heartbeat.clear()
        return await self._heartbeat()

    @property
    def _batch(self) -> int:
        return self._settings.current.probe.batch

    async def _fetch(self, budget: YieldBudget) -> None:
        while True:
            step = await self._to_probe.get()
            check = await self._check(step)
            if check.baseline is None or self._report.dry_run:
                self._finish(step, check)
            else:
                await self._act(step, check)
            await budget.spend()

    async def _check(self, step: _Step) -> PageCheck:
        step.attempts += 1
        if step.attempts > 1:
            select = partial(baselines.subjects, ids=[step.subject.id])
            try:
                again = await self._checker.load(select)
            except StoreError as error:
                return PageCheck(CheckOutcome.ACTION_FAILED, str(error)[:200])
            if not again:
                return PageCheck(CheckOutcome.NOTHING_TO_ASK)
            [step.subject] = again
        if step.subject.acted_in == self._report.id:  # before a crash, beyond the stored cursor
            return PageCheck(CheckOutcome.CHANGED)
        return await self._checker.check(step.subject)

    async def _act(self, step: _Step, check: PageCheck) -> None:
        report, actor = self._report, self._actor
        if actor.is_busy:
            self._count_waiting(+1)
            await actor.wait_for_slot()
            self._count_waiting(-1)
        committed = actor.start(Action(step.subject, check, report.id, report.reseed))
        committed.add_done_callback(partial(self._on_committed, step, check))
        if actor.in_flight > report.most_actions_in_flight:
            report.most_actions_in_flight = actor.in_flight

    def _on_committed(self, step: _Step, check: PageCheck, committed: asyncio.Future[bool]) -> None:
        if error := committed.exception():
            log_fault("probe_action_failed", error, key=step.subject.key)
            self._finish(step, PageCheck(CheckOutcome.ACTION_FAILED, str(error)[:200]))
        elif committed.result():
            self._finish(step, check)
        elif step.attempts < MOST_ATTEMPTS:
            self._to_probe.put_nowait(step)
        else:
            self._finish(
                step, PageCheck(CheckOutcome.ACTION_FAILED, "its baseline kept being replaced")
            )

    def _count_waiting(self, change: int) -> None:
        """Time counts while any fetcher waits for a slot, however many do."""
        now = self._clock.now()
        if self._waiting:
            self._report.slot_wait_seconds += now - self._waiting_since
        self._waiting, self._waiting_since = self._waiting + change, now

    def _finish(self, step: _Step, check: PageCheck) -> None:
        step.check = check
        ahead = self._ahead
        while ahead and (first := ahead[0].check):
            self._done.append((ahead.popleft().subject, first))
        # No sooner: threads that read rows side by side trade the interpreter at every row.
        if not ahead or (self._to_probe.empty() and 2 * len(self._done) >= self._batch):
            self._worth_a_heartbeat.set()

    async def _heartbeat(self) -> bool:
        """Store the progress, and return whether the pass goes on."""
        report, done, self._done = self._report, self._done, []
        self._count(done)
        self._count_waiting(0)
        report.actions_in_flight = self._actor.in_flight
        report.requests = self._requests_before + self._checker.requests
        stored = await self._store.write(_store_progress, report.SerializeToString(), done)
        report.healed, report.postponed = stored.healed, stored.postponed
        return stored.state == "running"

    def _count(self, done: list[Checked]) -> None:
        report = self._report
        by_outcome: defaultdict[CheckOutcome, list[Checked]] = defaultdict(list)
        for probed in done:
            by_outcome[probed[1].outcome].append(probed)
        for outcome, group in by_outcome.items():
            self._probes[(outcome,)] += len(group)
            for name in _COUNTED_AS[outcome]:
                setattr(report, name, getattr(report, name) + len(group))
            for subject, check in group[: EXAMPLES_PER_OUTCOME - self._examples[outcome]]:
                if check.reason:
                    report.examples.add(key=subject.key, outcome=outcome, reason=check.reason)
                    self._examples[outcome] += 1
        for subject, check in done:
            if cause := _why_unknown(subject, check):
                report.unknown += 1
                report.causes[cause] += 1
        if done:
            report.cursor = done[-1][0].id


def _why_unknown(subject: Subject, check: PageCheck) -> str:
    """Return the cause under which a check is counted as unknown, or nothing if it is not."""
    if not subject.revision or check.verdict is not CheckVerdict.UNKNOWN:
        return ""
    return check.cause or _CAUSE_OF.get(check.outcome, "")


def _worth_listing(done: list[Checked]) -> list[ProbeExample]:
    return [
        ProbeExample(key=subject.key, outcome=check.outcome, reason=check.reason, cause=cause)
        for subject, check in done
        if (cause := _why_unknown(subject, check)) or check.outcome in _LISTED
    ]


def _finish(tx: Transaction, report: ProbePass) -> None:
    if not report.dry_run:
        file_render_checks(tx, even_if_paused=True)
    passes.finish(tx, report)


def _store_progress(tx: Transaction, progress: bytes, done: list[Checked]) -> ProbePass:
    """It works on a copy of the report, because a transaction may run twice."""
    report = ProbePass.FromString(progress)
    for subject, check in done:
        if check.reason and (report.dry_run or check.outcome in _TROUBLES):
            told = {"outcome": check.outcome, "reason": check.reason}
            tx.log("probed", probe_pass=report.id, key=subject.key, **told)
    if not report.dry_run:
        healed, postponed = confirming.confirm(tx, done)
        report.healed += healed
        report.postponed += postponed
    pass_urls.add(tx, report.id, _worth_listing(done))
    passes.save(tx, report)
    report.state = passes.state_of_unfinished(tx, report.id)
    return report
