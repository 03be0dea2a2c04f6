"""What a rollback would put back, and whether crawlers would then get it."""

from control.db import holds, pages, targets
from control.db.store import Store
from control.db.transaction import Transaction
from control.model.target import Target
from control.reports.explanation import summarise_pages
from control.results.rollback import rendered_since, replacements, version_of
from prerender_core.freshness import Freshness
from protos.admin_pb2 import RollbackResponse

_SERVED = (Freshness.FRESH, Freshness.STALE)


def effect_on_url(tx: Transaction, key: str, since: float) -> RollbackResponse:
    target = targets.find(tx, key)
    return _effect(tx, target, since) if target else RollbackResponse()


async def effect_on_route(store: Store, route: str, since: float) -> RollbackResponse:
    changed = await store.read(pages.count_changed, route, since)
    back, unserved = await store.read(pages.count_restorable, rendered_since(route, since), since)
    return RollbackResponse(pages=back, skipped=max(0, changed - back), unserved=unserved)


def _effect(tx: Transaction, target: Target, since: float) -> RollbackResponse:
    current, previous = (
        pages.load(tx, [target.id], table)[target.id] for table in (pages.CURRENT, pages.PREVIOUS)
    )
    back = [page for _, page in replacements(target, current, previous, since, tx.now) if page]
    restored = summarise_pages(tx, target, back, held=target.route in holds.in_force(tx))
    return RollbackResponse(
        pages=len(restored),
        unserved=sum(page.freshness not in _SERVED for page in restored),
        restored=restored,
        version=version_of(target, current),
    )
