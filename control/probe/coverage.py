"""Which of a page's inputs a check repeats, and whether that covers the page."""

from enum import StrEnum
from typing import NamedTuple

from control.model.coverage import GapCause
from control.model.deploys import DeployOutcome, sampled_moves
from prerender_core.egress import matches
from prerender_core.settings.probe import ProbeSettings
from protos.baseline_pb2 import Baseline, Template
from protos.inputs_pb2 import Findings, Input


class Treatment(StrEnum):
    REPEATED = "repeated"
    BY_RENDER = "by_render"
    LEFT_OUT = "left_out"


class InputPlan(NamedTuple):
    treatment: Treatment
    reason: str
    cause: GapCause | None = None


class TemplateFindings:
    """What experiments and samples have shown about a template, in a form that is quick to ask."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self.scripts = {script.url: script.checksum for script in template.scripts}
        self._hidden = frozenset(template.hidden)
        self._tried_traits = frozenset(template.tried_traits)
        is_harmless = template.deploy_outcome == DeployOutcome.HARMLESS
        self.deploy_moves = sampled_moves(template) if is_harmless else frozenset()

    def speak_for(self, baseline: Baseline) -> bool:
        """Return whether experiments have been made on pages with all of this page's traits."""
        return bool(self._tried_traits) and self._tried_traits.issuperset(baseline.traits[:])

    def hidden_on(self, baseline: Baseline) -> frozenset[int]:
        return self._hidden if self.speak_for(baseline) else frozenset()

    def use_of(self, made: Input, baseline: Baseline) -> int:
        use = self.template.uses.get(made.kind, Findings.USE_UNTRIED)
        if made.is_quoted or use == Findings.USE_DISPLAYED:
            return Findings.USE_DISPLAYED
        return use if self.speak_for(baseline) else Findings.USE_UNTRIED


def plan_inputs(
    baseline: Baseline, findings: TemplateFindings, settings: ProbeSettings, cause: GapCause | None
) -> list[InputPlan]:
    """Plan each input of a page. `cause` is what the page's last check left as its gap."""
    plans = []
    inputs = baseline.inputs[:]
    sources = {carried.source for made in inputs for carried in made.carried[:]}
    for made in inputs:
        is_listed = bool(settings.never_repeat) and matches(made.url, settings.never_repeat)
        if made.repeat == Input.REPEAT_ALWAYS and not (made.is_foreign or is_listed):
            plans.append(_DOCUMENT if made.is_document else _OWN_READ)
            continue
        use = Findings.USE_DISPLAYED if made.id in sources else findings.use_of(made, baseline)
        obstacle = GapCause.LISTED if is_listed else made.obstacle and GapCause(made.obstacle)
        if cause is GapCause.COUNTER and made.repeat == Input.REPEAT_IF_DISPLAYED:
            obstacle = cause
        plans.append(_plan(made, use, obstacle or None))
    return plans


_DOCUMENT = InputPlan(Treatment.REPEATED, "the document is always watched")
_OWN_READ = InputPlan(Treatment.REPEATED, "it reads from the site")


def _plan(made: Input, use: int, obstacle: GapCause | None) -> InputPlan:
    # An empty answer to a write, such as a new cart, is no place for a page's content.
    if use == Findings.USE_NONE or (use == Findings.USE_POSSIBLE and obstacle is GapCause.WRITE):
        return InputPlan(Treatment.LEFT_OUT, "experiments show that the page does not display it")
    if not obstacle and use == Findings.USE_DISPLAYED:
        return InputPlan(Treatment.REPEATED, "the page displays it")
    if not obstacle and made.method == "GET" and (use or made.repeat == Input.REPEAT_ALWAYS):
        return InputPlan(Treatment.REPEATED, "the page may display it")
    if use == Findings.USE_UNTRIED and obstacle in (None, GapCause.WRITE):
        obstacle = GapCause.UNTRIED
    obstacle = obstacle or GapCause.WRITE
    return InputPlan(Treatment.BY_RENDER, obstacle.description, obstacle)


def gap_in(baseline: Baseline, plans: list[InputPlan]) -> GapCause | None:
    """Return what keeps a check from covering the page, whatever the origin answers."""
    if baseline.partial:
        return GapCause.TOO_LARGE
    return next((plan.cause for plan in plans if plan.cause), None)


def planned_gap(
    baseline: Baseline, findings: TemplateFindings, settings: ProbeSettings
) -> GapCause | None:
    """Return the gap of a page that has not been checked yet."""
    if baseline.rule:
        return None if baseline.template else GapCause.OLD_BASELINE
    if not baseline.inputs:
        return GapCause.OLD_BASELINE if baseline.watches else GapCause.NOT_WATCHED
    if not any(made.is_document and made.answer.status == 200 for made in baseline.inputs):
        return GapCause.NOT_A_PAGE
    return gap_in(baseline, plan_inputs(baseline, findings, settings, None))
