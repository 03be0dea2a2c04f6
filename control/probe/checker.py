"""Checks one URL against the origin. It writes nothing: `acting` and `confirming` do that."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import inf
from zlib import crc32

from control.db import baselines, templates
from control.db.baselines import Subject
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.coverage import GapCause
from control.model.deploys import DeployOutcome, deploys_since
from control.probe import claims
from control.probe.comparison import (
    DOCUMENT_CODE,
    Move,
    checksums_in,
    differing,
    expected,
    find_moves,
    is_loss,
    needs_parsing,
    new_build_ids,
    restless_among,
)
from control.probe.coverage import InputPlan, TemplateFindings, Treatment, gap_in, plan_inputs
from control.probe.fetcher import Fetcher, ProbeError, UrgentTerms
from control.probe.repeating import Answered, PageRepeat, Repeater, SharedAnswers
from control.probe.rules import Rulebook
from control.probe.verdicts import (
    CheckOutcome,
    PageCheck,
    change,
    copy_of,
    doubt,
    failure,
    what_moved,
)
from control.probe.watches.checking import WatchChecker
from prerender_core.clock import Clock
from prerender_core.inputs.answers import ParsedAnswer
from prerender_core.inputs.data import CODE, INLINE_CODE
from prerender_core.inputs.requests import PageRequest
from prerender_core.settings.live import LiveSettings
from prerender_core.settings.values import MINUTE
from prerender_core.tasks import log_fault
from protos.baseline_pb2 import Baseline, Template
from protos.inputs_pb2 import Input

# Once could be a price that moved and moved back. Twice, the origin answers a check differently.
DISPUTES_TO_ACCEPT = 2
# A field that has held still on this many pages' second fetches is not fetched twice again.
STEADY_AFTER = 3
# Scripts are large and seldom change, so they are fetched less often than other shared answers.
SCRIPT_KEPT_FOR = 5 * MINUTE

type ExplainLoss = Callable[[str, float], Awaitable[str]]
"""Takes a URL and when its bad news was asked for. Returns the outage that explains it, if any."""


@dataclass
class CheckMemory:
    """What one check finds out that spares the next a request."""

    shared: SharedAnswers = field(default_factory=SharedAnswers)
    scripts: dict[tuple[str, float], tuple[int, float]] = field(default_factory=dict)
    """By a script's URL and the invalidation in force: its checksum, and when it was fetched."""
    steady: Counter[int] = field(default_factory=Counter)
    """By field, on how many pages it has moved and then held still."""
    book: Rulebook | None = None


