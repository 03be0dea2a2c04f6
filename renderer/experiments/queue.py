"""Keeps recent recordings, and runs the experiments that the control plane asks for."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence

import structlog

from prerender_core.errors import OperatorError
from protos.inputs_pb2 import Experiment, Findings
from renderer.browser.pool import BrowserLostError
from renderer.engine import Engine, Rendering

log = structlog.get_logger()

# The control plane asks as soon as it has committed a result, so only the latest few are kept.
RECENT_JOBS = 32
RECENT_BYTES = 16 << 20
WAITING_EXPERIMENTS = 200
WAITING_BYTES = 32 << 20
REMEMBERED_TEMPLATES = 100


class ExperimentQueue:
    """Runs one experiment at a time, and each page load only once `wait_for_room` allows."""

    def __init__(
        self,
        engine: Engine,
        wait_for_room: Callable[[], Awaitable[None]],
        report: Callable[[Findings], None],
    ) -> None:
        self._engine = engine
        self._wait_for_room = wait_for_room
        self._report = report
        self._recent: OrderedDict[int, Sequence[Rendering]] = OrderedDict()
        self._waiting: list[tuple[Experiment, Sequence[Rendering]]] = []
        self._has_work = asyncio.Event()
        self._found: OrderedDict[str, Findings] = OrderedDict()
        """By template, what was found here. An experiment may have been asked for before that."""

    def keep(self, token: int, renderings: Sequence[Rendering]) -> None:
        """Hold on to a job's recordings, in case an experiment is asked for."""
        recent = self._recent
        if pages := [
            each for each in renderings if each.recording and each.recording.content.checksum
        ]:
            recent[token] = pages
        while len(recent) > RECENT_JOBS or (
            len(recent) > 4 and sum(map(_size, recent.values())) > RECENT_BYTES
        ):
            recent.popitem(last=False)

    def add(self, experiment: Experiment) -> None:
        renderings = self._recent.pop(experiment.token, None)
        held = sum(_size(waiting) for _, waiting in self._waiting)
        if renderings is None or len(self._waiting) >= WAITING_EXPERIMENTS or held > WAITING_BYTES:
            self._report(Findings(template=experiment.template, failure="skipped"))
        else:
            self._waiting.append((experiment, renderings))
            self._has_work.set()

    async def run(self) -> None:
        while True:
            while not self._waiting:
                self._has_work.clear()
                await self._has_work.wait()
            # Every template gets its first experiment before any gets a second.
            chosen = min(self._waiting, key=lambda waiting: waiting[0].template in self._found)
            self._waiting.remove(chosen)
            findings = Findings(failure="skipped")
            try:
                findings = await self._run_one(*chosen)
            except (BrowserLostError, OperatorError) as error:
                log.warning("experiment_abandoned", template=chosen[0].template, reason=str(error))
            finally:
                findings.template = chosen[0].template
                self._report(findings)

    async def _run_one(self, experiment: Experiment, renderings: Sequence[Rendering]) -> Findings:
        earlier = self._found.setdefault(experiment.template, Findings())
        if len(self._found) > REMEMBERED_TEMPLATES:
            self._found.popitem(last=False)
        known = set(earlier.shown).difference(experiment.suspects, experiment.shown)
        experiment.shown.extend(known)
        experiment.hidden.extend(earlier.hidden)
        findings = await self._engine.experiment(renderings, experiment, self._wait_for_room)
        findings.shown.extend(known)
        findings.untested.extend(known.intersection(earlier.untested))
        for name in ("shown", "hidden", "untested"):
            getattr(earlier, name)[:] = {*getattr(earlier, name), *getattr(findings, name)}
        return findings


def _size(renderings: Sequence[Rendering]) -> int:
    return sum(each.recording.size for each in renderings if each.recording)
