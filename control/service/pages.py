"""Recaching and finding pages, as Prerender.io's management calls mean them."""

from collections.abc import Sequence

from control.schedule import actions, targets
from control.schedule.bulk_purges import MATCHES_PATTERN, like_pattern
from control.store import Transaction
from control.timestamps import timestamp
from prerender_core.sites import Location
from protos.service_pb2 import FindPagesRequest, FoundPage

MOST_FOUND = 200


def recache(tx: Transaction, locations: Sequence[Location], only_rendered: bool) -> int:
    rows = targets.lock_keys(tx, (location.key for location in locations))
    if only_rendered:
        chosen = [row for row in rows.values() if row.rendered_at]
    else:
        chosen = [rows.get(at.key) or targets.lock_or_add(tx, at, "recached") for at in locations]
    actions.revalidate(tx, chosen, "recached")
    return len(chosen)


def find(tx: Transaction, asked: FindPagesRequest) -> list[FoundPage]:
    if asked.exact:
        condition, wanted = "key = :pattern", tx.settings.served.locate_claimed(asked.exact).key
    else:
        condition, wanted = MATCHES_PATTERN, like_pattern(["", asked.query, ""])
    rows = tx.db.rows(
        "SELECT key, device, p.rendered_at, p.fresh_until"
        f" FROM targets JOIN pages p ON target_id = id WHERE {condition}"
        " AND :device IN ('', device) ORDER BY key, device LIMIT :most OFFSET :start",
        pattern=wanted,
        device=asked.device,
        most=MOST_FOUND,
        start=asked.start,
    )
    return [
        FoundPage(url=key, device=device, rendered_at=timestamp(at), fresh_until=timestamp(until))
        for key, device, at, until in rows
    ]
