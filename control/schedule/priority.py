"""Which due row goes first."""

from control.schedule.target import Lane

UNLISTED_WEIGHT = 0.5


def priority(lane: Lane, due_at: float, changed_head_start: float, now: float) -> float:
    """Lateness in cadences, plus a head start for a changed row.

    The head start is added because a row just filed has no lateness to multiply. That also bounds
    starvation: a routine row wins once it is that much later.
    """
    lateness = (now - due_at) * (1 if lane.listed else UNLISTED_WEIGHT)
    return lateness / lane.cadence + (changed_head_start if lane.changed else 0)
