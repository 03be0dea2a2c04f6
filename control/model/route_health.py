"""A route whose renders have mostly gone bad is held, so that one deploy cannot ruin its pages."""

from collections import Counter
from collections.abc import Mapping

from control.model.target import Target
from prerender_core.settings.values import DAY, MINUTE

WINDOW = 50
FEWEST_URLS = 20
TRIAL_INTERVAL = MINUTE
GOOD_TRIALS_TO_RELEASE = 3
ACCEPTED_FOR = DAY

type Symptoms = Mapping[int, str]
"""What was wrong with a route's latest results, or "" if nothing was, by URL and oldest first."""


def with_result(symptoms: Symptoms, target_id: int, symptom: str) -> Symptoms:
    """Add a result. Each URL counts once, so that a few retrying URLs cannot fill the window."""
    others = [item for item in symptoms.items() if item[0] != target_id]
    return dict([*others[1 - WINDOW :], (target_id, symptom)])


def reason_to_hold(symptoms: Symptoms) -> str | None:
    found = Counter(filter(None, symptoms.values()))
    if len(symptoms) < FEWEST_URLS or found.total() * 2 <= len(symptoms):
        return None
    listed = ", ".join(f"{number} {name}" for name, number in found.most_common())
    return f"of the last {len(symptoms)} URLs rendered, {listed}"


def has_a_say(target: Target) -> bool:
    """Tell whether a URL's results count. Anyone can invent URLs that fail, so theirs do not."""
    return bool(target.listed or target.rendered_at or target.last_visit_at is None)