class Checker:
    """Checks the URLs of one pass or sample, or one URL on `urgent` terms."""

    def __init__(
        self,
        store: Store,
        settings: LiveSettings,
        clock: Clock,
        fetcher: Fetcher,
        explain_loss: ExplainLoss,
        memory: CheckMemory | None = None,
        urgent: UrgentTerms | None = None,
    ) -> None:
        self.requests = 0
        self._store = store
        self._settings = settings
        self._explain_loss = explain_loss
        self._memory = memory or CheckMemory()
        self._new_repeater = partial(Repeater, fetcher, clock, self._memory.shared, urgent)
        self._findings: dict[str, TemplateFindings] = {}

    async def load(self, select: Callable[[Transaction], list[Subject]]) -> list[Subject]:
        """Read some URLs, with their templates and which of their requests are shared."""
        known_shared = self._memory.shared.requests

        def read(tx: Transaction) -> tuple[list[Subject], list[int], dict[str, Template]]:
            found = select(tx)
            known = templates.load(tx, {subject.baseline.template for subject in found})
            return found, baselines.shared_requests(tx, found, known_shared), known

        found, shared, known = await self._store.read(read)
        known_shared.update(shared)
        self._findings |= {name: TemplateFindings(template) for name, template in known.items()}
        return found

    async def check(self, subject: Subject) -> PageCheck:
        """Repeat the inputs of a URL that `load` has returned, and say what they mean."""
        return await self._examine(subject, _Examination.run)

    async def check_code(self, subject: Subject) -> PageCheck:
        """Look only at a page's document and scripts, for its `new_code`."""
        return await self._examine(subject, _Examination.run_for_code)

    async def trouble_with(self, subject: Subject) -> str:
        """Say how a page's requests for data have lost its content, if they have."""
        return await self._examination(subject, self._new_repeater()).find_trouble()

    async def _examine(
        self, subject: Subject, how: Callable[["_Examination"], Awaitable[PageCheck]]
    ) -> PageCheck:
        repeater = self._new_repeater()
        examination = self._examination(subject, repeater)
        try:
            found = await how(examination)
            # A maintenance page has other scripts too.
            if found.is_loss or found.new_code not in (None, *examination.known_code):
                outage = await self._explain_loss(subject.key, repeater.asked_at)
                found = PageCheck(CheckOutcome.FAILED, outage) if outage else found
        except Exception as error:  # one URL must not end a pass or a sample
            log_fault("examination_failed", error, key=subject.key)
            found = doubt(GapCause.FAILED, "it could not be examined; see the log", failed=True)
        self.requests += repeater.requests
        # After a soft change the page is served, but it is not current until its render.
        is_outdated = found.outcome is CheckOutcome.SOFT or (
            subject.baseline.awaits_render and not (found.vouches or found.baseline)
        )
        return found._replace(
            asked_at=repeater.asked_at,
            requests=repeater.requests,
            is_conclusive=found.saw_everything and not is_outdated,
        )

    def _examination(self, subject: Subject, repeater: Repeater) -> "_Examination":
        memory, settings = self._memory, self._settings.current
        if memory.book is None or memory.book.settings is not settings:
            memory.book = Rulebook(settings)
        findings = self._findings.get(subject.baseline.template) or TemplateFindings(Template())
        return _Examination(subject, findings, repeater, memory.book, memory)


