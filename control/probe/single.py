"""Checks one URL at once, ahead of any pass: for a crawler that waits, or to hear a witness."""

from functools import partial

from control.db import baselines, passes
from control.db.batching import Batcher
from control.db.store import Store
from control.db.transaction import BATCH_ROWS, Transaction
from control.model.target import Target
from control.probe import confirming
from control.probe.acting import Action, Actor
from control.probe.checker import Checker, CheckMemory, ExplainLoss
from control.probe.confirming import Checked
from control.probe.fetcher import Fetcher, UrgentTerms
from control.probe.verdicts import CheckOutcome, PageCheck
from prerender_core.clock import Clock
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import HOUR

# A render that lands during a check replaces the baseline, and the URL is checked again.
MOST_ATTEMPTS = 2
MEMORY_KEPT_FOR = HOUR
COUNTS_STORED_EVERY = 5.0
WITNESS_TERMS = UrgentTerms(max_wait=5.0, shared_for=0.0)


class SingleChecker:
    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        fetcher: Fetcher,
        actor: Actor,
        explain_loss: ExplainLoss,
    ) -> None:
        self._store = store
        self._clock = clock
        self._fetcher = fetcher
        self._actor = actor
        self._new_checker = partial(Checker, store, settings, clock, fetcher, explain_loss)
        self._confirmations = Batcher(store, _confirm, BATCH_ROWS)
        self._memory, self._memory_since = CheckMemory(), clock.now()
        self._counted_at = clock.now()

    @property
    def rate(self) -> float:
        return self._fetcher.rate

    async def check(self, key: str, urgent: UrgentTerms) -> PageCheck:
        """Check a URL, and return once what was found is committed. It may raise StoreError."""
        checker = self._checker(urgent)
        found = PageCheck(CheckOutcome.NOTHING_TO_ASK)
        for _ in range(MOST_ATTEMPTS):
            if not (subjects := await checker.load(partial(baselines.subject_at, key=key))):
                break
            found = await checker.check(subjects[0])
            if await self._commit((subjects[0], found)):
                break
            found = PageCheck(CheckOutcome.ACTION_FAILED, "its baseline kept being replaced")
        if abs(self._clock.now() - self._counted_at) >= COUNTS_STORED_EVERY:
            await self.store_counts()
        return found

    async def trouble_with(self, witness: Target) -> str:
        """Say how a good page's requests for data have lost its content, if they have."""
        checker = self._checker(WITNESS_TERMS)
        subjects = await checker.load(partial(baselines.subjects, ids=[witness.id]))
        return await checker.trouble_with(subjects[0]) if subjects else ""

    async def store_counts(self) -> None:
        """Add the requests that this control plane has sent to each host's count."""
        self._counted_at = self._clock.now()
        if sent := self._fetcher.take_counts():
            await self._store.write(passes.count_requests, sent)

    def _checker(self, urgent: UrgentTerms) -> Checker:
        if abs(self._clock.now() - self._memory_since) > MEMORY_KEPT_FOR:
            self._memory, self._memory_since = CheckMemory(), self._clock.now()
        return self._new_checker(self._memory, urgent)

    async def _commit(self, checked: Checked) -> bool:
        """Return False if the baseline that was compared has been replaced."""
        found = checked[1]
        if found.baseline:
            # The rate bounds these, so they need not wait for a slot behind a pass's actions.
            if not await self._actor.start(Action(*checked)):
                return False
            if found.outcome is not CheckOutcome.SEEDED and found.new_code is None:
                return True
        if found.outcome is not CheckOutcome.NOT_ASKED:
            await self._confirmations.submit(checked)
        return True


def _confirm(tx: Transaction, batch: list[Checked]) -> list[None]:
    confirming.confirm(tx, batch)
    return [None] * len(batch)
