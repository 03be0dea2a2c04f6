"""The negative cache as an operator sees it: its policy in words, and what the proxies counted."""

from collections.abc import Iterator

from control.ledger import counters
from control.store import Transaction
from prerender_core.settings.schema import Settings
from prerender_core.settings.values import format_duration
from protos.operations_pb2 import NegativeCacheStatus

PREFIX = "negative_"


def read_negative_cache(tx: Transaction) -> NegativeCacheStatus:
    counts = {
        name.removeprefix(PREFIX): count
        for name, count in counters.totals(tx).items()
        if name.startswith(PREFIX)
    }
    return NegativeCacheStatus(
        policy=describe_policy(tx.settings),
        answers=counts.pop("answers", 0),
        stores=counts.pop("stores", 0),
        recheck_live=counts.pop("recheck_live", 0),
        expired_live=counts.pop("expired_live", 0),
        others=counts,
    )


def describe_policy(settings: Settings) -> Iterator[str]:
    policy = settings.negative
    if not policy.enabled:
        yield "The negative cache is off: the origin is asked about every dead URL."
        return
    if policy.dry_run:
        yield "This is a dry run: entries are stored, but the origin is always asked."
    if policy.expiry == "midnight":
        yield (
            f"A 404 or 410 answers until the next midnight in {policy.expiry_timezone},"
            " with no background checks."
        )
    else:
        yield (
            f"A 404 or 410 answers for {format_duration(policy.fresh_for)}, and then until"
            f" {format_duration(policy.max_age)} while a background check asks the origin."
        )
    yield (
        "One copy in Redis serves the whole cluster."
        if policy.replicate
        else "Each node keeps its own entries, which its workers share."
    )
    if routes := [route.name for route in settings.routes if not route.negative]:
        yield f"These routes opt out: {', '.join(routes)}."
    if policy.exclude_crawlers:
        yield f"These crawlers always reach the origin: {', '.join(policy.exclude_crawlers)}."