class _Examination:
    """One check of one URL."""

    def __init__(
        self,
        subject: Subject,
        findings: TemplateFindings,
        repeater: Repeater,
        book: Rulebook,
        memory: CheckMemory,
    ) -> None:
        self.known_code = deploys_since(subject.baseline, findings.template)
        self._subject = subject
        self._findings = findings
        self._hidden = findings.hidden_on(subject.baseline)
        self._repeater = repeater
        self._book = book
        self._memory = memory

    async def run(self) -> PageCheck:
        subject, book, baseline = self._subject, self._book, self._subject.baseline
        answers: dict[int, Answered] = {}
        if match := book.find(subject.key):
            found = await WatchChecker(self._repeater, book, subject).check_rule(match)
        elif baseline.rule or not (book.settings.probe.learn and subject.revision):
            return PageCheck(CheckOutcome.NOTHING_TO_ASK, cause=GapCause.NOT_WATCHED)
        elif baseline.inputs:
            found, answers = await self._check_inputs()
        elif baseline.watches:
            found = await WatchChecker(self._repeater, book, subject).check_old_baseline()
        else:
            return PageCheck(CheckOutcome.NOTHING_TO_ASK, cause=subject.cause)
        return await self._with_code(found, answers) if baseline.template else found

    async def run_for_code(self) -> PageCheck:
        inputs = self._subject.baseline.inputs
        documents = {place: made for place, made in enumerate(inputs) if made.is_document}
        answers = await self._repeat(documents, documents)
        try:
            for place, answer in answers.items():
                if isinstance(answer, ProbeError):
                    raise answer
                if answer.status not in (304, inputs[place].answer.status):
                    return PageCheck(CheckOutcome.UNKNOWN)
            return PageCheck(CheckOutcome.UNKNOWN, new_code=await self._new_code(answers))
        except ProbeError as error:
            return failure(error, None)

    async def find_trouble(self) -> str:
        subject, baseline = self._subject, self._subject.baseline
        if self._book.find(subject.key) or not baseline.inputs:
            return "have lost their data" if (await self.run()).is_loss else ""
        repeated, _ = self._plan()
        answers = await self._repeat(repeated, repeated)
        # New code may ask for its data elsewhere, so the old requests' fate says nothing.
        if _new_script_names(baseline, answers) is not None:
            return ""
        moves = self._moves(repeated, answers)
        for place, answer in answers.items():
            if isinstance(answer, ProbeError):
                if answer.status >= 500:
                    return f"have a request for data that answers {answer.status}"
            elif place in moves and is_loss(repeated[place], answer, moves[place]):
                return "have lost their data"
        return ""

    def _plan(self) -> tuple[dict[int, Input], list[InputPlan]]:
        """Return the inputs to repeat by their place, and the plan for every input."""
        baseline, settings = self._subject.baseline, self._book.settings.probe
        plans = plan_inputs(baseline, self._findings, settings, self._subject.cause)
        inputs = baseline.inputs[:]
        places = (i for i, plan in enumerate(plans) if plan.treatment is Treatment.REPEATED)
        return {place: inputs[place] for place in places}, plans

    async def _check_inputs(self) -> tuple[PageCheck, dict[int, Answered]]:
        baseline = self._subject.baseline
        repeated, plans = self._plan()
        answers = await self._repeat(repeated, _without_twins(repeated, self._hidden))
        moves = self._moves(repeated, answers)
        disputed = [i for i in moves if repeated[i].disputes >= DISPUTES_TO_ACCEPT]
        moves = {i: moved for i, moved in moves.items() if i not in disputed}
        restless = await self._drop_restless(repeated, answers, moves) if moves else {}
        gap = GapCause.DISPUTED if disputed else gap_in(baseline, plans)
        unseen = self._unseen(answers, restless, gap)
        if moves:
            found = _changed(baseline, answers, moves)
        elif not (mismatch := _mismatch(self._subject)):
            found = unseen or PageCheck(CheckOutcome.UNCHANGED, vouches=baseline.vouches)
        elif mismatch == baseline.mismatch:
            found = unseen or PageCheck(CheckOutcome.MISMATCHED, mismatch)
        else:
            found = change(CheckOutcome.CHANGED, mismatch, copy_of(baseline))
        return found._replace(saw_everything=unseen is None), answers

    def _unseen(
        self,
        answers: Mapping[int, Answered],
        restless: Mapping[int, list[str]],
        gap: GapCause | None,
    ) -> PageCheck | None:
        """Say what kept the check from seeing everything, if anything did."""
        baseline, before = self._subject.baseline, self._subject.cause
        for place, answer in answers.items():
            if isinstance(answer, ProbeError):
                made = baseline.inputs[place]
                return failure(answer, before, made.url, is_data=not made.is_document)
        if restless:
            is_counter = self._findings.speak_for(baseline) and any(
                made.repeat == Input.REPEAT_IF_DISPLAYED and made.method != "GET"
                for made in map(baseline.inputs.__getitem__, restless)
            )
            names = [name for found in restless.values() for name in found]
            reason = f"{what_moved(names)}, and differs on every fetch"
            return doubt(GapCause.COUNTER if is_counter else GapCause.RESTLESS, reason)
        cause = gap or (before if before is GapCause.UNEXPLAINED else None)
        return doubt(cause) if cause else None

    async def _repeat(
        self, inputs: Mapping[int, Input], places: Collection[int], turn: int = 1
    ) -> dict[int, Answered]:
        # An answer from before an invalidation must not heal a page.
        occasion = self._subject.invalidated_at, turn
        rendered_at = self._subject.baseline.rendered_at
        repeat = PageRepeat(self._repeater, inputs, self._hidden, rendered_at, occasion)
        return await repeat.run(places)

    def _moves(
        self, inputs: Mapping[int, Input], answers: Mapping[int, Answered]
    ) -> dict[int, list[Move]]:
        return {
            place: moved
            for place, answer in answers.items()
            if isinstance(answer, ParsedAnswer) and (moved := self._moves_in(inputs[place], answer))
        }

    def _moves_in(self, made: Input, answer: ParsedAnswer) -> list[Move]:
        findings = self._findings
        build_ids = new_build_ids(made, answer, findings.deploy_moves)
        return find_moves(
            made,
            answer,
            self._hidden | build_ids if build_ids else self._hidden,
            findings.template.field_names,
            self._book.settings.probe,
            is_shared=made.id in self._repeater.shared,
            now=self._repeater.clock.now(),
        )

    async def _drop_restless(
        self,
        inputs: Mapping[int, Input],
        answers: Mapping[int, Answered],
        moves: dict[int, list[Move]],
    ) -> dict[int, list[str]]:
        """Fetch again, and take the fields that differ every time out of `moves`. Return those.

        A new render would not be any truer for them, so they do not take a page out of service.
        """
        steady, every = self._memory.steady, [move for moved in moves.values() for move in moved]
        if any(move.is_price or steady[move.number] >= STEADY_AFTER for move in every):
            return {}
        if not self._repeater.urgent:
            await self._repeater.clock.sleep(self._book.settings.probe.recheck_after)
        again = await self._repeat(inputs, moves, turn=2)
        restless = {}
        for place, moved in list(moves.items()):
            first, second = answers[place], again[place]
            if isinstance(first, ParsedAnswer) and isinstance(second, ParsedAnswer):
                numbers = restless_among(moved, first, second) if second.status != 304 else set()
                steady.update(move.number for move in moved if move.number not in numbers)
                if numbers:
                    restless[place] = [move.name for move in moved if move.number in numbers]
                    moves[place] = [move for move in moved if move.number not in numbers]
                if not moves[place]:
                    del moves[place]
        return restless

    async def _with_code(self, found: PageCheck, answers: Mapping[int, Answered]) -> PageCheck:
        """Add what the page's scripts mean. They are an input too, which `deploys` judges."""
        if found.outcome in (CheckOutcome.FAILED, CheckOutcome.NOT_ASKED) or found.is_loss:
            return found
        subject, template = self._subject, self._findings.template
        if not template.id:  # it was deleted as unused just as this page took it up
            return doubt(GapCause.UNTRIED) if found.vouches else found
        try:
            code = await self._new_code(answers)
        except ProbeError as error:
            if found.outcome is CheckOutcome.UNCHANGED:
                return failure(error, subject.cause)
            return found._replace(vouches=False, saw_everything=False)
        if not answers and subject.baseline.rendered_at < template.deploy_noticed_at:
            code = template.new_code[-1]  # a rule does not fetch the document
        if code is None:
            return found
        if code in self.known_code and template.deploy_outcome == DeployOutcome.HARMLESS:
            return found._replace(new_code=code)
        is_judged = code in self.known_code and template.deploy_outcome != DeployOutcome.SAMPLING
        # A soft change may be the deploy's own, which its sample is about to show.
        if not is_judged and found.outcome in (CheckOutcome.UNCHANGED, CheckOutcome.SOFT):
            return PageCheck(CheckOutcome.UNKNOWN, GapCause.NEW_CODE.description, new_code=code)
        if found.outcome is not CheckOutcome.UNCHANGED:
            return found._replace(new_code=code, vouches=False, saw_everything=False)
        return doubt(GapCause.NEW_CODE)._replace(new_code=code)

    async def _new_code(self, answers: Mapping[int, Answered]) -> int | None:
        """Return a checksum of the page's code, unless it is the code that the page ran."""
        # Old scripts may linger or go after a deploy, which is no further deploy.
        if (named := _new_script_names(self._subject.baseline, answers)) is not None:
            return named
        scripts = self._findings.scripts
        now = [await self._script_checksum(url, checksum) for url, checksum in scripts.items()]
        return None if now == list(scripts.values()) else crc32(repr(now).encode())

    async def _script_checksum(self, url: str, expected: int) -> int:
        subject, known, now = self._subject, self._memory.scripts, self._repeater.clock.now()
        key, rendered_at = (url, subject.invalidated_at), subject.baseline.rendered_at
        checksum, asked_at = known.get(key, (0, -inf))
        is_recent = 0 <= now - asked_at < SCRIPT_KEPT_FOR
        if is_recent and (checksum == expected or asked_at >= rendered_at):
            return checksum
        answer = await self._repeater.fetch_shared(key, PageRequest("GET", url, {}), rendered_at)
        if isinstance(answer, ProbeError):
            raise answer
        if answer.status not in (200, 404, 410):
            raise ProbeError(f"{url}: the origin answered {answer.status}", status=answer.status)
        known[key] = crc32(answer.body) if answer.status == 200 else 0, now
        return known[key][0]


