"""The decision on a result, under the names that release 0.1.0 gave it."""

from control.model.decision import PRECEDENCE, Decision, Outcome, decide
from control.model.findings import Finding, bad_news
from control.model.findings import FindingKind as Kind

__all__ = ["PRECEDENCE", "Decision", "Finding", "Kind", "Outcome", "bad_news", "decide"]