def _without_twins(inputs: Mapping[int, Input], hidden: Collection[int]) -> list[int]:
    """Leave out a second device's request if its answer differed only in unwatched fields."""
    first: dict[tuple[int, int], Input] = {}
    places = []
    for place, made in inputs.items():
        twin = first.setdefault((made.id, made.answer.status), made)
        if (
            twin is made
            or made.varies_by_device
            or made.HasField("latest")
            or twin.HasField("latest")
            or differing(twin.answer, made.answer).difference(hidden, made.token_fields)
        ):
            places.append(place)
    return places


def _new_script_names(baseline: Baseline, answers: Mapping[int, Answered]) -> int | None:
    """Return the checksum of the scripts that the document names, if they are other ones now."""
    for place, answer in answers.items():
        made = baseline.inputs[place]
        if made.is_document and isinstance(answer, ParsedAnswer) and made.answer.status == 200:
            if answer.status == 200 and needs_parsing(made, answer):
                named = answer.checksums.get(CODE, 0)
            elif made.HasField("latest"):
                named = checksums_in(expected(made)).get(DOCUMENT_CODE, 0)
            else:
                continue
            if named != checksums_in(made.answer).get(DOCUMENT_CODE, 0):
                return named
    return None


def _changed(
    baseline: Baseline, answers: Mapping[int, Answered], moves: Mapping[int, list[Move]]
) -> PageCheck:
    new, moved_answers = copy_of(baseline), {}
    lost = False
    for place, moved in moves.items():
        made, answer = new.inputs[place], answers[place]
        assert isinstance(answer, ParsedAnswer)
        lost |= is_loss(made, answer, moved)
        made.latest.CopyFrom(answer.summary(made.kind))
        moved_answers[place] = answer
    # A deploy renames classes and the like, which is no reason to stop serving a page.
    is_deploy = not lost and _new_script_names(baseline, answers) is not None
    hard: list[str] = []
    soft: list[str] = []
    for place, moved in moves.items():
        is_renamed = is_deploy and baseline.inputs[place].is_document
        for move in sorted(moved, key=lambda move: not move.is_price):
            if not (is_renamed and move.name == INLINE_CODE):
                is_offer = move.is_price or move.is_availability
                is_soft = move.is_soft or (is_renamed and not is_offer)
                (soft if is_soft else hard).append(move.name)
    outcome = CheckOutcome.CHANGED if hard else CheckOutcome.SOFT
    return change(outcome, what_moved(hard or soft), new)._replace(
        is_loss=lost, answers=moved_answers
    )


def _mismatch(subject: Subject) -> str:
    baseline = subject.baseline
    if baseline.awaits_render or not baseline.offers:
        return ""
    found = (claims.disagreement(offers, baseline.offers) for offers in subject.offers())
    return next(filter(None, found), "")
